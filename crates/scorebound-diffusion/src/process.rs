//! The range of λ, and how a λ maps to α and σ.

use serde::{Deserialize, Serialize};

/// Past this, `e^|λ|` times a dimension no longer fits `f32` with digits to spare.
pub const LARGEST_LOG_SNR: f64 = 40.0;

/// `v = σ²/α² = e^(−λ)`: the variance of the noise in `u`.
pub fn noise_variance(log_snr: f64) -> f64 {
    (-log_snr).exp()
}

/// `log N(offset; 0, variance·I)`.
pub fn log_normal(offset: &[f64], variance: f64) -> f64 {
    let squares: f64 = offset.iter().map(|offset| offset * offset).sum();
    -0.5 * (squares / variance + offset.len() as f64 * (std::f64::consts::TAU * variance).ln())
}

/// How the signal shrinks as noise is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scaling {
    /// `α² + σ² = 1`.
    VariancePreserving,
    /// `α = 1`.
    VarianceExploding,
}

/// A forward process: from the data at `λ_max` to the prior `N(0, σ²·I)` at `λ_min`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    scaling: Scaling,
    lambda_min: f64,
    lambda_max: f64,
}

/// A range of λ that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RangeError {
    /// The ends are out of order, too large, or not numbers.
    #[error("λ from {0} to {1} is no range: lambda_min must be below lambda_max, and both within ±{LARGEST_LOG_SNR}")]
    Invalid(f64, f64),
    /// A range was asked for that reaches outside the model's.
    #[error("λ from {} to {} reaches outside the model's range, {} to {}; it can only be narrowed", asked[0], asked[1], known[0], known[1])]
    Wider {
        /// The ends asked for.
        asked: [f64; 2],
        /// The model's ends.
        known: [f64; 2],
    },
}

impl Default for Process {
    /// Variance preserving, with λ in [−10, 10].
    fn default() -> Self {
        Self { scaling: Scaling::VariancePreserving, lambda_min: -10.0, lambda_max: 10.0 }
    }
}

impl Process {
    /// A process over `[lambda_min, lambda_max]`.
    pub fn new(scaling: Scaling, lambda_min: f64, lambda_max: f64) -> Result<Self, RangeError> {
        if -LARGEST_LOG_SNR <= lambda_min && lambda_min < lambda_max && lambda_max <= LARGEST_LOG_SNR {
            Ok(Self { scaling, lambda_min, lambda_max })
        } else {
            Err(RangeError::Invalid(lambda_min, lambda_max))
        }
    }

    /// The same process with either end moved inward. An end that is outside by less than a
    /// thousandth, as one copied from printed output may be, stays where it is.
    pub fn narrowed(self, lambda_min: Option<f64>, lambda_max: Option<f64>) -> Result<Self, RangeError> {
        let known = [self.lambda_min, self.lambda_max];
        let asked = [lambda_min.unwrap_or(known[0]), lambda_max.unwrap_or(known[1])];
        Self::new(self.scaling, asked[0], asked[1])?;
        if asked[0] < known[0] - 1e-3 || asked[1] > known[1] + 1e-3 {
            return Err(RangeError::Wider { asked, known });
        }
        Self::new(self.scaling, asked[0].max(known[0]), asked[1].min(known[1]))
    }

    /// How the signal shrinks.
    pub fn scaling(&self) -> Scaling {
        self.scaling
    }

    /// The noisy end.
    pub fn lambda_min(&self) -> f64 {
        self.lambda_min
    }

    /// The clean end.
    pub fn lambda_max(&self) -> f64 {
        self.lambda_max
    }

    /// `log α`. A density converts as `log p(x) = log p(u) − D·log α`.
    pub fn log_alpha(&self, log_snr: f64) -> f64 {
        match self.scaling {
            Scaling::VariancePreserving => -0.5 * noise_variance(log_snr).ln_1p(),
            Scaling::VarianceExploding => 0.0,
        }
    }

    /// α.
    pub fn alpha(&self, log_snr: f64) -> f64 {
        self.log_alpha(log_snr).exp()
    }

    /// σ.
    pub fn sigma(&self, log_snr: f64) -> f64 {
        (self.log_alpha(log_snr) - 0.5 * log_snr).exp()
    }

    /// `steps + 1` evenly spaced values of λ, from the noisy end to the clean one.
    pub fn grid(&self, steps: usize) -> Vec<f64> {
        let share = |step: usize| step as f64 / steps as f64;
        (0..=steps).map(|step| (1.0 - share(step)) * self.lambda_min + share(step) * self.lambda_max).collect()
    }
}
