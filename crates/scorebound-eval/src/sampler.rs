//! The ways to draw a sample.

use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_diffusion::solver::{Dynamics, Solver, Trajectory};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::{EvalError, Evaluator};

/// The most of Karras et al.'s β; the steps would have to shrink with more.
const MOST_STOCHASTICITY: f64 = 10.0;

/// A way to draw samples. Each tracks a density.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sampler {
    /// The reverse SDE. The density is r₀ (eq. 7).
    Sde,
    /// The probability flow ODE, with its log-likelihood (eq. 6).
    Ode,
    /// The SDE family of eq. 38, with eq. 41.
    Stochastic {
        /// β: 0 is the ODE and ½ the usual SDE.
        stochasticity: f64,
    },
    /// The ODE with density guidance (Karczewski, Heinonen and Garg, 2025).
    Guided {
        /// Above ½ for likelier samples, below it for less likely ones. It is a strength: the
        /// log-density moves by `√(D/2)·Φ⁻¹(quantile)` in each guided unit of λ.
        quantile: f64,
        /// The range of λ that is guided.
        window: [f64; 2],
    },
    /// Algorithm 1: another sampler up to a threshold, then the high-density ODE with eq. 22.
    HighDensity {
        /// One sample is drawn for each of these λ, from the same noise.
        thresholds: Vec<f64>,
        /// The sampler before the threshold: any of those above.
        first: Box<Sampler>,
    },
    /// A sampler of Strasman et al., on even steps of a schedule's time.
    Scheduled {
        /// The sampler.
        integrator: Integrator,
        /// The schedule. For a network it is cut to the trained range of λ.
        schedule: Schedule,
    },
}

/// The ends of one path for each sample, or of one for each threshold.
pub fn trajectories(
    evaluator: &Evaluator,
    solver: &Solver,
    sampler: &Sampler,
) -> Result<Vec<(Option<f64>, Trajectory)>, EvalError> {
    match sampler {
        Sampler::HighDensity { thresholds, first } => {
            check_thresholds(evaluator, thresholds)?;
            let at = |&threshold: &f64| {
                Ok((Some(threshold), high_density(evaluator, solver, up_to(evaluator, solver, first, threshold)?)?))
            };
            thresholds.iter().map(at).collect()
        }
        Sampler::Scheduled { integrator, schedule } => {
            Ok(vec![(None, solver.scheduled(&evaluator.grid(schedule)?, *integrator)?)])
        }
        _ => Ok(vec![(None, up_to(evaluator, solver, sampler, evaluator.process().lambda_max())?)]),
    }
}

/// Refuses a sampler that cannot be used, without calling the model.
pub fn check(evaluator: &Evaluator, sampler: &Sampler) -> Result<(), EvalError> {
    let end = evaluator.process().lambda_max();
    match sampler {
        Sampler::HighDensity { thresholds, first } => {
            check_thresholds(evaluator, thresholds).and(phases(evaluator, first, end).map(drop))
        }
        Sampler::Scheduled { schedule, .. } => evaluator.grid(schedule).map(drop),
        _ => phases(evaluator, sampler, end).map(drop),
    }
}

pub fn check_thresholds(evaluator: &Evaluator, thresholds: &[f64]) -> Result<(), EvalError> {
    let [low, high] = [evaluator.process().lambda_min(), evaluator.process().lambda_max()];
    if !thresholds.is_empty() && thresholds.iter().all(|threshold| (low..=high).contains(threshold)) {
        return Ok(());
    }
    Err(EvalError::Settings(format!("a threshold must be a λ within the model's range, {low:.3} to {high:.3}")))
}

/// What moves the samples on their way to the λ `until`, and how far.
fn phases(evaluator: &Evaluator, sampler: &Sampler, until: f64) -> Result<Vec<(Dynamics, f64)>, EvalError> {
    let refuse = |why: &str| Err(EvalError::Settings(why.into()));
    let range = evaluator.process();
    Ok(match *sampler {
        Sampler::Sde => vec![(Dynamics::Sde(evaluator.estimators.scheme), until)],
        Sampler::Ode => vec![(Dynamics::Ode, until)],
        Sampler::Stochastic { stochasticity } if (0.0..=MOST_STOCHASTICITY).contains(&stochasticity) => {
            vec![(Dynamics::Stochastic(stochasticity), until)]
        }
        Sampler::Stochastic { .. } => return refuse("the stochasticity must be 0 to 10"),
        Sampler::Guided { quantile, window: [from, to] }
            if quantile > 0.0 && quantile < 1.0 && from.max(range.lambda_min()) < to.min(range.lambda_max()) =>
        {
            vec![
                (Dynamics::Ode, from.min(until)),
                (Dynamics::Guided(Normal::standard().inverse_cdf(quantile)), to.min(until)),
                (Dynamics::Ode, until),
            ]
        }
        Sampler::Guided { .. } => {
            return refuse(
                "‘density_guidance’ needs a quantile between 0 and 1, and a window of λ from low to high that meets the model's range",
            );
        }
        _ => return refuse("the first phase of high-density sampling is an SDE or an ODE"),
    })
}

/// From the prior to the λ `until`.
pub fn up_to(evaluator: &Evaluator, solver: &Solver, sampler: &Sampler, until: f64) -> Result<Trajectory, EvalError> {
    let phase = |start, (index, (dynamics, until))| {
        let solver = if index == 0 { solver.clone() } else { solver.forked(u64::MAX - index) };
        solver.advance(start, dynamics, until, evaluator.estimators.steps)
    };
    Ok((0..).zip(phases(evaluator, sampler, until)?).try_fold(solver.prior(), phase)?)
}

/// The high-density ODE from `start` to the clean end.
pub fn high_density(evaluator: &Evaluator, solver: &Solver, start: Trajectory) -> Result<Trajectory, EvalError> {
    Ok(solver.forked(0).advance(
        start,
        Dynamics::HighDensity,
        evaluator.process().lambda_max(),
        evaluator.estimators.steps,
    )?)
}

/// One of any number of independent continuations by the reverse SDE.
pub fn ordinary(evaluator: &Evaluator, solver: &Solver, start: Trajectory, draw: u64) -> Result<Trajectory, EvalError> {
    let (dynamics, end) = (Dynamics::Sde(evaluator.estimators.scheme), evaluator.process().lambda_max());
    Ok(solver.forked(1 + draw).advance(start, dynamics, end, evaluator.estimators.steps)?)
}
