//! The gradient of the weights: `Gᵀ[Σ (Bᵀ·x·B) ⊙ (A·upstream·Aᵀ)]G`, summed over all tiles.

use std::array;
use std::ops::Range;

use rayon::prelude::*;

use super::planes::Planes;
use super::tiles::Tiling;
use super::transform::{Method, Transform};
use super::{PANEL, filters, ranges};
use crate::kernels::gemm::{Left, Write, multiply};
use crate::kernels::geometry::Geometry;
use crate::kernels::layout::add_assign;
use crate::kernels::memory::Scratch;
use crate::kernels::simd::{InstructionSet, vectorized};
use crate::kernels::threads::tasks;

/// The input channels and the tiles of one product.
const PART: usize = 32;
const BLOCK: usize = 64;
/// Blocks are summed in groups, which follow from the sizes alone, and so are rounded alike on any number of threads.
const LEAST_GROUP: usize = 4;
const MOST_GROUPS: usize = 16;

pub fn weight_gradient<M, const READ: usize, const SIDE: usize>(
    _: M,
    set: InstructionSet,
    conv: &Geometry,
    upstream: &[f32],
    x: &[f32],
) -> Vec<f32>
where
    M: Method<READ, SIDE, 4, Weights: Transform<SIDE, 3>, Output: Transform<4, SIDE>>,
{
    let tiling = Tiling::new(conv, 4);
    let blocks = ranges(tiling.bands, (BLOCK / tiling.tiles_per_band).max(1));
    let groups = blocks.par_chunks(blocks.len().div_ceil(MOST_GROUPS).max(LEAST_GROUP));
    let sums: Vec<_> = tasks(groups).map(|blocks| of_blocks::<M, READ, SIDE>(set, conv, blocks, upstream, x)).collect();
    let add = |mut sum: Vec<f32>, term: Vec<f32>| {
        vectorized!(set, |simd| {
            add_assign(simd, &mut sum, &term);
            sum
        })
    };
    sums.into_iter().reduce(add).expect("there is a tile")
}

fn of_blocks<M, const READ: usize, const SIDE: usize>(
    set: InstructionSet,
    conv: &Geometry,
    blocks: &[Range<usize>],
    upstream: &[f32],
    x: &[f32],
) -> Vec<f32>
where
    M: Method<READ, SIDE, 4, Weights: Transform<SIDE, 3>, Output: Transform<4, SIDE>>,
{
    let Geometry { inputs, outputs, .. } = *conv;
    let [read, tiling] = [READ - 2, 4].map(|step| Tiling::new(conv, step));
    let (parts, panels) = (ranges(inputs, PART), ranges(outputs, PANEL));
    let sum_layout = Planes::new(parts[0].len(), panels[0].len());
    let mut gradient = vec![0.0; 9 * inputs * outputs];
    let mut taps = Vec::from_iter(gradient.chunks_mut(inputs * outputs).map(|tap| tap.chunks_mut(PART * outputs)));
    let mut of_parts: Vec<[&mut [f32]; 9]> =
        parts.iter().map(|_| array::from_fn(|tap| taps[tap].next().expect("each tap has each part"))).collect();
    for bands in blocks {
        let tiles = bands.len() * tiling.tiles_per_band;
        let [patch_layout, upstream_layout] = [&parts, &panels].map(|all| Planes::new(tiles, all[0].len()));
        let mut spread = Scratch::new(panels.len() * upstream_layout.len());
        tasks(spread.par_chunks_mut(upstream_layout.len())).zip(&panels).for_each(|(planes, panel)| {
            let place = (bands.clone(), panel.clone());
            tiling.spread::<M::Output, 4, SIDE, 0>(set, (upstream, outputs), place, (planes, upstream_layout));
        });
        tasks(&mut of_parts).zip(&parts).for_each(|(taps, part)| {
            let (mut patches, mut sums) = (Scratch::new(patch_layout.len()), Scratch::new(sum_layout.len()));
            read.spread::<M::Input, READ, SIDE, 1>(
                set,
                (x, inputs),
                (bands.clone(), part.clone()),
                (&mut patches, patch_layout),
            );
            for (upstream, panel) in spread.chunks(upstream_layout.len()).zip(&panels) {
                for (plane, sum) in sums.chunks_mut(sum_layout.plane).enumerate() {
                    multiply(
                        set,
                        [part.len(), tiles, panel.len()],
                        Left::transposed(&patches[plane * patch_layout.plane..], patch_layout.row),
                        (&upstream[plane * upstream_layout.plane..], upstream_layout.row),
                        (sum, sum_layout.row),
                        Write::Replace,
                    );
                }
                filters::collect::<M::Weights, SIDE>(set, (&sums, sum_layout), panel, (taps, outputs));
            }
        });
    }
    gradient
}
