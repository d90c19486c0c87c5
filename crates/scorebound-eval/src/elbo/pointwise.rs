//! The ELBO of Proposition 3, started from the point itself. With `ρ = √(1 − v₀/v)` and
//! `ε̂± = ε̂(u₀ ± √v·ρ·z, λ)`:
//!
//! ```text
//! −(D/2)·log 2πv_T − (‖u₀‖² + D(v_T − v₀))/(2v_T) − ∫ E[¼(‖ε̂₊‖² + ‖ε̂₋‖²) − ⟨ε̂₊ − ε̂₋, z⟩/(2ρ)] dλ
//! ```
//!
//! The pair keeps the variance finite as ρ → 0. The integrand also gains `½c(‖z‖² − D)`, whose
//! mean is zero for any `c` chosen before `z`; `c` is the one that would have cancelled the part
//! quadratic in `z` at the node before.

use std::f64::consts::TAU;

use scorebound_diffusion::noise_variance;
use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::Batch;

use super::{Strata, squared_norm};

/// Below this ρ the pair's difference would be lost to rounding in `f32`. The integrand is even in
/// ρ, and this floor applies to 0.0004 of a unit of λ, so it moves the bound by under 1e-7·D nats.
const SMALLEST_SPREAD: f64 = 0.02;

pub fn pointwise(batch: &Batch, points: &[Vec<f64>], draws: usize) -> Vec<f64> {
    let (model, strata) = (batch.model(), Strata::new(batch, draws));
    let (process, dim) = (model.process(), model.dim() as f64);
    let alpha = process.alpha(process.lambda_max());
    let u = batch.upload(points.concat()) / alpha;

    let mut control = batch.upload(vec![1.0; points.len() * model.dim()]).narrow(1, 0, 1);
    let integrand = (0..draws).map(|stratum| {
        let log_snr = strata.nodes(stratum);
        let spread = |log_snr: f64| (-(log_snr - process.lambda_max()).exp_m1()).max(SMALLEST_SPREAD.powi(2)).sqrt();
        let z = batch.normal("elbo", stratum);
        let offset =
            rows::scale(z.clone(), log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt() * spread(log_snr)));
        let plus = model.predict_noise(u.clone() + offset.clone(), &log_snr);
        let minus = model.predict_noise(u.clone() - offset, &log_snr);

        let (even, odd) = ((plus.clone() + minus.clone()) * 0.5, (plus - minus) * 0.5);
        let response = rows::scale(dot(&odd, &z), log_snr.iter().map(|&log_snr| spread(log_snr).recip()));
        let (quadratic, z_energy) = (response - dot(&odd, &odd) * 0.5, dot(&z, &z));
        let next = (quadratic.clone() * 2.0 / z_energy.clone().clamp_min(1e-20)).clamp(0.0, 1.0);
        (dot(&even, &even) + std::mem::replace(&mut control, next) * (z_energy - dim)) * 0.5 - quadratic
    });
    let integrands = rows::read_columns(integrand.collect());

    let [prior, least] = [process.lambda_min(), process.lambda_max()].map(noise_variance);
    let bound = |(x, integrand): (&Vec<f64>, Vec<f64>)| {
        let at_prior = dim * (TAU * prior).ln() + (squared_norm(x) / (alpha * alpha) + dim * (prior - least)) / prior;
        -0.5 * at_prior - strata.width * integrand.iter().sum::<f64>() - dim * alpha.ln()
    };
    points.iter().zip(integrands).map(bound).collect()
}
