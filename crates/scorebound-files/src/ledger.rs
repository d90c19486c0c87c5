//! The record of the files that one kind of job wrote into a folder. It is a file of JSON lines, and also the lock.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{FileError, check_version};

const FORMAT_VERSION: u32 = 1;

/// A file's length and CRC-32C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checksum(u64, u32);

impl Checksum {
    pub fn add(&mut self, bytes: &[u8]) {
        *self = Self(self.0 + bytes.len() as u64, crc32c::crc32c_append(self.1, bytes));
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    FormatVersion(u32),
    /// Without a checksum, the file of this name is the job's whatever it holds.
    Wrote(String, Option<Checksum>),
    Removed(String),
}

#[derive(Debug)]
pub struct Ledger {
    pub path: PathBuf,
    file: File,
    /// A name has several checksums, because a kill may come between recording a file and putting it in place.
    files: BTreeMap<String, Vec<Option<Checksum>>>,
}

impl Ledger {
    pub fn path(folder: &Path, owner: &str) -> PathBuf {
        folder.join(".scorebound").join(owner)
    }

    /// Locks the ledger, and reads it.
    pub fn open(folder: &Path, owner: &str) -> Result<Self, FileError> {
        let path = Self::path(folder, owner);
        let mut file = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| File::options().create(true).truncate(false).read(true).write(true).open(&path))
            .map_err(FileError::cannot_write(folder))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => FileError::at(folder)("this output is in use by another process"),
            TryLockError::Error(error) => FileError::at(&path)(format!("cannot lock it: {error}")),
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(FileError::at(&path))?;
        let mut ledger = Self { path: path.clone(), file, files: BTreeMap::new() };
        // A line that a kill cut short is passed over.
        for line in bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            if let Line::FormatVersion(version) = line {
                check_version(version, FORMAT_VERSION).map_err(FileError::at(&path))?;
            }
            ledger.apply(line);
        }
        let is_inside = |name: &str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let gone = ledger.names().into_iter().filter(|name| !is_inside(name) || !folder.join(name).exists());
        let mut lines = Vec::from_iter(gone.map(Line::Removed));
        lines.extend(bytes.is_empty().then_some(Line::FormatVersion(FORMAT_VERSION)));
        lines.into_iter().try_for_each(|line| ledger.append(line)).map_err(FileError::cannot_write(folder))?;
        Ok(ledger)
    }

    pub fn names(&self) -> Vec<String> {
        self.files.keys().cloned().collect()
    }

    pub fn checksums(&self, name: &str) -> &[Option<Checksum>] {
        self.files.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn record(&mut self, name: &str, checksum: Option<Checksum>) -> io::Result<()> {
        if self.checksums(name).contains(&checksum) { Ok(()) } else { self.append(Line::Wrote(name.into(), checksum)) }
    }

    pub fn forget(&mut self, name: &str) -> io::Result<()> {
        self.append(Line::Removed(name.into()))
    }

    fn append(&mut self, line: Line) -> io::Result<()> {
        self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(format!("\n{}", serde_json::to_string(&line)?).as_bytes())?;
        self.apply(line);
        Ok(())
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::FormatVersion(_) => {}
            Line::Wrote(name, checksum) => self.files.entry(name).or_default().push(checksum),
            Line::Removed(name) => drop(self.files.remove(&name)),
        }
    }
}

impl Drop for Ledger {
    /// A process that was forked meanwhile would keep the lock if the file were only closed.
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}
