//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use zip::ZipArchive;

use super::array::Array;
use super::npy;
use crate::error::{DataError, Result};

/// Keras's names for the two splits, and MedMNIST's.
const SPLIT_NAMES: [[&str; 2]; 2] = [["x_train", "x_test"], ["train_images", "test_images"]];

/// The name of the array that holds the data, or of the training and the test array.
pub(crate) fn choose(path: &Path) -> Result<(String, Option<String>)> {
    let corrupt = |error| DataError::corrupt(path.display(), error);
    let mut archive = open(path)?;
    // Each array's name, and its rank: images, then vectors, then labels, then all else.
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
        let header = npy::read_header(&place(path, name), &mut entry)?;
        let rank = match header.shape() {
            _ if npy::element(&header).is_none() => 0,
            [] => 0,
            [_] | [_, 1] => 1,
            [_, _] => 2,
            _ => 3,
        };
        arrays.push((name.to_owned(), rank));
    }
    let named = |wanted: &str| arrays.iter().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case(wanted));
    if let Some((train, test)) = SPLIT_NAMES.iter().find_map(|[train, test]| named(train).zip(named(test))) {
        return Ok((train.clone(), Some(test.clone())));
    }
    // An array that cannot be read may still be the data, so labels never win against it.
    let top = arrays.iter().map(|&(_, rank)| rank).max().filter(|&rank| rank > 1);
    let best = arrays.iter().filter(|&&(_, rank)| top.is_none_or(|top| rank == top));
    match &best.map(|(name, _)| name.as_str()).collect::<Vec<_>>()[..] {
        [] => Err(DataError::invalid(path.display(), "it holds no arrays; give one with data")),
        [only] => Ok(((*only).to_owned(), None)),
        several => Err(DataError::ambiguous(
            path.display(),
            format!(
                "any of the arrays `{}` may be the data; save that one alone, or name two of them \
             `x_train` and `x_test`",
                several.join("`, `")
            ),
        )),
    }
}

pub(crate) fn read(path: &Path, array: &str, model: Option<&[usize]>) -> Result<Array> {
    let mut archive = open(path)?;
    let entry = archive.by_name(&format!("{array}.npy")).map_err(|error| DataError::corrupt(path.display(), error))?;
    npy::parse(place(path, array), entry, model)
}

fn open(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).map_err(DataError::io(path))?;
    ZipArchive::new(BufReader::new(file)).map_err(|error| DataError::corrupt(path.display(), error))
}

fn place(path: &Path, array: &str) -> String {
    format!("{}, array `{array}`", path.display())
}
