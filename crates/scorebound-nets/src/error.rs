//! What can go wrong with a model.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why a model cannot be built, opened or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// A file is missing, unreadable or malformed.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The settings describe no network that can be built, or the weights do not fit them.
    #[error("{0}")]
    Invalid(String),
    /// A model could not be had from the hub.
    #[error("{0}")]
    Hub(String),
}

/// Names the file that an error is about.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T, ModelError>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, ModelError> {
        self.map_err(|error| ModelError::File { path: path.to_owned(), cause: error.to_string() })
    }
}

/// Returns [`ModelError::Invalid`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::ModelError::Invalid(format!($($message)+))),
        }
    };
}
pub(crate) use require;
