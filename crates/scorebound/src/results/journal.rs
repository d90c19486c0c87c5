//! `progress.jsonl`: an evaluation's rows, kept as they finish. Its first line says what they are of, and each further
//! line holds one batch.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use scorebound_eval::Calls;
use scorebound_files::Folder;
use serde::Serialize;

use super::{About, RESULT, Row};
use crate::error::{Result, in_file};

pub const JOURNAL: &str = "progress.jsonl";
/// The values of the journal's samples, if it is of samples, as little-endian f64.
pub const JOURNAL_VALUES: &str = "progress.values";

/// The rows so far and what they cost. With a folder, they are kept there too.
pub struct Journal<'a, R> {
    pub rows: Vec<R>,
    pub calls: Calls,
    file: Option<(&'a Folder, File)>,
    /// Whether the folder's result is to go, which waits until there are rows to replace it.
    replaces_result: bool,
}

/// The lines that a kill has not cut short.
fn whole_lines(file: &File) -> impl Iterator<Item = std::io::Result<Vec<u8>>> {
    let mut reader = BufReader::new(file);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map(|_| line.ends_with(b"\n").then_some(line)).transpose()
    })
}

/// What the journal in a folder is of, if it is one, and whether it holds any rows.
pub fn about_journal(folder: &Path) -> Option<(About, bool)> {
    let file = File::open(folder.join(JOURNAL)).ok()?;
    let mut lines = whole_lines(&file);
    Some((serde_json::from_slice(&lines.next()?.ok()?).ok()?, lines.next().is_some()))
}

impl<'a, R: Row> Journal<'a, R> {
    /// A journal that starts with these rows and is kept nowhere.
    pub(super) fn new(rows: Vec<R>, calls: Calls) -> Self {
        Self { rows, calls, file: None, replaces_result: false }
    }

    /// Keeps the journal in `folder`, and takes up the further rows that it holds there, unless those are to be replaced.
    pub(super) fn kept_in(mut self, folder: &'a Folder, about: &mut About, replaces: bool) -> Result<Self> {
        let (path, file) = (folder.path().join(JOURNAL), folder.open_growing(JOURNAL)?);
        let mut kept = 0;
        if let Some((stored, true)) = about_journal(folder.path()).filter(|_| !replaces) {
            about.absorb(&stored);
            let first = about.shard.map_or(0, |shard| shard.range().start);
            for line in whole_lines(&file) {
                let line = line.map_err(in_file(&path))?;
                match serde_json::from_slice::<(Vec<R>, Calls)>(&line) {
                    Ok((batch, calls)) if batch.first().map(R::index) == Some(first + self.rows.len() as u64) => {
                        self.rows.extend(batch);
                        self.calls = self.calls + calls;
                    }
                    Err(_) if kept > 0 => break,
                    _ => {}
                }
                kept += line.len() as u64;
            }
        }
        (self.file, self.replaces_result) = (Some((folder, file)), replaces);
        self.keep(kept, about).map(|()| self)
    }

    /// Adds the next rows.
    pub fn append(&mut self, rows: Vec<R>, calls: Calls) -> Result<()> {
        if let Some((folder, _)) = self.file.as_ref().filter(|_| std::mem::take(&mut self.replaces_result)) {
            folder.remove(RESULT)?;
        }
        self.write_line(&(&rows, calls))?;
        self.rows.extend(rows);
        self.calls = self.calls + calls;
        Ok(())
    }

    /// Forgets every row.
    pub fn restart(&mut self, about: &About) -> Result<()> {
        (self.rows, self.calls, self.replaces_result) = (Vec::new(), Calls::default(), true);
        self.keep(0, about)
    }

    /// The rows and what they cost. The file stays until their result is saved.
    pub fn close(self) -> (Vec<R>, Calls) {
        (self.rows, self.calls)
    }

    /// Cuts the file to this many bytes.
    fn keep(&mut self, bytes: u64, about: &About) -> Result<()> {
        if let Some((folder, file)) = &mut self.file {
            file.set_len(bytes).and_then(|()| file.seek(SeekFrom::End(0))).map_err(in_file(folder.path()))?;
        }
        if bytes == 0 { self.write_line(about) } else { Ok(()) }
    }

    fn write_line(&mut self, value: &impl Serialize) -> Result<()> {
        let Some((folder, file)) = &mut self.file else { return Ok(()) };
        let path = folder.path().join(JOURNAL);
        let line = serde_json::to_string(value).map_err(in_file(&path))? + "\n";
        file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).map_err(in_file(&path))
    }
}
