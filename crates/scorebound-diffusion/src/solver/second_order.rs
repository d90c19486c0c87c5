//! The reverse SDE, `du = −√v·ε̂ dλ + √v dW`, to second order, with one network call a step.
//!
//! With the denoised point `d = u − √v·ε̂`, the drift is `d − u`. The step integrates `−u` and the
//! noise exactly, and extrapolates `d` linearly from the step before.
//!
//! The density (eq. 7) is `dr = ½‖ε̂‖² dλ − ⟨ε̂, dW⟩`, with the trapezoid rule for the first term.
//! The term in `‖z‖² − D` is Milstein's for a Jacobian of κ times the identity. As κ comes from the
//! step before, it has mean zero whatever κ is; it only removes noise.

use super::{Batch, Trajectory};
use crate::noise_variance;
use crate::rows::dot;

pub fn solve(batch: &Batch, start: Trajectory, grid: &[f64]) -> Trajectory {
    let dim = batch.model.dim() as f64;
    let mut u = start.u.clone();
    let mut noise = batch.predict_noise(&u, grid[0]);
    let mut energy = dot(&noise, &noise);
    let mut curvature = energy.ones_like();
    let mut previous = None;
    let mut changes = Vec::new();
    for (step, ends) in grid.windows(2).enumerate() {
        let delta = ends[1] - ends[0];
        let pull = -(-delta).exp_m1();
        let z = batch.increment(step);

        let toward_denoised = noise.clone() * -noise_variance(ends[0]).sqrt();
        let denoised = u.clone() + toward_denoised.clone();
        let mut shift = toward_denoised * pull + z.clone() * (noise_variance(ends[1]) * pull).sqrt();
        if let Some((before, its_delta)) = previous.replace((denoised.clone(), delta)) {
            shift = shift + (denoised - before) * ((delta - pull) / its_delta);
        }
        u = u + shift;

        let next_noise = batch.predict_noise(&u, ends[1]);
        let (next_energy, z_energy) = (dot(&next_noise, &next_noise), dot(&z, &z));
        changes.push(
            (energy + next_energy.clone()) * (0.25 * delta)
                - dot(&noise, &z) * delta.sqrt()
                - curvature * (z_energy.clone() - dim) * (0.5 * delta),
        );
        let response = dot(&(next_noise.clone() - noise), &z);
        curvature = (response / (z_energy.clamp_min(1e-20) * pull.sqrt())).clamp(0.0, 1.0);
        (noise, energy) = (next_noise, next_energy);
    }
    start.extend(grid, u, changes)
}
