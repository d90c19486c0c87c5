//! `softmax(Q·Kᵀ/√d)·V` on `[batch, tokens, heads·d]`. The probabilities are kept for the backward pass.

use cubecl::prelude::*;

use super::buffer::{Buffer, UNITS, units};
use super::product::{Layout, Product, Side};
use super::sums::{row_units, total_among};
use crate::kernels::attention::Attention;
use crate::ops::Products;

/// The two kinds of product, each with one matrix for every head of every image.
struct Heads {
    attention: Attention,
    count: usize,
}

impl Heads {
    fn new(attention: &Attention, input: &Buffer) -> Self {
        Self { attention: *attention, count: input.len() / (attention.tokens * attention.head_len) }
    }

    fn scale(&self) -> f32 {
        (self.attention.head_len as f32).sqrt().recip()
    }

    fn of_tokens(&self) -> Layout {
        Layout::heads(self.attention.tokens, self.attention.channels, self.attention.head_len)
    }

    fn of_pairs(&self) -> Layout {
        let tokens = self.attention.tokens;
        Layout::heads(tokens, tokens, tokens)
    }

    /// `scale·a·bᵀ`, with a value for each pair of tokens.
    fn compare(&self, a: &Buffer, b: &Buffer, scale: f32) -> Buffer {
        let Attention { tokens, head_len, .. } = self.attention;
        let [a, b] = [a, b].map(|values| Side::new(values, self.of_tokens()));
        let product = Product::new([tokens, head_len, tokens], a, b.transposed(), Products::F32);
        Product { count: self.count, result: self.of_pairs(), scale, ..product }.run()
    }

    /// `scale·pairs·values`.
    fn mix(&self, pairs: Side, values: &Buffer, scale: f32) -> Buffer {
        let Attention { tokens, head_len, .. } = self.attention;
        let product =
            Product::new([tokens, tokens, head_len], pairs, Side::new(values, self.of_tokens()), Products::F32);
        Product { count: self.count, result: self.of_tokens(), scale, ..product }.run()
    }
}

/// The result and the probabilities.
pub fn forward(attention: &Attention, [queries, keys, values]: [&Buffer; 3]) -> (Buffer, Buffer) {
    let (heads, tokens) = (Heads::new(attention, queries), attention.tokens);
    let (pairs, team) = (heads.compare(queries, keys, heads.scale()), row_units(tokens));
    softmax::launch(pairs.client(), pairs.cubes_for(heads.count * tokens * team), units(), pairs.arg(), tokens, team);
    (heads.mix(Side::new(&pairs, heads.of_pairs()), values, 1.0), pairs)
}

pub fn gradients(
    attention: &Attention,
    upstream: &Buffer,
    [queries, keys, values]: [&Buffer; 3],
    probabilities: &Buffer,
) -> [Buffer; 3] {
    let (heads, tokens) = (Heads::new(attention, queries), attention.tokens);
    let (pairs, team) = (heads.compare(upstream, values, 1.0), row_units(tokens));
    let cubes = pairs.cubes_for(heads.count * tokens * team);
    softmax_gradient::launch(pairs.client(), cubes, units(), probabilities.arg(), pairs.arg(), tokens, team);
    let of_logits = Side::new(&pairs, heads.of_pairs());
    [
        heads.mix(of_logits, keys, heads.scale()),
        heads.mix(of_logits.transposed(), queries, heads.scale()),
        heads.mix(Side::new(probabilities, heads.of_pairs()).transposed(), upstream, 1.0),
    ]
}

/// This unit's first place in its team's row, and the row's end. Rows past the last are empty.
#[cube]
fn share(total: usize, len: usize, #[comptime] team: usize) -> (usize, usize) {
    let row = CUBE_POS * comptime![UNITS / team] + UNIT_POS as usize / team;
    (row * len + UNIT_POS as usize % team, min((row + 1) * len, total))
}

#[cube(launch)]
fn softmax(values: &mut [f32], len: usize, #[comptime] team: usize) {
    let (start, end) = share(values.len(), len, team);
    let unit = UNIT_POS as usize;
    let mut peak = f32::new(-3e38f32);
    for at in range_stepped(start, end, team) {
        peak = max(peak, values[at]);
    }
    let mut peaks = Shared::<[f32]>::new_slice(UNITS);
    peaks[unit] = peak;
    sync_cube();
    for other in 0..team {
        peak = max(peak, peaks[unit - unit % team + other]);
    }
    let mut sum = 0.0f32;
    for at in range_stepped(start, end, team) {
        sum += (values[at] - peak).exp();
    }
    let total = total_among::<Const<1>>(Vector::new(sum), team);
    for at in range_stepped(start, end, team) {
        let probability = (values[at] - peak).exp() / total;
        values[at] = probability;
    }
}

/// Turns the gradient of the probabilities into that of the logits.
#[cube(launch)]
fn softmax_gradient(probabilities: &[f32], gradient: &mut [f32], len: usize, #[comptime] team: usize) {
    let (start, end) = share(gradient.len(), len, team);
    let mut sum = 0.0f32;
    for at in range_stepped(start, end, team) {
        sum += probabilities[at] * gradient[at];
    }
    let mean = total_among::<Const<1>>(Vector::new(sum), team);
    for at in range_stepped(start, end, team) {
        let of_logit = probabilities[at] * (gradient[at] - mean);
        gradient[at] = of_logit;
    }
}
