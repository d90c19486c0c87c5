//! Parquet as the Hugging Face hub stores image sets: a struct column of `bytes` and `path`, or one of plain bytes.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{ConvertedType, Type};
use parquet::data_type::ByteArray;
use parquet::file::metadata::ParquetMetaData;

use super::file::{check_codec, metadata};
use super::group::{Group, Rows};
use crate::error::{DataError, Result};
use crate::readers::{Raw, Reader, picture};
use crate::tags::Tags;

/// The most encoded bytes kept for shuffled reading.
const CACHE_BYTES: usize = 1 << 30;

/// The images of one or more files, read a row group at a time.
pub(crate) struct Parquet {
    groups: Vec<Group>,
    len: usize,
    cache: Mutex<Cache>,
    pub(super) tags: Tags,
}

#[derive(Default)]
struct Cache {
    groups: HashMap<usize, Arc<Rows>>,
    latest: usize,
}

pub(super) fn read(files: &[PathBuf]) -> Result<Parquet> {
    let (mut groups, mut len) = (Vec::new(), 0_usize);
    for path in files {
        let place = path.display().to_string();
        let metadata = metadata(path)?;
        let no_images =
            || DataError::mismatch(&place, format!("it has no column of images, and {} has", files[0].display()));
        let (images, paths) = image_columns(&place, &metadata)?.ok_or_else(no_images)?;
        let (file, file_start) = (Arc::<Path>::from(path.as_path()), len);
        let miscounted = || DataError::corrupt(&place, "its counts of rows disagree");
        for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
            let images = group.columns().get(images).ok_or_else(miscounted)?.clone();
            check_codec(&place, &images)?;
            let rows = u32::try_from(group.num_rows()).map_err(|_| miscounted())? as usize;
            if images.num_values() != group.num_rows() {
                return Err(miscounted());
            }
            let paths = paths.and_then(|paths| group.columns().get(paths)).cloned();
            groups.push(Group {
                file: file.clone(),
                start: len,
                start_in_file: len - file_start,
                len: rows,
                images,
                paths,
            });
            len += rows;
        }
        if (len - file_start) as i64 != metadata.file_metadata().num_rows() {
            return Err(miscounted());
        }
    }
    if len == 0 {
        return Err(DataError::invalid(files[0].display(), "it has no rows; give a file with data"));
    }
    Ok(Parquet { groups, len, cache: Mutex::default(), tags: Tags::default() })
}

/// Whether the file has a column of images. Plain bytes are images only if they begin as a picture's file does.
pub(super) fn has_images(path: &Path, metadata: &ParquetMetaData) -> Result<bool> {
    let schema = metadata.file_metadata().schema_descr();
    let is_picture = |at: usize| {
        let Some(group) = metadata.row_groups().iter().find(|group| group.num_rows() > 0) else { return true };
        let Some(images) = group.columns().get(at).cloned() else { return true };
        let first = Group {
            file: path.into(),
            start: 0,
            start_in_file: 0,
            len: group.num_rows() as usize,
            images,
            paths: None,
        };
        // A damaged column is left for the reader of images to report.
        first
            .load()
            .ok()
            .is_none_or(|rows| rows.images.iter().flatten().any(|bytes| image::guess_format(bytes.data()).is_ok()))
    };
    let is_bytes = |at: &usize| {
        schema.column(*at).physical_type() == Type::BYTE_ARRAY
            && schema.column(*at).converted_type() == ConvertedType::NONE
    };
    let may_be = (0..schema.num_columns())
        .filter(is_bytes)
        .any(|at| schema.column(at).path().parts().len() > 1 || is_picture(at));
    Ok(may_be && image_columns(&path.display().to_string(), metadata)?.is_some())
}

