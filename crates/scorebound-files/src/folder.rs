//! A folder that one job is writing into.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::FileError;
use crate::ledger::{Checksum, Ledger};

/// What shows that a file is the one that a job wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Its name and its checksum. A file that the user has edited is the user's.
    Contents,
    /// Its name alone, so that a damaged file can be written again.
    Name,
}

/// The claim on a folder. It replaces and removes only the files that its owner wrote there.
///
/// While it lives, no other process can claim the folder for the same owner. Files are named by their path below the
/// folder, with `/` between the parts.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    proof: Proof,
    /// The name under which a file is written until it is whole.
    unfinished: String,
    ledger: Mutex<Ledger>,
}

impl Folder {
    /// Claims the folder, and creates it if need be. `owner` is a kind of output, such as `result` or `run`. Several
    /// owners can share a folder, and none touches another's files.
    pub fn claim(path: &Path, owner: &str, proof: Proof) -> Result<Self, FileError> {
        let (ledger, unfinished) = (Ledger::open(path, owner)?, format!(".scorebound-{owner}.part"));
        let beside_files = ledger.names().into_iter().map(|name| path.join(name).with_file_name(&unfinished));
        for left_by_a_kill in BTreeSet::from_iter(beside_files.chain([path.join(&unfinished)])) {
            fs::remove_file(left_by_a_kill).ok();
        }
        Ok(Self { path: path.into(), proof, unfinished, ledger: ledger.into() })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The files that the owner has written here. The user may have edited some since.
    pub fn recorded(&self) -> Vec<String> {
        self.ledger().names()
    }

    /// Whether this file is here, as the owner wrote it.
    pub fn owns(&self, name: &str) -> bool {
        let (path, checksums) = (self.path.join(name), self.ledger().checksums(name).to_vec());
        let is_unchanged = || checksum_of(&path).is_ok_and(|found| checksums.contains(&Some(found)));
        !checksums.is_empty() && path.is_file() && (checksums.contains(&None) || is_unchanged())
    }

    /// Refuses a name under which a file could not be written without losing one of the user's.
    pub fn check_free(&self, name: &str) -> Result<(), FileError> {
        let path = self.path.join(name);
        if is_vacant(&path) || self.owns(name) { Ok(()) } else { Err(FileError::in_the_way(&path)) }
    }

    /// Records a file as the owner's, if it is here. The caller has some other proof of that, or the user's word.
    pub fn adopt(&self, name: &str) -> Result<(), FileError> {
        let path = self.path.join(name);
        if !path.is_file() {
            return Ok(());
        }
        let checksum = (self.proof == Proof::Contents).then(|| checksum_of(&path)).transpose();
        checksum.and_then(|checksum| self.ledger().record(name, checksum)).map_err(FileError::at(&path))
    }

    /// Writes a file whole or not at all, and the folders above it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
        self.stream(name, |file| file.write_all(bytes.as_ref()))
    }

    /// [`Self::write`] for all that `write` writes, which must not use this folder.
    pub fn stream(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), FileError> {
        self.check_free(name)?;
        let (path, mut ledger) = (self.path.join(name), self.ledger());
        let unfinished = path.with_file_name(&self.unfinished);
        let put_in_place = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            let mut file = BufWriter::new(Summing(File::create(&unfinished)?, Checksum::default()));
            write(&mut file)?;
            let Summing(file, checksum) = file.into_inner()?;
            file.sync_all()?;
            drop(file);
            ledger.record(name, (self.proof == Proof::Contents).then_some(checksum))?;
            fs::rename(&unfinished, &path)
        };
        put_in_place().inspect_err(|_| drop(fs::remove_file(&unfinished))).map_err(FileError::cannot_write(&path))
    }

    /// Opens a file that grows, such as a log, to be read and written from its start. It is not opened for appending,
    /// because Windows could then not shorten it.
    pub fn open_growing(&self, name: &str) -> Result<File, FileError> {
        self.check_free(name)?;
        let path = self.path.join(name);
        let open = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            self.ledger().record(name, None)?;
            File::options().create(true).truncate(false).read(true).write(true).open(&path)
        };
        open().map_err(FileError::cannot_write(&path))
    }

    /// Removes a file, if it is the owner's.
    pub fn remove(&self, name: &str) -> Result<(), FileError> {
        let path = self.path.join(name);
        if !self.owns(name) {
            return Ok(());
        }
        fs::remove_file(&path).and_then(|()| self.ledger().forget(name)).map_err(FileError::at(&path))
    }

    /// Removes the owner's files and their record, and the folder too unless anything else is in it.
    pub fn discard(self) -> Result<(), FileError> {
        self.recorded().iter().try_for_each(|name| self.remove(name))?;
        let (path, record) = (self.path.clone(), self.ledger().path.clone());
        drop(self);
        fs::remove_file(&record).map_err(FileError::at(&record))?;
        record.parent().into_iter().chain([&*path]).for_each(|folder| _ = fs::remove_dir(folder));
        Ok(())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether nothing is at `path`, or only an empty file, as `mktemp` makes.
pub fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().ok().is_none_or(|found| found.is_file() && found.len() == 0)
}

/// A writer that takes the checksum of what passes through it.
struct Summing<W>(W, Checksum);

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.add(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn checksum_of(path: &Path) -> io::Result<Checksum> {
    let mut sum = Summing(io::sink(), Checksum::default());
    io::copy(&mut File::open(path)?, &mut sum).map(|_| sum.1)
}
