//! Kernels that only move or add values.

use std::ops::Range;

use pulp::Simd;

use super::memory::{TASK_LEN, fill_chunks};
use super::simd::{InstructionSet, Vector, starts, vectorized};

#[inline(always)]
pub fn add_assign<S: Simd>(simd: S, sum: &mut [f32], term: &[f32]) {
    for at in starts(simd, sum.len()) {
        Vector::load(simd, &term[at..]).add_to(&mut sum[at..]);
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = Vector::splat(simd, 0.0);
    for at in starts(simd, a.len()) {
        sum = Vector::load(simd, &a[at..]).mul_add(Vector::load(simd, &b[at..]), sum);
    }
    sum.sum()
}

/// The inner product of each pair of rows. Long ones are summed in runs, which bounds the rounding error.
pub fn dots(set: InstructionSet, a: &[f32], b: &[f32], rows: usize) -> Vec<f32> {
    const RUN: usize = 1024;
    let (len, mut products) = (a.len() / rows, Vec::with_capacity(rows));
    vectorized!(set, |simd| {
        for (a, b) in a.chunks(len).zip(b.chunks(len)) {
            let mut sum = 0.0;
            for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
                sum += f64::from(dot(simd, a, b));
            }
            products.push(sum as f32);
        }
    });
    products
}

/// [`fill_chunks`] in whole rows; `fill` gets the index of its first row.
fn fill_rows(rows: usize, len: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
    fill_chunks(rows * len, TASK_LEN.next_multiple_of(len), |offset, part| fill(offset / len, part))
}

/// The sum of each column in each of `groups` consecutive matrices.
pub fn column_sums(set: InstructionSet, values: &[f32], groups: usize, columns: usize) -> Vec<f32> {
    let len = values.len() / groups;
    fill_chunks(groups * columns, TASK_LEN.div_ceil(len) * columns, |offset, sums| {
        let matrices = values[offset / columns * len..].chunks_exact(len);
        vectorized!(set, |simd| {
            for (sums, matrix) in sums.chunks_exact_mut(columns).zip(matrices) {
                for rows in matrix.chunks(32 * columns) {
                    for at in starts(simd, columns) {
                        let mut sum = Vector::splat(simd, 0.0);
                        for row in rows.chunks_exact(columns) {
                            sum = sum + Vector::load(simd, &row[at..]);
                        }
                        sum.add_to(&mut sums[at..]);
                    }
                }
            }
        });
    })
}

/// Two matrices of `rows` rows, side by side.
pub fn join_columns(left: &[f32], right: &[f32], rows: usize) -> Vec<f32> {
    let (left_len, right_len) = (left.len() / rows, right.len() / rows);
    fill_rows(rows, left_len + right_len, |first, part| {
        for (row, line) in (first..).zip(part.chunks_exact_mut(left_len + right_len)) {
            line[..left_len].copy_from_slice(&left[row * left_len..][..left_len]);
            line[left_len..].copy_from_slice(&right[row * right_len..][..right_len]);
        }
    })
}

/// Some columns of a matrix of `rows` rows.
pub fn take_columns(values: &[f32], rows: usize, columns: Range<usize>) -> Vec<f32> {
    let stride = values.len() / rows;
    fill_rows(rows, columns.len(), |first, part| {
        for (row, line) in (first..).zip(part.chunks_exact_mut(columns.len())) {
            line.copy_from_slice(&values[row * stride..][columns.clone()]);
        }
    })
}

/// Repeats each pixel 2×2 times.
pub fn upsample(x: &[f32], width: usize, channels: usize) -> Vec<f32> {
    let line = width * channels;
    fill_rows(x.len() / line, 4 * line, |first, part| {
        for (lines, x) in part.chunks_exact_mut(4 * line).zip(x[first * line..].chunks_exact(line)) {
            for (index, pixel) in lines[..2 * line].chunks_exact_mut(channels).enumerate() {
                pixel.copy_from_slice(&x[index / 2 * channels..][..channels]);
            }
            lines.copy_within(..2 * line, 2 * line);
        }
    })
}

/// The adjoint of [`upsample`]: the sum of each 2×2 pixels. `width` is that of the result.
pub fn sum_pool(set: InstructionSet, y: &[f32], width: usize, channels: usize) -> Vec<f32> {
    let line = width * channels;
    fill_rows(y.len() / (4 * line), line, |first, part| {
        let pairs = y[first * 4 * line..].chunks_exact(4 * line);
        vectorized!(set, |simd| {
            for (sums, pair) in part.chunks_exact_mut(line).zip(pairs) {
                for y in pair.chunks_exact(2 * line) {
                    for (index, pixel) in y.chunks_exact(channels).enumerate() {
                        add_assign(simd, &mut sums[index / 2 * channels..][..channels], pixel);
                    }
                }
            }
        });
    })
}
