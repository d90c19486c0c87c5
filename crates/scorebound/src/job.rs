//! What makes a struct of settings a job: a command, a Python function, and a kind of result.

use std::path::{Path, PathBuf};

use scorebound_backend::Ranks;
use serde_json::Value;

use crate::error::{Result, refusal};
use crate::results::{Finding, Finished, ResultFile, ResultKind};
use crate::settings::Settings;
use crate::{Load, Model, Progress, Source};

/// A job, as the command line and Python see it.
pub trait Job: Settings + Send + Sync {
    /// How it is called.
    fn command(&self) -> Command;

    /// Runs it on what its command's [`inputs`](Command::inputs) describe.
    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer>;
}

/// How a job is called, besides its settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Command {
    /// The name of its Python function.
    pub name: &'static str,
    /// Its words on the command line: `sample`, `schedule tune`, or `eval --bounds` where a flag chooses the job.
    pub words: &'static str,
    /// What it takes before its settings.
    pub inputs: &'static [InputSpec],
    /// The settings that Python also takes by position, after the inputs.
    pub positional: &'static [&'static str],
    /// The settings that only the command line requires, because it could not hand back the result without them.
    pub required_flags: &'static [&'static str],
    /// The flags that most people need, which the short help shows.
    pub main_flags: &'static [&'static str],
    /// Calls for its help, without the program's name.
    pub examples: &'static [&'static str],
    /// What it gives.
    pub returns: Returns,
}

impl Command {
    /// A job on one model that gives a result, and has one name everywhere.
    pub(crate) fn on_model<S: Finding>(name: &'static str) -> Self {
        Self::new(name, &[InputSpec::MODEL], Returns::Result(Some(ResultKind::of::<S>())))
    }

    pub(crate) fn new(name: &'static str, inputs: &'static [InputSpec], returns: Returns) -> Self {
        Self {
            name,
            words: name,
            inputs,
            positional: &[],
            required_flags: &[],
            main_flags: &[],
            examples: &[],
            returns,
        }
    }
}

/// What a job gives.
#[derive(Clone, Copy, Debug)]
pub enum Returns {
    /// A result of its own kind, or else of its inputs' kind.
    Result(Option<ResultKind>),
    /// Several results, by name.
    Results,
    /// A trained model.
    Model,
    /// The path of what it wrote.
    Path,
}

/// One of the things that a job takes before its settings.
#[derive(Clone, Copy, Debug)]
pub struct InputSpec {
    /// Its name in Python. The command line has it in capitals.
    pub name: &'static str,
    /// What it is.
    pub help: &'static str,
    /// What it can be.
    pub takes: Takes,
}

impl InputSpec {
    pub(crate) const MODEL: Self = Self {
        name: "model",
        help: "A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.",
        takes: Takes::Model,
    };
}

/// What an input can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Takes {
    /// A model.
    Model,
    /// A model, or nothing. Python takes data in its place as the job's `data`.
    ModelOrNothing,
    /// A model, or a result's folder.
    ModelOrResult,
    /// A model, a result's folder, or data.
    ModelOrData,
    /// One folder or more. This is the last input.
    Folders,
}

/// What a user gave as an input.
#[derive(Clone, Debug)]
pub enum Input {
    /// A path, or data in memory.
    Source(Source),
    /// A model that is open.
    Model(Box<Model>),
}

/// A job's inputs.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// One for each of the command's, and any further folders.
    pub given: Vec<Input>,
    /// How a path is opened as a model.
    pub load: Load,
    /// The processes that train together.
    pub ranks: Ranks,
}

impl Inputs {
    pub(crate) fn model(&self, at: usize) -> Result<Model> {
        match self.given.get(at) {
            Some(Input::Model(model)) => Ok(*model.clone()),
            _ => self.load.of(self.path(at).ok_or_else(|| refusal("this job needs a model"))?).run(),
        }
    }

    pub(crate) fn source(&self, at: usize) -> Option<&Source> {
        if let Input::Source(source) = self.given.get(at)? { Some(source) } else { None }
    }

    pub(crate) fn path(&self, at: usize) -> Option<&Path> {
        self.source(at)?.path()
    }

    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        (0..self.given.len()).filter_map(|at| self.path(at)).map(Into::into).collect()
    }
}

/// What a job gave, and how the command line prints it.
#[derive(Debug)]
pub struct Answer {
    /// The thing itself.
    pub product: Product,
    /// What `--json` prints.
    pub json: Value,
    /// What is printed otherwise.
    pub text: String,
}

/// What [`Returns`] describes.
#[derive(Debug)]
#[allow(missing_docs, reason = "`Returns` describes each")]
pub enum Product {
    Result(Box<ResultFile>),
    Results(Vec<(String, ResultFile)>),
    Model(Box<Model>),
    Path(PathBuf),
}

impl From<ResultFile> for Answer {
    fn from(result: ResultFile) -> Self {
        Self { json: result.summary(), text: result.to_string(), product: Product::Result(result.into()) }
    }
}

impl<S: Finding> From<Finished<S>> for Answer {
    fn from(result: Finished<S>) -> Self {
        result.into_file().into()
    }
}
