//! Convolution and its gradients: the choice between the two methods.
//!
//! Weights are `[kernel, kernel, inputs, outputs]`, so that they are a matrix as they stand.

use super::geometry::{Addends, Geometry};
use super::kept::{self, Form};
use super::panels::Right;
use super::simd::InstructionSet;
use super::winograd::{Doubling, Halving, Plain, Taps};
use super::{direct, layout, transpose, winograd};

impl Geometry {
    /// Winograd's method needs a quarter of the products, but its transforms do not pay for a few
    /// input channels. The batch size has no say, so a
    /// sample is rounded the same way in any batch.
    fn suits_winograd(&self) -> bool {
        (self.kernel, self.stride, self.padding) == (3, 1, [1, 1]) && self.inputs >= 8 && self.height * self.width >= 16
    }

    pub fn forward(&self, set: InstructionSet, x: &[f32], weights: &[f32], addends: Addends) -> Vec<f32> {
        if self.suits_winograd() {
            winograd::forward(Plain, set, self, x, Taps::Plain(weights), addends)
        } else {
            direct::forward(set, self, x, Right::Rows(weights), addends)
        }
    }

    pub fn input_gradient(&self, set: InstructionSet, upstream: &[f32], weights: &[f32]) -> Vec<f32> {
        if self.stride > 1 {
            return direct::input_gradient(set, self, upstream, weights);
        }
        // At stride 1 it is the convolution with the taps reversed and the channels swapped.
        let [height, width] = self.output_size();
        let adjoint = Self {
            height,
            width,
            inputs: self.outputs,
            outputs: self.inputs,
            padding: self.padding.map(|zeros| self.kernel - 1 - zeros),
            ..*self
        };
        if adjoint.suits_winograd() {
            return winograd::forward(Plain, set, &adjoint, upstream, Taps::Adjoint(weights), Addends::default());
        }
        let channels = [self.inputs, self.outputs];
        let (form, make) = (Form::Adjoint(channels), || transpose::adjoint(set, weights, channels));
        let made = match self.kernel {
            // A 1×1 kernel is one matrix. If its transpose is not kept, the product transposes it as it goes.
            1 => kept::get(weights, form, weights.len(), make),
            _ => Some(kept::get_or_make(weights, form, weights.len(), make)),
        };
        let weights = made.as_ref().map_or(Right::Transposed(weights), |made| Right::Rows(made));
        direct::forward(set, &adjoint, upstream, weights, Addends::default())
    }

    pub fn weight_gradient(&self, set: InstructionSet, upstream: &[f32], x: &[f32]) -> Vec<f32> {
        if self.suits_winograd() {
            winograd::weight_gradient(Plain, set, self, upstream, x)
        } else {
            direct::weight_gradient(set, self, upstream, x)
        }
    }

    /// The gradient of a bias of `rows` rows: one, or one for each image.
    pub fn bias_gradient(&self, set: InstructionSet, upstream: &[f32], rows: usize) -> Vec<f32> {
        let per_image = layout::column_sums(set, upstream, self.batch, self.outputs);
        if rows == self.batch { per_image } else { layout::column_sums(set, &per_image, rows, self.outputs) }
    }
}

/// A 3×3 convolution of an input whose pixels are each repeated 2×2 times. The geometry is that of the large images.
#[derive(Clone, Copy)]
pub struct Upsampling(pub Geometry);

impl Upsampling {
    pub fn forward(&self, set: InstructionSet, x: &[f32], weights: &[f32], bias: &[f32]) -> Vec<f32> {
        winograd::forward(Doubling, set, &self.0, x, Taps::Plain(weights), Addends { bias: Some(bias), residual: None })
    }

    pub fn input_gradient(&self, set: InstructionSet, upstream: &[f32], weights: &[f32]) -> Vec<f32> {
        let adjoint = Geometry { inputs: self.0.outputs, outputs: self.0.inputs, ..self.0 };
        winograd::forward(Halving, set, &adjoint, upstream, Taps::Adjoint(weights), Addends::default())
    }

    pub fn weight_gradient(&self, set: InstructionSet, upstream: &[f32], x: &[f32]) -> Vec<f32> {
        winograd::weight_gradient(Doubling, set, &self.0, upstream, x)
    }
}
