//! Normalising each row by itself. It is group normalisation of one pixel in one group, with sums along the vectors.

use pulp::Simd;

use super::layout::{column_sums, dot};
use super::memory::{Scratch, TASK_LEN, fill_chunks};
use super::simd::{InstructionSet, Vector, starts, vectorized};

pub fn forward(set: InstructionSet, x: &[f32], [gamma, beta]: [&[f32]; 2], epsilon: f64) -> Vec<f32> {
    let len = gamma.len();
    fill_chunks(x.len(), TASK_LEN.next_multiple_of(len), |offset, y| {
        vectorized!(set, |simd| {
            for (x, y) in x[offset..].chunks(len).zip(y.chunks_mut(len)) {
                normalise(simd, x, epsilon, y);
                for ((y, gamma), beta) in y.iter_mut().zip(gamma).zip(beta) {
                    *y = *y * gamma + beta;
                }
            }
        });
    })
}

/// The gradients of `x`, `γ` and `β`.
pub fn gradients(set: InstructionSet, upstream: &[f32], x: &[f32], gamma: &[f32], epsilon: f64) -> [Vec<f32>; 3] {
    let len = gamma.len();
    let (mut gradient, mut of_gamma, mut normal) = (upstream.to_vec(), upstream.to_vec(), Scratch::new(len));
    let rows = x.chunks(len).zip(gradient.chunks_mut(len)).zip(of_gamma.chunks_mut(len));
    vectorized!(set, |simd| {
        for ((x, gradient), of_gamma) in rows {
            let precision = normalise(simd, x, epsilon, &mut normal);
            for (values, factors) in [(of_gamma, &normal[..]), (&mut *gradient, gamma)] {
                values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            }
            through(simd, &normal, precision, gradient);
        }
    });
    [gradient, column_sums(set, &of_gamma, 1, len), column_sums(set, upstream, 1, len)]
}

/// Writes `(x − mean)/std` to `normal`, and returns `1/std`. The mean is taken off twice, so that
/// a large one leaves no rounding error behind.
#[inline(always)]
pub fn normalise<S: Simd>(simd: S, x: &[f32], epsilon: f64, normal: &mut [f32]) -> f32 {
    normal.copy_from_slice(x);
    for _ in 0..2 {
        let mean = mean(simd, normal);
        normal.iter_mut().for_each(|value| *value -= mean);
    }
    let precision = (dot(simd, normal, normal) / x.len() as f32 + epsilon as f32).sqrt().recip();
    normal.iter_mut().for_each(|value| *value *= precision);
    precision
}

/// Multiplies `t` by the Jacobian of [`normalise`], which is symmetric: `(t − mean(t) − n·mean(n·t))/std`.
#[inline(always)]
pub fn through<S: Simd>(simd: S, normal: &[f32], precision: f32, t: &mut [f32]) {
    let (mean, along) = (mean(simd, t), dot(simd, normal, t) / t.len() as f32);
    for (t, normal) in t.iter_mut().zip(normal) {
        *t = (*t - mean - normal * along) * precision;
    }
}

#[inline(always)]
fn mean<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut sum = Vector::splat(simd, 0.0);
    for at in starts(simd, values.len()) {
        sum = sum + Vector::load(simd, &values[at..]);
    }
    sum.sum() / values.len() as f32
}
