//! Training of score networks.
//!
//! A [`Training`] takes any [`Trainable`] network, its data and [`Settings`], and returns the moving
//! average of the weights. A step's batch, noise and dropout follow from the seed and the step
//! alone, so a run that resumes from a checkpoint is the same as one that was never stopped.
//!
//! A [`Recipe`] is the TOML file that describes a whole run of one of scorebound's own networks,
//! and a [`RunLock`] is the claim on its folder.
//!
//! ```
//! use burn::tensor::Device;
//! use scorebound_data::{Data, Split, Transform};
//! use scorebound_diffusion::Process;
//! use scorebound_nets::{Architecture, Blueprint, MlpConfig, Prediction};
//! use scorebound_train::{Settings, Training};
//!
//! let data = Data::generated("line", Split::Train, 1, 100, |row| vec![row as f64 / 100.0]);
//! let mlp = Architecture::Mlp(MlpConfig::new(16, 1));
//! let network = Blueprint::new(vec![1], mlp, Prediction::Velocity, Process::default()).init(0, &Device::flex())?;
//! let mut settings = Settings::default();
//! settings.steps = 20;
//! let trained = Training::new(network, Process::default(), data, Transform::Identity, settings).run()?;
//! assert_eq!(trained.steps, 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buckets;
mod checkpoint;
mod conditions;
mod error;
mod feed;
mod importance;
mod kept;
mod loss;
mod metrics;
mod migration;
mod muon;
mod objective;
mod observer;
mod optimizer;
mod parameters;
mod recipe;
mod replicas;
mod run_lock;
mod session;
mod settings;
mod team;
mod tensorboard;
mod training;
mod validation;

pub use conditions::{conditions_of, fit_conditioning};
pub use error::{MonitorError, TrainError};
pub use kept::Weights;
pub use loss::{Loss, NoisyBatch};
pub use objective::{Precision, Trainable, Weighting};
pub use observer::News;
pub use recipe::{DataSection, NetworkKind, NetworkSection, ProcessSection, Recipe};
pub use run_lock::RunLock;
pub use settings::{Method, Output, Settings};
pub use training::{Trained, Training};
pub use validation::Best;
