//! Moving between a block of the weights and the planes of its transform.

use std::array;
use std::ops::Range;

use super::planes::Planes;
use super::transform::Transform;
use crate::kernels::ahead::Ahead;
use crate::kernels::geometry::Geometry;
use crate::kernels::memory::Scratch;
use crate::kernels::simd::{InstructionSet, Vector, each_vector, prefetch, vectorized};
use crate::kernels::transpose::transpose;

/// The weights of a convolution.
#[derive(Clone, Copy)]
pub enum Taps<'a> {
    Plain(&'a [f32]),
    /// Those of the convolution whose adjoint this is: the taps are reversed, and the channels swapped.
    Adjoint(&'a [f32]),
}

impl Taps<'_> {
    /// Cuts the weights between these channels into at most `count` shares, and gives share `index` to be fetched.
    pub fn ahead(self, conv: &Geometry, [inputs, outputs]: [&Range<usize>; 2], index: usize, count: usize) -> Ahead {
        let (weights, rows, columns, stride) = match self {
            Self::Plain(weights) => (weights, inputs, outputs, conv.outputs),
            Self::Adjoint(weights) => (weights, outputs, inputs, conv.inputs),
        };
        let shares = count / 9;
        let (tap, size) = (index / shares, rows.len().div_ceil(shares));
        let start = tap * conv.inputs * conv.outputs + (rows.start + index % shares * size) * stride + columns.start;
        Ahead::runs(weights, start, stride, if tap < 9 { size } else { 0 })
    }

    /// Transforms the weights between these channels into `planes`, with a row for each input.
    pub fn spread<T: Transform<3, SIDE>, const SIDE: usize>(
        self,
        set: InstructionSet,
        conv: &Geometry,
        [inputs, outputs]: [&Range<usize>; 2],
        (planes, layout): (&mut [f32], Planes<SIDE>),
    ) {
        let (len, mut swapped) = (conv.inputs * conv.outputs, Scratch::new(9 * inputs.len() * outputs.len()));
        let (taps, stride): ([&[f32]; 9], _) = match self {
            Self::Plain(weights) => (
                array::from_fn(|tap| &weights[tap * len + inputs.start * conv.outputs + outputs.start..]),
                conv.outputs,
            ),
            Self::Adjoint(weights) => {
                let block = inputs.len() * outputs.len();
                for (tap, to) in weights.chunks(len).rev().zip(swapped.chunks_mut(block)) {
                    transpose(set, &tap[outputs.start * conv.inputs + inputs.start..], conv.inputs, outputs.len(), to);
                }
                (array::from_fn(|tap| &swapped[tap * block..]), outputs.len())
            }
        };
        let (rows, columns) = (inputs.len(), outputs.len());
        vectorized!(set, |simd| {
            for input in 0..rows {
                each_vector(
                    simd,
                    columns,
                    #[inline(always)]
                    |at, width| {
                        layout.store::<_, T, 3>(
                            simd,
                            #[inline(always)]
                            |i, j| {
                                prefetch(taps[3 * i + j], (input + 4) * stride + at);
                                Vector::load(simd, &taps[3 * i + j][input * stride + at..][..width])
                            },
                            planes,
                            input * layout.row + at,
                        );
                    },
                );
            }
        });
    }
}

/// Transforms `planes` back, and adds them to these `outputs` of each tap's rows, which are `stride` long.
pub fn collect<T: Transform<SIDE, 3>, const SIDE: usize>(
    set: InstructionSet,
    (planes, layout): (&[f32], Planes<SIDE>),
    outputs: &Range<usize>,
    (taps, stride): (&mut [&mut [f32]; 9], usize),
) {
    let (outputs, mut taps) = (outputs.clone(), taps.each_mut().map(|tap| &mut **tap));
    vectorized!(set, |simd| {
        for input in 0..taps[0].len() / stride {
            each_vector(
                simd,
                outputs.len(),
                #[inline(always)]
                |at, width| {
                    layout.load::<_, T, 3>(
                        simd,
                        planes,
                        input * layout.row + at,
                        #[inline(always)]
                        |i, j, value| {
                            value.add_to(&mut taps[3 * i + j][input * stride + outputs.start + at..][..width]);
                        },
                    );
                },
            );
        }
    });
}
