//! A critic that needs no samples of the ODE. The ODE takes those back to its prior, where their mean square is `χ²_D/D`
//! exactly. The SDE's samples end elsewhere: for a trained network, in a markedly thinner shell.
//!
//! With T the log-ratio of two densities of that mean square, `E_ODE[e^T] = 1`, and the bound is `E_SDE[T]`.

use statrs::function::gamma::ln_gamma;

/// The fit counts this many samples of the ODE beside the SDE's, so that a few samples cannot make it too sharp.
const PRIOR_SAMPLES: f64 = 2.0;

/// A gamma distribution.
#[derive(Clone, Copy)]
struct Gamma {
    shape: f64,
    rate: f64,
}

impl Gamma {
    fn with_moments(mean: f64, variance: f64) -> Self {
        Self { shape: mean * mean / variance, rate: mean / variance }
    }

    fn log_density(self, value: f64) -> f64 {
        let scaled = self.rate * value.max(f64::MIN_POSITIVE);
        self.rate.ln() + (self.shape - 1.0) * scaled.ln() - scaled - ln_gamma(self.shape)
    }
}

/// The distributions of the mean square under both samplers.
#[derive(Clone, Copy)]
pub struct Radial {
    sde: Gamma,
    ode: Gamma,
}

impl Radial {
    /// From the mean squares of some of the SDE's samples, of `dim` values each.
    pub fn fit(values: &[f64], dim: usize) -> Self {
        let (count, of_ode) = (values.len() as f64 + PRIOR_SAMPLES, 2.0 / dim as f64);
        let mean = (values.iter().sum::<f64>() + PRIOR_SAMPLES) / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (squares + PRIOR_SAMPLES * of_ode * mean * mean) / count;
        Self { sde: Gamma::with_moments(mean, variance), ode: Gamma::with_moments(1.0, of_ode) }
    }

    /// T.
    pub fn log_ratio(self, mean_square: f64) -> f64 {
        self.sde.log_density(mean_square) - self.ode.log_density(mean_square)
    }
}
