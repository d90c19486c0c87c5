//! Samples with their densities.

use scorebound_diffusion::solver::Trajectory;
use serde::{Deserialize, Serialize};

use crate::evaluator::all_finite;
use crate::{Estimate, EvalError, Evaluator};

/// Samples whose density path is kept, and about how many nodes of it.
const PATHS: u64 = 8;
const PATH_NODES: usize = 128;

/// A way to draw samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sampler {
    /// The reverse SDE. The density is r₀ (eq. 7).
    Sde,
    /// The probability flow ODE, with its log-likelihood (eq. 6).
    Ode,
}

/// One sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleRow {
    /// Its index, which addresses its noise.
    pub index: u64,
    /// The solver's last state, in `x`. Result files leave it to `samples.npy`.
    #[serde(skip)]
    pub x: Vec<f64>,
    /// The density tracked along its path, in nats.
    pub log_density: f64,
    /// The density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<f64>,
    /// `[λ, log-density]` along the path, for the first few samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<[f64; 2]>,
}

/// Means over samples, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The number of samples.
    pub samples: usize,
    /// The tracked log-density.
    pub log_density: Estimate,
    /// The log-density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<Estimate>,
}

impl Samples {
    /// The summary of these rows.
    pub fn of(rows: &[SampleRow]) -> Self {
        Self {
            samples: rows.len(),
            log_density: Estimate::of(rows.iter().map(|row| row.log_density)),
            log_p_true: Estimate::of_all(rows.iter().map(|row| row.log_p_true)),
        }
    }
}

/// The path of the sample in `row`, thinned, if its `index` is among the first.
pub fn kept_path(trajectory: &Trajectory, row: usize, index: u64) -> Vec<[f64; 2]> {
    let path = if index < PATHS { trajectory.path(row) } else { Vec::new() };
    let stride = (path.len() / PATH_NODES).max(1);
    path.iter().enumerate().filter(|(node, _)| node % stride == 0 || node + 1 == path.len()).map(|(_, node)| *node).collect()
}

impl Evaluator<'_> {
    /// The samples with these indices, in the estimators' number of steps.
    pub fn sample(&self, sampler: Sampler, indices: &[u64]) -> Result<Vec<SampleRow>, EvalError> {
        let rows = self.in_batches(indices, |indices| {
            let (batch, steps) = (self.batch(indices), self.estimators.steps);
            let trajectory = match sampler {
                Sampler::Sde => batch.reverse_sde(self.estimators.scheme, steps),
                Sampler::Ode => batch.reverse_ode(steps),
            };
            let ends = trajectory.points().into_iter().zip(trajectory.log_density());
            let row = |(row, (x, log_density)): (usize, (Vec<f64>, f64))| SampleRow {
                index: indices[row],
                log_density,
                log_p_true: self.true_log_density(&x),
                path: kept_path(&trajectory, row, indices[row]),
                x,
            };
            Ok(ends.enumerate().map(row).collect())
        })?;
        all_finite(rows, |row| (!(row.log_density + row.x.iter().sum::<f64>()).is_finite()).then(|| format!("sample {}", row.index)))
    }
}
