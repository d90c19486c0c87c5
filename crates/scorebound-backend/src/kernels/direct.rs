//! Any convolution as a matrix product: each output pixel's patch of the input, times the weights.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::gemm::{Left, Write, multiply};
use super::geometry::{Addends, Geometry};
use super::kept::{self, Form};
use super::layout::add_assign;
use super::memory::{Scratch, fill_chunks, write_chunks};
use super::panels::{Right, multiply_new};
use super::simd::{InstructionSet, vectorized};
use super::threads::{task_size, tasks};
use super::transpose::transpose_each;

/// Output pixels in one product.
const BLOCK: usize = 96;
/// The most rows in one product of a 1×1 convolution. More rows mean fewer passes over the right factor.
const POINTWISE_BLOCK: usize = 3 * BLOCK;
/// Multiply-adds that are worth a task of their own.
const LEAST_TERMS: usize = 1 << 21;
/// Output pixels whose patches are held at once for the weight gradient.
const SPAN: usize = 16 * BLOCK;

impl Geometry {
    fn patch_len(&self) -> usize {
        self.kernel * self.kernel * self.inputs
    }

    fn output_pixels(&self) -> usize {
        self.output_size().iter().product()
    }

    /// Whether the input is its own matrix of patches.
    fn is_pointwise(&self) -> bool {
        self.kernel == 1 && self.stride == 1
    }

    /// Calls `visit` with each run of values that the patches of these output pixels take from
    /// the input: its place among the patches, and its place in the input.
    #[inline(always)]
    fn runs(&self, pixels: Range<usize>, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let [height, width] = self.output_size();
        let before = self.padding[0];
        let taps = |position: usize, side: usize| {
            let start = position * self.stride;
            before.saturating_sub(start)..self.kernel.min(side + before - start)
        };
        for (index, pixel) in pixels.enumerate() {
            let (image, y, x) = (pixel / (height * width), pixel / width % height, pixel % width);
            let columns = taps(x, self.width);
            let len = columns.len() * self.inputs;
            for row in taps(y, self.height) {
                let line = image * self.height + y * self.stride + row - before;
                let input = (line * self.width + x * self.stride + columns.start - before) * self.inputs;
                let patch = index * self.patch_len() + (row * self.kernel + columns.start) * self.inputs;
                visit(patch..patch + len, input..input + len);
            }
        }
    }

    /// Fills `patches` with those of the output pixels from `first` on.
    fn gather(&self, x: &[f32], first: usize, patches: &mut [f32]) {
        patches.fill(0.0);
        self.runs(first..first + patches.len() / self.patch_len(), |patch, input| {
            patches[patch].copy_from_slice(&x[input]);
        });
    }
}

pub fn forward(set: InstructionSet, conv: &Geometry, x: &[f32], weights: Right, addends: Addends) -> Vec<f32> {
    let (depth, outputs, per_image) = (conv.patch_len(), conv.outputs, conv.output_pixels());
    let pixels = conv.batch * per_image;
    let block = task_size(pixels, if conv.is_pointwise() { POINTWISE_BLOCK } else { 2 * BLOCK })
        .max(BLOCK.min(LEAST_TERMS / (depth * outputs)))
        .next_multiple_of(6);
    let write = |offset: usize, y: &mut [MaybeUninit<f32>]| {
        let (first, count) = (offset / outputs, y.len() / outputs);
        let mut gathered;
        let patches = if conv.is_pointwise() {
            &x[first * depth..]
        } else {
            gathered = Scratch::new(count * depth);
            conv.gather(x, first, &mut gathered);
            &gathered
        };
        // One product takes the pixels that share a bias.
        let shared = if addends.bias.is_some_and(|bias| bias.len() > outputs) { per_image } else { pixels };
        let mut done = 0;
        while done < count {
            let pixel = first + done;
            let rows = (shared - pixel % shared).min(count - done);
            let addends = Addends {
                bias: addends.bias_of(pixel / per_image, outputs),
                residual: addends.residual.map(|residual| &residual[pixel * outputs..][..rows * outputs]),
            };
            let (patches, y) =
                (Left::rows(&patches[done * depth..], depth), &mut y[done * outputs..][..rows * outputs]);
            multiply_new(set, [rows, depth, outputs], patches, weights, y, addends);
            done += rows;
        }
    };
    // SAFETY: the products cover all pixels of a part.
    unsafe { write_chunks(pixels * outputs, block * outputs, write) }
}

pub fn input_gradient(set: InstructionSet, conv: &Geometry, upstream: &[f32], weights: &[f32]) -> Vec<f32> {
    let (depth, outputs, per_image) = (conv.patch_len(), conv.outputs, conv.output_pixels());
    let weights = kept::get_or_make(weights, Form::Transposed(outputs), weights.len(), || {
        transpose_each(set, &[weights], outputs)
    });
    let image_len = conv.height * conv.width * conv.inputs;
    // Patches overlap within an image, so a task takes whole images.
    let images = task_size(conv.batch, BLOCK / per_image);
    fill_chunks(conv.batch * image_len, images * image_len, |offset, gradient| {
        let upstream = &upstream[offset / image_len * per_image * outputs..];
        let pixels = gradient.len() / image_len * per_image;
        let mut patches = Scratch::new(BLOCK * depth);
        for first in (0..pixels).step_by(BLOCK) {
            let count = BLOCK.min(pixels - first);
            let left = Left::rows(&upstream[first * outputs..], outputs);
            multiply(set, [count, outputs, depth], left, (&weights, depth), (&mut patches, depth), Write::Replace);
            conv.runs(first..first + count, |patch, input| {
                let (sum, term) = (&mut gradient[input], &patches[patch]);
                vectorized!(set, |simd| add_assign(simd, sum, term));
            });
        }
    })
}

pub fn weight_gradient(set: InstructionSet, conv: &Geometry, upstream: &[f32], x: &[f32]) -> Vec<f32> {
    let (depth, outputs) = (conv.patch_len(), conv.outputs);
    let rows = task_size(depth, if conv.is_pointwise() { POINTWISE_BLOCK } else { BLOCK }).next_multiple_of(6);
    if conv.is_pointwise() {
        let write = |offset: usize, gradient: &mut [MaybeUninit<f32>]| {
            let size = [gradient.len() / outputs, upstream.len() / outputs, outputs];
            let left = Left::transposed(&x[offset / outputs..], depth);
            multiply_new(set, size, left, Right::Rows(upstream), gradient, Addends::default());
        };
        // SAFETY: the product covers a part.
        return unsafe { write_chunks(depth * outputs, rows * outputs, write) };
    }
    let mut gradient = vec![0.0; depth * outputs];
    for (index, upstream) in upstream.chunks(SPAN * outputs).enumerate() {
        let count = upstream.len() / outputs;
        let mut patches = Scratch::new(count * depth);
        (tasks(patches.par_chunks_mut(BLOCK * depth)).enumerate())
            .for_each(|(block, patches)| conv.gather(x, index * SPAN + block * BLOCK, patches));
        tasks(gradient.par_chunks_mut(rows * outputs)).enumerate().for_each(|(block, gradient)| {
            let left = Left::transposed(&patches[block * rows..], depth);
            let size = [gradient.len() / outputs, count, outputs];
            multiply(set, size, left, (upstream, outputs), (gradient, outputs), Write::Add);
        });
    }
    gradient
}
