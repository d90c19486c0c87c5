//! Diffusion in one clock, the log signal-to-noise ratio λ.
//!
//! A noisy point is `x = α·x₀ + σ·ε` with `λ = log(α²/σ²)`. Divided by α, every linear schedule is
//! the same process, `u = u₀ + √v·ε` with `v = e^(−λ)`, so solvers see only `u` and λ. A
//! [`Process`] gives λ's range and the way back to `x`.
//!
//! - A [`Predictor`] answers a [`Query`] with ε̂ or an error. It is all that a solver knows of a
//!   network, or of a [`Mixture`], whose answers are known. [`ScoreModel`] is the simple way to be
//!   one, and [`Converted`] makes one of a model that predicts v, the clean sample or the score.
//! - [`Noise`] gives each sample its own random numbers, so no result depends on its batch.
//! - A [`schedule::Schedule`] says where a sampler puts its steps.
//! - A [`solver::Solver`] moves samples along λ and tracks their density.
//!
//! ```
//! use scorebound_diffusion::solver::{Scheme, Solver};
//! use scorebound_diffusion::{Mixture, Noise};
//!
//! let model: Mixture = "kind = 'gaussian-mixture'
//!     [[components]]
//!     mean = [0.0, 1.0]
//!     variance = 0.5"
//!     .parse()?;
//! let samples = Solver::new(&model, Noise::new(0), &[0, 1, 2]).reverse_sde(Scheme::SecondOrder, 512)?;
//! for (x, tracked) in samples.points().iter().zip(samples.log_density()) {
//!     assert!((tracked - model.log_density(x, 10.0)).abs() < 1.0);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Equation numbers are those of Karczewski, Heinonen and Garg, *Diffusion Models as Cartoonists:
//! The Curious Case of High Density Regions*.

mod adapters;
mod conditioning;
mod dropout;
mod mixture;
mod model;
mod noise;
mod predictor;
mod process;
mod query;
pub mod rows;
mod scales;
pub mod schedule;
pub mod solver;

pub use adapters::{Converted, Guided, Narrowed, Prediction};
pub use conditioning::{Classes, Conditioning, Given};
pub use dropout::Dropout;
pub use mixture::{Derivatives, Mixture, MixtureError};
pub use model::ScoreModel;
pub use noise::Noise;
pub use predictor::{Differentiated, PredictError, Predictor, Signature};
pub use process::{LARGEST_LOG_SNR, Process, RangeError, Scaling, log_normal, noise_variance};
pub use query::{Cells, Condition, Query};
