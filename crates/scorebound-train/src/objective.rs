//! The loss, `½ ∫ w(λ)·E‖ε̂ − ε‖² dλ`, on one part of a batch.

use burn::module::{Module, ParamId};
use burn::tensor::{Gradients, Tensor};
use scorebound_backend::ops;
use scorebound_diffusion::{Condition, Dropout, Noise, log_normal, noise_variance, rows};
use scorebound_nets::Network;
use serde::{Deserialize, Serialize};

/// A network that predicts noise. Its float parameters are trained, except those that burn has
/// frozen. One that keeps running statistics, as batch normalisation does, is refused.
pub trait Trainable: Module + 'static {
    /// ε̂ at `u = x/α`, as `[batch, D]` with one λ for each row. Masks taken from `dropout` repeat
    /// when a run resumes, which those of burn's own dropout do not.
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], dropout: &mut Dropout) -> Tensor<2>;

    /// The same under one condition for each row, if the network takes these. A class is counted from 0 in the order of
    /// the model's names, given values are in the data's units, and some rows have [`Condition::None`].
    fn predict_given(
        &self,
        _u: Tensor<2>,
        _log_snr: &[f64],
        _conditions: &[Condition],
        _dropout: &mut Dropout,
    ) -> Option<Tensor<2>> {
        None
    }

    /// A copy for [`Precision::Bf16`], if there can be one: it takes and returns f32, and its
    /// gradients flow back to this network's parameters.
    fn with_bf16_products(&self) -> Option<Self> {
        None
    }

    /// The rows that are worth a CPU thread of their own. With this, a small network's batch is cut into pieces of
    /// about as many, which take their passes side by side. Without it, only each operation is shared among threads.
    fn rows_per_thread(&self) -> Option<usize> {
        None
    }

    /// The name under which checkpoints keep a parameter, if it is not its path of fields. With this,
    /// old checkpoints still resume after a field is renamed.
    fn parameter_name(&self, _id: ParamId) -> Option<String> {
        None
    }
}

impl Trainable for Network {
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], dropout: &mut Dropout) -> Tensor<2> {
        Network::predict_noise(self, u, log_snr, dropout)
    }

    fn predict_given(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        conditions: &[Condition],
        dropout: &mut Dropout,
    ) -> Option<Tensor<2>> {
        Network::predict_given(self, u, log_snr, conditions, dropout).ok()
    }

    fn with_bf16_products(&self) -> Option<Self> {
        Some(Network::with_bf16_products(self))
    }

    fn rows_per_thread(&self) -> Option<usize> {
        Some(Network::rows_per_thread(self))
    }

    fn parameter_name(&self, id: ParamId) -> Option<String> {
        Network::parameter_name(self, id).map(String::from)
    }
}

/// The type in which a training step multiplies. Weights, their updates and evaluation are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Single precision.
    F32,
    /// bfloat16, for a GPU's tensor cores. It has the range of f32, so the loss needs no scaling.
    Bf16,
}

/// The weight `w(λ)` of the loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Weighting {
    /// 1, which makes the loss the negative ELBO up to a constant.
    Elbo,
    /// `sigmoid(2 − λ)`, which neglects the finest noise and gives better pictures.
    Quality,
    /// `e^(−λ/2)`, which makes the loss that of flow matching with t uniform (Kingma and Gao, 2023).
    Flow,
    /// That of Karras et al. (2022): `(σ² + σ_data²)/σ_data²` with σ_data = ½, under `ln σ ~ N(−1.2, 1.2²)`.
    Edm,
}

impl Weighting {
    pub(crate) fn at(self, log_snr: f64) -> f64 {
        match self {
            Self::Elbo => 1.0,
            Self::Quality => (1.0 + (log_snr - 2.0).exp()).recip(),
            Self::Flow => noise_variance(log_snr).sqrt(),
            Self::Edm => 2.0 * (4.0 * noise_variance(log_snr) + 1.0) * log_normal(&[log_snr - 2.4], 2.4 * 2.4).exp(),
        }
    }
}

/// Some samples of a batch, for one pass on one device.
#[derive(Clone, Debug)]
pub struct Part {
    /// Each sample's place in the whole run, which addresses its noise.
    pub keys: Vec<u64>,
    pub clean: Vec<f64>,
    pub log_snr: Vec<f64>,
    /// One for each sample, or none in an unconditional run.
    pub conditions: Vec<Condition>,
    /// What multiplies each sample's `½‖ε̂ − ε‖²` in the loss that is differentiated.
    pub weights: Vec<f64>,
    pub noise: Noise,
    pub dropout: f64,
    pub precision: Precision,
}

impl Part {
    /// The part at `index` among those of [`Self::split`].
    pub fn piece(&self, index: usize, count: usize) -> Self {
        let (size, dim) = (self.keys.len(), self.clean.len() / self.keys.len());
        let rows = index * size / count..(index + 1) * size / count;
        Self {
            keys: self.keys[rows.clone()].to_vec(),
            clean: self.clean[rows.start * dim..rows.end * dim].to_vec(),
            log_snr: self.log_snr[rows.clone()].to_vec(),
            conditions: self.conditions.get(rows.clone()).unwrap_or_default().to_vec(),
            weights: self.weights[rows].to_vec(),
            ..*self
        }
    }

    /// `count` consecutive parts of nearly equal size.
    pub fn split(self, count: usize) -> Vec<Self> {
        if count == 1 { vec![self] } else { (0..count).map(|index| self.piece(index, count)).collect() }
    }

    /// The gradient, and each sample's `½‖ε̂ − ε‖²`, which stays on the device.
    pub fn differentiate(mut self, network: &impl Trainable) -> (Gradients, Tensor<1>) {
        let weights = std::mem::take(&mut self.weights);
        let (count, misses) = (weights.len(), self.misses(network));
        let plain = misses.clone().without_autodiff();
        let errors = (rows::dot(&plain, &plain) * 0.5).reshape([count]);
        // ½‖misses‖² has the same gradient as misses·plain, where `plain` is a constant. That takes fewer operations.
        ((misses * rows::scale(plain, weights)).backward(), errors)
    }

    /// Each sample's `ε̂ − ε`.
    pub fn misses(self, network: &impl Trainable) -> Tensor<2> {
        let shape @ [_, dim] = [self.keys.len(), self.clean.len() / self.keys.len()];
        let noise = self.noise.normal("noise", &self.keys, 0, dim);
        let mut u = self.clean;
        for ((u, noise), log_snr) in u.chunks_mut(dim).zip(noise.chunks(dim)).zip(&self.log_snr) {
            let deviation = noise_variance(*log_snr).sqrt();
            u.iter_mut().zip(noise).for_each(|(u, noise)| *u += deviation * noise);
        }
        let device = network.devices().swap_remove(0);
        let [u, noise] = [u, noise]
            .map(|values| ops::upload(values.into_iter().map(|value| value as f32).collect(), shape, &device));

        let narrowed = (self.precision == Precision::Bf16).then(|| network.with_bf16_products()).flatten();
        let dropout = &mut Dropout::new(self.dropout, self.noise, &self.keys);
        let network = narrowed.as_ref().unwrap_or(network);
        let predicted = match &self.conditions[..] {
            [] => network.predict_noise(u, &self.log_snr, dropout),
            conditions => network
                .predict_given(u, &self.log_snr, conditions, dropout)
                .expect("the network takes its data's conditions"),
        };
        predicted - noise
    }
}
