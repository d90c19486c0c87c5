//! Kernels that treat each value alone: SiLU, dropout and the optimizer's update.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use rayon::prelude::*;

use super::memory::{TASK_LEN, Unwritten, fill_chunks, write_chunks};
use super::simd::{InstructionSet, Vector, each_vector, prefetch_to_write, vectorized};
use super::threads::tasks;

pub fn silu(set: InstructionSet, x: &[f32]) -> Vec<f32> {
    let write = |offset: usize, y: &mut [MaybeUninit<f32>]| {
        vectorized!(set, |simd| each_vector(
            simd,
            y.len(),
            #[inline(always)]
            |at, width| {
                Vector::load(simd, &x[offset + at..][..width]).silu().initialise(&mut y[at..][..width]);
            }
        ));
    };
    // SAFETY: the vectors cover a part.
    unsafe { write_chunks(x.len(), TASK_LEN, write) }
}

/// SiLU and its derivative, which share their exponential.
pub fn silu_and_slope(set: InstructionSet, x: &[f32]) -> [Vec<f32>; 2] {
    let slopes = Unwritten::new(x.len());
    let write = |offset: usize, y: &mut [MaybeUninit<f32>]| {
        let (x, slopes) = (&x[offset..][..y.len()], slopes.first());
        vectorized!(set, |simd| each_vector(
            simd,
            y.len(),
            #[inline(always)]
            |at, width| {
                let x = Vector::load(simd, &x[at..][..width]);
                x.silu().initialise(&mut y[at..][..width]);
                // SAFETY: there are as many slopes as values, and these belong to this part alone.
                unsafe { x.silu_slope().write(slopes.add(offset + at), width) };
            }
        ));
    };
    // SAFETY: the vectors cover a part of both results.
    unsafe { [write_chunks(x.len(), TASK_LEN, write), slopes.written()] }
}

pub fn multiply_assign(set: InstructionSet, values: &mut [f32], factors: &[f32]) {
    tasks((values.par_chunks_mut(TASK_LEN), factors.par_chunks(TASK_LEN))).for_each(|(values, factors)| {
        vectorized!(set, |_simd| values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor));
    });
}

/// The rounds of dropout's hash, each `h ← (h ⊕ (h ≫ shift))·multiplier` (Wellons's constants).
pub const HASH_ROUNDS: [(u32, u32); 2] = [(16, 0x21f0_aaad), (15, 0x735a_2d97)];

/// Zeroes the values whose index, hashed with the key of their row, is below `threshold`, and
/// scales the rest.
pub fn dropout(set: InstructionSet, x: &[f32], keys: &[u32], threshold: u32, scale: f32) -> Vec<f32> {
    let len = x.len() / keys.len();
    fill_chunks(x.len(), TASK_LEN.next_multiple_of(len), |offset, y| {
        let rows = (x[offset..].chunks_exact(len).zip(&keys[offset / len..])).zip(y.chunks_exact_mut(len));
        vectorized!(set, |_simd| {
            for ((x, key), y) in rows {
                for (index, (x, y)) in x.iter().zip(y).enumerate() {
                    let mut hash = index as u32 ^ key;
                    for (shift, multiplier) in HASH_ROUNDS {
                        hash = (hash ^ (hash >> shift)).wrapping_mul(multiplier);
                    }
                    *y = x * if hash < threshold { 0.0 } else { scale };
                }
            }
        });
    })
}

/// The numbers of one AdamW step, folded so that each is used once.
#[derive(Clone, Copy)]
pub struct UpdateFactors {
    pub gradient: f32,
    /// One less each moment's decay.
    pub moment_rates: [f32; 2],
    /// The learning rate over the first moment's bias.
    pub step: f32,
    /// The reciprocal of the second moment's bias.
    pub second_correction: f32,
    pub epsilon: f32,
    /// What weight decay leaves of a weight.
    pub retained: f32,
    pub average_rate: f32,
}

/// An update prefetches the weights this many values before it writes them.
const LOOK_AHEAD: usize = 512;

/// Updates the weights, their two moments and their moving average in one pass.
pub fn update(set: InstructionSet, by: UpdateFactors, gradient: &[f32], state: [&mut [f32]; 4]) {
    let [weights, first, second, average] = state.map(|values| values.par_chunks_mut(TASK_LEN));
    let chunks = (gradient.par_chunks(TASK_LEN), weights, first, second, average);
    tasks(chunks).for_each(|(gradient, weights, first, second, average)| {
        vectorized!(set, |simd| {
            each_vector(
                simd,
                gradient.len(),
                #[inline(always)]
                |at, width| {
                    // The other cores still have these weights in their caches, which would delay each store.
                    prefetch_to_write(weights, at + LOOK_AHEAD);
                    let (first, second) = (&mut first[at..][..width], &mut second[at..][..width]);
                    let (weights, average) = (&mut weights[at..][..width], &mut average[at..][..width]);
                    let gradient = Vector::load(simd, &gradient[at..][..width]) * by.gradient;
                    let (m, v) = (Vector::load(simd, first), Vector::load(simd, second));
                    let m = (gradient - m).scale_add(by.moment_rates[0], m);
                    let v = (gradient * gradient - v).scale_add(by.moment_rates[1], v);
                    let direction = m / ((v * by.second_correction).sqrt() + by.epsilon);
                    let weight = direction.scale_add(-by.step, Vector::load(simd, weights) * by.retained);
                    let mean = Vector::load(simd, average);
                    m.store(first);
                    v.store(second);
                    weight.store(weights);
                    (weight - mean).scale_add(by.average_rate, mean).store(average);
                },
            );
        });
    });
}
