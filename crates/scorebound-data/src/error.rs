//! The one error type.

use std::cell::Cell;
use std::fmt::Display;
use std::path::Path;
use std::sync::Once;
use std::{io, panic};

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

thread_local! {
    static IS_PARSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs another crate's parser, which may panic on damaged bytes. Such a panic becomes an error and
/// prints nothing; any other still reaches the program's own hook.
pub(crate) fn unwinding<T>(place: &str, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_PARSING.get() {
                usual(info)
            }
        }));
    });
    let was_parsing = IS_PARSING.replace(true);
    let result = panic::catch_unwind(panic::AssertUnwindSafe(parse));
    IS_PARSING.set(was_parsing);
    result.unwrap_or_else(|_| Err(DataError::corrupt(place, "its contents are inconsistent")))
}
