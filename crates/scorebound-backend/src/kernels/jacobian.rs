//! The diagonal of a residual MLP's Jacobian. A sample's D tangents are carried forward as D rows of one product,
//! a few samples at a time, so they never leave the cache.

use super::gemm::{Left, Write, multiply};
use super::layer_norm::{normalise, through};
use super::layout::dot;
use super::memory::{Scratch, fill_chunks};
use super::simd::{InstructionSet, Vector, starts, vectorized};

/// The tangents in one product, unless one sample has more.
const BLOCK: usize = 96;

/// `ops::jacobian_diagonal` documents the fields.
pub struct Jacobian<'a> {
    pub width: usize,
    pub starts: &'a [f32],
    pub layers: Vec<[[&'a [f32]; 2]; 2]>,
    pub norm: Option<(&'a [f32], f64)>,
    pub ends: &'a [f32],
}

impl Jacobian<'_> {
    pub fn diagonal(&self, set: InstructionSet, rows: usize) -> Vec<f32> {
        let (width, len) = (self.width, self.starts.len());
        let dim = len / width;
        fill_chunks(rows * dim, (BLOCK / dim).max(1) * dim, |offset, diagonal| {
            let (first, size) = (offset / dim * width, [diagonal.len(), width, width]);
            let [mut tangents, mut outer, mut inner] = [(); 3].map(|()| Scratch::new(diagonal.len() * width));
            tangents.chunks_mut(len).for_each(|tangents| tangents.copy_from_slice(self.starts));
            for [[before_first, first_weights], [before_second, second_weights]] in &self.layers {
                outer.copy_from_slice(&tangents);
                self.through_silu(set, &before_first[first..], &mut outer);
                multiply(
                    set,
                    size,
                    Left::rows(&outer, width),
                    (first_weights, width),
                    (&mut inner, width),
                    Write::Replace,
                );
                self.through_silu(set, &before_second[first..], &mut inner);
                multiply(
                    set,
                    size,
                    Left::rows(&inner, width),
                    (second_weights, width),
                    (&mut tangents, width),
                    Write::Add,
                );
            }
            vectorized!(set, |simd| {
                for (row, (tangents, diagonal)) in tangents.chunks_mut(len).zip(diagonal.chunks_mut(dim)).enumerate() {
                    if let Some((hidden, epsilon)) = self.norm {
                        let normal = &mut outer[..width];
                        let precision = normalise(simd, &hidden[first + row * width..][..width], epsilon, normal);
                        for tangent in tangents.chunks_mut(width) {
                            through(simd, normal, precision, tangent);
                        }
                    }
                    for ((tangent, end), value) in tangents.chunks(width).zip(self.ends.chunks(width)).zip(diagonal) {
                        *value = dot(simd, tangent, end);
                    }
                }
            });
        })
    }

    fn through_silu(&self, set: InstructionSet, inputs: &[f32], tangents: &mut [f32]) {
        vectorized!(set, |simd| {
            for (tangents, inputs) in tangents.chunks_mut(self.starts.len()).zip(inputs.chunks(self.width)) {
                for at in starts(simd, self.width) {
                    let slope = Vector::load(simd, &inputs[at..]).silu_slope();
                    for tangent in tangents.chunks_exact_mut(self.width) {
                        (Vector::load(simd, &tangent[at..]) * slope).store(&mut tangent[at..]);
                    }
                }
            }
        });
    }
}
