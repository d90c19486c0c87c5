//! The bounds in closed form, for a Gaussian whose score is multiplied by a constant `s`.
//!
//! Along an axis with mean μ and variance `c`, let `y = u − μ` and `w = c + v`. Then
//! `ε̂ = s·√v·y/w` is linear, so both samplers keep `y` Gaussian: the SDE scales it by `wˢ` and adds
//! noise, and the ODE scales it by `w^(s/2)`. What is left are integrals of known functions of λ.

use std::f64::consts::TAU;

use scorebound_diffusion::{Mixture, Process, noise_variance};
use serde::{Deserialize, Serialize};

use crate::ElboKind;

/// Intervals of Simpson's rule for each unit of λ; the integrands vary on the scale of one.
const INTERVALS: f64 = 16.0;

/// The values that the estimates of [`Bounds`](crate::Bounds) converge to, in nats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exact {
    /// The mean of r₀.
    pub r0: f64,
    /// The mean ELBO, of the kind in use.
    pub elbo: f64,
    /// The SDE's mean log-density, which no estimator gives directly.
    pub log_p_sde: f64,
    /// The ODE's mean log-likelihood.
    pub log_p_ode: f64,
    /// R.
    pub bias_bound: f64,
    /// R^L.
    pub kl_lower: f64,
    /// `KL(p_SDE ‖ p_ODE)`.
    pub kl: f64,
    /// R^U.
    pub kl_upper: f64,
}

impl Exact {
    /// The closed forms, if the mixture is a single Gaussian.
    pub fn of(mixture: &Mixture, elbo: ElboKind) -> Option<Self> {
        let (process, scale) = (mixture.process(), mixture.score_scale());
        let mut sums = [0.0; 4];
        for [mean, variance] in mixture.principal_axes()? {
            let axis = Axis { process, scale, mean, variance };
            let elbo = match elbo {
                ElboKind::Pointwise => axis.pointwise_elbo(),
                ElboKind::Smoothed => axis.smoothed_elbo(),
                ElboKind::Discrete => return None,
            };
            for (sum, in_u) in sums.iter_mut().zip([axis.r0(), elbo, axis.log_p_sde(), axis.log_p_ode()]) {
                *sum += in_u - process.log_alpha(process.lambda_max());
            }
        }
        let [r0, elbo, log_p_sde, log_p_ode] = sums;
        let (kl_lower, kl, kl_upper) = (elbo - log_p_ode, log_p_sde - log_p_ode, r0 - log_p_ode);
        Some(Self { r0, elbo, log_p_sde, log_p_ode, bias_bound: r0 - elbo, kl_lower, kl, kl_upper })
    }
}

/// One principal axis. Its methods give mean log-densities of `u`.
struct Axis {
    process: Process,
    scale: f64,
    mean: f64,
    variance: f64,
}

impl Axis {
    /// `v_T` and `v₀`.
    fn ends(&self) -> [f64; 2] {
        [self.process.lambda_min(), self.process.lambda_max()].map(noise_variance)
    }

    /// The mean and variance of `y` when the SDE has reached `v`.
    fn sde(&self, v: f64) -> (f64, f64) {
        let (prior, w) = (self.ends()[0], self.variance + v);
        let distance = ((self.variance + prior) / w).ln();
        let (shrinkage, rate) = ((-self.scale * distance).exp(), 1.0 - 2.0 * self.scale);
        let added = w * if rate == 0.0 { distance } else { (rate * distance).exp_m1() / rate };
        (-self.mean * shrinkage, prior * shrinkage * shrinkage + added)
    }

    /// `∫ integrand(v, w) dλ`.
    fn integrate(&self, integrand: impl Fn(f64, f64) -> f64) -> f64 {
        let length = self.process.lambda_max() - self.process.lambda_min();
        let intervals = 2 * (0.5 * INTERVALS * length).ceil() as usize;
        let term = |(node, log_snr): (usize, f64)| {
            let weight = if node == 0 || node == intervals { 1.0 } else { [2.0, 4.0][node % 2] };
            weight * integrand(noise_variance(log_snr), self.variance + noise_variance(log_snr))
        };
        self.process.grid(intervals).into_iter().enumerate().map(term).sum::<f64>() * length / (3.0 * intervals as f64)
    }

    fn r0(&self) -> f64 {
        let energy = self.integrate(|v, w| {
            let (mean, variance) = self.sde(v);
            v * (self.scale / w).powi(2) * (mean * mean + variance)
        });
        0.5 * (energy - (TAU * self.ends()[0]).ln() - 1.0)
    }

    fn log_p_sde(&self) -> f64 {
        -0.5 * ((TAU * self.sde(self.ends()[1]).1).ln() + 1.0)
    }

    fn log_p_ode(&self) -> f64 {
        let [prior, least] = self.ends();
        let (mean, variance) = self.sde(least);
        let shrinkage = ((self.variance + least) / (self.variance + prior)).powf(0.5 * self.scale);
        let (ode_mean, ode_variance) = (-self.mean * shrinkage, prior * shrinkage * shrinkage);
        -0.5 * ((TAU * ode_variance).ln() + (variance + (mean - ode_mean).powi(2)) / ode_variance)
    }

    fn pointwise_elbo(&self) -> f64 {
        let [prior, least] = self.ends();
        let (mean, variance) = self.sde(least);
        let cost = self.integrate(|v, w| {
            v * (0.5 * (self.scale / w).powi(2) * (mean * mean + variance + v - least) - self.scale / w)
        });
        -0.5 * ((TAU * prior).ln() + ((mean + self.mean).powi(2) + variance + prior - least) / prior) - cost
    }

    fn smoothed_elbo(&self) -> f64 {
        let [prior, least] = self.ends();
        let (mean, variance) = self.sde(least);
        let alpha = self.process.alpha(self.process.lambda_max());
        let (x_mean, x_variance) = (alpha * (mean + self.mean), alpha * alpha * variance);
        let offset = (x_mean - self.mean).powi(2) + x_variance;
        let loss = self.integrate(|v, w| v * (self.scale / w).powi(2) * offset + (self.scale * v / w - 1.0).powi(2));
        -0.5 * (1.0 + (TAU * least).ln() + (x_mean * x_mean + x_variance) / prior + loss)
    }
}
