//! Image files, of which only the paths are held in memory.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::{Raw, Reader, check_not_pointer, picture, read_file};
use crate::error::{DataError, Result};
use crate::limits::check_bytes;
use crate::names::extension;

const SUPPORTED: &[&str] = &["png", "jpg", "jpeg", "jpe", "jfif", "webp", "bmp", "dib", "tif", "tiff"];

/// Pictures that are not decoded. Skipping them would change the data set without a word.
const UNSUPPORTED: &[&str] = &[
    "gif", "heic", "heif", "hif", "avif", "jxl", "jp2", "j2k", "ppm", "pgm", "pbm", "pnm", "pam", "tga", "pcx", "qoi",
    "exr", "hdr", "dds", "ico", "psd", "svg", "dcm", "dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2",
];

/// Captions, labels and other data, whose first bytes may match an image's by chance.
const NOT_IMAGES: &[&str] =
    &["txt", "caption", "md", "csv", "tsv", "json", "jsonl", "xml", "xmp", "yaml", "yml", "toml", "html", "bin"];

/// Whether the file is an image, by its extension or, failing that, its first bytes.
pub(crate) fn recognise(path: &Path) -> Result<bool> {
    let extension = extension(path);
    if UNSUPPORTED.contains(&extension.as_str()) {
        return Err(picture::unsupported(path.display(), format!(".{extension} images are not read")));
    }
    if SUPPORTED.contains(&extension.as_str()) || NOT_IMAGES.contains(&extension.as_str()) {
        return Ok(SUPPORTED.contains(&extension.as_str()));
    }
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).map_err(DataError::io(path))?;
    Ok(image::guess_format(&start).is_ok())
}

pub(crate) struct ImageFiles {
    pub root: PathBuf,
    /// Relative to `root`.
    pub files: Vec<PathBuf>,
}

impl ImageFiles {
    fn header(&self, row: usize) -> Result<picture::Header> {
        let path = self.root.join(&self.files[row]);
        let file = File::open(&path).map_err(DataError::io(&path))?;
        check_bytes(path.display(), file.metadata().map_err(DataError::io(&path))?.len())?;
        let header = picture::header(&self.place(row), BufReader::new(file));
        header.or_else(|error| check_not_pointer(&path).and(Err(error)))
    }
}

impl Reader for ImageFiles {
    fn len(&self) -> usize {
        self.files.len()
    }

    fn levels(&self) -> Option<u32> {
        Some(256)
    }

    fn place(&self, row: usize) -> String {
        self.root.join(&self.files[row]).display().to_string()
    }

    fn shape(&self, row: usize) -> Result<Vec<usize>> {
        Ok(self.header(row)?.shape)
    }

    fn may_be_deep(&self, row: usize) -> bool {
        self.header(row).ok().is_none_or(|header| header.is_deep)
    }

    fn read(&self, row: usize) -> Result<Raw> {
        let path = self.root.join(&self.files[row]);
        picture::decode(&self.place(row), &read_file(&path)?).or_else(|error| check_not_pointer(&path).and(Err(error)))
    }

    /// The path with `/` between its parts, on every system.
    fn name(&self, row: usize) -> Result<Option<String>> {
        let parts: Vec<_> = self.files[row].iter().map(|part| part.to_string_lossy()).collect();
        Ok(Some(parts.join("/")))
    }
}
