//! What all evaluations share: the model, the noise and the estimators.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use scorebound_backend::{DeviceFailure, is_gpu};
use scorebound_data::Transform;
use scorebound_diffusion::solver::{Batch, TooManyCalls};
use scorebound_diffusion::{Noise, ScoreModel};

use crate::agreement::check_deterministic;
use crate::counted::Counted;
use crate::{Calls, Estimators, OdeSolver};

/// Why an evaluation has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The settings are out of range or do not go together.
    #[error("{0}")]
    Settings(String),
    /// The model computes another function when its gradient is taken.
    #[error("the model's prediction changes by {:.0}% when its gradient is taken; turn its dropout off for evaluation", 100.0 * .0)]
    NotDeterministic(f64),
    /// These samples gave values that are not finite. They are never averaged in or left out.
    #[error("the estimate is not finite for {}; more --steps or a narrower range of λ may help", .0.join(", "))]
    NotFinite(Vec<String>),
    /// The adaptive solver gave up on this sample.
    #[error("{0}: {1}")]
    Solver(String, TooManyCalls),
    /// The device is lost, or has no room for even one sample.
    #[error("{}", match .0 {
        DeviceFailure::OutOfMemory => format!("{} on a single sample: free some, or use a larger device or --backend cpu", .0),
        _ => format!("{}: run again, on another device if it recurs. If the card also drives a display, whose watchdog ends long kernels, lower --batch-size", .0),
    })]
    Device(DeviceFailure),
}

/// Evaluates one model with one seed.
#[derive(Clone)]
pub struct Evaluator<'a> {
    pub(crate) model: Counted<'a>,
    pub(crate) noise: Noise,
    pub(crate) estimators: Estimators,
    /// The steps before they were rounded up: a schedule's budget may be odd.
    pub(crate) given_steps: usize,
    /// It is halved whenever the device runs out of memory.
    pub(crate) batch_size: Arc<AtomicUsize>,
    /// Added to the log-density of each sample of the model.
    pub(crate) log_jacobian: f64,
}

impl<'a> Evaluator<'a> {
    /// Checks the settings, and that the model gives the same ε̂ with and without autodiff.
    pub fn new(model: &'a dyn ScoreModel, estimators: Estimators, seed: u64) -> Result<Self, EvalError> {
        let (given_steps, estimators) = (estimators.steps, estimators.resolved()?);
        DeviceFailure::catch(|| check_deterministic(model)).map_err(EvalError::Device)??;
        // A CPU is fastest while a batch fits its cache, and a GPU needs a large one to be kept busy.
        let (values, most) = if is_gpu(&model.device()) { (1 << 19, 8192) } else { (49_152, 512) };
        let batch_size = Arc::new((values / model.dim()).clamp(2, most).into());
        Ok(Self {
            model: Counted::new(model),
            noise: Noise::new(seed),
            estimators,
            given_steps,
            batch_size,
            log_jacobian: 0.0,
        })
    }

    /// Sets how many samples go through the model at once. It changes no result beyond rounding,
    /// so a device that runs out of memory goes on with half as many.
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: Arc::new(batch_size.max(1).into()), ..self }
    }

    /// Gives the densities of the model's own samples in the units of data that `transform` standardised.
    pub fn with_units(self, transform: &Transform) -> Self {
        Self { log_jacobian: transform.log_jacobian(self.model.dim()), ..self }
    }

    /// Calls `progress` with the number of samples in each call of the model.
    pub fn with_progress(mut self, progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        self.model.progress = Some(Arc::new(progress));
        self
    }

    /// The estimators in use, with their counts rounded up to even numbers.
    pub fn estimators(&self) -> &Estimators {
        &self.estimators
    }

    /// How many samples go through the model at once.
    pub fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    /// The model's calls since this was last asked.
    pub fn take_calls(&self) -> Calls {
        self.model.take()
    }

    pub(crate) fn batch<'b>(&'b self, keys: &'b [u64]) -> Batch<'b> {
        Batch::new(&self.model, self.noise, keys).with_probes(self.estimators.probes)
    }

    /// The rows of `items`, computed a batch at a time.
    pub(crate) fn in_batches<T, Row>(
        &self,
        items: &[T],
        compute: impl Fn(&[T]) -> Result<Vec<Row>, EvalError>,
    ) -> Result<Vec<Row>, EvalError> {
        let mut rows = Vec::with_capacity(items.len());
        let mut rest = items;
        while !rest.is_empty() {
            let (size, more) = self.fitting(rest.len(), |size| compute(&rest[..size]))?;
            rows.extend(more?);
            rest = &rest[size..];
        }
        Ok(rows)
    }

    /// What `work` gives for the largest batch of up to `most` samples that fits the device, and that size.
    pub(crate) fn fitting<T>(&self, most: usize, work: impl Fn(usize) -> T) -> Result<(usize, T), EvalError> {
        loop {
            let size = self.batch_size().min(most);
            match self.model.counting_success(|| DeviceFailure::catch(|| work(size))) {
                Err(DeviceFailure::OutOfMemory) if size > 1 => {
                    self.batch_size.store(size / 2, Relaxed);
                    self.model.device().memory_cleanup();
                }
                outcome => return Ok((size, outcome.map_err(EvalError::Device)?)),
            }
        }
    }

    /// The true density of `x` at `λ_max`, where the model is a mixture.
    pub(crate) fn true_log_density(&self, x: &[f64]) -> Option<f64> {
        self.model.as_mixture().map(|mixture| mixture.log_density(x, mixture.process().lambda_max()))
    }
}

impl OdeSolver {
    /// `log p_ODE` (eq. 6) of each point. `name` says which sample a row is.
    pub(crate) fn log_likelihood(
        self,
        batch: &Batch,
        points: &[Vec<f64>],
        name: impl Fn(usize) -> String,
    ) -> Result<Vec<f64>, EvalError> {
        match self {
            Self::AdamsBashforth { steps } => Ok(batch.ode_log_likelihood(points, steps)),
            Self::DormandPrince { tolerance, max_calls } => batch
                .adaptive_ode_log_likelihood(points, tolerance, max_calls)
                .map_err(|error| EvalError::Solver(name(error.row), error)),
        }
    }
}

/// The rows, unless `culprit` names some of them as not finite.
pub fn all_finite<Row>(rows: Vec<Row>, culprit: impl Fn(&Row) -> Option<String>) -> Result<Vec<Row>, EvalError> {
    let names: Vec<String> = rows.iter().filter_map(culprit).collect();
    if names.is_empty() { Ok(rows) } else { Err(EvalError::NotFinite(names)) }
}
