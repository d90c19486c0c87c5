//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use npyz::NpyHeader;
use zip::ZipArchive;

use super::array::Array;
use super::npy;
use crate::error::{DataError, Result};

/// Each array's name, and its rank as data: 3 for images, 2 for vectors, 1 for labels and 0 for all else.
pub(crate) fn arrays(path: &Path) -> Result<Vec<(String, u8)>> {
    let rank = |header: &NpyHeader| match header.shape() {
        _ if npy::element(header).is_none() => 0,
        [] => 0,
        [_] | [_, 1] => 1,
        [_, _] => 2,
        _ => 3,
    };
    Ok(headers(path)?.into_iter().map(|(name, header)| (name, rank(&header))).collect())
}

pub(crate) fn shapes(path: &Path) -> Result<Vec<(String, Vec<u64>)>> {
    Ok(headers(path)?.into_iter().map(|(name, header)| (name, header.shape().into())).collect())
}

fn headers(path: &Path) -> Result<Vec<(String, NpyHeader)>> {
    let corrupt = |error| DataError::corrupt(path.display(), error);
    let mut archive = open(path)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(corrupt)?;
        let file = entry.name().map_err(corrupt)?.into_owned();
        let Some(name) = file.strip_suffix(".npy") else {
            return Err(DataError::invalid(
                path.display(),
                format!("`{file}` in it is not an array; save the data with `numpy.savez`"),
            ));
        };
        arrays.push((name.to_owned(), npy::read_header(&place(path, name), &mut entry)?));
    }
    Ok(arrays)
}

pub(crate) fn read(path: &Path, array: &str, model: Option<&[usize]>) -> Result<Array> {
    let mut archive = open(path)?;
    let entry = archive.by_name(&format!("{array}.npy")).map_err(|error| DataError::corrupt(path.display(), error))?;
    npy::parse(place(path, array), entry, model)
}

pub(crate) fn labels(path: &Path, array: &str) -> Result<Vec<Option<String>>> {
    let mut archive = open(path)?;
    let entry = archive.by_name(&format!("{array}.npy")).map_err(|error| DataError::corrupt(path.display(), error))?;
    npy::parse_labels(place(path, array), entry)
}

fn open(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).map_err(DataError::io(path))?;
    ZipArchive::new(BufReader::new(file)).map_err(|error| DataError::corrupt(path.display(), error))
}

fn place(path: &Path, array: &str) -> String {
    format!("{}, array `{array}`", path.display())
}
