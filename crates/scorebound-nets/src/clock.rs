//! The timestep that a network is given for a λ.

use scorebound_diffusion::{Process, noise_variance};
use serde::{Deserialize, Serialize};

/// Timesteps of a network trained here, as in most DDPMs.
pub const TIMESTEPS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// The λ of timesteps 0, 1, 2, …, falling. Between them the timestep is linear in λ.
    Table(Vec<f64>),
    /// The timestep is the noise's standard deviation, as in NCSN++.
    Sigma,
    /// A flow's t, from 0 at the data to 1 at the noise, times this.
    Flow(f64),
    /// EDM's `¼·ln σ`.
    Edm,
}

impl Clock {
    /// `t = 999·(λ_max − λ)/(λ_max − λ_min)`.
    pub fn even(process: Process) -> Self {
        Self::Table(process.grid(TIMESTEPS - 1).into_iter().rev().collect())
    }

    pub fn is_valid(&self) -> bool {
        match self {
            Self::Table(table) => {
                table.len() >= 2 && table.iter().all(|value| value.is_finite()) && table.is_sorted_by(|a, b| a > b)
            }
            Self::Flow(scale) => scale.is_normal(),
            Self::Sigma | Self::Edm => true,
        }
    }

    pub fn timestep(&self, log_snr: f64) -> f64 {
        match self {
            Self::Table(table) => {
                let before = table.partition_point(|&node| node > log_snr).clamp(1, table.len() - 1) - 1;
                before as f64 + (table[before] - log_snr) / (table[before] - table[before + 1])
            }
            Self::Sigma => noise_variance(log_snr).sqrt(),
            Self::Flow(scale) => scale / (1.0 + (0.5 * log_snr).exp()),
            Self::Edm => -log_snr / 8.0,
        }
    }
}
