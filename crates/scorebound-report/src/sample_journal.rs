//! Samples on their way to a folder. Their rows go to its journal and their values to
//! `progress.values`, as little-endian f64. The files that users read are written from these at the end.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use scorebound_data::Transform;
use scorebound_eval::{Calls, SampleRow};

use crate::error::in_file;
use crate::samples::{is_table, picture_name, read_values, stored_values};
use crate::stored::outcome::Draw;
use crate::stored::result;
use crate::{About, Journal, Outcome, ReportError, ResultFile, Row, SampleFiles};

const VALUES: &str = "progress.values";
const WIDTH: usize = size_of::<f64>();

/// A [`Journal`] of samples with their values. The model of its [`About`] has its transform.
pub struct SampleJournal {
    folder: PathBuf,
    about: About,
    journal: Journal<Draw>,
    draws: Vec<Draw>,
    calls: Calls,
    /// `None` if the folder holds the finished samples.
    values: Option<File>,
}

impl SampleJournal {
    /// Claims the folder, and takes up what it holds of these samples. Any others are an error,
    /// unless `overwrite` discards them.
    pub fn open(folder: &Path, mut about: About, overwrite: bool) -> Result<Self, ReportError> {
        let (first_picture, path) = (picture_name(0), folder.join(VALUES));
        if !overwrite && !path.exists() {
            ResultFile::check_free(folder, &about, &[SampleFiles::NAMES, &[&first_picture]].concat())?;
        }
        let (mut journal, mut draws, mut calls) = Journal::<Draw>::open(folder, &mut about, overwrite)?;
        let is_whole = [result::NAME].iter().chain(&SampleFiles::NAMES[..2]).all(|name| folder.join(name).exists());
        let mut values = None;
        if overwrite || !is_whole {
            let file = File::options().create(true).read(true).append(true).open(&path).map_err(in_file(&path))?;
            let mut len = (draws.iter().map(|draw| draw.0.len()).sum::<usize>() * about.dim * WIDTH) as u64;
            if file.metadata().map_err(in_file(&path))?.len() < len {
                journal.restart(&about)?;
                (draws, calls, len) = Default::default();
            }
            file.set_len(len).map_err(in_file(&path))?;
            values = Some(file);
        }
        Ok(Self { folder: folder.into(), about, journal, draws, calls, values })
    }

    /// How many indices are done.
    pub fn done(&self) -> u64 {
        self.draws.len() as u64
    }

    /// Adds the samples of the next indices.
    pub fn append(&mut self, mut rows: Vec<SampleRow>, calls: Calls) -> Result<(), ReportError> {
        let (transform, path) = (transform(&self.about), self.folder.join(VALUES));
        let file = self.values.as_mut().ok_or_else(|| in_file(&self.folder)("its samples are finished"))?;
        let values = rows.iter_mut().flat_map(|row| stored_values(transform, &std::mem::take(&mut row.x)));
        let bytes: Vec<u8> = values.flat_map(f64::to_le_bytes).collect();
        file.write_all(&bytes).and_then(|()| file.sync_data()).map_err(in_file(&path))?;
        let draws = Draw::of(&rows);
        self.journal.append(&draws, calls)?;
        self.draws.extend(draws);
        self.calls = self.calls + calls;
        Ok(())
    }

    /// Writes the array, the table and the pictures, and then has `save` write the result.
    pub fn finish<E: From<ReportError>>(
        self,
        save: impl FnOnce(ResultFile) -> Result<ResultFile, E>,
    ) -> Result<ResultFile, E> {
        let Self { folder, about, journal, draws, calls, values } = self;
        let (outcome, path) = (Draw::outcome(draws, &about), folder.join(VALUES));
        let result = ResultFile::new(about, calls, outcome);
        if let Some(mut file) = values {
            file.rewind().map_err(in_file(&path))?;
            let (mut file, mut bytes) = (BufReader::new(file), vec![0; result.about.dim * WIDTH]);
            let next = || {
                file.read_exact(&mut bytes).map_err(in_file(&path))?;
                Ok(bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value)).collect())
            };
            write_files(&folder, &result, std::iter::repeat_with(next))?;
        }
        let result = save(result)?;
        journal.close()?;
        if path.exists() {
            fs::remove_file(&path).map_err(in_file(&path))?;
        }
        Ok(result)
    }
}

/// Writes the files of samples that [`merge`](crate::merge) has joined from these shards.
pub fn merge_samples(shards: &[PathBuf], joined: &ResultFile, out: &Path) -> Result<(), ReportError> {
    let mut parts = Vec::new();
    for path in shards {
        let (folder, result) =
            (if path.is_dir() { path } else { path.parent().unwrap_or(path) }, ResultFile::read(path)?);
        if folder.canonicalize().is_ok_and(|folder| out.canonicalize().is_ok_and(|out| out == folder)) {
            return Err(in_file(out)("it holds one of the shards; choose another ‘out’"));
        }
        read_values(folder, joined.about.dim).map(drop).map_err(in_file(&folder.join(SampleFiles::NAMES[0])))?;
        parts.push((result.about.shard.map(|shard| shard.index), folder, rows(&result).len()));
    }
    parts.sort();
    let values = parts.into_iter().flat_map(|(_, folder, count)| {
        let values: Box<dyn Iterator<Item = io::Result<Vec<f64>>>> = match read_values(folder, joined.about.dim) {
            Ok(values) => Box::new(values.take(count)),
            Err(error) => Box::new([Err(error)].into_iter()),
        };
        values.map(move |values| values.map_err(in_file(&folder.join(SampleFiles::NAMES[0]))))
    });
    write_files(out, joined, values)
}

fn transform(about: &About) -> &Transform {
    about.model.transform.as_ref().unwrap_or(&Transform::Identity)
}

fn rows(result: &ResultFile) -> &[SampleRow] {
    if let Outcome::Samples { per_sample, .. } = &result.outcome { per_sample } else { &[] }
}

/// Replaces a folder's samples by those of `result`, which have these values.
fn write_files(
    folder: &Path,
    result: &ResultFile,
    values: impl Iterator<Item = Result<Vec<f64>, ReportError>>,
) -> Result<(), ReportError> {
    let (about, rows, table) = (&result.about, rows(result), folder.join(SampleFiles::NAMES[1]));
    let (transform, shape) = (transform(about), &about.model.shape);
    ResultFile::remove(folder)?;
    SampleFiles::remove(folder)?;
    let mut files = SampleFiles::create(folder, about, transform, rows.len())?;
    rows.iter().zip(values).try_for_each(|(row, values)| files.push_values(&values?, row.clone()))?;
    files.finish()?;
    if !is_table(transform, shape) {
        return result.write_per_sample(&table);
    }
    let name = |at: usize| transform.columns().get(at).filter(|name| !name.is_empty()).cloned();
    let names: Vec<String> = (0..about.dim).map(|at| name(at).unwrap_or(format!("column_{}", at + 1))).collect();
    result.write_table(&table, &names, read_values(folder, about.dim).map_err(in_file(folder))?)
}
