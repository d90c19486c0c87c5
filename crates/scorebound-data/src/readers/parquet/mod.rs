//! Parquet as the Hugging Face hub stores image sets: a struct column of `bytes` and `path`.

mod group;

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::{Raw, Reader, picture};
use crate::error::{DataError, Result, unwinding};
use group::{Group, Rows};

/// The most encoded bytes kept for shuffled reading.
const CACHE_BYTES: usize = 1 << 30;

/// The images of one or more files, read a row group at a time.
pub(crate) struct Parquet {
    groups: Vec<Group>,
    len: usize,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    groups: HashMap<usize, Arc<Rows>>,
    latest: usize,
}

pub(crate) fn read(files: Vec<PathBuf>) -> Result<Parquet> {
    let (mut groups, mut len) = (Vec::new(), 0_usize);
    for path in &files {
        let place = path.display().to_string();
        let file = File::open(path).map_err(DataError::io(path))?;
        let metadata = unwinding(&place, || {
            ParquetMetaDataReader::new().parse_and_finish(&file).map_err(|error| DataError::corrupt(&place, error))
        })?;
        let (images, paths) = image_columns(&place, &metadata)?;
        let (file, file_start) = (Arc::<Path>::from(path.as_path()), len);
        let miscounted = || DataError::corrupt(&place, "its counts of rows disagree");
        for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
            let images = group.columns().get(images).ok_or_else(miscounted)?.clone();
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
    Ok(Parquet { groups, len, cache: Mutex::default() })
}

/// The positions of the leaf columns `NAME.bytes` and `NAME.path`.
fn image_columns(place: &str, metadata: &ParquetMetaData) -> Result<(usize, Option<usize>)> {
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
    match leaves("bytes").collect::<Vec<_>>()[..] {
        [(index, name)] => Ok((index, leaves("path").find(|path| path.1 == name).map(|path| path.0))),
        [] => {
            let names: Vec<_> = schema.root_schema().get_fields().iter().map(|field| field.name()).collect();
            Err(DataError::invalid(
                place,
                format!(
                    "none of its columns (`{}`) holds images as a struct of `bytes` and `path`; save \
                 numeric columns as CSV or .npy",
                    names.join("`, `")
                ),
            ))
        }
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

    fn image(&self, row: usize) -> Result<ByteArray> {
        let (rows, position) = self.rows(row)?;
        rows.images[position].clone().ok_or_else(|| {
            DataError::invalid(
                self.place(row),
                "the row holds no image bytes; remove it, or save the file with its images embedded",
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
        picture::shape(&self.place(row), Cursor::new(self.image(row)?.data()))
    }

    fn read(&self, row: usize) -> Result<Raw> {
        picture::decode(&self.place(row), self.image(row)?.data())
    }

    fn name(&self, row: usize) -> Result<Option<String>> {
        let (rows, position) = self.rows(row)?;
        let path = rows.paths.get(position).and_then(Option::as_ref).filter(|path| !path.data().is_empty());
        Ok(path.map(|path| String::from_utf8_lossy(path.data()).into_owned()))
    }
}
