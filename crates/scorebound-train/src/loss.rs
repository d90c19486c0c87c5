//! The loss for a training loop of your own, such as burn's `Learner`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use burn::tensor::Tensor;
use scorebound_diffusion::{Noise, Process, rows};

use crate::importance::Importance;
use crate::objective::Part;
use crate::{Precision, Trainable, Weighting};

/// `½ ∫ w(λ)·E‖ε̂ − ε‖² dλ` over a process's range of λ. With the weighting [`Weighting::Elbo`] it is the negative
/// ELBO, up to a constant.
#[derive(Debug)]
pub struct Loss {
    lambdas: Importance,
    weighting: Weighting,
    noise: Noise,
    /// The samples so far, which address the noise of the next ones.
    drawn: AtomicU64,
}

/// Clean samples, each with its λ and its noise.
#[derive(Clone, Debug)]
pub struct NoisyBatch(Part);

impl Loss {
    /// The loss with this weighting. All of its random numbers follow from the seed.
    pub fn new(process: Process, weighting: Weighting, seed: u64) -> Self {
        Self { lambdas: Importance::new(process), weighting, noise: Noise::new(seed), drawn: AtomicU64::new(0) }
    }

    /// Draws a λ and noise for each sample. The samples are in the model's `x`, and there is at least one.
    pub fn batch(&self, samples: &[Vec<f64>]) -> NoisyBatch {
        let (count, first) = (samples.len(), self.drawn.fetch_add(samples.len() as u64, Relaxed));
        let draws = self.lambdas.draw(self.weighting, self.noise.uniform("lambda", first, 0), count);
        NoisyBatch(Part {
            keys: (first..).take(count).collect(),
            clean: samples.concat(),
            log_snr: draws.iter().map(|draw| draw.log_snr).collect(),
            conditions: Vec::new(),
            weights: draws.iter().map(|draw| self.weighting.at(draw.log_snr) * draw.weight).collect(),
            noise: self.noise,
            dropout: 0.0,
            precision: Precision::F32,
        })
    }
}

impl NoisyBatch {
    /// The mean loss of the samples under this network, in nats per sample.
    pub fn loss(mut self, network: &impl Trainable) -> Tensor<1> {
        let weights = std::mem::take(&mut self.0.weights);
        rows::scale(self.0.misses(network).square().sum_dim(1) * 0.5, weights).mean()
    }
}
