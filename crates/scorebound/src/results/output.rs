//! Where a job's result goes. Every job saves through this, which holds the locks and loses nothing of the user's.

use std::collections::HashSet;
use std::path::Path;

use scorebound_eval::Calls;
use scorebound_files::{Folder, LoneFile, Proof};
use scorebound_report::{Figure, file_names};

use super::header::Stored;
use super::journal::about_journal;
use super::{About, Finding, Finished, JOURNAL, Journal, RESULT, ResultFile, ResultKind, Row, migration};
use crate::error::{Result, in_file};
use crate::settings::Out;
use crate::{Event, Progress};

const REMEDY: &str = "choose another ‘out’, or pass ‘overwrite’";

/// The seed of the result or the unfinished evaluation in a folder, if it holds one.
pub fn stored_seed(folder: &Path) -> Option<u64> {
    Stored::read(folder)
        .ok()
        .map(|stored| stored.header.about.seed)
        .or(about_journal(folder).map(|(about, _)| about.seed))
}

/// The claim on a result's folder and on its per-sample table, where the job has those.
pub struct Output<'a> {
    folder: Option<Folder>,
    table: Option<LoneFile>,
    overwrites: bool,
    progress: &'a Progress,
}

impl<'a> Output<'a> {
    /// Claims both. `inputs` are what the job reads, which it must not replace.
    pub fn claim(out: &Out, table: Option<&Path>, inputs: &[&Path], progress: &'a Progress) -> Result<Self> {
        let inputs = Vec::from_iter(inputs.iter().filter_map(|path| path.canonicalize().ok()));
        let refusal =
            |path: &Path| Err(in_file(path)("the job reads this, and would replace it; choose another place"));
        if let Some(path) = table.filter(|path| path.canonicalize().is_ok_and(|path| inputs.contains(&path))) {
            return refusal(path);
        }
        let table = table.map(|path| LoneFile::claim(path, false)).transpose()?;
        let folder = out.out.as_deref().map(|path| Folder::claim(path, "result", Proof::Contents)).transpose()?;
        if let Some(folder) = &folder {
            migration::adopt_files(folder)?;
            let root = folder.path().canonicalize().map_err(in_file(folder.path()))?;
            let is_data = |name: &str| [".npy", ".csv", ".png"].iter().any(|ending| name.ends_with(ending));
            let is_read =
                |name: &&String| is_data(name) && inputs.iter().any(|input| root.join(name).starts_with(input));
            if let Some(name) = folder.recorded().iter().find(is_read) {
                return refusal(&folder.path().join(name));
            }
        }
        Ok(Self { folder, table, overwrites: out.overwrite, progress })
    }

    pub fn folder(&self) -> Option<&Folder> {
        self.folder.as_ref()
    }

    /// Finds out before the work that the folder cannot take this result and these files beside it.
    pub fn check(&self, about: &About, files: &[&str]) -> Result<()> {
        self.stored(about, files).map(drop)
    }

    /// [`Self::check`], which also gives the result of the same settings that the folder holds, unless that is to go.
    pub fn earlier<S: Finding>(&self, about: &mut About, files: &[String]) -> Result<Option<Finished<S>>> {
        let Some(stored) = self.stored(about, files)? else { return Ok(None) };
        about.absorb(&stored.header.about);
        ResultFile::among(stored, &[ResultKind::of::<S>()]).map(Finished::of).map(Some)
    }

