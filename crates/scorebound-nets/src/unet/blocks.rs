//! The levels of a U-Net, built as diffusers builds each type of block.

use std::f64::consts::SQRT_2;

use burn::module::Module;
use burn::tensor::Tensor;
use scorebound_backend::ops::{self, Activation, Products, Window};

use super::config::{DownType, ResampleType, TimeConditioning, UpType};
use super::resample::Resample;
use super::units::{Attention, Builder, Context, Resnet};
use crate::ModelError;
use crate::layers::{Conv, GroupNorm};

/// The groups of attention in a skip block, whatever the config says.
const SKIP_ATTENTION_GROUPS: usize = 32;

impl Builder<'_> {
    /// The groups for these channels. Skip blocks have their own rule, which is also the default.
    pub fn groups(&self, channels: usize, skip: bool) -> usize {
        self.config.norm_num_groups.filter(|_| !skip).unwrap_or((channels / 4).min(32))
    }

    fn level_attention(&mut self, name: &str, channels: usize, skip: bool) -> Result<Attention, ModelError> {
        self.attention(name, channels, if skip { Some(SKIP_ATTENTION_GROUPS) } else { self.config.norm_num_groups })
    }
}

#[derive(Module, Debug)]
struct Layer {
    resnet: Resnet,
    attention: Option<Attention>,
}

impl Layer {
    fn forward(&self, x: Tensor<4>, context: &mut Context) -> Tensor<4> {
        let x = self.resnet.forward(x, context);
        self.attention.iter().fold(x, |x, attention| attention.forward(x, context.products))
    }
}

#[derive(Module, Debug)]
pub struct DownBlock {
    layers: Vec<Layer>,
    /// At most one of these two halves the image.
    conv: Option<Conv>,
    resnet: Option<Resnet>,
    /// Brings in the network's input at the new resolution.
    input_conv: Option<Conv>,
}

impl DownBlock {
    /// `kept` ends with the channels of the input, and gains those of each output kept for the way up.
    pub fn new(builder: &mut Builder, level: usize, kept: &mut Vec<usize>) -> Result<Self, ModelError> {
        let (config, name) = (builder.config, format!("down_blocks.{level}"));
        let (kind, channels) = (config.down_block_types[level], config.block_out_channels[level]);
        let skip = matches!(kind, DownType::Skip | DownType::AttentionSkip);
        builder.divisor = if skip { SQRT_2 } else { 1.0 };
        let groups = builder.groups(channels, skip);
        let mut block = Self { layers: Vec::new(), conv: None, resnet: None, input_conv: None };
        for index in 0..config.layers_per_block {
            let inputs = kept[kept.len() - 1];
            let groups = [builder.groups(inputs, skip), groups];
            block.layers.push(Layer {
                resnet: builder.resnet(&format!("{name}.resnets.{index}"), [inputs, channels], groups, None)?,
                attention: matches!(kind, DownType::Attention | DownType::AttentionSkip)
                    .then(|| builder.level_attention(&format!("{name}.attentions.{index}"), channels, skip))
                    .transpose()?,
            });
            kept.push(channels);
        }
        if level + 1 == config.block_out_channels.len() {
            return Ok(block);
        }
        kept.push(channels);
        let mut resnet = |part: &str, resample| {
            builder.resnet(&format!("{name}.{part}"), [channels; 2], [groups; 2], Some(resample))
        };
        if skip {
            block.resnet = Some(resnet("resnet_down", Resample::SmoothDown)?);
            block.input_conv = Some(Conv::new(builder.source, &format!("{name}.skip_conv"), [3, channels], 1, false)?);
        } else if kind == DownType::Resnet
            || (kind, config.downsample_type) == (DownType::Attention, ResampleType::Resnet)
        {
            block.resnet = Some(resnet("downsamplers.0", Resample::Average)?);
        } else {
            let conv = Conv::new(builder.source, &format!("{name}.downsamplers.0.conv"), [channels; 2], 3, false)?;
            block.conv = Some(conv.with_window(Window::new(2, [config.downsample_padding, 1])));
        }
        Ok(block)
    }

    /// Continues from the last of `kept`. `input` is the network's, at this level's resolution.
    pub fn forward(&self, kept: &mut Vec<Tensor<4>>, input: &mut Tensor<4>, context: &mut Context) {
        for layer in &self.layers {
            kept.push(layer.forward(kept[kept.len() - 1].clone(), context));
        }
        let x = kept[kept.len() - 1].clone();
        if let Some(conv) = &self.conv {
            kept.push(conv.forward(x, None, context.products));
        } else if let Some(resnet) = &self.resnet {
            let mut x = resnet.forward(x, context);
            if let Some(conv) = &self.input_conv {
                *input = Resample::SmoothDown.apply(input.clone());
                x = conv.forward(input.clone(), Some(x), Products::F32);
            }
            kept.push(x);
        }
    }
}

#[derive(Module, Debug)]
pub struct MidBlock {
    first: Layer,
    second: Resnet,
}

