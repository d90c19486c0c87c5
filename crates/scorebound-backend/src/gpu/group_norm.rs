//! Group normalisation, fused with the SiLU that usually follows it. A cube takes one group of one image.

use cubecl::prelude::*;

use super::buffer::{Buffer, UNITS, units, vector_size};
use super::elementwise::{sigmoid, silu_slope};
use super::sums::{column_sums, sum_among, total_among};
use crate::kernels::group_norm::GroupNorm;

/// Lengths along the channels count vectors.
#[derive(CubeLaunch, CubeType)]
struct Groups {
    pixels: usize,
    channels: usize,
    /// The channels of a group.
    len: usize,
    /// The units that lie along them. The others lie along the pixels.
    #[cube(comptime)]
    width: usize,
    #[cube(comptime)]
    silu: bool,
}

/// The vector size, the number of cubes, and the kernels' sizes.
fn plan(norm: &GroupNorm, x: &Buffer) -> (usize, usize, GroupsLaunch) {
    let GroupNorm { pixels, channels, groups, silu, .. } = *norm;
    let size = vector_size([channels / groups]);
    let len = channels / groups / size;
    let width = len.next_power_of_two().min(UNITS);
    (size, x.len() / (pixels * channels) * groups, GroupsLaunch::new(pixels, channels / size, len, width, silu))
}

/// The result, and each group's mean and reciprocal standard deviation.
pub fn forward(norm: &GroupNorm, inputs: [&Buffer; 3]) -> (Buffer, Buffer) {
    let (size, count, groups) = plan(norm, inputs[0]);
    let (y, moments) = (inputs[0].beside(inputs[0].len()), inputs[0].beside(2 * count));
    let ([x, gamma, beta], epsilon) = (inputs.map(Buffer::arg), norm.epsilon as f32);
    let (client, cubes) = (y.client(), y.cubes(count));
    norm_kernel::launch(client, cubes, units(), size, x, gamma, beta, y.arg(), moments.arg(), groups, epsilon);
    (y, moments)
}

/// The gradient of `x`, and those of γ and β if they are asked for.
pub fn gradients(
    norm: &GroupNorm,
    upstream: &Buffer,
    inputs: [&Buffer; 3],
    moments: &Buffer,
    of_affine: bool,
) -> [Option<Buffer>; 3] {
    let (size, count, groups) = plan(norm, upstream);
    let of_x = upstream.beside(upstream.len());
    let by_image = [(); 2].map(|()| upstream.beside(upstream.len() / norm.pixels));
    let ([x, gamma, beta], [of_gamma, of_beta]) = (inputs.map(Buffer::arg), by_image.each_ref().map(Buffer::arg));
    norm_gradient_kernel::launch(
        upstream.client(),
        upstream.cubes(count),
        units(),
        size,
        upstream.arg(),
        x,
        gamma,
        beta,
        moments.arg(),
        of_x.arg(),
        of_gamma,
        of_beta,
        groups,
        of_affine,
    );
    let [of_gamma, of_beta] = by_image.map(|sums| of_affine.then(|| column_sums(&sums, 1, norm.channels)));
    [Some(of_x), of_gamma, of_beta]
}

/// This cube's image and the first channel of its group.
#[cube]
fn origin(groups: &Groups) -> (usize, usize) {
    (CUBE_POS * groups.len / groups.channels, CUBE_POS * groups.len % groups.channels)
}

