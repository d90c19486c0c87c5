//! The vision transformer of `transformers`' `Dinov2Model`, from the same tensors.

use burn::tensor::{Device, Tensor, TensorData, activation};
use scorebound_backend::ops::{self, Activation, Products};
use serde::Deserialize;

use super::resample;
use crate::ModelError;
use crate::error::require;
use crate::layers::{GroupNorm, Linear};
use crate::weights::{Named, Source};

/// The side of the pictures that it is given.
pub const SIDE: usize = 224;

/// The fields of `config.json` that shape the function.
#[derive(Debug, Deserialize)]
pub struct Config {
    model_type: String,
    hidden_act: String,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    pub patch_size: usize,
    layer_norm_eps: f64,
    #[serde(default)]
    use_swiglu_ffn: bool,
}

impl Config {
    pub fn check(&self) -> Result<(), ModelError> {
        let Self { model_type, hidden_act, hidden_size: width, .. } = self;
        require!(
            model_type == "dinov2" && hidden_act == "gelu",
            "it is no DINOv2 with GELU, but {model_type} with {hidden_act}"
        );
        require!(
            self.num_hidden_layers > 0
                && *width > 0
                && width.is_multiple_of(self.num_attention_heads)
                && SIDE.is_multiple_of(self.patch_size),
            "it needs a layer, heads that divide its width, and patches that divide {SIDE}"
        );
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Block {
    norms: [GroupNorm; 2],
    /// The queries', the keys' and the values'.
    projections: Vec<Linear>,
    attended: Linear,
    widening: Linear,
    narrowing: Linear,
}

#[derive(Clone, Debug)]
pub struct Transformer {
    patches: Linear,
    /// `[1, 1, width]`, with its position added.
    class_token: Tensor<3>,
    /// `[1, patches, width]`.
    positions: Tensor<3>,
    blocks: Vec<Block>,
    norm: GroupNorm,
    heads: usize,
    is_gated: bool,
}

/// Removes a tensor, and gives its values and its shape.
fn take(tensors: &mut Named, name: &str) -> Result<(Vec<f64>, Vec<usize>), ModelError> {
    let data = tensors.remove(name).ok_or_else(|| ModelError::Invalid(format!("the weights lack tensor `{name}`")))?;
    Ok((data.iter::<f64>().collect(), data.shape().to_vec()))
}

/// Multiplies a layer's outputs by the LayerScale that follows it.
fn absorb_scale(tensors: &mut Named, layer: &str, scale: &str) -> Result<(), ModelError> {
    let (scales, _) = take(tensors, scale)?;
    for name in ["weight", "bias"].map(|part| format!("{layer}.{part}")) {
        let (values, shape) = take(tensors, &name)?;
        require!(shape.first() == Some(&scales.len()), "`{scale}` does not fit `{name}`");
        let scaled =
            values.iter().enumerate().map(|(at, value)| (value * scales[at * scales.len() / values.len()]) as f32);
        tensors.insert(name, TensorData::new(scaled.collect(), shape));
    }
    Ok(())
}

impl Transformer {
    pub fn new(config: &Config, mut tensors: Named, device: &Device) -> Result<Self, ModelError> {
        let Config {
            hidden_size: width, num_attention_heads: heads, patch_size: patch, use_swiglu_ffn: is_gated, ..
        } = *config;
        config.check()?;
        tensors.remove("embeddings.mask_token");
        let (class, _) = take(&mut tensors, "embeddings.cls_token")?;
        let (positions, _) = take(&mut tensors, "embeddings.position_embeddings")?;
        let trained = (positions.len() / width).saturating_sub(1).isqrt();
        require!(
            class.len() == width && trained > 0 && positions.len() == (1 + trained * trained) * width,
            "its position embeddings are no square grid"
        );
        let upload = |values: Vec<f64>| {
            let shape = [1, values.len() / width, width];
            ops::upload(values.into_iter().map(|value| value as f32).collect(), shape, device)
        };
        let class_token = upload(class.iter().zip(&positions).map(|(token, position)| token + position).collect());
        let positions = upload(resample::grid(&positions[width..], trained, SIDE / patch));

        let projection = "embeddings.patch_embeddings.projection";
        let (values, _) = take(&mut tensors, &format!("{projection}.weight"))?;
        require!(values.len() == width * 3 * patch * patch, "`{projection}.weight` does not fit its patches");
        tensors.insert(
            format!("{projection}.weight"),
            TensorData::new(values, [width, 3 * patch * patch]).convert::<f32>(),
        );
        let [widening, narrowing] =
            if is_gated { ["mlp.weights_in", "mlp.weights_out"] } else { ["mlp.fc1", "mlp.fc2"] };
        for layer in (0..config.num_hidden_layers).map(|at| format!("encoder.layer.{at}")) {
            absorb_scale(
                &mut tensors,
                &format!("{layer}.attention.output.dense"),
                &format!("{layer}.layer_scale1.lambda1"),
            )?;
            absorb_scale(&mut tensors, &format!("{layer}.{narrowing}"), &format!("{layer}.layer_scale2.lambda1"))?;
        }
        let wide = tensors.get(&format!("encoder.layer.0.{widening}.bias")).map_or(1, TensorData::num_elements);

        let mut source = Source::stored(tensors, device);
        let norm = |source: &mut Source, name: &str| GroupNorm::new(source, name, width, 1, config.layer_norm_eps);
        let block = |at: usize| {
            let name = |part: &str| format!("encoder.layer.{at}.{part}");
            let norms = [norm(&mut source, &name("norm1"))?, norm(&mut source, &name("norm2"))?];
            let mut linear = |part: &str, shape| Linear::new(&mut source, &name(part), shape, false);
            let projections =
                ["query", "key", "value"].map(|part| linear(&format!("attention.attention.{part}"), [width; 2]));
            Ok(Block {
                norms,
                projections: projections.into_iter().collect::<Result<_, ModelError>>()?,
                attended: linear("attention.output.dense", [width; 2])?,
                widening: linear(widening, [width, wide])?,
                narrowing: linear(narrowing, [wide >> u8::from(is_gated), width])?,
            })
        };
        let blocks = (0..config.num_hidden_layers).map(block).collect::<Result<_, ModelError>>()?;
        let (patches, norm) =
            (Linear::new(&mut source, projection, [3 * patch * patch, width], false)?, norm(&mut source, "layernorm")?);
        source.finish()?;
        Ok(Self { patches, class_token, positions, blocks, norm, heads, is_gated })
    }

    /// The class token after the last normalisation.
    ///
    /// # Shapes
    ///
    /// - patches: `[pictures·patches, 3·side²]`, each with its channels first
    /// - result: `[pictures, width]`
    pub fn forward(&self, patches: Tensor<2>) -> Tensor<2> {
        let [_, count, width] = self.positions.dims();
        let pictures = patches.dims()[0] / count;
        let apply = |layer: &Linear, x, residual| layer.forward(x, residual, Products::F32);
        let normalised = |norm: &GroupNorm, x: Tensor<2>| {
            let rows = x.dims()[0];
            norm.forward(x.reshape([rows, 1, 1, width]), Activation::Identity).reshape([rows, width])
        };
        let by_picture = |x: Tensor<2>| x.reshape([pictures, count + 1, width]);
        let patches = apply(&self.patches, patches, None).reshape([pictures, count, width]) + self.positions.clone();
        let mut x = Tensor::cat(vec![self.class_token.clone().repeat_dim(0, pictures), patches], 1).flatten(0, 1);
        for (at, block) in self.blocks.iter().enumerate() {
            let input = normalised(&block.norms[0], x.clone());
            let inputs = [0, 1, 2].map(|part| by_picture(apply(&block.projections[part], input.clone(), None)));
            x = apply(&block.attended, ops::attention(inputs, self.heads).flatten(0, 1), Some(x));
            // Nothing reads the last block's patches.
            if at + 1 == self.blocks.len() {
                x = by_picture(x).narrow(1, 0, 1).flatten(0, 1);
            }
            let wide = apply(&block.widening, normalised(&block.norms[1], x.clone()), None);
            let half = wide.dims()[1] / 2;
            let wide = match self.is_gated {
                true => ops::silu(wide.clone().narrow(1, 0, half)) * wide.narrow(1, half, half),
                false => activation::gelu(wide),
            };
            x = apply(&block.narrowing, wide, Some(x));
        }
        normalised(&self.norm, x)
    }
}
