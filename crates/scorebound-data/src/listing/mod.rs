//! Works out what a source is made of, without reading its data.

mod archive;
mod folder;
mod foreign;
mod named;
mod parts;

use std::fs;
use std::path::Path;

use crate::error::{DataError, Result};
use crate::names::extension;
use crate::readers::{check_not_pointer, idx, images};
pub(crate) use parts::Listing;
use parts::Part;

impl Listing {
    pub fn find(path: &Path) -> Result<Self> {
        if path.as_os_str() == "digits" {
            return Ok(Self::pair(Part::Digits { held_out: false }, Part::Digits { held_out: true }));
        }
        if fs::metadata(path).map_err(DataError::io(path))?.is_dir() {
            return folder::list(path);
        }
        check_not_pointer(path)?;
        let (file, is_text) =
            (path.to_owned(), |path: &Path| ["csv", "tsv", "txt"].contains(&extension(path).as_str()));
        let part = match extension(path).as_str() {
            _ if is_text(path) => Part::Csv(file),
            "gz" if is_text(&path.with_extension("")) => Part::Csv(file),
            "xlsx" | "xlsm" | "xls" | "ods" => Part::Spreadsheet(file),
            "npy" => Part::Npy(file),
            "npz" => return archive::list(path),
            "parquet" | "pq" => Part::Parquet(vec![file]),
            _ if idx::recognise(path) => Part::Idx(file),
            "bin" => Part::Cifar(file),
            _ if let Some(refusal) = foreign::refusal(path) => return Err(refusal),
            _ if images::recognise(path)? => Part::Images {
                root: path.parent().unwrap_or(path).to_owned(),
                files: vec![path.file_name().unwrap_or_default().into()],
            },
            _ => {
                return Err(DataError::invalid(
                    path.display(),
                    "not a known kind of data; give `digits`, an image, a folder, or an IDX, \
                     CIFAR-10 .bin, .npy, .npz, .parquet, .xlsx, .csv or .tsv file",
                ));
            }
        };
        Ok(Self::whole(vec![part]))
    }
}
