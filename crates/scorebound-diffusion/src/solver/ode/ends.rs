//! What a path shows of the density past the two ends of its range.

use serde::{Deserialize, Serialize};

use crate::{Process, Scaling, noise_variance};

/// Below this size of [`Local::gain`], the noise is finer than the density's detail.
const RESOLVED: f64 = 0.1;

/// The ODE at one node of a path. With `σ = √v`:
#[derive(Clone, Copy, Debug, Default)]
pub struct Local {
    /// λ.
    pub log_snr: f64,
    /// The change of `log p(u)` since the path began.
    pub change: f64,
    /// `σ·div ε̂`: about the number of directions in which the data is narrower than the noise.
    pub gain: f64,
    /// `‖ε̂‖²`.
    pub energy: f64,
    /// `⟨ε̂, u⟩/σ`.
    pub overlap: f64,
    /// `‖u‖²/σ²`.
    pub size: f64,
}

/// How many nats a log-density would still move if the range of λ went on. Each is an upper estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Beyond {
    /// Below `λ_min`, where the prior stands in for the data.
    pub noisy: f64,
    /// Above `λ_max`, whose noise blurs the data.
    pub clean: f64,
}

impl Local {
    /// The node of a point `u`, where the model answered `noise` with this divergence.
    pub fn new(log_snr: f64, u: &[f64], noise: &[f64], divergence: f64) -> Self {
        let sigma = noise_variance(log_snr).sqrt();
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        Self {
            log_snr,
            change: 0.0,
            gain: sigma * divergence,
            energy: dot(noise, noise),
            overlap: dot(noise, u) / sigma,
            size: dot(u, u) / (sigma * sigma),
        }
    }

    /// How many nats the density would move if the range went on below this node.
    /// The prior ignores the denoised point `d = u − σ·ε̂`, and the spread about it, which `D − gain` measures.
    pub fn below(&self, dim: usize) -> f64 {
        let (along, squared) = (self.size - self.overlap, self.size - 2.0 * self.overlap + self.energy);
        2.0 * along.abs() + squared.abs() + (dim as f64 - self.gain).abs()
    }
}

impl Beyond {
    /// From the nodes of a path, listed from the noisy end.
    pub(super) fn of(nodes: &[Local], process: Process, dim: usize) -> Self {
        let last = nodes[nodes.len() - 1];
        // The point has about σ·ε̂ still to go. A flow's ε̂ stays finite as σ vanishes, so `ε̂/σ` is the density's slope
        // only while the noise still shapes the density.
        let blurred = nodes.iter().rev().find(|node| node.gain.abs() >= RESOLVED).unwrap_or(&last);
        let travel = (last.energy * blurred.energy * (blurred.log_snr - last.log_snr).exp()).sqrt();
        let shrinking = match process.scaling() {
            Scaling::VariancePreserving => 0.5 * noise_variance(last.log_snr) * (last.overlap.abs() + dim as f64),
            Scaling::VarianceExploding => 0.0,
        };
        let known = |nats: f64| if nats.is_finite() { nats } else { f64::MAX };
        Self { noisy: known(nodes[0].below(dim)), clean: known(last.gain.abs() + travel + shrinking) }
    }
}
