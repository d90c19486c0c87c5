//! The samplers of Strasman et al., which are chains of Gaussian steps.
//!
//! Each step adds `log p(u′ | u) − log q(u | u′)` to the density, with `q` the forward process. By
//! Bayes' rule that is exact if the step is the reverse of `q`. Otherwise it lies above the
//! sampler's log-density on average, as r₀ does, and it tends to r₀ as the steps shrink.

use super::{Batch, Trajectory};
use crate::rows::dot;
use crate::schedule::{Grid, Integrator};

pub fn solve(batch: &Batch, grid: &Grid, integrator: Integrator) -> Trajectory {
    let dim = batch.model.dim() as f64;
    let log_snr = grid.log_snr();
    let start = batch.gaussian(log_snr[0], grid.prior_variance());
    let mut u = start.u.clone();
    let mut changes = Vec::new();
    for ((step, &from), z) in grid.steps(integrator).zip(&log_snr).zip(batch.increments(&log_snr)) {
        let noise = batch.predict_noise(&u, from);
        let shift = u.clone() * step.growth - noise * (step.pull / step.from.sqrt()) + z.clone() * step.variance.sqrt();
        let added = step.from - step.to;
        changes.push((dot(&shift, &shift) / added - dot(&z, &z) + dim * (added / step.variance).ln()) * 0.5);
        u = u + shift;
    }
    start.extend(&log_snr, u, changes)
}
