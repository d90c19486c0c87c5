//! Diffusion in one clock, the log signal-to-noise ratio λ.
//!
//! A noisy point is `x = α·x₀ + σ·ε` with `λ = log(α²/σ²)`. Divided by α, every linear schedule is
//! the same process, `u = u₀ + √v·ε` with `v = e^(−λ)`, so solvers see only `u` and λ. A
//! [`Process`] gives λ's range and the way back to `x`.
//!
//! - A [`ScoreModel`] predicts ε. It is all that a solver knows of a network, or of a [`Mixture`],
//!   whose answers are known.
//! - [`Noise`] gives each sample its own random numbers, so no result depends on its batch.
//! - A [`schedule::Schedule`] says where a sampler puts its steps.
//! - A [`solver::Batch`] moves samples along λ and tracks their density.
//!
//! ```
//! use scorebound_diffusion::solver::{Batch, Scheme};
//! use scorebound_diffusion::{Mixture, Noise};
//!
//! let model: Mixture = "kind = 'gaussian-mixture'
//!     [[components]]
//!     mean = [0.0, 1.0]
//!     variance = 0.5"
//!     .parse()?;
//! let samples = Batch::new(&model, Noise::new(0), &[0, 1, 2]).reverse_sde(Scheme::SecondOrder, 512);
//! for (x, tracked) in samples.points().iter().zip(samples.log_density()) {
//!     assert!((tracked - model.log_density(x, 10.0)).abs() < 1.0);
//! }
//! # Ok::<(), scorebound_diffusion::MixtureError>(())
//! ```
//!
//! Equation numbers are those of Karczewski, Heinonen and Garg, *Diffusion Models as Cartoonists:
//! The Curious Case of High Density Regions*.

mod mixture;
mod model;
mod noise;
mod process;
pub mod rows;
pub mod schedule;
pub mod solver;

pub use mixture::{Derivatives, Mixture, MixtureError};
pub use model::{ScoreModel, input_gradient};
pub use noise::Noise;
pub use process::{Process, RangeError, Scaling, log_normal, noise_variance};
