//! ω, the density tracked along the forward process (Theorems 2 and 4). As λ falls by `dδ`:
//!
//! ```text
//! du = √v dW          dω = (½‖ε̂‖² − √v·div ε̂) dδ − ⟨ε̂, dW⟩
//! ```
//!
//! The path is exact, and the first term of ω takes the trapezoid rule.

use burn::tensor::Tensor;

use super::martingale::Martingale;
use super::{Batch, Trajectory, divergence};
use crate::noise_variance;
use crate::rows::dot;

pub fn solve(batch: &Batch, start: Trajectory, grid: &[f64]) -> Trajectory {
    let mut at_next_node = divergence::along(batch, grid);
    let mut evaluate = |u: &Tensor<2>| {
        let [noise, divergence] = at_next_node(u);
        [dot(&noise, &noise) * 0.5 - divergence, noise]
    };
    let mut u = start.u.clone();
    let [mut rate, mut noise] = evaluate(&u);
    let mut martingale = Martingale::new(rate.zeros_like());
    let mut changes = Vec::new();
    for (ends, z) in grid.windows(2).zip(batch.increments(grid)) {
        let delta = ends[0] - ends[1];
        let spread = (-(-delta).exp_m1()).sqrt();
        u = u + z.clone() * (noise_variance(ends[1]).sqrt() * spread);
        let [next_rate, next_noise] = evaluate(&u);
        changes.push(
            (rate + next_rate.clone()) * (0.5 * delta) - martingale.step([&noise, &next_noise], &z, delta, spread),
        );
        (rate, noise) = (next_rate, next_noise);
    }
    start.extend(grid, u, changes)
}
