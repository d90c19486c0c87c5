//! What all evaluations share: the model, the noise and the estimators.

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
}

/// Evaluates one model with one seed.
#[derive(Clone)]
pub struct Evaluator<'a> {
    pub(crate) model: Counted<'a>,
    pub(crate) noise: Noise,
    pub(crate) estimators: Estimators,
    /// The steps before they were rounded up: a schedule's budget may be odd.
    pub(crate) given_steps: usize,
    pub(crate) batch_size: usize,
    /// Added to the log-density of each sample of the model.
    pub(crate) log_jacobian: f64,
}

impl<'a> Evaluator<'a> {
    /// Checks the settings, and that the model gives the same ε̂ with and without autodiff.
    pub fn new(model: &'a dyn ScoreModel, estimators: Estimators, seed: u64) -> Result<Self, EvalError> {
        let (given_steps, estimators) = (estimators.steps, estimators.resolved()?);
        check_deterministic(model)?;
        let batch_size = (49_152 / model.dim()).clamp(2, 512);
        Ok(Self {
            model: Counted::new(model),
            noise: Noise::new(seed),
            estimators,
            given_steps,
            batch_size,
            log_jacobian: 0.0,
        })
    }

    /// Sets how many samples go through the model at once. It changes no result beyond rounding.
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: batch_size.max(1), ..self }
    }

    /// Gives the densities of the model's own samples in the units of data that `transform` standardised.
    pub fn with_units(self, transform: &Transform) -> Self {
        Self { log_jacobian: transform.log_jacobian(self.model.dim()), ..self }
    }

    /// Calls `progress` with the number of samples in each call of the model.
    pub fn with_progress(mut self, progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        self.model.progress = Some(std::sync::Arc::new(progress));
        self
    }

    /// The estimators in use, with their counts rounded up to even numbers.
    pub fn estimators(&self) -> &Estimators {
        &self.estimators
    }

    /// How many samples go through the model at once.
    pub fn batch_size(&self) -> usize {
        self.batch_size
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
        for items in items.chunks(self.batch_size) {
            rows.extend(compute(items)?);
        }
        Ok(rows)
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
