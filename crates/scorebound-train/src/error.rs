//! Why training stops.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use scorebound_backend::{DeviceFailure, RankFailure};
use scorebound_data::DataError;

/// Whatever a monitor fails with.
pub type MonitorError = Box<dyn std::error::Error + Send + Sync>;

/// Why a run cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// A setting is out of range, or does not fit the run that is resumed.
    #[error("{0}")]
    Settings(String),
    /// A file of the run cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// An item cannot be read.
    #[error(transparent)]
    Data(#[from] DataError),
    /// Several steps in a row were not finite. None of them reached the weights.
    #[error(
        "the loss or its gradient was not finite in {count} steps in a row, last in step {step} at λ = {log_snr:.2}; lower the learning rate, or narrow the range of λ"
    )]
    NotFinite {
        /// How many.
        count: u32,
        /// The last of them.
        step: u64,
        /// The λ of its worst sample.
        log_snr: f64,
    },
    /// Something failed part-way, and a checkpoint remains.
    #[error("{cause}. The checkpoint of step {step} is still usable, and ‘resume’ continues from it{}", match **cause {
        Self::Data(_) => " once the file is restored. Without that file the data is other data, on which ‘init’ trains the run's model further",
        _ => "",
    })]
    Interrupted {
        /// What failed.
        cause: Box<TrainError>,
        /// The step of the newest checkpoint.
        step: u64,
    },
    /// A device failed.
    #[error("{0}")]
    Device(String),
    /// Another rank of the run failed.
    #[error(transparent)]
    Rank(#[from] RankFailure),
    /// The monitor failed.
    #[error(transparent)]
    Monitor(MonitorError),
}

impl From<DeviceFailure> for TrainError {
    fn from(failure: DeviceFailure) -> Self {
        Self::Device(match failure {
            DeviceFailure::OutOfMemory => {
                format!("{failure}: raise ‘accumulate’, which changes no result, or lower ‘batch_size’")
            }
            _ => format!(
                "{failure}: run again, on another device if it recurs. If the card also drives a display, whose watchdog ends long kernels, raise ‘accumulate’"
            ),
        })
    }
}

impl TrainError {
    /// For `map_err` on an operation on `path`.
    pub(crate) fn file<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl From<scorebound_files::FileError> for TrainError {
    fn from(error: scorebound_files::FileError) -> Self {
        Self::file(&error.path)(error.cause)
    }
}
