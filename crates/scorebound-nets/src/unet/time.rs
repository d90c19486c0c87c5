//! The U-Net's embedding of the timestep and the condition.

use std::f64::consts::TAU;

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use scorebound_backend::ops::{self, Products, silu};

use super::config::{TimeEmbeddingType, UNetConfig};
use crate::ModelError;
use crate::conditions::Embedding;
use crate::error::require;
use crate::layers::Linear;
use crate::weights::{Source, Start};

/// The fastest wave of a smooth network, in radians for each timestep. It makes about six turns over a thousand.
const FASTEST: f64 = 0.04;

#[derive(Module, Debug)]
pub struct TimeEmbedding {
    /// Fourier features' frequencies, which apply to the log of the timestep. They get no
    /// gradient; this is a parameter so that it is saved.
    fourier: Option<Param<Tensor<1>>>,
    frequencies: Vec<f64>,
    cosines_first: bool,
    features: usize,
    is_smooth: bool,
    first: Linear,
    second: Linear,
    class_table: Option<Embedding>,
    /// Two, for a class that is embedded as a timestep is.
    class_layers: Vec<Linear>,
}

impl TimeEmbedding {
    /// If it `is_smooth`, new weights leave out the fast waves, which would make the network ripple in λ.
    pub fn new(
        source: &mut Source,
        config: &UNetConfig,
        len: usize,
        conditions: usize,
        is_smooth: bool,
    ) -> Result<Self, ModelError> {
        let as_timestep = config.class_embed_type.is_some();
        require!(
            !as_timestep || conditions > 0 && config.time_embedding_type == TimeEmbeddingType::Positional,
            "a `class_embed_type` of \"timestep\" needs `num_class_embeds`, the number of classes, and positional timesteps"
        );
        let base = config.block_out_channels[0];
        let (fourier, frequencies, features): (_, Vec<f64>, _) = match config.time_embedding_type {
            TimeEmbeddingType::Positional => {
                let frequency = |index| 1e4f64.powf(-(index as f64) / ((base / 2) as f64 - config.freq_shift));
                (None, (0..base / 2).map(frequency).collect(), base)
            }
            TimeEmbeddingType::Fourier => {
                let weight = source.take("time_proj.weight".into(), [base], Start::Within(16.0))?;
                let frequencies = weight.val().into_data().iter::<f64>().map(|turns| TAU * turns).collect();
                (Some(weight), frequencies, 2 * base)
            }
        };
        let is_smooth = is_smooth && fourier.is_none();
        let is_fast =
            |at: usize| is_smooth && at < 2 * frequencies.len() && frequencies[at % frequencies.len()] > FASTEST;
        let first =
            Linear::without(source, "time_embedding.linear_1", &Vec::from_iter((0..features).map(is_fast)), len)?;
        Ok(Self {
            is_smooth,
            cosines_first: fourier.is_none() && config.flip_sin_to_cos,
            fourier,
            frequencies,
            features,
            first,
            second: Linear::new(source, "time_embedding.linear_2", [len; 2], false)?,
            class_table: (conditions > 0 && !as_timestep)
                .then(|| Embedding::new(source, "class_embedding", [conditions, len]))
                .transpose()?,
            class_layers: ([(1, features), (2, len)].into_iter().filter(|_| as_timestep))
                .map(|(at, inputs)| Linear::new(source, &format!("class_embedding.linear_{at}"), [inputs, len], false))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn is_fourier(&self) -> bool {
        self.fourier.is_some()
    }

    /// The embedding after SiLU, with a row for each timestep, on the device and in the type of `like`.
    pub fn forward(&self, timesteps: &[f64], conditions: Option<Tensor<2>>, like: &Tensor<2>) -> Tensor<2> {
        let class = conditions.map(|conditions| match (&self.class_table, &self.class_layers[..]) {
            (Some(table), _) => table.forward(conditions),
            (None, layers) => {
                let waves = self.waves(&Vec::from_iter((0..conditions.dims()[1]).map(|class| class as f64)), like);
                let bias = Tensor::zeros([self.features], (&like.device(), like.dtype()));
                through([&layers[0], &layers[1]], ops::linear(conditions, waves, bias, None), None)
            }
        });
        let waves = self.waves(timesteps, like);
        let waves = if self.is_smooth { self.first.used(waves) } else { waves };
        silu(through([&self.first, &self.second], waves, class))
    }

    /// Angles reach hundreds of radians, so they are taken in `f64` on the host, which also makes them the same on
    /// every backend.
    fn waves(&self, timesteps: &[f64], like: &Tensor<2>) -> Tensor<2> {
        let half = self.frequencies.len();
        let (sines, cosines) = if self.cosines_first { (half, 0) } else { (0, half) };
        let mut features = vec![0.0f32; timesteps.len() * self.features];
        for (row, &timestep) in features.chunks_mut(self.features).zip(timesteps) {
            let position = if self.is_fourier() { timestep.ln() } else { timestep };
            for (index, frequency) in self.frequencies.iter().enumerate() {
                let (sine, cosine) = (position * frequency).sin_cos();
                row[sines + index] = sine as f32;
                row[cosines + index] = cosine as f32;
            }
        }
        ops::upload(features, [timesteps.len(), self.features], &like.device()).cast(like.dtype())
    }
}

fn through([first, second]: [&Linear; 2], features: Tensor<2>, added: Option<Tensor<2>>) -> Tensor<2> {
    second.forward(silu(first.forward(features, None, Products::F32)), added, Products::F32)
}
