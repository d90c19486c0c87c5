//! `merge`.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result, in_file};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Returns, Takes};
use crate::results::{JOURNAL, Output, RESULT};
use crate::settings::{Out, Settings};
use crate::{Progress, ResultFile, Shard};

/// The most missing shards that an error lists.
const MOST_NAMED: usize = 50;

/// Join the shards of a job into the result of one run.
#[derive(Clone, Debug, Default, Settings)]
pub struct Merge {
    #[setting(skip)]
    shards: Vec<PathBuf>,
    /// Write one CSV row for each sample or item.
    #[setting(value = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[setting(group)]
    out: Out,
}

impl Job for Merge {
    fn command(&self) -> Command {
        const INPUTS: &[InputSpec] =
            &[InputSpec { name: "shards", help: "The saved result of each shard.", takes: Takes::Folders }];
        Command {
            main_flags: &["out"],
            examples: &["merge shards/* --out bounds"],
            ..Command::new("merge", INPUTS, Returns::Result(None))
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        Self { shards: inputs.folders(), ..self.clone() }.run(progress).map(Answer::from)
    }
}

impl Merge {
    /// The job for the folder of each shard.
    pub fn new(shards: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { shards: shards.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Runs the job. The result is of the shards' kind.
    pub fn run(&self, progress: &Progress) -> Result<ResultFile> {
        progress.job(self, || {
            let shards = self.read()?;
            let whole = ResultFile::join(&Vec::from_iter(shards.iter().map(|(_, _, result)| result)))?;
            let folders =
                self.shards.iter().map(|path| if path.is_dir() { path } else { path.parent().unwrap_or(path) });
            Output::claim(&self.out, self.per_sample.as_deref(), &Vec::from_iter(folders), progress)?
                .check_and_save(whole)
        })
    }

    /// Each shard once, in order.
    fn read(&self) -> Result<Vec<(Shard, &Path, ResultFile)>> {
        let refuse = |why: String| Err(Error::Results(why));
        let mut shards: Vec<(Shard, &Path, ResultFile)> = Vec::new();
        for path in &self.shards {
            if path.is_dir() && !path.join(RESULT).exists() {
                return Err(in_file(path)(match path.join(JOURNAL).exists() {
                    true => "this shard is not finished; run its command again",
                    false => "it holds no result; name each shard's own folder, as in shards/*/",
                }));
            }
            let result = ResultFile::read(path)?;
            let shard = result.about.shard;
            let shard =
                shard.ok_or_else(|| in_file(path)("it is not a shard; shards come from an evaluation with ‘shard’"))?;
            if let Some((_, first, its)) = shards.first()
                && let differences @ [_, ..] = &its.about.differences(&result.about)[..]
            {
                return refuse(format!(
                    "{} and {} differ in {}",
                    first.display(),
                    path.display(),
                    differences.join(", ")
                ));
            } else if let Some((_, twin, _)) = shards.iter().find(|other| other.0 == shard) {
                let Shard { index, count, .. } = shard;
                return refuse(format!(
                    "shard {index}/{count} is given twice: {} and {}",
                    twin.display(),
                    path.display()
                ));
            } else if !result.covers_its_shard() {
                return Err(in_file(path)("it does not hold the samples of its shard"));
            }
            shards.push((shard, path, result));
        }
        shards.sort_by_key(|shard| shard.0.index);
        let Some(&(Shard { count, .. }, ..)) = shards.first() else {
            return refuse("there is nothing to merge".into());
        };
        let missing = (1..=count).filter(|index| shards.iter().all(|shard| shard.0.index != *index));
        match Vec::from_iter(missing.take(MOST_NAMED).map(|index| format!("{index}/{count}"))).join(", ").as_str() {
            "" => Ok(shards),
            missing => refuse(format!("missing shards: {missing}")),
        }
    }
}