    fn stored(&self, about: &About, files: &[impl AsRef<str>]) -> Result<Option<Stored>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let (path, has_result) = (folder.path(), folder.owns(RESULT));
        // A result of a later version should say so, and not just be in the way.
        if !has_result && path.join(RESULT).metadata().is_ok_and(|file| file.len() > 0) {
            Stored::read(path).map_err(|error| in_file(path)(format!("{error}; choose another ‘out’")))?;
        }
        files.iter().map(AsRef::as_ref).chain([RESULT]).try_for_each(|name| folder.check_free(name))?;
        let refuse_other = |stored: &About, what: &str| match stored.differences(about).join(", ").as_str() {
            "" if stored.shard == about.shard => Ok(()),
            "" => Err(in_file(path)(format!("it holds another shard; {REMEDY}"))),
            differences => Err(in_file(path)(format!("it holds {what} that differs in {differences}; {REMEDY}"))),
        };
        let stored = (has_result && !self.overwrites).then(|| Stored::read(path)).transpose()?;
        stored.iter().try_for_each(|stored| refuse_other(&stored.header.about, "a result"))?;
        if let Some((unfinished, true)) = about_journal(path).filter(|_| !self.overwrites) {
            refuse_other(&unfinished, "an unfinished evaluation")?;
        }
        Ok(stored)
    }

    /// The journal of a job that has these rows already, with the further ones that the folder holds.
    pub fn journal<R: Row>(&self, about: &mut About, rows: Vec<R>, calls: Calls) -> Result<Journal<'_, R>> {
        let journal = Journal::new(rows, calls);
        let Some(folder) = &self.folder else { return Ok(journal) };
        let journal = journal.kept_in(folder, about, self.overwrites)?;
        if let count @ 1.. = journal.rows.len() {
            let place = folder.path().display();
            self.progress.tell(Event::Status(&format!("Continuing after the {count} samples in {place}.")));
        }
        Ok(journal)
    }

    /// [`Self::check`] and [`Self::save`], for a result that was made elsewhere.
    pub fn check_and_save(&self, result: ResultFile) -> Result<ResultFile> {
        match self.stored(&result.about, &[""; 0])? {
            Some(stored) if stored.count > result.outcome.count() => {
                Err(in_file(&stored.path)(format!("it holds a result of more samples; {REMEDY}")))
            }
            _ => self.save(result, Vec::new()),
        }
    }

    /// Saves the result with its plots and these further `files`, and removes what is left of an earlier one.
    pub fn save(&self, mut result: ResultFile, files: Vec<(&str, Vec<u8>)>) -> Result<ResultFile> {
        let header = &mut result.header;
        header.warnings.iter_mut().chain(&mut header.about.notes).for_each(|text| self.progress.spell(text));
        if let Some(folder) = &self.folder {
            // A kill must not leave an earlier result beside this one's files.
            if self.overwrites {
                folder.remove(RESULT)?;
            }
            let mut written = HashSet::<String>::from_iter(result.outcome.write_files(&result.about, folder)?);
            for (name, bytes) in files {
                folder.write(name, bytes)?;
                written.insert(name.into());
            }
            folder.stream(RESULT, |file| {
                result.outcome.write_json(&result, file).map_err(Into::into).and(writeln!(file))
            })?;
            let tables = String::from_iter(
                written.iter().filter(|name| name.ends_with(".csv")).map(|name| format!(" and {name}")),
            );
            self.progress.tell(Event::Status(&format!("Saved {}{tables}", folder.path().join(RESULT).display())));
            let figures = result.outcome.figures(&result.about);
            let plots = file_names(&figures).zip(figures.iter().map(Figure::svg));
            written.extend(write_plots(folder, plots, self.progress)?.into_iter().chain([RESULT.into()]));
            folder.remove(JOURNAL)?;
            folder
                .recorded()
                .iter()
                .filter(|name| !written.contains(*name))
                .try_for_each(|name| folder.remove(name))?;
        }
        self.table.iter().try_for_each(|table| table.stream(|file| result.per_sample_table().write(file)))?;
        Ok(result)
    }
}

/// Writes SVG files, and returns their names. A plot is not worth a failure, so a user's file in its place only gets a warning.
pub fn write_plots(
    folder: &Folder,
    plots: impl IntoIterator<Item = (String, String)>,
    progress: &Progress,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (name, svg) in plots {
        if folder.check_free(&name).is_ok() {
            folder.write(&name, svg)?;
            names.push(name);
        } else {
            let path = folder.path().join(name);
            progress.tell(Event::Warning(&format!(
                "{} is not as scorebound wrote it, so it stays, and the plot of that name is not saved.",
                path.display()
            )));
        }
    }
    Ok(names)
}

impl ResultFile {
    /// Writes the files that a job with `out` would. A different result in that folder is refused, unless it is to be
    /// overwritten.
    pub fn save(&self, folder: &Path, overwrite: bool) -> Result<()> {
        let out = Out { out: Some(folder.into()), overwrite };
        Output::claim(&out, None, &[], &Progress::new())?.check_and_save(self.clone()).map(drop)
    }
}
