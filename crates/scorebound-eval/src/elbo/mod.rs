//! Lower bounds on the SDE's log-density. Each is a closed-form term less an integral over λ.

mod discrete;
mod pointwise;
mod smoothed;

use scorebound_diffusion::solver::Batch;

pub use discrete::discrete;
pub use pointwise::pointwise;
pub use smoothed::smoothed;

/// Random nodes for an integral over λ, one in each of an even number of equal strata.
///
/// A sample has one random offset, which is mirrored in every other stratum. Each node is uniform
/// in its stratum, so the integral is unbiased, and the integrand's slope cancels between
/// neighbours. On images that slope is hundreds of nats, and with independent offsets it would be
/// the largest noise in the bounds.
struct Strata {
    lambda_min: f64,
    width: f64,
    offsets: Vec<f64>,
}

impl Strata {
    fn new(batch: &Batch, count: usize) -> Self {
        let process = batch.model().process();
        let width = (process.lambda_max() - process.lambda_min()) / count as f64;
        Self { lambda_min: process.lambda_min(), width, offsets: batch.uniform("strata") }
    }

    /// Each sample's λ in one stratum, counted from the noisy end.
    fn nodes(&self, stratum: usize) -> Vec<f64> {
        let within = |offset: f64| if stratum.is_multiple_of(2) { offset } else { 1.0 - offset };
        self.offsets.iter().map(|&offset| self.lambda_min + self.width * (stratum as f64 + within(offset))).collect()
    }
}

fn squared_norm(point: &[f64]) -> f64 {
    point.iter().map(|value| value * value).sum()
}
