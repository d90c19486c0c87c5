//! The two units that a U-Net repeats: the residual block and self-attention.

use burn::module::Module;
use burn::tensor::Tensor;
use scorebound_backend::ops::{self, Activation, Frozen, Products};

use super::config::{TimeConditioning, UNetConfig};
use super::resample::Resample;
use crate::Dropout;
use crate::ModelError;
use crate::error::require;
use crate::layers::{Conv, GroupNorm, Linear};
use crate::weights::Source;

/// What the units of one block share as they are built.
pub struct Builder<'a> {
    pub source: &'a mut Source,
    pub config: &'a UNetConfig,
    pub time_len: usize,
    /// Divides each unit's output.
    pub divisor: f64,
}

/// What every residual block is given besides its image.
pub struct Context<'a, 'b> {
    /// The time embedding after SiLU, with one row for all images or one for each.
    pub time: Tensor<2>,
    pub dropout: &'a mut Dropout<'b>,
    pub products: Products,
}

fn divided<const D: usize>(x: Tensor<D>, divisor: f64) -> Tensor<D> {
    if divisor == 1.0 { x } else { x / divisor }
}

#[derive(Module, Debug)]
pub struct Resnet {
    norm1: GroupNorm,
    conv1: Conv,
    time: Linear,
    norm2: GroupNorm,
    conv2: Conv,
    shortcut: Option<Conv>,
    #[module(skip)]
    resample: Option<Resample>,
    scale_shift: bool,
    divisor: f64,
}

#[derive(Module, Debug)]
pub struct Attention {
    norm: Option<GroupNorm>,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    heads: usize,
    divisor: f64,
}

impl Builder<'_> {
    pub fn norm(&mut self, name: &str, channels: usize, groups: usize) -> Result<GroupNorm, ModelError> {
        GroupNorm::new(self.source, name, channels, groups, self.config.norm_eps)
    }

    /// `channels` and `groups` are those of the input and of the output.
    pub fn resnet(
        &mut self,
        name: &str,
        channels: [usize; 2],
        groups: [usize; 2],
        resample: Option<Resample>,
    ) -> Result<Resnet, ModelError> {
        let [inputs, outputs] = channels;
        let scale_shift = self.config.resnet_time_scale_shift == TimeConditioning::ScaleShift;
        let time = [self.time_len, if scale_shift { 2 * outputs } else { outputs }];
        let projects = inputs != outputs || matches!(resample, Some(Resample::SmoothDown | Resample::SmoothUp));
        Ok(Resnet {
            norm1: self.norm(&format!("{name}.norm1"), inputs, groups[0])?,
            conv1: Conv::new(self.source, &format!("{name}.conv1"), channels, 3, false)?,
            time: Linear::new(self.source, &format!("{name}.time_emb_proj"), time, false)?,
            norm2: self.norm(&format!("{name}.norm2"), outputs, groups[1])?,
            conv2: Conv::new(self.source, &format!("{name}.conv2"), [outputs; 2], 3, true)?,
            shortcut: projects
                .then(|| Conv::new(self.source, &format!("{name}.conv_shortcut"), channels, 1, false))
                .transpose()?,
            resample,
            scale_shift,
            divisor: self.divisor,
        })
    }

    pub fn attention(&mut self, name: &str, channels: usize, groups: Option<usize>) -> Result<Attention, ModelError> {
        let head_len = self.config.attention_head_dim.unwrap_or(channels);
        require!(
            (1..=channels).contains(&head_len),
            "`attention_head_dim` must be 1 to {channels}, the channels of `{name}`"
        );
        let heads = channels / head_len;
        let inner = heads * head_len;
        Ok(Attention {
            norm: groups.map(|groups| self.norm(&format!("{name}.group_norm"), channels, groups)).transpose()?,
            query: Linear::new(self.source, &format!("{name}.to_q"), [channels, inner], false)?,
            key: Linear::new(self.source, &format!("{name}.to_k"), [channels, inner], false)?,
            value: Linear::new(self.source, &format!("{name}.to_v"), [channels, inner], false)?,
            output: Linear::new(self.source, &format!("{name}.to_out.0"), [inner, channels], true)?,
            heads,
            divisor: self.divisor,
        })
    }
}

impl Resnet {
    pub fn forward(&self, mut x: Tensor<4>, context: &mut Context) -> Tensor<4> {
        let mut hidden = self.norm1.forward(x.clone(), Activation::Silu);
        if let Some(resample) = self.resample {
            x = resample.apply(x);
            hidden = resample.apply(hidden);
        }
        let (time, products) = (self.time.forward(context.time.clone(), None, Products::F32), context.products);
        let hidden = if self.scale_shift {
            let [batch, len] = time.dims();
            let [scale, shift] =
                [0, len / 2].map(|start| time.clone().narrow(1, start, len / 2).reshape([batch, 1, 1, len / 2]));
            ops::silu(
                self.norm2.forward(self.conv1.forward(hidden, None, products), Activation::Identity) * (scale + 1.0)
                    + shift,
            )
        } else {
            self.norm2.forward(self.conv1.forward_shifted(hidden, time, products), Activation::Silu)
        };
        if let Some(shortcut) = &self.shortcut {
            x = shortcut.forward(x, None, products);
        }
        divided(self.conv2.forward(context.dropout.apply(hidden), Some(x), products), self.divisor)
    }
}

impl Attention {
    pub fn forward(&self, x: Tensor<4>, products: Products) -> Tensor<4> {
        let shape @ [batch, height, width, channels] = x.dims();
        let tokens = match &self.norm {
            Some(norm) => norm.forward(x.clone(), Activation::Identity),
            None => x.clone(),
        };
        let tokens = tokens.flatten::<2>(0, 2);
        let by_image = |rows: Tensor<2>| rows.reshape([batch as i64, (height * width) as i64, -1]);
        // Training keeps each layer's own gradient, and lower precisions keep PyTorch's places of rounding.
        let is_frozen = products == Products::F32 && !self.key.weight().is_tracked();
        let sum = if is_frozen && self.heads == 1 && height * width >= channels {
            // With one head, the keys' layer moves into the queries' and the values' into the output's. That halves
            // the products with the tokens. The keys' bias adds the same to all of a query's logits, so it drops out.
            let (weights, bias) =
                Frozen::merged(self.query.weight(), || self.query.then(self.key.weight().transpose(), None));
            let queries = ops::linear(tokens.clone(), weights, bias, None);
            let mixed = ops::attention([queries, tokens.clone(), tokens].map(by_image), 1);
            let (weights, bias) =
                Frozen::merged(self.value.weight(), || self.value.then(self.output.weight(), Some(self.output.bias())));
            ops::linear(mixed.flatten(0, 1), weights, bias, Some(x.flatten(0, 2)))
        } else {
            let project = |layer: &Linear| by_image(layer.forward(tokens.clone(), None, products));
            let mixed = ops::attention([&self.query, &self.key, &self.value].map(project), self.heads);
            self.output.forward(mixed.flatten(0, 1), Some(x.flatten(0, 2)), products)
        };
        divided(sum, self.divisor).reshape(shape)
    }
}