impl MidBlock {
    pub fn new(builder: &mut Builder, channels: usize) -> Result<Self, ModelError> {
        let config = builder.config;
        builder.divisor = config.mid_block_scale_factor;
        let groups = builder.groups(channels, false);
        // With scale-and-shift conditioning, diffusers leaves this attention unnormalised unless asked.
        let usual = (config.resnet_time_scale_shift == TimeConditioning::Default).then_some(groups);
        Ok(Self {
            first: Layer {
                resnet: builder.resnet("mid_block.resnets.0", [channels; 2], [groups; 2], None)?,
                attention: (config.add_attention)
                    .then(|| {
                        builder.attention("mid_block.attentions.0", channels, config.attn_norm_num_groups.or(usual))
                    })
                    .transpose()?,
            },
            second: builder.resnet("mid_block.resnets.1", [channels; 2], [groups; 2], None)?,
        })
    }

    pub fn forward(&self, x: Tensor<4>, context: &mut Context) -> Tensor<4> {
        self.second.forward(self.first.forward(x, context), context)
    }
}

/// From features to an image.
#[derive(Module, Debug)]
pub struct Head {
    pub norm: GroupNorm,
    pub conv: Conv,
}

impl Head {
    pub fn forward(&self, x: Tensor<4>, so_far: Option<Tensor<4>>) -> Tensor<4> {
        self.conv.forward(self.norm.forward(x, Activation::Silu), so_far, Products::F32)
    }
}

#[derive(Module, Debug)]
pub struct UpBlock {
    layers: Vec<Layer>,
    /// At most one of these two doubles the image.
    conv: Option<Conv>,
    resnet: Option<Resnet>,
    /// Adds to the network's output at this resolution.
    head: Option<Head>,
}

impl UpBlock {
    /// Block `position` from the bottom, which takes its share off the end of `kept`.
    pub fn new(builder: &mut Builder, position: usize, kept: &mut Vec<usize>) -> Result<Self, ModelError> {
        let (config, name) = (builder.config, format!("up_blocks.{position}"));
        let levels = config.block_out_channels.len();
        let (kind, level) = (config.up_block_types[position], levels - 1 - position);
        let channels = config.block_out_channels[level];
        let skip = matches!(kind, UpType::Skip | UpType::AttentionSkip);
        builder.divisor = if skip { SQRT_2 } else { 1.0 };
        let groups = builder.groups(channels, skip);
        let mut block = Self { layers: Vec::new(), conv: None, resnet: None, head: None };
        let mut below = config.block_out_channels[(level + 1).min(levels - 1)];
        for index in 0..=config.layers_per_block {
            let across = kept.pop().expect("the way down kept one for each layer");
            let (input_groups, attention) = match kind {
                // One attention after all layers; and the division binds to one term, as in diffusers.
                UpType::AttentionSkip => {
                    ((below + across / 4).min(32), (index == config.layers_per_block).then_some(0))
                }
                _ => (builder.groups(below + across, skip), (kind == UpType::Attention).then_some(index)),
            };
            block.layers.push(Layer {
                resnet: builder.resnet(
                    &format!("{name}.resnets.{index}"),
                    [below + across, channels],
                    [input_groups, groups],
                    None,
                )?,
                attention: attention
                    .map(|index| builder.level_attention(&format!("{name}.attentions.{index}"), channels, skip))
                    .transpose()?,
            });
            below = channels;
        }
        if level == 0 {
            return Ok(block);
        }
        let mut resnet = |part: &str, resample| {
            builder.resnet(&format!("{name}.{part}"), [channels; 2], [groups; 2], Some(resample))
        };
        if skip {
            block.resnet = Some(resnet("resnet_up", Resample::SmoothUp)?);
            block.head = Some(Head {
                norm: builder.norm(&format!("{name}.skip_norm"), channels, groups)?,
                conv: Conv::new(builder.source, &format!("{name}.skip_conv"), [channels, 3], 3, true)?,
            });
        } else if kind == UpType::Resnet || (kind, config.upsample_type) == (UpType::Attention, ResampleType::Resnet) {
            block.resnet = Some(resnet("upsamplers.0", Resample::Repeat)?);
        } else {
            block.conv =
                Some(Conv::new(builder.source, &format!("{name}.upsamplers.0.conv"), [channels; 2], 3, false)?);
        }
        Ok(block)
    }

    /// `output` is what the heads below have made, at this level's resolution.
    pub fn forward(
        &self,
        mut x: Tensor<4>,
        kept: &mut Vec<Tensor<4>>,
        output: &mut Option<Tensor<4>>,
        context: &mut Context,
    ) -> Tensor<4> {
        for layer in &self.layers {
            x = layer
                .forward(ops::concat_channels(x, kept.pop().expect("the way down kept one for each layer")), context);
        }
        if let Some(head) = &self.head {
            *output = Some(Resample::SmoothUp.apply(head.forward(x.clone(), output.take())));
        }
        match (&self.conv, &self.resnet) {
            (Some(conv), _) => conv.forward_upsampled(x, context.products),
            (_, Some(resnet)) => resnet.forward(x, context),
            _ => x,
        }
    }
}