#[cube(launch)]
fn norm_kernel<N: Size>(
    x: &[Vector<f32, N>],
    gamma: &[Vector<f32, N>],
    beta: &[Vector<f32, N>],
    y: &mut [Vector<f32, N>],
    moments: &mut [f32],
    groups: Groups,
    epsilon: f32,
) {
    if 2 * CUBE_POS >= moments.len() {
        terminate!();
    }
    let (image, first) = origin(&groups);
    let (unit, width) = (UNIT_POS as usize, comptime![groups.width]);
    let (start, end) = (image * groups.pixels + unit / width, (image + 1) * groups.pixels);
    let count = (groups.pixels * groups.len * N::value()) as f32;

    let mut sum = Vector::<f32, N>::new(0.0f32);
    for channel in range_stepped(first + unit % width, first + groups.len, width) {
        for pixel in range_stepped(start, end, comptime![UNITS / width]) {
            sum += x[pixel * groups.channels + channel];
        }
    }
    let mean = total_among::<N>(sum, UNITS) / count;
    let mut squares = Vector::<f32, N>::new(0.0f32);
    for channel in range_stepped(first + unit % width, first + groups.len, width) {
        for pixel in range_stepped(start, end, comptime![UNITS / width]) {
            let centred = x[pixel * groups.channels + channel] - Vector::new(mean);
            squares += centred * centred;
        }
    }
    let precision = 1.0f32 / (total_among::<N>(squares, UNITS) / count + epsilon).sqrt();
    if unit == 0 {
        moments[2 * CUBE_POS] = mean;
        moments[2 * CUBE_POS + 1] = precision;
    }
    for channel in range_stepped(first + unit % width, first + groups.len, width) {
        let (scale, shift) = (gamma[channel] * Vector::new(precision), beta[channel]);
        for pixel in range_stepped(start, end, comptime![UNITS / width]) {
            let at = pixel * groups.channels + channel;
            let value = (x[at] - Vector::new(mean)) * scale + shift;
            y[at] = if comptime![groups.silu] { value * sigmoid::<N>(value) } else { value };
        }
    }
}

/// With `n` the normalised input and `g` the gradient before the activation, that of `x` is
/// `(γg − mean(γg) − n·mean(γg·n))/σ`. It is left as `γg` until the two means are known.
#[cube(launch)]
fn norm_gradient_kernel<N: Size>(
    upstream: &[Vector<f32, N>],
    x: &[Vector<f32, N>],
    gamma: &[Vector<f32, N>],
    beta: &[Vector<f32, N>],
    moments: &[f32],
    of_x: &mut [Vector<f32, N>],
    of_gamma: &mut [Vector<f32, N>],
    of_beta: &mut [Vector<f32, N>],
    groups: Groups,
    #[comptime] of_affine: bool,
) {
    if 2 * CUBE_POS >= moments.len() {
        terminate!();
    }
    let (image, first) = origin(&groups);
    let (unit, width) = (UNIT_POS as usize, comptime![groups.width]);
    let (start, end) = (image * groups.pixels + unit / width, (image + 1) * groups.pixels);
    let count = (groups.pixels * groups.len * N::value()) as f32;
    let mean = Vector::<f32, N>::new(moments[2 * CUBE_POS]);
    let precision = Vector::<f32, N>::new(moments[2 * CUBE_POS + 1]);

    let mut level = Vector::<f32, N>::new(0.0f32);
    let mut slope = Vector::<f32, N>::new(0.0f32);
    for band in range_stepped(0usize, groups.len, width) {
        let (channel, is_inside) = (first + band + unit % width, band + unit % width < groups.len);
        let mut sum = Vector::<f32, N>::new(0.0f32);
        let mut weighted = Vector::<f32, N>::new(0.0f32);
        if is_inside {
            let (scale, shift) = (gamma[channel], beta[channel]);
            for pixel in range_stepped(start, end, comptime![UNITS / width]) {
                let at = pixel * groups.channels + channel;
                let normal = (x[at] - mean) * precision;
                let mut gradient = upstream[at];
                if comptime![groups.silu] {
                    gradient *= silu_slope::<N>(normal * scale + shift);
                }
                sum += gradient;
                weighted += gradient * normal;
                of_x[at] = gradient * scale;
            }
            level += sum * scale;
            slope += weighted * scale;
        }
        if comptime![of_affine] {
            let for_beta = sum_among::<N>(sum, width, comptime![UNITS / width]);
            let for_gamma = sum_among::<N>(weighted, width, comptime![UNITS / width]);
            if is_inside && unit < width {
                of_beta[image * groups.channels + channel] = for_beta;
                of_gamma[image * groups.channels + channel] = for_gamma;
            }
        }
    }
    let mean_level = Vector::<f32, N>::new(total_among::<N>(level, UNITS) / count);
    let mean_slope = Vector::<f32, N>::new(total_among::<N>(slope, UNITS) / count);
    for channel in range_stepped(first + unit % width, first + groups.len, width) {
        for pixel in range_stepped(start, end, comptime![UNITS / width]) {
            let at = pixel * groups.channels + channel;
            let gradient = (of_x[at] - mean_level - (x[at] - mean) * precision * mean_slope) * precision;
            of_x[at] = gradient;
        }
    }
}
