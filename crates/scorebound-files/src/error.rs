//! Why a file cannot be used.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A file or folder that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: String,
}

impl FileError {
    /// For `map_err` on an operation on `path`.
    pub fn at<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn cannot_write<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::at(path)(format!("cannot write there: {cause}"))
    }

    pub(crate) fn in_the_way(path: &Path) -> Self {
        Self::at(path)(
            "it would be replaced, but scorebound has no record of writing it, or it has changed since; \
             move it away, or choose another place for the output",
        )
    }
}
