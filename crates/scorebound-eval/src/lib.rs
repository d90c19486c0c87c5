//! How likely things are under a diffusion model, with standard errors.
//!
//! One score model defines two distributions, that of its reverse SDE and that of its probability
//! flow ODE. Three numbers describe a point: r₀, tracked along the SDE's path to it, lies above
//! the SDE's log-density on average; the ELBO lies below; and the ODE's log-likelihood is that of
//! the other distribution. Their differences on the model's own samples bound the KL between the two.
//!
//! An [`Evaluator`] holds a model, a seed and the [`Estimators`]. Its methods return one row for
//! each sample, which depends on nothing but the seed and that sample's index or values; the
//! summaries are functions of the rows alone.
//!
//! ```
//! use scorebound_diffusion::Mixture;
//! use scorebound_eval::{Bounds, Estimators, Evaluator};
//!
//! let model: Mixture = "kind = 'gaussian-mixture'
//!     score_scale = 0.9
//!     components = [{ mean = 0, variance = [0.1, 1] }]"
//!     .parse()?;
//! let evaluator = Evaluator::new(&model, &[], Estimators::new(2, Some(128)), 0)?;
//! let bounds = Bounds::of(&evaluator.bounds_rows(&Vec::from_iter(0..500))?, evaluator.exact());
//! let kl = bounds.exact.expect("a Gaussian has closed forms").kl;
//! assert!(kl < bounds.kl_upper.mean + 4.0 * bounds.kl_upper.stderr);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Equation numbers are those of Karczewski, Heinonen and Garg, *Diffusion Models as Cartoonists:
//! The Curious Case of High Density Regions*.

mod agreement;
mod bin_noise;
mod bounds;
pub mod calibration;
mod classify;
mod closing;
mod counted;
mod critic;
mod cut;
mod dequantize;
mod determinism;
mod distance;
mod elbo;
mod error;
mod estimate;
mod evaluator;
mod exact;
mod groups;
mod landscape;
mod likelihood;
mod log_prob;
mod losses;
mod measure;
mod modes;
pub mod nonlinear;
mod ode;
mod outliers;
mod pairs;
mod paths;
mod quality;
mod sampler;
mod sampling;
mod schedule;
mod scoring;
mod settings;
mod support;
mod uncertainty;
mod weights;

pub use agreement::Agreement;
pub use bounds::{Bounds, BoundsRow};
pub use calibration::{Calibration, CalibrationVerdict, RankHistogram, RankRow};
pub use classify::{ClassRow, ClassSummary, Classification, Classifier};
pub use closing::{Gap, PathsRow, Stage, StageRow};
pub use counted::Calls;
pub use critic::{CriticRow, Features};
pub use dequantize::Dequantization;
pub use distance::{Band, Bridge, Distance, DistanceGroup, DistanceRow, ModelPair, Samplers};
pub use error::EvalError;
pub use estimate::{Estimate, Interval};
pub use evaluator::Evaluator;
pub use exact::Exact;
pub use landscape::{Blur, Contest, ImageLandscape, Level};
pub use likelihood::{Likelihood, LikelihoodGroup, LikelihoodRow, PathBound};
pub use log_prob::PointDensity;
pub use measure::{Column, Estimator, MeasuredRow};
pub use modes::{ModeCurves, Modes};
pub use ode::Solve;
pub use outliers::{OddCell, OddRow, Oddness, Outliers, Profile, Reference};
pub use pairs::{Differences, PairRow, Verdict};
pub use quality::{Nearest, Quality};
pub use sampler::Sampler;
pub use sampling::{SampleGroup, SampleRow, Samples, Variation};
pub use schedule::{Candidate, Comparison, ScheduleBound, Target, Tuning};
pub use scorebound_diffusion::solver::{Beyond, OdeSolver};
pub use scoring::{Only, Scoring};
pub use settings::{EXACT_ODE, ElboKind, Estimators};
pub use support::{Shares, Support};
pub use uncertainty::Status;
pub use weights::{Weighted, WeightedRow};

/// Changes whenever the same model, seed and settings would give other per-sample values.
pub const ESTIMATOR_VERSION: u32 = 3;
