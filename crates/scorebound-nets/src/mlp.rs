//! A residual MLP for vectors.

use burn::module::Module;
use burn::tensor::Tensor;
use scorebound_backend::ops::{self, Activation, Products, silu};
use scorebound_diffusion::Dropout;
use serde::{Deserialize, Serialize};

use crate::ModelError;
use crate::conditions::Embedding;
use crate::error::require;
use crate::layers::{GroupNorm, Linear};
use crate::weights::Source;

/// Sines and cosines of the timestep. The slowest makes half a turn over the thousand timesteps
/// and the others are its multiples, so the network is smooth in λ, as the solvers assume.
const FREQUENCIES: usize = 16;
const MOST_BLOCKS: usize = 256;
const EPSILON: f64 = 1e-5;

/// The size of an MLP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MlpConfig {
    /// The width of each hidden layer.
    pub width: usize,
    /// Residual blocks, of two layers each.
    pub blocks: usize,
    /// Whether the network is a bounded correction to a Gaussian, which suits tables. Its
    /// [`Prediction`](crate::Prediction) then has no effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gaussian: bool,
}

impl MlpConfig {
    /// An MLP of this width and number of residual blocks.
    pub fn new(width: usize, blocks: usize) -> Self {
        Self { width, blocks, gaussian: false }
    }
}

#[derive(Module, Debug)]
pub struct Mlp {
    input: Linear,
    time: Linear,
    blocks: Vec<Block>,
    /// It bounds the output.
    norm: Option<GroupNorm>,
    output: Linear,
    /// What a condition adds to the embedding of the timestep, and to the first layer.
    conditions: Vec<Embedding>,
}

#[derive(Module, Debug)]
struct Block {
    time: Linear,
    first: Linear,
    second: Linear,
}

/// What a forward pass leaves for [`Mlp::diagonal`].
#[derive(Default)]
pub struct Tape {
    /// What went into each layer's SiLU, and its weights.
    layers: Vec<[[Tensor<2>; 2]; 2]>,
    last: Option<Tensor<2>>,
}

impl Mlp {
    pub fn new(source: &mut Source, config: &MlpConfig, dim: usize, conditions: usize) -> Result<Self, ModelError> {
        let MlpConfig { width, blocks, gaussian } = *config;
        require!(
            width > 0 && (1..=MOST_BLOCKS).contains(&blocks),
            "an MLP needs a positive `width` and 1 to {MOST_BLOCKS} `blocks`"
        );
        let block = |index| {
            Ok(Block {
                time: Linear::new(source, &format!("blocks.{index}.time"), [width; 2], false)?,
                first: Linear::new(source, &format!("blocks.{index}.first"), [width; 2], false)?,
                second: Linear::new(source, &format!("blocks.{index}.second"), [width; 2], true)?,
            })
        };
        Ok(Self {
            blocks: (0..blocks).map(block).collect::<Result<_, ModelError>>()?,
            input: Linear::new(source, "input", [dim, width], false)?,
            time: Linear::new(source, "time", [2 * FREQUENCIES, width], false)?,
            output: Linear::new(source, "output", [width, dim], true)?,
            norm: gaussian.then(|| GroupNorm::new(source, "norm", width, 1, EPSILON)).transpose()?,
            conditions: (["condition.time", "condition.input"].iter().filter(|_| conditions > 0))
                .map(|name| Embedding::new(source, name, [conditions, width]))
                .collect::<Result<_, _>>()?,
        })
    }

    /// # Shapes
    ///
    /// - x and result: `[batch, D]`
    /// - timesteps: one for all rows, or one for each
    /// - conditions: the features of one for each timestep
    pub fn forward(
        &self,
        x: Tensor<2>,
        timesteps: &[f64],
        conditions: Option<Tensor<2>>,
        dropout: &mut Dropout,
        products: Products,
        mut tape: Option<&mut Tape>,
    ) -> Tensor<2> {
        let mut features = Vec::with_capacity(2 * FREQUENCIES * timesteps.len());
        for timestep in timesteps {
            let turn = (timestep * std::f64::consts::PI / 1000.0).sin_cos();
            let mut wave = turn;
            for _ in 0..FREQUENCIES {
                features.extend([wave.0 as f32, wave.1 as f32]);
                wave = (wave.0 * turn.1 + wave.1 * turn.0, wave.1 * turn.1 - wave.0 * turn.0);
            }
        }
        let features = ops::upload(features, [timesteps.len(), 2 * FREQUENCIES], &x.device()).cast(x.dtype());
        let embedded = |at: usize| conditions.clone().map(|conditions| self.conditions[at].forward(conditions));
        let time = silu(self.time.forward(features, embedded(0), Products::F32));
        let mut hidden = match embedded(1) {
            Some(shift) => self.input.forward_shifted(x, shift, Products::F32),
            None => self.input.forward(x, None, Products::F32),
        };
        for block in &self.blocks {
            let shift = block.time.forward(time.clone(), None, Products::F32);
            let inner = block.first.forward_shifted(silu(hidden.clone()), shift, products);
            if let Some(tape) = &mut tape {
                tape.layers.push([[hidden.clone(), block.first.weight()], [inner.clone(), block.second.weight()]]);
            }
            hidden = block.second.forward(dropout.apply(silu(inner)), Some(hidden), products);
        }
        if let Some(tape) = tape {
            tape.last = Some(hidden.clone());
        }
        if let Some(norm) = &self.norm {
            let [batch, width] = hidden.dims();
            hidden = norm.forward(hidden.reshape([batch, 1, 1, width]), Activation::Identity).reshape([batch, width]);
        }
        self.output.forward(hidden, None, Products::F32)
    }

    /// The diagonal of the Jacobian in a pass without dropout, as `[batch, D]`, if the device can take it in one
    /// sweep. It is along the columns of `axes`, or else along the coordinates.
    pub fn diagonal(&self, tape: Tape, axes: Option<Tensor<2>>) -> Option<Tensor<2>> {
        let (starts, ends) = (self.input.weight(), self.output.weight().transpose());
        let ends = self.norm.iter().fold(ends, |ends, norm| ends * norm.weight().unsqueeze());
        let zeros = Tensor::zeros([starts.dims()[1]], &starts.device());
        let turned = |rows| {
            axes.iter().fold(rows, |rows, axes| ops::linear(axes.clone().transpose(), rows, zeros.clone(), None))
        };
        let norm = self.norm.as_ref().and(tape.last).map(|last| (last, EPSILON));
        ops::jacobian_diagonal(turned(starts), tape.layers, norm, turned(ends))
    }
}
