//! ω, the density tracked along the forward process (Theorems 2 and 4). As λ falls by `dδ`:
//!
//! ```text
//! du = √v dW          dω = (½‖ε̂‖² − √v·div ε̂) dδ − ⟨ε̂, dW⟩
//! ```
//!
//! The path is exact, and the first term of ω takes the trapezoid rule.

use burn::tensor::Tensor;

use super::divergence::{self, Node};
use super::martingale::Martingale;
use super::{Solver, Trajectory};
use crate::rows::dot;
use crate::{Differentiated, PredictError, noise_variance};

pub fn solve(solver: &Solver, start: Trajectory, grid: &[f64]) -> Result<Trajectory, PredictError> {
    let mut at_next_node = divergence::along(solver, grid);
    let mut evaluate = |u: &Tensor<2>| {
        let Differentiated { noise, derivative: divergence } = at_next_node(u)?;
        Ok::<_, PredictError>(Node { rate: dot(&noise, &noise) * 0.5 - divergence, noise })
    };
    let mut u = start.u.clone();
    let mut node = evaluate(&u)?;
    let mut martingale = Martingale::new(0.0, false);
    let mut changes = Vec::new();
    for (ends, z) in grid.windows(2).zip(solver.increments(grid)) {
        let delta = ends[0] - ends[1];
        let spread = (-(-delta).exp_m1()).sqrt();
        u = u + z.clone() * (noise_variance(ends[1]).sqrt() * spread);
        let next = evaluate(&u)?;
        changes.push(
            (node.rate + next.rate.clone()) * (0.5 * delta)
                - martingale.step([&node.noise, &next.noise], &z, delta, spread),
        );
        node = next;
    }
    Ok(start.extend(grid, u, changes))
}
