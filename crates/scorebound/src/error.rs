//! Why a job has no result.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use scorebound_backend::{DeviceError, DeviceFailure, RankFailure};
use scorebound_data::DataError;
use scorebound_diffusion::schedule::ScheduleError;
use scorebound_diffusion::{PredictError, RangeError};
use scorebound_eval::EvalError;
use scorebound_files::FileError;
use scorebound_nets::ModelError;
use scorebound_train::TrainError;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a job has no result. A message names a setting in quotes, as in ‘steps’.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Settings are out of range, or do not go together.
    #[error("{0}")]
    Settings(String),
    /// The job was cancelled. An evaluation keeps its finished samples in its folder.
    #[error("cancelled")]
    Cancelled,
    /// Training was cancelled.
    #[error("stopped at step {step} of {steps}{}", if *.is_saved { ", and saved a checkpoint; the same run with ‘resume’ continues" } else { "" })]
    #[non_exhaustive]
    Stopped {
        /// The steps that were taken.
        step: u64,
        /// The steps that were asked for.
        steps: u64,
        /// Whether the run has a folder, and so a checkpoint.
        is_saved: bool,
    },
    /// A file or folder cannot be used.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The model gave no answer. [`PredictError::Failed`] holds its own error.
    #[error(transparent)]
    Predict(PredictError),
    /// There is no such device.
    #[error(transparent)]
    NoDevice(#[from] DeviceError),
    /// A device failed outside any batch, as when the weights alone do not fit.
    #[error("{0}: {remedy}", remedy = if matches!(.0, DeviceFailure::OutOfMemory) {
        "free some, or use a larger device or ‘backend’ cpu"
    } else {
        "run again, on another device if it recurs"
    })]
    Device(DeviceFailure),
    /// The data cannot be read, or does not fit the model.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A model cannot be opened or saved.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// An estimate failed.
    #[error(transparent)]
    Eval(EvalError),
    /// Training failed.
    #[error(transparent)]
    Train(TrainError),
    /// Another process of the job failed.
    #[error(transparent)]
    Rank(#[from] RankFailure),
    /// Results cannot be joined or compared.
    #[error("{0}")]
    Results(String),
}

impl From<FileError> for Error {
    fn from(FileError { path, cause }: FileError) -> Self {
        Self::File { path, cause }
    }
}

impl From<EvalError> for Error {
    fn from(error: EvalError) -> Self {
        match error {
            EvalError::Settings(why) => Self::Settings(why),
            EvalError::Model(PredictError::Cancelled) => Self::Cancelled,
            EvalError::Model(error @ PredictError::NoGradient(_)) => refusal(error),
            EvalError::Model(error) => Self::Predict(error),
            error => Self::Eval(error),
        }
    }
}

impl From<TrainError> for Error {
    fn from(error: TrainError) -> Self {
        match error {
            TrainError::Settings(why) => Self::Settings(why),
            error => Self::Train(error),
        }
    }
}

impl From<RangeError> for Error {
    fn from(error: RangeError) -> Self {
        refusal(error)
    }
}

impl From<ScheduleError> for Error {
    fn from(error: ScheduleError) -> Self {
        refusal(error)
    }
}

pub fn refusal(why: impl ToString) -> Error {
    Error::Settings(why.to_string())
}

/// For `map_err` on an operation on `path`.
pub fn in_file<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::File { path: path.into(), cause: cause.to_string() }
}

/// Refuses a setting that `is_given`, because it only goes with `what`.
pub fn only_with(what: &str, setting: &str, is_given: bool) -> Result<()> {
    if is_given { Err(refusal(format!("‘{setting}’ only goes with {what}"))) } else { Ok(()) }
}

/// Refuses a count of 0, or above `most`.
pub fn check_count(setting: &str, count: Option<u64>, most: u64) -> Result<()> {
    match count.filter(|count| !(1..=most).contains(count)) {
        Some(count) => Err(refusal(format!("‘{setting}’ must be 1 to {most}, not {count}"))),
        None => Ok(()),
    }
}
