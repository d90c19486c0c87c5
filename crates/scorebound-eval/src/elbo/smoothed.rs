//! The paper's ELBO (eq. 66; eq. 13 prints the integral with the other sign):
//!
//! ```text
//! −(D/2)(1 + log 2πσ₀²) − ½e^(λ_min)·‖x₀‖² − ½ ∫ E‖ε̂(x₀ + √v·ε, λ) − ε‖² dλ
//! ```
//!
//! It takes `x₀` as clean and adds the noise σ₀. A model's own samples hold that noise already, so
//! on them it is loose even for an exact score.

use std::f64::consts::TAU;

use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, noise_variance};

use super::Elbo;
use super::strata::{Strata, squared_norm};
use crate::uncertainty::Uncertain;

pub fn smoothed(solver: &Solver, points: &[Vec<f64>], draws: usize) -> Result<Vec<Elbo>, PredictError> {
    let (process, dim) = (solver.process(), solver.dim() as f64);
    let entropy = 0.5 * dim * (1.0 + (TAU * process.sigma(process.lambda_max()).powi(2)).ln());
    Ok(latent_cost(solver, points, draws)?.into_iter().map(|cost| Elbo::new(solver, -entropy, cost)).collect())
}

/// The KL at the prior plus the diffusion loss, which the discrete ELBO shares.
pub(super) fn latent_cost(solver: &Solver, points: &[Vec<f64>], draws: usize) -> Result<Vec<Uncertain>, PredictError> {
    let (clean, strata) = (solver.upload(points.concat()), Strata::even(solver, draws));
    let errors = solver.normals("elbo", draws).enumerate().map(|(stratum, noise)| {
        let log_snr = strata.nodes(stratum);
        let u =
            clean.clone() + rows::scale(noise.clone(), log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt()));
        let error = solver.predict(u, &log_snr)? - noise;
        Ok(dot(&error, &error) * 0.5)
    });
    let lambda_min = solver.process().lambda_min();
    let cost = |(x, integral): (&Vec<f64>, Uncertain)| Uncertain {
        value: 0.5 * lambda_min.exp() * squared_norm(x) + integral.value,
        ..integral
    };
    let errors = rows::read_columns(errors.collect::<Result<_, PredictError>>()?);
    Ok(points.iter().zip(strata.integrals(errors)).map(cost).collect())
}
