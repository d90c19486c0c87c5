//! One file that the user named, in a folder that other jobs may be writing into.

use std::io::{self, Write};
use std::path::Path;

use crate::folder::is_vacant;
use crate::ledger::Ledger;
use crate::{FileError, Folder, Proof};

/// The claim on one file, such as a table or a report.
#[derive(Debug)]
pub struct LoneFile {
    folder: Folder,
    name: String,
}

impl LoneFile {
    /// Claims `path`, unless a file of the user's is there. `is_proven` says that the caller knows the file there to
    /// be scorebound's, which counts only where there is no record of it.
    pub fn claim(path: &Path, is_proven: bool) -> Result<Self, FileError> {
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| FileError::at(path)("give a file's name, in Unicode"))?;
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let owner = format!("file-{:08x}", crc32c::crc32c(name.as_bytes()));
        // A refusal should leave no ledger behind.
        if !is_vacant(path) && !is_proven && !Ledger::path(parent, &owner).exists() {
            return Err(FileError::in_the_way(path));
        }
        let folder = Folder::claim(parent, &owner, Proof::Contents)
            .map_err(|error| FileError { path: path.into(), cause: error.cause })?;
        if is_proven && folder.recorded().is_empty() {
            folder.adopt(name)?;
        }
        folder.check_free(name)?;
        Ok(Self { folder, name: name.into() })
    }

    /// Writes all that `write` writes, whole or not at all.
    pub fn stream(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), FileError> {
        self.folder.stream(&self.name, write)
    }
}
