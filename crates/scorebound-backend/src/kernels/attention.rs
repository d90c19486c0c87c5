//! `softmax(Q·Kᵀ/√d)·V` on `[batch, tokens, heads·d]`, a block of queries at a time.
//!
//! The backward pass computes the probabilities again, so memory is linear in the tokens.

use pulp::Simd;
use rayon::prelude::*;

use super::gemm::{Left, Write, multiply};
use super::layout::dot;
use super::memory::{Scratch, fill_chunks};
use super::simd::{InstructionSet, Vector, starts, vectorized};
use super::threads::tasks;
use super::transpose::transpose;

/// Queries whose probabilities are held at once.
const BLOCK: usize = 96;

#[derive(Clone, Copy)]
pub struct Attention {
    pub tokens: usize,
    pub channels: usize,
    pub head_len: usize,
}

impl Attention {
    pub fn forward(&self, set: InstructionSet, inputs: [&[f32]; 3]) -> Vec<f32> {
        let Self { tokens, channels, head_len } = *self;
        fill_chunks(inputs[0].len(), tokens * channels, |offset, y| {
            for head in (0..channels).step_by(head_len) {
                let [queries, keys, values] = inputs.map(|input| &input[offset + head..]);
                let keys = self.transposed(set, keys);
                for first in (0..tokens).step_by(BLOCK) {
                    let (rows, at) = (BLOCK.min(tokens - first), first * channels);
                    let weights = self.probabilities(set, rows, &queries[at..], &keys);
                    let (weights, y) = (Left::rows(&weights, tokens), (&mut y[head + at..], channels));
                    multiply(set, [rows, tokens, head_len], weights, (values, channels), y, Write::Replace);
                }
            }
        })
    }

    /// The gradients of the queries, keys and values.
    pub fn gradients(&self, set: InstructionSet, upstream: &[f32], inputs: [&[f32]; 3]) -> [Vec<f32>; 3] {
        let len = self.tokens * self.channels;
        let mut gradients = [(); 3].map(|()| vec![0.0; upstream.len()]);
        let [queries, keys, values] = gradients.each_mut().map(|gradient| gradient.par_chunks_mut(len));
        tasks((queries, keys, values)).enumerate().for_each(|(image, (queries, keys, values))| {
            for head in (0..self.channels).step_by(self.head_len) {
                let at = image * len + head;
                let gradients = [&mut queries[head..], &mut keys[head..], &mut values[head..]];
                self.head_gradients(set, &upstream[at..], inputs.map(|input| &input[at..]), gradients);
            }
        });
        gradients
    }

    fn head_gradients(
        &self,
        set: InstructionSet,
        upstream: &[f32],
        [queries, keys, values]: [&[f32]; 3],
        [of_queries, of_keys, of_values]: [&mut [f32]; 3],
    ) {
        let Self { tokens, channels, head_len } = *self;
        let (keys_transposed, values_transposed) = (self.transposed(set, keys), self.transposed(set, values));
        for first in (0..tokens).step_by(BLOCK) {
            let (rows, at) = (BLOCK.min(tokens - first), first * channels);
            let weights = self.probabilities(set, rows, &queries[at..], &keys_transposed);
            let mut of_logits = self.scores(set, rows, &upstream[at..], &values_transposed);
            let pairs = of_logits.chunks_exact_mut(tokens).zip(weights.chunks_exact(tokens));
            vectorized!(set, |simd| {
                for (row, weights) in pairs {
                    softmax_gradient(simd, row, weights, self.scale());
                }
            });
            let (size, of_queries) = ([rows, tokens, head_len], (&mut of_queries[at..], channels));
            multiply(set, size, Left::rows(&of_logits, tokens), (keys, channels), of_queries, Write::Replace);
            for (left, right, sum) in [(&of_logits, queries, &mut *of_keys), (&weights, upstream, &mut *of_values)] {
                let (size, left) = ([tokens, rows, head_len], Left::transposed(left, tokens));
                multiply(set, size, left, (&right[at..], channels), (sum, channels), Write::Add);
            }
        }
    }

    fn scale(&self) -> f32 {
        (self.head_len as f32).sqrt().recip()
    }

    fn transposed(&self, set: InstructionSet, head: &[f32]) -> Scratch {
        let mut transposed = Scratch::new(self.head_len * self.tokens);
        transpose(set, head, self.channels, self.tokens, &mut transposed);
        transposed
    }

    /// The products of `rows` tokens of one head with all tokens of a transposed one.
    fn scores(&self, set: InstructionSet, rows: usize, head: &[f32], transposed: &[f32]) -> Scratch {
        let mut scores = Scratch::new(rows * self.tokens);
        let (size, head) = ([rows, self.head_len, self.tokens], Left::rows(head, self.channels));
        multiply(set, size, head, (transposed, self.tokens), (&mut scores, self.tokens), Write::Replace);
        scores
    }

    fn probabilities(&self, set: InstructionSet, rows: usize, queries: &[f32], keys: &[f32]) -> Scratch {
        let mut scores = self.scores(set, rows, queries, keys);
        vectorized!(set, |simd| {
            for row in scores.chunks_exact_mut(self.tokens) {
                softmax(simd, row, self.scale());
            }
            scores
        })
    }
}

#[inline(always)]
fn softmax<S: Simd>(simd: S, row: &mut [f32], scale: f32) {
    let (vectors, rest) = S::as_simd_f32s(row);
    let mut largest = simd.splat_f32s(f32::MIN);
    for &vector in vectors {
        largest = simd.max_f32s(largest, vector);
    }
    let largest = rest.iter().copied().fold(simd.reduce_max_f32s(largest), f32::max);
    let mut sum = Vector::splat(simd, 0.0);
    for at in starts(simd, row.len()) {
        ((Vector::load(simd, &row[at..]) - largest) * scale).exp().store(&mut row[at..]);
        // Read back, so that lanes past the end count as zero.
        sum = sum + Vector::load(simd, &row[at..]);
    }
    let share = sum.sum().recip();
    for at in starts(simd, row.len()) {
        (Vector::load(simd, &row[at..]) * share).store(&mut row[at..]);
    }
}

/// Turns the gradient of a row of probabilities into that of its logits.
#[inline(always)]
fn softmax_gradient<S: Simd>(simd: S, row: &mut [f32], weights: &[f32], scale: f32) {
    let mean = dot(simd, row, weights);
    for at in starts(simd, row.len()) {
        let centred = Vector::load(simd, &row[at..]) - mean;
        (centred * Vector::load(simd, &weights[at..]) * scale).store(&mut row[at..]);
    }
}
