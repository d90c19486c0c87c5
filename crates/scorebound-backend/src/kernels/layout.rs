//! Kernels that only move or add values.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use pulp::Simd;

use super::memory::{TASK_LEN, fill_chunks, write_chunks};
use super::simd::{InstructionSet, Vector, each_vector, starts, vectorized};

#[inline(always)]
pub fn add_assign<S: Simd>(simd: S, sum: &mut [f32], term: &[f32]) {
    for at in starts(simd, sum.len()) {
        Vector::load(simd, &term[at..]).add_to(&mut sum[at..]);
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    // A single sum would leave the multipliers waiting for their own results.
    let (mut sums, block) = ([Vector::splat(simd, 0.0); 4], 4 * S::F32_LANES);
    for (a, b) in a.chunks_exact(block).zip(b.chunks_exact(block)) {
        for (sum, at) in sums.iter_mut().zip(starts(simd, block)) {
            *sum = Vector::load(simd, &a[at..]).mul_add(Vector::load(simd, &b[at..]), *sum);
        }
    }
    let (mut sum, done) = ((sums[0] + sums[1]) + (sums[2] + sums[3]), a.len() / block * block);
    for at in starts(simd, a.len() - done) {
        sum = Vector::load(simd, &a[done + at..]).mul_add(Vector::load(simd, &b[done + at..]), sum);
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
        products
    })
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

/// Appends a short run, for which a call of `memcpy` would cost more than the copying.
#[inline(always)]
fn append<S: Simd>(simd: S, to: &mut &mut [MaybeUninit<f32>], run: &[f32]) {
    let to = to.split_off_mut(..run.len()).expect("there is room for the run");
    each_vector(
        simd,
        run.len(),
        #[inline(always)]
        |at, width| Vector::load(simd, &run[at..][..width]).initialise(&mut to[at..][..width]),
    );
}

/// A matrix whose rows each consist of the `runs` for its index, which have `len` values together.
fn rows_of<'a, const N: usize>(
    set: InstructionSet,
    rows: usize,
    len: usize,
    runs: impl Fn(usize) -> [&'a [f32]; N] + Sync,
) -> Vec<f32> {
    let write = |offset: usize, mut rest: &mut [MaybeUninit<f32>]| {
        let runs = &runs;
        vectorized!(set, |simd| {
            let mut row = offset / len;
            while !rest.is_empty() {
                for run in runs(row) {
                    append(simd, &mut rest, run);
                }
                row += 1;
            }
        });
    };
    // SAFETY: runs are appended until a part is full.
    unsafe { write_chunks(rows * len, TASK_LEN.next_multiple_of(len), write) }
}

/// Two matrices of `rows` rows, side by side.
pub fn join_columns(set: InstructionSet, left: &[f32], right: &[f32], rows: usize) -> Vec<f32> {
    let (left_len, right_len) = (left.len() / rows, right.len() / rows);
    rows_of(set, rows, left_len + right_len, |row| {
        [&left[row * left_len..][..left_len], &right[row * right_len..][..right_len]]
    })
}

/// Some columns of a matrix of `rows` rows.
pub fn take_columns(set: InstructionSet, values: &[f32], rows: usize, columns: Range<usize>) -> Vec<f32> {
    let stride = values.len() / rows;
    rows_of(set, rows, columns.len(), |row| [&values[row * stride..][columns.clone()]])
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
