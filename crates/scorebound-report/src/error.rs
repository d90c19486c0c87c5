//! What can go wrong with a result's files.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Why results cannot be read, written or joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReportError {
    /// A file is missing, malformed, in the way, or cannot be written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Shards do not make one whole.
    #[error("{0}")]
    Merge(String),
    /// Two results are not of the same items and measure.
    #[error("{0}")]
    Compare(String),
}

/// For `map_err` on an operation on `path`.
pub fn in_file<E: Display>(path: &Path) -> impl Fn(E) -> ReportError {
    move |cause| ReportError::File { path: path.to_owned(), cause: cause.to_string() }
}

/// Refuses to let an output replace a file that does not begin as such outputs do.
pub fn check_replaceable(path: &Path, beginning: &str, what: &str) -> Result<(), ReportError> {
    let mut found = Vec::new();
    if path.exists() {
        File::open(path)
            .and_then(|file| file.take(beginning.len() as u64).read_to_end(&mut found))
            .map_err(in_file(path))?;
    }
    if beginning.as_bytes().starts_with(&found) {
        Ok(())
    } else {
        Err(in_file(path)(format!("it is not {what}, and would be replaced; name another file")))
    }
}

/// Writes a file whole or not at all, and the folders above it.
pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), ReportError> {
    scorebound_files::write_whole(path, bytes).map_err(in_file(path))
}
