//! The paper's ELBO (eq. 66; eq. 13 prints the integral with the other sign):
//!
//! ```text
//! −(D/2)(1 + log 2πσ₀²) − ½e^(λ_min)·‖x₀‖² − ½ ∫ E‖ε̂(x₀ + √v·ε, λ) − ε‖² dλ
//! ```
//!
//! It takes `x₀` as clean and adds the noise σ₀. A model's own samples hold that noise already, so
//! on them it is loose even for an exact score.

use std::f64::consts::TAU;

use scorebound_diffusion::noise_variance;
use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::Batch;

use super::squared_norm;
use super::strata::Strata;

pub fn smoothed(batch: &Batch, points: &[Vec<f64>], draws: usize) -> Vec<f64> {
    let (process, dim) = (batch.model().process(), batch.model().dim() as f64);
    let entropy = 0.5 * dim * (1.0 + (TAU * process.sigma(process.lambda_max()).powi(2)).ln());
    latent_cost(batch, points, draws).iter().map(|cost| -entropy - cost).collect()
}

/// The KL at the prior plus the diffusion loss, which the discrete ELBO shares.
pub(super) fn latent_cost(batch: &Batch, points: &[Vec<f64>], draws: usize) -> Vec<f64> {
    let (clean, strata) = (batch.upload(points.concat()), Strata::even(batch, draws));
    let errors = batch.normals("elbo", draws).enumerate().map(|(stratum, noise)| {
        let log_snr = strata.nodes(stratum);
        let u =
            clean.clone() + rows::scale(noise.clone(), log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt()));
        let error = batch.model().predict_noise(u, &log_snr) - noise;
        dot(&error, &error)
    });
    let lambda_min = batch.model().process().lambda_min();
    let cost = |(x, integral): (&Vec<f64>, f64)| 0.5 * (lambda_min.exp() * squared_norm(x) + integral);
    points.iter().zip(strata.integrals(rows::read_columns(errors.collect()))).map(cost).collect()
}
