//! The settings of a U-Net, under the names and with the defaults of diffusers' `UNet2DModel`.

use serde::{Deserialize, Serialize};

use crate::ModelError;
use crate::error::require;

/// The most levels, and the most layers in each.
const MOST: usize = 16;
const MOST_CHANNELS: usize = 1 << 16;

/// The settings of a U-Net. It reads and writes the fields of a `UNet2DModel`'s `config.json`
/// that shape the function; the image's size and channels belong to the [`Blueprint`](crate::Blueprint).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UNetConfig {
    pub(crate) block_out_channels: Vec<usize>,
    pub(crate) layers_per_block: usize,
    pub(crate) down_block_types: Vec<DownType>,
    pub(crate) mid_block_type: Option<MidType>,
    pub(crate) up_block_types: Vec<UpType>,
    pub(crate) center_input_sample: bool,
    pub(crate) time_embedding_type: TimeEmbeddingType,
    pub(crate) time_embedding_dim: Option<usize>,
    pub(crate) freq_shift: f64,
    pub(crate) flip_sin_to_cos: bool,
    pub(crate) mid_block_scale_factor: f64,
    pub(crate) downsample_padding: usize,
    pub(crate) downsample_type: ResampleType,
    pub(crate) upsample_type: ResampleType,
    pub(crate) act_fn: ActivationType,
    pub(crate) add_attention: bool,
    pub(crate) attention_head_dim: Option<usize>,
    pub(crate) norm_num_groups: Option<usize>,
    pub(crate) attn_norm_num_groups: Option<usize>,
    pub(crate) norm_eps: f64,
    pub(crate) resnet_time_scale_shift: TimeConditioning,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) class_embed_type: Option<ClassEmbeddingType>,
    /// scorebound's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) fourier_periods: Vec<f64>,
}

