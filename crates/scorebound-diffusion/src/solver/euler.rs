//! The paper's scheme: Euler–Maruyama on `x` and its density (eq. 7), with λ as the clock.
//!
//! ```text
//! x ← x + (f·x − σ·ε̂)·δ + σ·√δ·z          f = d log α/dλ
//! r ← r + (½‖ε̂‖² − f·D)·δ − √δ·⟨ε̂, z⟩
//! ```

use super::trajectory::Watch;
use super::{Solver, Trajectory};
use crate::PredictError;
use crate::Scaling;
use crate::rows::dot;

pub fn solve(solver: &Solver, start: Trajectory, grid: &[f64], watch: Watch) -> Result<Trajectory, PredictError> {
    let (process, dim) = (solver.process(), solver.dim() as f64);
    let mut u = start.u.clone();
    let mut changes = Vec::new();
    for (ends, z) in grid.windows(2).zip(solver.increments(grid)) {
        let (delta, sigma) = (ends[1] - ends[0], process.sigma(ends[0]));
        let growth = match process.scaling() {
            Scaling::VariancePreserving => 0.5 * sigma * sigma * delta,
            Scaling::VarianceExploding => 0.0,
        };
        let noise = solver.predict_at(&u, ends[0])?;
        watch(changes.len(), &u, Some(&noise))?;
        // A trajectory holds `u` and its density, so both are converted at each end of the step.
        let rescaling = process.log_alpha(ends[1]) - process.log_alpha(ends[0]);
        changes.push(dot(&noise, &noise) * (0.5 * delta) - dot(&noise, &z) * delta.sqrt() + dim * (rescaling - growth));
        let x = u * (process.alpha(ends[0]) * (1.0 + growth)) - noise * (sigma * delta) + z * (sigma * delta.sqrt());
        u = x / process.alpha(ends[1]);
    }
    watch(changes.len(), &u, None)?;
    Ok(start.extend(grid, u, changes))
}
