//! A U-Net that computes the same function as diffusers' `UNet2DModel`, from the same tensors.

mod blocks;
mod config;
pub mod fourier;
mod resample;
mod time;
mod units;

use burn::module::Module;
use burn::tensor::Tensor;
use scorebound_backend::ops::Products;
use scorebound_diffusion::rows;

use crate::Dropout;
use crate::ModelError;
use crate::layers::Conv;
use crate::weights::Source;
use blocks::{DownBlock, Head, MidBlock, UpBlock};
pub use config::{TimeEmbeddingType, UNetConfig};
use time::TimeEmbedding;
use units::{Builder, Context};

#[derive(Module, Debug)]
pub struct UNet {
    time: TimeEmbedding,
    input: Conv,
    down: Vec<DownBlock>,
    middle: Option<MidBlock>,
    up: Vec<UpBlock>,
    head: Head,
    centres_input: bool,
    #[module(skip)]
    shape: [usize; 3],
}

impl UNet {
    /// A U-Net for images of `[channels, height, width]`, and conditions of this many features.
    pub fn new(
        source: &mut Source,
        config: &UNetConfig,
        shape: [usize; 3],
        conditions: usize,
        is_smooth: bool,
    ) -> Result<Self, ModelError> {
        config.validate(shape)?;
        let (levels, base) = (config.block_out_channels.len(), config.block_out_channels[0]);
        let time_len = config.time_embedding_dim.filter(|&len| len > 0).unwrap_or(4 * base);
        let builder = &mut Builder { source, config, time_len, divisor: 1.0 };
        let mut kept = vec![base];
        Ok(Self {
            time: TimeEmbedding::new(builder.source, config, time_len, conditions, is_smooth)?,
            input: Conv::new(
                builder.source,
                "conv_in",
                [shape[0] * (1 + 2 * config.fourier_periods.len()), base],
                3,
                false,
            )?,
            down: (0..levels).map(|level| DownBlock::new(builder, level, &mut kept)).collect::<Result<_, _>>()?,
            middle: config
                .mid_block_type
                .map(|_| MidBlock::new(builder, config.block_out_channels[levels - 1]))
                .transpose()?,
            up: (0..levels).map(|position| UpBlock::new(builder, position, &mut kept)).collect::<Result<_, _>>()?,
            head: Head {
                norm: builder.norm("conv_norm_out", base, builder.groups(base, false))?,
                conv: Conv::new(builder.source, "conv_out", [base, shape[0]], 3, true)?,
            },
            centres_input: config.center_input_sample,
            shape,
        })
    }

    /// # Shapes
    ///
    /// - result: `[batch, channels·height·width]`, channels first
    /// - x: the same, and after it any Fourier features
    /// - timesteps: one for all rows, or one for each
    /// - conditions: the features of one for each timestep
    pub fn forward(
        &self,
        x: Tensor<2>,
        timesteps: &[f64],
        conditions: Option<Tensor<2>>,
        dropout: &mut Dropout,
        products: Products,
    ) -> Tensor<2> {
        let [channels, height, width] = self.shape;
        let (flat, channels) = ([x.dims()[0], channels * height * width], x.dims()[1] / (height * width));
        let context = &mut Context { time: self.time.forward(timesteps, conditions, &x), dropout, products };
        let x = if self.centres_input { x * 2.0 - 1.0 } else { x };
        let mut input = x.reshape([flat[0], channels, height, width]).permute([0, 2, 3, 1]);

        let mut kept = vec![self.input.forward(input.clone(), None, Products::F32)];
        for block in &self.down {
            block.forward(&mut kept, &mut input, context);
        }
        let mut hidden = self.middle.iter().fold(kept[kept.len() - 1].clone(), |x, middle| middle.forward(x, context));
        let mut output = None;
        for block in &self.up {
            hidden = block.forward(hidden, &mut kept, &mut output, context);
        }

        let output = self.head.forward(hidden, output).permute([0, 3, 1, 2]).reshape(flat);
        let reciprocals = timesteps.iter().cycle().take(flat[0]).map(|sigma| sigma.recip());
        if self.time.is_fourier() { rows::scale(output, reciprocals) } else { output }
    }
}
