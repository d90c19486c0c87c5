//! 3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): after a transform of the
//! weights and of each 6×6 patch, a tile of 16 pixels costs 36 matrix products, not 144.
//!
//! Transformed values take up to four times the room of the plain ones. So they are made a block at a time, just before
//! they are used, and laid out in the order of that use.
#![allow(unsafe_code)]

mod filters;
mod plain;
mod planes;
mod resized;
mod tiles;
mod transform;
mod weight_gradient;

use std::ops::Range;

use rayon::prelude::*;

use super::gemm::{Left, Write, multiply};
use super::geometry::{Addends, Geometry};
use super::memory::{Scratch, Unwritten};
use super::simd::InstructionSet;
use super::threads::{available, tasks};
pub use filters::Taps;
pub use plain::Plain;
use planes::Planes;
pub use resized::{Doubling, Halving};
use tiles::Tiling;
use transform::Method;
pub use weight_gradient::weight_gradient;

/// The input and the output channels of one product.
const PART: usize = 128;
const PANEL: usize = 64;
/// Up to this many pairs of channels, the transformed weights are kept for all blocks of tiles, and the blocks are
/// small, to stay in the second-level cache. Larger weights would have to come from memory, so each block
/// transforms them again, and is large enough to pay for that.
const LIGHT: usize = 128 * 128;
const LIGHT_BLOCK: usize = 32;
const HEAVY_BLOCK: usize = 128;

/// Consecutive ranges of at most `size` that cover `0..len`.
fn ranges(len: usize, size: usize) -> Vec<Range<usize>> {
    (0..len).step_by(size).map(|start| start..len.min(start + size)).collect()
}

/// `conv` has the size of the larger images, if the method changes the size.
pub fn forward<M: Method<READ, SIDE, WRITTEN>, const READ: usize, const SIDE: usize, const WRITTEN: usize>(
    _: M,
    set: InstructionSet,
    conv: &Geometry,
    x: &[f32],
    taps: Taps,
    addends: Addends,
) -> Vec<f32> {
    let Geometry { inputs, outputs, .. } = *conv;
    let [tiling, written] = [READ - 2, WRITTEN].map(|step| Tiling::new(conv, step));
    let (parts, panels) = (ranges(inputs, PART), ranges(outputs, PANEL));
    let filter_layout = Planes::new(parts[0].len(), panels[0].len());
    let is_light = inputs * outputs <= LIGHT;
    let size = (if is_light { LIGHT_BLOCK } else { HEAVY_BLOCK } / tiling.tiles_per_band).max(1);
    let count = tiling.bands.div_ceil(size).next_multiple_of(available().div_ceil(panels.len()));
    let blocks = ranges(tiling.bands, tiling.bands.div_ceil(count));
    let filters = |panel: usize, part: usize, planes: &mut [f32]| {
        taps.spread::<M::Weights, SIDE>(set, conv, [&parts[part], &panels[panel]], (planes, filter_layout));
    };
    let kept = (is_light && blocks.len() > 1).then(|| {
        let mut all = Scratch::new(panels.len() * parts.len() * filter_layout.len());
        let blocks = tasks(all.par_chunks_mut(filter_layout.len())).enumerate();
        blocks.for_each(|(at, planes)| filters(at / parts.len(), at % parts.len(), planes));
        all
    });
    let y = Unwritten::new(written.pixels() * outputs);
    tasks(&blocks).for_each(|bands| {
        let tiles = bands.len() * tiling.tiles_per_band;
        let [patch_layout, product_layout] = [&parts, &panels].map(|all| Planes::new(tiles, all[0].len()));
        let mut patches = Scratch::new(parts.len() * patch_layout.len());
        tasks(patches.par_chunks_mut(patch_layout.len())).zip(&parts).for_each(|(planes, part)| {
            tiling.spread::<M::Input, READ, SIDE, 1>(
                set,
                (x, inputs),
                (bands.clone(), part.clone()),
                (planes, patch_layout),
            );
        });
        tasks(&panels).enumerate().for_each(|(panel, channels)| {
            let (mut products, mut made) = (Scratch::new(product_layout.len()), Scratch::new(filter_layout.len()));
            for (part, patches) in patches.chunks(patch_layout.len()).enumerate() {
                let filters = match &kept {
                    Some(all) => &all[(panel * parts.len() + part) * filter_layout.len()..],
                    None => {
                        filters(panel, part, &mut made);
                        &made
                    }
                };
                for plane in 0..SIDE * SIDE {
                    multiply(
                        set,
                        [tiles, parts[part].len(), channels.len()],
                        Left::rows(&patches[plane * patch_layout.plane..], patch_layout.row),
                        (&filters[plane * filter_layout.plane..], filter_layout.row),
                        (&mut products[plane * product_layout.plane..], product_layout.row),
                        if part == 0 { Write::Replace } else { Write::Add },
                    );
                }
            }
            let place = (bands.clone(), channels.clone());
            // SAFETY: no two tasks have the same block and panel.
            unsafe {
                written.collect::<M::Output, SIDE, WRITTEN>(
                    set,
                    (&products, product_layout),
                    place,
                    (&y, outputs),
                    addends,
                )
            };
        });
    });
    // SAFETY: the blocks cover all pixels, and the panels all channels.
    unsafe { y.written() }
}
