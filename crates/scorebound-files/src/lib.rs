//! The one owner of the files that scorebound writes.
//!
//! A job claims a [`Folder`], which locks it and records each file that the job writes there. A file appears whole or
//! not at all, and a file that is not on that record is never replaced or removed.
//!
//! ```
//! use scorebound_files::{Folder, Proof};
//!
//! let place = tempfile::tempdir()?;
//! std::fs::write(place.path().join("notes.txt"), "the user's")?;
//! let folder = Folder::claim(place.path(), "result", Proof::Contents)?;
//! folder.write("table.csv", "first")?;
//! folder.write("table.csv", "second")?;
//! assert!(folder.write("notes.txt", "ours").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod error;
mod folder;
mod ledger;
mod lone;
mod version;

use std::io::Read;
use std::path::Path;

pub use cache::write_to_cache;
pub use error::FileError;
pub use folder::{Folder, Proof};
pub use lone::LoneFile;
pub use version::{UnknownVersion, check_version};

/// A file that Git LFS left in place of the real one.
#[derive(Debug, thiserror::Error)]
#[error("it is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository")]
pub struct LfsPointer;

/// Refuses a Git LFS pointer. Any other fault is for the file's reader to name.
pub fn check_not_pointer(path: &Path) -> Result<(), LfsPointer> {
    const START: &[u8] = b"version https://git-lfs";
    let mut start = [0; START.len()];
    let is_read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    if is_read && start == START { Err(LfsPointer) } else { Ok(()) }
}