/// The positions of the leaf columns `NAME.bytes` and `NAME.path`, or else of the one column of plain bytes.
fn image_columns(place: &str, metadata: &ParquetMetaData) -> Result<Option<(usize, Option<usize>)>> {
    let schema = metadata.file_metadata().schema_descr();
    let leaves = |leaf: &'static str| {
        schema.columns().iter().enumerate().filter_map(move |(index, column)| {
            let is_binary = column.physical_type() == Type::BYTE_ARRAY && column.max_rep_level() == 0;
            match column.path().parts() {
                [name, field] if field == leaf && is_binary => Some((index, name.as_str())),
                _ => None,
            }
        })
    };
    let mut candidates: Vec<_> = leaves("bytes").collect();
    if candidates.is_empty() {
        let plain = schema.columns().iter().enumerate().filter(|(_, column)| {
            let is_bytes = column.physical_type() == Type::BYTE_ARRAY && column.converted_type() == ConvertedType::NONE;
            is_bytes && column.max_rep_level() == 0 && column.path().parts().len() == 1
        });
        candidates.extend(plain.map(|(index, column)| (index, column.name())));
    }
    match candidates[..] {
        [(index, name)] => Ok(Some((index, leaves("path").find(|path| path.1 == name).map(|path| path.0)))),
        [] => Ok(None),
        [(_, first), (_, second), ..] => Err(DataError::ambiguous(
            place,
            format!("both `{first}` and `{second}` may be the images; save the file with one of them"),
        )),
    }
}

impl Parquet {
    fn group(&self, row: usize) -> usize {
        self.groups.partition_point(|group| group.start <= row) - 1
    }

    /// The row's group, and the row's position in it.
    fn rows(&self, row: usize) -> Result<(Arc<Rows>, usize)> {
        let index = self.group(row);
        let group = &self.groups[index];
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if !cache.groups.contains_key(&index) {
            // A step forwards replaces the group before it, so reading in order holds one group,
            // while shuffled reading, which also steps back, fills the cache.
            let latest = std::mem::replace(&mut cache.latest, index);
            if latest < index {
                cache.groups.remove(&latest);
            }
            let rows = group.load()?;
            let mut held = rows.bytes;
            cache.groups.retain(|_, kept| {
                held += kept.bytes;
                held <= CACHE_BYTES
            });
            cache.groups.insert(index, Arc::new(rows));
        }
        Ok((cache.groups[&index].clone(), row - group.start))
    }

    fn header(&self, row: usize) -> Result<picture::Header> {
        picture::header(&self.place(row), Cursor::new(self.image(row)?.data()))
    }

    fn image(&self, row: usize) -> Result<ByteArray> {
        let (rows, position) = self.rows(row)?;
        rows.images[position].clone().ok_or_else(|| {
            DataError::invalid(
                self.place(row),
                "the row holds no image bytes; remove it, save the file with its images embedded, or give the folder of the images",
            )
        })
    }
}

impl Reader for Parquet {
    fn len(&self) -> usize {
        self.len
    }

    fn levels(&self) -> Option<u32> {
        Some(256)
    }

    fn place(&self, row: usize) -> String {
        let group = &self.groups[self.group(row)];
        format!("{}, row {}", group.file.display(), row - group.start + group.start_in_file)
    }

    fn shape(&self, row: usize) -> Result<Vec<usize>> {
        Ok(self.header(row)?.shape)
    }

    fn may_be_deep(&self, row: usize) -> bool {
        self.header(row).ok().is_none_or(|header| header.is_deep)
    }

    fn read(&self, row: usize) -> Result<Raw> {
        picture::decode(&self.place(row), self.image(row)?.data())
    }

    fn tags(&self) -> Tags {
        self.tags.clone()
    }

    fn name(&self, row: usize) -> Result<Option<String>> {
        let (rows, position) = self.rows(row)?;
        let path = rows.paths.get(position).and_then(Option::as_ref).filter(|path| !path.data().is_empty());
        Ok(path.map(|path| String::from_utf8_lossy(path.data()).into_owned()))
    }
}
