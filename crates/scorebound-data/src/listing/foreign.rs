//! Kinds of data that are not read, each with its way in.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::DataError;
use crate::names::{extension, lossy};

const PICKLE: &str = "this is a pickle; load it in Python, and save the array with `numpy.save`";

fn is_pickle(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && matches!(start, [0x80, 2..=5])
}

/// The error for a file of a known kind that has no reader.
pub(super) fn refusal(path: &Path) -> Option<DataError> {
    let (name, extension) = (lossy(path.file_name()).to_lowercase(), extension(path));
    let problem = match extension.as_str() {
        "arrow" => {
            "this is an Arrow file, as the datasets library's `save_to_disk` writes; save each split with `load_from_disk(folder)[split].to_parquet(f\"{split}.parquet\")`"
        }
        "feather" => "this is an Arrow file; save it as Parquet or CSV",
        "" if name.starts_with("data_batch_") || name == "test_batch" => {
            "this is CIFAR-10's Python version, whose batches are pickles; get its binary version, whose batches end in .bin"
        }
        "" if is_pickle(path) => PICKLE,
        "pkl" | "pickle" | "pt" | "pth" => PICKLE,
        "h5" | "hdf5" | "mat" | "nc" => "files of this kind are not read; save the array as .npy",
        "zip" | "tar" | "tgz" => "this is an archive; unpack it",
        "gz" if name.ends_with(".tar.gz") => "this is an archive; unpack it",
        _ => return None,
    };
    Some(DataError::invalid(path.display(), problem))
}
