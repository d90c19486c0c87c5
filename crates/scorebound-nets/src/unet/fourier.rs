//! Fourier features of the input (Kingma et al., 2021), with which a network sees detail as fine as a level.
//!
//! Each fades as the noise passes its period. It would otherwise be pure noise there, and its steep slope would
//! only add variance to the divergence.

use std::f64::consts::TAU;

use burn::tensor::Tensor;
use scorebound_diffusion::{noise_variance, rows};

/// A sine and a cosine of `u + 1` for each period, side by side.
pub fn features(u: &Tensor<2>, log_snr: &[f64], periods: &[f64]) -> Vec<Tensor<2>> {
    let pair = |&period: &f64| {
        let turns = (u.clone() + 1.0) / period;
        // A GPU's sine is accurate only for small angles.
        let angle = (turns.clone() - turns.without_autodiff().round()) * TAU;
        let fading =
            || log_snr.iter().map(|&log_snr| (-0.125 * noise_variance(log_snr) * (TAU / period).powi(2)).exp());
        // Values too small for a normal f32 would slow the CPU's products.
        [angle.clone().sin(), angle.cos()]
            .map(|wave| rows::scale(wave, fading().map(|it| if it < 1e-12 { 0.0 } else { it })))
    };
    periods.iter().flat_map(pair).collect()
}
