//! Train diffusion models, and measure how likely things are under them.
//!
//! Each command of the `scorebound` program is a job here. A job has a default for every setting, and
//! a method of the flag's name to change it. Its `run` takes a [`Progress`], through which it reports
//! and can be cancelled, and returns a typed result. Nothing is printed.
//!
//! ```
//! use scorebound::{Bounds, Data, Likelihood, Progress, Train};
//!
//! let rows: Vec<f64> = (0..4000).map(|at| f64::from(at * at % 101)).collect();
//! let (data, progress) = (Data::from_array(rows, &[2])?, Progress::new());
//! let model = Train::new(&data).steps(100).run(&progress)?.model;
//! let scores = Likelihood::new(&data).limit(8).steps(64).run(&model, &progress)?;
//! let bounds = Bounds::new().samples(8).steps(64).run(&model, &progress)?;
//! println!("ELBO {} nats; KL(SDE ‖ ODE) ≤ {} nats", scores.elbo, bounds.kl_upper);
//! # Ok::<(), scorebound::Error>(())
//! ```
//!
//! A [`Model`] comes from [`load`], from [`Train`], or from [`Model::new`] with any
//! [`Predictor`] or [`ScoreModel`]. [`Train::run_network`] trains a [`Trainable`] network of your own.
//! Errors and warnings name a setting in quotes, as in ‘steps’.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod catalog;
#[cfg(feature = "cli")]
pub mod cli;
mod devices;
mod error;
mod job;
mod jobs;
mod load;
mod memory;
mod model;
mod progress;
mod range;
mod results;
mod settings;
mod source;
mod spelling;
mod tools;
mod work;

pub use burn;
pub use scorebound_backend as backend;
pub use scorebound_data as data;
pub use scorebound_diffusion as diffusion;
pub use scorebound_eval as eval;
pub use scorebound_nets as nets;
pub use scorebound_report as report;
pub use scorebound_table as table;
pub use scorebound_train as train;

pub use backend::{Backend, ComputeDevice};
pub use data::{Data, Split};
pub use diffusion::{Condition, Conditioning, Dropout, Prediction, Predictor, Process, ScoreModel};
pub use error::Error;
pub use eval::Estimate;
pub use jobs::*;
pub use load::{Load, load};
pub use model::Model;
pub use progress::{Event, Progress};
pub use results::{About, DataInfo, Finished, Header, ModelInfo, ResultFile, Shard};
pub use settings::{FirstPhase, OdeMethod, Protocol, SamplerChoice, SamplerKind, load_schedule};
pub use source::Source;
pub use tools::{Demo, Demonstration, Merge, Report};
pub use train::{Trainable, Weights};
