//! Choosing a solver, and solving again for the samples that miss the accuracy. What a sample gets depends on it alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::adaptive::{self, Allowance};
use super::grid::{self, Missed};
use super::walk::Walk;
use crate::PredictError;
use crate::solver::Solver;

/// On the first try, one step may leave an error of the accuracy divided by this.
const STEPS_IN_ACCURACY: f64 = 25.0;
/// A grid that is still too coarse when the calls run out may be off by this many times its own estimate.
const DISTRUST: f64 = 4.0;

/// How the ODE is integrated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "solver", rename_all = "kebab-case")]
pub enum OdeSolver {
    /// Even steps in λ, whatever their error.
    AdamsBashforth {
        /// Their number.
        steps: usize,
    },
    /// Each sample takes the steps that it needs.
    Adaptive {
        /// The error in nats that the steps may leave.
        accuracy: f64,
        /// The evaluations of the ODE that one sample may use.
        max_calls: usize,
        /// The even steps of the first try, if the divergence is by probes.
        steps: usize,
        /// Whether the accuracy is of the probes too, so that a sample takes as many as it needs.
        adds_probes: bool,
    },
}

/// What the samples are held to.
#[derive(Clone, Copy)]
struct Goal {
    ends: [f64; 2],
    accuracy: f64,
    max_calls: usize,
}

/// Follows the points `u` from the first λ of `ends` to the second.
pub fn walks(solver: &Solver, u: &[f64], ends: [f64; 2], by: OdeSolver) -> Result<Vec<Walk>, PredictError> {
    match by {
        OdeSolver::AdamsBashforth { steps } => grid::walks(solver, u, ends, steps, Missed::Measured),
        OdeSolver::Adaptive { accuracy, max_calls, steps, adds_probes } => {
            let goal = Goal { ends, accuracy, max_calls };
            if solver.probes.is_none() {
                return exact(solver, u, goal);
            }
            probed(solver, u, goal, steps.min(max_calls.saturating_sub(4)).max(1), adds_probes)
        }
    }
}

fn points(solver: &Solver, u: &[f64], rows: &[usize]) -> Vec<f64> {
    rows.iter().flat_map(|row| &u[row * solver.dim()..][..solver.dim()]).copied().collect()
}

/// With the exact divergence, a sample that misses the accuracy starts again with a lower tolerance.
fn exact(solver: &Solver, u: &[f64], goal: Goal) -> Result<Vec<Walk>, PredictError> {
    let first =
        Allowance { accuracy: goal.accuracy, tolerance: goal.accuracy / STEPS_IN_ACCURACY, calls: goal.max_calls };
    let mut allowances = vec![first; solver.keys.len()];
    let mut best: Vec<Option<Walk>> = vec![None; allowances.len()];
    let mut rows = Vec::from_iter(0..allowances.len());
    while !rows.is_empty() {
        let of_rows = Vec::from_iter(rows.iter().map(|row| allowances[*row]));
        let walks = adaptive::walks(&solver.select(&rows), &points(solver, u, &rows), goal.ends, &of_rows)?;
        let mut again = Vec::new();
        for (row, walk) in rows.into_iter().zip(walks) {
            let (excess, allowance) = (walk.step_error / (goal.accuracy + 2.0 * walk.floor), &mut allowances[row]);
            allowance.calls = allowance.calls.saturating_sub(walk.calls);
            allowance.tolerance /= (2.0 * excess).min(100.0);
            // A finer try takes more calls, and only the first half of an allowance is at the full tolerance.
            if excess > 1.0 && allowance.calls > 3 * walk.calls && walk.change().is_finite() {
                again.push(row);
            }
            if best[row].as_ref().is_none_or(|best| walk.step_error < best.step_error && walk.change().is_finite()) {
                best[row] = Some(Walk { is_out_of_calls: excess > 1.0, ..walk });
            }
        }
        rows = again;
    }
    Ok(best.into_iter().flatten().collect())
}

/// With probes, a sample doubles its steps. If it `adds_probes`, it then takes as many as bring their noise within half
/// of the accuracy, or the exact divergence if that is cheaper.
fn probed(solver: &Solver, u: &[f64], goal: Goal, steps: usize, adds_probes: bool) -> Result<Vec<Walk>, PredictError> {
    let allowed = if adds_probes { 0.5 * goal.accuracy } else { goal.accuracy };
    let mut done = vec![Walk::default(); solver.keys.len()];
    // The rows that are to be solved with each number of steps and of probes.
    let mut tries = BTreeMap::from([((steps, solver.probes.unwrap_or(1)), Vec::from_iter(0..done.len()))]);
    while let Some(((steps, probes), rows)) = tries.pop_first() {
        let (some, u) = (solver.select(&rows), points(solver, u, &rows));
        if adds_probes && probes >= solver.dim() / 2 {
            rows.into_iter().zip(exact(&some.with_probes(None), &u, goal)?).for_each(|(row, walk)| done[row] = walk);
            continue;
        }
        let walks = grid::walks(&some.with_probes(Some(probes)), &u, goal.ends, steps, Missed::Corrected)?;
        for (row, mut walk) in rows.into_iter().zip(walks) {
            let (is_coarse, is_noisy) = (walk.step_error > allowed, adds_probes && walk.probe_error > allowed);
            let factor = (walk.probe_error / allowed).powi(2).min(solver.dim() as f64).ceil() as usize;
            let next = if is_coarse { (2 * steps, probes) } else { (steps, probes * factor.next_power_of_two()) };
            walk.calls += done[row].calls;
            walk.is_out_of_calls = is_coarse || is_noisy;
            if walk.is_out_of_calls && walk.calls + next.0 + 4 <= goal.max_calls {
                tries.entry(next).or_default().push(row);
            } else if is_coarse {
                walk.step_error *= DISTRUST;
            }
            done[row] = walk;
        }
    }
    Ok(done)
}
