//! The bounds on KL(SDE ‖ ODE) as [forward paths](crate::Estimators::paths) are added.

use scorebound_diffusion::solver::{Solver, Traced};
use serde::{Deserialize, Serialize};

use crate::{Estimate, EvalError, Evaluator, paths};

/// One sample's bounds on the SDE's log-density from this many paths, in nats. They hold on average.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageRow {
    /// The number of forward paths from each point.
    pub paths: usize,
    /// For one path, an estimate of the pointwise ELBO.
    pub lower: f64,
    /// For one path, r₀.
    pub upper: f64,
}

/// What one sample's paths give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathsRow {
    /// For 1, 4, 16 paths and so on, and last for all.
    pub stages: Vec<StageRow>,
    /// The fewest of them that carried the weight on the way.
    pub effective_paths: f64,
    /// Some λ of its own path, each with the tracked log-density there less the ODE's.
    pub gaps: Vec<(f64, f64)>,
}

/// The bounds on the KL from this many paths, in nats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// The number of forward paths from each point.
    pub paths: usize,
    /// The lower bound.
    pub kl_lower: Estimate,
    /// The upper bound.
    pub kl_upper: Estimate,
}

/// R^U for samplers that stop at one λ. It grows where the SDE's and the ODE's scores differ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// That λ.
    pub lambda: f64,
    /// The bound, in nats.
    pub kl_upper: Estimate,
}

pub fn rows(
    evaluator: &Evaluator,
    indices: &[u64],
    solver: &Solver,
    traced: &Traced,
    count: usize,
) -> Result<Vec<PathsRow>, EvalError> {
    let (stages, lower) = (paths::stages(count), paths::lower(evaluator, solver, &traced.samples.points(), count)?);
    let upper = stages.iter().map(|&stage| solver.sde_upper_bound(traced, stage, evaluator.batch_size()));
    let upper = upper.collect::<Result<Vec<_>, _>>()?;
    let points = traced.samples.points();
    let row = |row: usize| {
        let units = evaluator.log_units(indices[row], &points[row]);
        let stage = |at: usize| StageRow {
            paths: stages[at],
            lower: lower[row][at].lower + units,
            upper: upper[at][row] + units,
        };
        PathsRow {
            stages: (0..stages.len()).map(stage).collect(),
            effective_paths: lower[row][stages.len() - 1].effective_paths,
            gaps: traced.gaps.iter().map(|(log_snr, gaps)| (*log_snr, gaps[row])).collect(),
        }
    };
    Ok((0..lower.len()).map(row).collect())
}
