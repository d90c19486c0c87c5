//! The one error type.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub(crate) type Result<T> = std::result::Result<T, DataError>;

/// Why data cannot be used.
///
/// `place` is the file, with the line, row or array where there is one. `problem` gives the cause
/// and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants share their fields")]
pub enum DataError {
    /// The operating system cannot read a file or folder.
    #[error("{place}: {error}; check the path and its permissions")]
    Io { place: String, error: io::Error },
    /// A file is damaged or cut short.
    #[error("{place}: {problem}; the file is damaged or incomplete, so replace or remove it")]
    Corrupt { place: String, problem: String },
    /// A file is intact, but does not hold data that can be modelled.
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
    /// A source can be read in more than one way.
    #[error("{place}: {problem}")]
    Ambiguous { place: String, problem: String },
    /// A source is past one of the crate's limits.
    #[error("{place}: {problem}")]
    TooLarge { place: String, problem: String },
    /// The data does not have the shape or the levels that are needed.
    #[error("{place}: {problem}")]
    Mismatch { place: String, problem: String },
}

macro_rules! constructors {
    ($($function:ident => $variant:ident),*) => {$(
        pub(crate) fn $function(place: impl Display, problem: impl Display) -> Self {
            Self::$variant { place: place.to_string(), problem: problem.to_string() }
        }
    )*};
}

impl DataError {
    constructors!(
        corrupt => Corrupt,
        invalid => Invalid,
        ambiguous => Ambiguous,
        too_large => TooLarge,
        mismatch => Mismatch
    );

    /// For `map_err` on an operation on `path`.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io { place: path.display().to_string(), error }
    }
}

/// Runs another crate's parser, which may panic on damaged bytes.
pub(crate) fn unwinding<T>(place: &str, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse))
        .unwrap_or_else(|_| Err(DataError::corrupt(place, "its contents are inconsistent")))
}
