//! Writing a product's result, with what is added to it.

use cubecl::prelude::*;

use super::layout::Strides;
use super::slices::Quad;

#[derive(CubeLaunch, CubeType)]
pub struct Target {
    strides: Strides,
    rows: usize,
    columns: usize,
    scale: f32,
    /// How many rows share one of the bias.
    run: usize,
    has_bias: u32,
    has_residual: u32,
}

/// Writes those of four neighbouring sums that lie within the matrix.
#[cube]
pub fn write<N: Size>(
    sums: Quad,
    result: &mut [Vector<f32, N>],
    bias: &[Vector<f32, N>],
    residual: &[Vector<f32, N>],
    target: &Target,
    matrix: usize,
    row: usize,
    first: usize,
) {
    let size = N::value().comptime();
    #[unroll]
    for part in 0..comptime![4 / size] {
        let offset = comptime![part * size];
        let column = first + offset;
        if (row < target.rows) & (column < target.columns) {
            let mut value = Vector::<f32, N>::new(0.0f32);
            #[unroll]
            for lane in 0..size {
                value.insert(lane, sums.extract(comptime![offset + lane]) * target.scale);
            }
            let at = target.strides.at(matrix, row, column) / size;
            if target.has_bias != 0 {
                value += bias[(row / target.run * target.columns + column) / size];
            }
            if target.has_residual != 0 {
                value += residual[at];
            }
            result[at] = value;
        }
    }
}

/// Finishes a product whose sums were split, from one whole matrix for each part.
#[cube(launch)]
pub fn add_parts<N: Size>(
    parts: &[Vector<f32, N>],
    result: &mut [Vector<f32, N>],
    bias: &[Vector<f32, N>],
    residual: &[Vector<f32, N>],
    target: Target,
) {
    let size = N::value().comptime();
    let across = target.columns.div_ceil(4usize);
    let (row, first) = (ABSOLUTE_POS / across, ABSOLUTE_POS % across * 4);
    let mut sums = Quad::new(0.0f32);
    #[unroll]
    for part in 0..comptime![4 / size] {
        let offset = comptime![part * size];
        if (row < target.rows) & (first + offset < target.columns) {
            let mut sum = Vector::<f32, N>::new(0.0f32);
            for at in range_stepped((row * target.columns + first + offset) / size, parts.len(), result.len()) {
                sum += parts[at];
            }
            #[unroll]
            for lane in 0..size {
                sums.insert(comptime![offset + lane], sum.extract(lane));
            }
        }
    }
    write::<N>(sums, result, bias, residual, &target, 0usize, row, first);
}
