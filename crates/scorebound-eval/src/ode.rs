//! `log p_ODE` (eq. 6) with its error, by the solver that was chosen.

use scorebound_diffusion::solver::{Beyond, OdeDensity, Solver};
use serde::{Deserialize, Serialize};

use crate::settings::USUAL_ACCURACY;
use crate::uncertainty::Uncertain;
use crate::{EvalError, Evaluator, OdeSolver, Status};

/// How the ODE's solver fared on one sample or item.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Solve {
    /// The part of the error that does not average out, in nats: the steps, rounding, and the ends that were chosen.
    pub systematic_error: f64,
    /// Whether it met the accuracy. A given number of steps has none to meet, and a status only if it fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

/// One point's log-density.
#[derive(Clone, Copy)]
pub struct Solved {
    pub density: Uncertain,
    pub status: Option<Status>,
    /// What lies past the ends of the range that are fixed.
    pub beyond: Beyond,
}

impl Solved {
    pub fn of(evaluator: &Evaluator, density: &OdeDensity) -> Self {
        let beyond = evaluator.past_fixed_ends(density.beyond);
        let past_chosen_ends = (density.beyond.noisy - beyond.noisy) + (density.beyond.clean - beyond.clean);
        let status = match evaluator.estimators.ode {
            _ if density.value.is_nan() => Some(Status::NotFinite),
            OdeSolver::Adaptive { .. } if density.is_out_of_calls => Some(Status::OutOfCalls),
            OdeSolver::Adaptive { accuracy, .. } if past_chosen_ends > accuracy.max(USUAL_ACCURACY) => {
                Some(Status::BeyondRange)
            }
            OdeSolver::Adaptive { .. } => Some(Status::Ok),
            OdeSolver::AdamsBashforth { .. } => None,
        };
        let systematic = (density.step_error + past_chosen_ends).min(f64::MAX);
        Self { density: Uncertain { value: density.value, noise: density.probe_error, systematic }, status, beyond }
    }

    pub fn solve(self) -> Option<Solve> {
        Some(Solve { systematic_error: self.density.systematic, status: self.status })
    }
}

impl Solve {
    /// A row's value with both parts of its error.
    pub(crate) fn uncertain(solve: Option<Self>, value: f64, error: Option<f64>) -> Uncertain {
        Uncertain::stored(value, error, solve.map(|solve| solve.systematic_error))
    }
}

/// Each point's.
pub fn log_likelihood(evaluator: &Evaluator, solver: &Solver, points: &[Vec<f64>]) -> Result<Vec<Solved>, EvalError> {
    Ok(densities(evaluator, solver, points)?.iter().map(|density| Solved::of(evaluator, density)).collect())
}

/// Each point's, with all that its path showed.
pub fn densities(evaluator: &Evaluator, solver: &Solver, points: &[Vec<f64>]) -> Result<Vec<OdeDensity>, EvalError> {
    Ok(with_own_probes(evaluator, solver).ode_densities(points, evaluator.estimators.ode)?)
}

/// Each point's, with its gradient.
pub fn with_gradients(
    evaluator: &Evaluator,
    solver: &Solver,
    points: &[Vec<f64>],
) -> Result<Vec<OdeDensity>, EvalError> {
    Ok(with_own_probes(evaluator, solver).ode_gradients(points, evaluator.estimators.ode)?)
}

/// Samples of the ODE. Where that has even steps, they are as many as any sampler's.
pub fn samples(evaluator: &Evaluator, solver: &Solver) -> Result<Vec<OdeDensity>, EvalError> {
    let mut by = evaluator.estimators.ode;
    let (OdeSolver::AdamsBashforth { steps } | OdeSolver::Adaptive { steps, .. }) = &mut by;
    *steps = evaluator.estimators.steps;
    Ok(with_own_probes(evaluator, solver).ode_samples(by)?)
}

fn with_own_probes<'a>(evaluator: &Evaluator, solver: &Solver<'a>) -> Solver<'a> {
    solver.clone().with_probes(evaluator.estimators.probes)
}
