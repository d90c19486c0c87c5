//! The GPU kernels, written once in CubeCL for CUDA and wgpu.
//!
//! Sizes are arguments, not constants, so a few dozen compiled kernels serve any network. Nothing
//! is tuned by timing and no sum is atomic, so the same command gives the same bits.

mod attention;
mod buffer;
mod conv;
mod elementwise;
mod group_norm;
mod layout;
mod product;
mod sums;

pub use buffer::{Buffer, suits, upload};
pub use elementwise::update;
pub use layout::pack;
pub use product::has_tensor_cores;
pub use sums::{dot, squares};

use crate::kernels::attention::Attention;
use crate::kernels::geometry::Geometry;
use crate::kernels::group_norm::GroupNorm;
use crate::ops::Products;
use crate::ops::bridge::Kernels;

/// The kernels of whichever GPU holds their operands.
#[derive(Clone, Copy, Debug)]
pub struct Gpu(pub Products);

impl Kernels for Gpu {
    type Values = Buffer;
    type Moments = Buffer;
    type Probabilities = Buffer;
    type Keys = Buffer;

    fn conv(self, conv: &Geometry, [x, weights, bias]: [&Buffer; 3], residual: Option<&Buffer>) -> Buffer {
        conv::forward(self.0, conv, x, weights, bias, residual)
    }

    fn conv_input_gradient(self, conv: &Geometry, upstream: &Buffer, weights: &Buffer) -> Buffer {
        conv::input_gradient(self.0, conv, upstream, weights)
    }

    fn conv_weight_gradient(self, conv: &Geometry, upstream: &Buffer, x: &Buffer) -> Buffer {
        conv::weight_gradient(self.0, conv, upstream, x)
    }

    fn conv_bias_gradient(self, conv: &Geometry, upstream: &Buffer, rows: usize) -> Buffer {
        sums::column_sums(upstream, rows, conv.outputs)
    }

    fn norm(self, norm: &GroupNorm, inputs: [&Buffer; 3]) -> (Buffer, Buffer) {
        group_norm::forward(norm, inputs)
    }

    fn norm_gradients(
        self,
        norm: &GroupNorm,
        upstream: &Buffer,
        inputs: [&Buffer; 3],
        moments: &Buffer,
        of_affine: bool,
    ) -> [Option<Buffer>; 3] {
        group_norm::gradients(norm, upstream, inputs, moments, of_affine)
    }

    fn attention(self, attention: &Attention, inputs: [&Buffer; 3]) -> (Buffer, Buffer) {
        attention::forward(attention, inputs)
    }

    fn attention_gradients(
        self,
        attention: &Attention,
        upstream: &Buffer,
        inputs: [&Buffer; 3],
        probabilities: &Buffer,
    ) -> [Buffer; 3] {
        attention::gradients(attention, upstream, inputs, probabilities)
    }

    fn silu(self, x: Buffer, _: bool) -> [Buffer; 2] {
        [elementwise::silu(&x), x]
    }

    fn silu_gradient(self, upstream: Buffer, x: &Buffer) -> Buffer {
        elementwise::silu_gradient(&upstream, x)
    }

    fn keys(self, beside: &Buffer, keys: &[u32]) -> Buffer {
        beside.with_words(keys)
    }

    fn dropout(self, x: &Buffer, keys: &Buffer, threshold: u32, scale: f32) -> Buffer {
        elementwise::dropout(x, keys, threshold, scale)
    }

    fn upsample(self, x: &Buffer, width: usize, channels: usize) -> Buffer {
        layout::upsample(x, width, channels)
    }

    fn sum_pool(self, y: &Buffer, width: usize, channels: usize) -> Buffer {
        layout::sum_pool(y, width, channels)
    }

    fn join_columns(self, left: &Buffer, right: &Buffer, rows: usize) -> Buffer {
        layout::join_columns(left, right, rows)
    }

    fn split_columns(self, values: &Buffer, rows: usize, at: usize) -> [Buffer; 2] {
        layout::split_columns(values, rows, at)
    }
}
