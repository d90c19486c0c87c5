//! `du = −g·√v·ε̂ dλ + √(2βv) dW` to second order, with one network call a step. The reverse SDE has
//! `g = 1` and `β = ½`, the family of eq. 38 has `g = ½ + β`, and the high-density ODE (eq. 18) has
//! `g = 1` and `β = 0`.
//!
//! With the denoised point `d = u − √v·ε̂`, the drift is `g·(d − u)`. The step integrates `−u` and
//! the noise exactly, and extrapolates `d` linearly from the step before. The density (eq. 7, 22
//! and 41) takes the trapezoid rule in
//!
//! ```text
//! d log p = ((g − ½)·‖ε̂‖² + (½ − β)·√v·div ε̂) dλ − √(2β)·⟨ε̂, dW⟩
//! ```

use burn::tensor::Tensor;

use super::divergence::{self, Node};
use super::martingale::Martingale;
use super::trajectory::Watch;
use super::{Solver, Trajectory};
use crate::rows::dot;
use crate::{Differentiated, PredictError, noise_variance};

/// `drift` is g and `stochasticity` is β, which is `g − ½` or 0.
pub fn solve(
    solver: &Solver,
    start: Trajectory,
    grid: &[f64],
    drift: f64,
    stochasticity: f64,
    watch: Watch,
) -> Result<Trajectory, PredictError> {
    let (mut at_next_node, mut increments) = (divergence::along(solver, grid), solver.increments(grid));
    let mut evaluate = |u: &Tensor<2>, node: usize| -> Result<Node, PredictError> {
        if stochasticity == 0.5 {
            let noise = solver.predict_at(u, grid[node])?;
            return Ok(Node { rate: dot(&noise, &noise) * (drift - 0.5), noise });
        }
        let Differentiated { noise, derivative: divergence } = at_next_node(u)?;
        Ok(Node { rate: dot(&noise, &noise) * (drift - 0.5) + divergence * (0.5 - stochasticity), noise })
    };
    let mut u = start.u.clone();
    let mut node = evaluate(&u, 0)?;
    watch(0, &u, Some(&node.noise))?;
    let mut martingale = Martingale::new(1.0, stochasticity == 0.5);
    let mut previous = None;
    let mut changes = Vec::new();
    for (step, ends) in grid.windows(2).enumerate() {
        let delta = ends[1] - ends[0];
        let pull = -(-drift * delta).exp_m1();
        let spread = (-(-2.0 * stochasticity * delta).exp_m1()).sqrt();
        let z = if stochasticity > 0.0 { increments.next() } else { None };

        let toward_denoised = node.noise.clone() * -noise_variance(ends[0]).sqrt();
        let denoised = u.clone() + toward_denoised.clone();
        let mut shift = toward_denoised * pull;
        if let Some(z) = &z {
            shift = shift + z.clone() * (noise_variance(ends[1]).sqrt() * spread);
        }
        if let Some((before, its_delta)) = previous.replace((denoised.clone(), delta)) {
            shift = shift + (denoised - before) * ((delta - pull / drift) / its_delta);
        }
        u = u + shift;

        let next = evaluate(&u, step + 1)?;
        watch(step + 1, &u, Some(&next.noise))?;
        let change = (node.rate + next.rate.clone()) * (0.5 * delta);
        changes.push(match z {
            Some(z) => change - martingale.step([&node.noise, &next.noise], &z, 2.0 * stochasticity * delta, spread),
            None => change,
        });
        node = next;
    }
    let mut end = start.extend(grid, u, changes);
    end.energy = (stochasticity > 0.0).then(|| dot(&node.noise, &node.noise));
    Ok(end)
}