/// How a class is embedded, if not by a table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassEmbeddingType {
    /// As if its number were a timestep.
    Timestep,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DownType {
    #[serde(rename = "DownBlock2D", alias = "UNetResDownBlock2D")]
    Plain,
    #[serde(rename = "AttnDownBlock2D", alias = "UNetResAttnDownBlock2D")]
    Attention,
    #[serde(rename = "ResnetDownsampleBlock2D")]
    Resnet,
    #[serde(rename = "SkipDownBlock2D", alias = "UNetResSkipDownBlock2D")]
    Skip,
    #[serde(rename = "AttnSkipDownBlock2D", alias = "UNetResAttnSkipDownBlock2D")]
    AttentionSkip,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum UpType {
    #[serde(rename = "UpBlock2D", alias = "UNetResUpBlock2D")]
    Plain,
    #[serde(rename = "AttnUpBlock2D", alias = "UNetResAttnUpBlock2D")]
    Attention,
    #[serde(rename = "ResnetUpsampleBlock2D")]
    Resnet,
    #[serde(rename = "SkipUpBlock2D", alias = "UNetResSkipUpBlock2D")]
    Skip,
    #[serde(rename = "AttnSkipUpBlock2D", alias = "UNetResAttnSkipUpBlock2D")]
    AttentionSkip,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MidType {
    UNetMidBlock2D,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeEmbeddingType {
    Positional,
    Fourier,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResampleType {
    Conv,
    Resnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivationType {
    #[serde(alias = "swish")]
    Silu,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeConditioning {
    Default,
    ScaleShift,
}

impl Default for UNetConfig {
    fn default() -> Self {
        Self {
            block_out_channels: vec![224, 448, 672, 896],
            layers_per_block: 2,
            down_block_types: vec![DownType::Plain, DownType::Attention, DownType::Attention, DownType::Attention],
            mid_block_type: Some(MidType::UNetMidBlock2D),
            up_block_types: vec![UpType::Attention, UpType::Attention, UpType::Attention, UpType::Plain],
            center_input_sample: false,
            time_embedding_type: TimeEmbeddingType::Positional,
            time_embedding_dim: None,
            freq_shift: 0.0,
            flip_sin_to_cos: true,
            mid_block_scale_factor: 1.0,
            downsample_padding: 1,
            downsample_type: ResampleType::Conv,
            upsample_type: ResampleType::Conv,
            act_fn: ActivationType::Silu,
            add_attention: true,
            attention_head_dim: Some(8),
            norm_num_groups: Some(32),
            attn_norm_num_groups: None,
            norm_eps: 1e-5,
            resnet_time_scale_shift: TimeConditioning::Default,
            class_embed_type: None,
            fourier_periods: Vec::new(),
        }
    }
}

impl UNetConfig {
    /// A U-Net with these `channels` at each level, from the finest, `layers` residual blocks a
    /// level on the way down, and `groups` in each normalisation. The middle has attention with
    /// one head, and so have the levels in `attention`, counted from 0.
    pub fn new(channels: Vec<usize>, layers: usize, attention: &[usize], groups: usize) -> Self {
        let attends = (0..channels.len()).map(|level| attention.contains(&level));
        Self {
            down_block_types: attends
                .clone()
                .map(|attends| if attends { DownType::Attention } else { DownType::Plain })
                .collect(),
            up_block_types: attends
                .rev()
                .map(|attends| if attends { UpType::Attention } else { UpType::Plain })
                .collect(),
            block_out_channels: channels,
            layers_per_block: layers,
            attention_head_dim: None,
            norm_num_groups: Some(groups),
            ..Self::default()
        }
    }

    /// The U-Net that also sees Fourier features of its input, of these periods in `x`. diffusers has no such network.
    #[must_use]
    pub fn with_fourier_features(self, fourier_periods: Vec<f64>) -> Self {
        Self { fourier_periods, ..self }
    }

    /// Checks what the layers do not check as they are built.
    pub(crate) fn validate(&self, [channels, height, width]: [usize; 3]) -> Result<(), ModelError> {
        let levels = self.block_out_channels.len();
        require!((1..=MOST).contains(&levels), "a U-Net has 1 to {MOST} levels, not {levels}");
        require!((1..=MOST).contains(&self.layers_per_block), "`layers_per_block` must be 1 to {MOST}");
        let usable = |channels: &usize| (1..=MOST_CHANNELS).contains(channels);
        require!(self.block_out_channels.iter().all(usable), "each level has 1 to {MOST_CHANNELS} channels");
        require!(
            [self.down_block_types.len(), self.up_block_types.len()] == [levels; 2],
            "`down_block_types`, `up_block_types` and `block_out_channels` differ in length"
        );
        let factor = 1 << (levels - 1);
        require!(
            height.is_multiple_of(factor) && width.is_multiple_of(factor),
            "a U-Net of {levels} levels needs image sides that divide by {factor}, and these are {width}×{height}; \
             use fewer levels or another size (padding would change the dimension, and so every likelihood)"
        );
        let periods = &self.fourier_periods;
        require!(
            periods.len() <= MOST && periods.iter().all(|period| (1e-6..1e6).contains(period)),
            "a U-Net has at most {MOST} `fourier_features`, each of a positive period"
        );
        require!(self.downsample_padding <= 1, "`downsample_padding` must be 0 or 1");
        require!(self.norm_eps > 0.0, "`norm_eps` must be positive");
        require!(self.mid_block_scale_factor > 0.0, "`mid_block_scale_factor` must be positive");
        require!(
            self.freq_shift < (self.block_out_channels[0] / 2) as f64,
            "`freq_shift` must be below half the first level's channels"
        );

        let down = self.down_block_types.iter().map(|kind| matches!(kind, DownType::Skip | DownType::AttentionSkip));
        let up = self.up_block_types.iter().map(|kind| matches!(kind, UpType::Skip | UpType::AttentionSkip));
        let skips = down.chain(up).filter(|&skips| skips).count();
        require!(
            skips == 0 || (skips == 2 * levels && channels == 3),
            "skip blocks in `down_block_types` and `up_block_types` are supported only at every level, on three channels"
        );
        require!(skips == 0 || periods.is_empty(), "skip blocks take no Fourier features");
        require!(skips > 0 || self.norm_num_groups.is_some(), "`norm_num_groups` may be null only with skip blocks");
        Ok(())
    }
}
