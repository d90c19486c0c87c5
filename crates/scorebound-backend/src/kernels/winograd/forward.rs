//! The convolution itself, a block of tiles at a time.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::filters::Taps;
use super::planes::Planes;
use super::tiles::Tiling;
use super::transform::Method;
use super::{PANEL, ranges};
use crate::kernels::ahead::Ahead;
use crate::kernels::gemm::{Left, Write, multiply_and_fetch};
use crate::kernels::geometry::{Addends, Geometry};
use crate::kernels::kept::{self, Form};
use crate::kernels::memory::{Aligned, Scratch, Unwritten};
use crate::kernels::simd::InstructionSet;
use crate::kernels::threads::{available, tasks};
use crate::kernels::transpose;

/// Up to this many pairs of channels, the transformed weights serve all blocks of tiles, and the blocks are small, to
/// stay in the second-level cache. Larger weights would have to come from memory, so each block transforms them again,
/// and is large enough to pay for that.
const LIGHT: usize = 128 * 128;
/// The tiles of a block, and the input channels of one product.
const LIGHT_SIZES: (usize, usize) = (32, 128);
const HEAVY_SIZES: (usize, usize) = (128, Ahead::RUN);

/// If the method doubles or halves the images, `conv` gives the size of the larger ones.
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
    let is_light = inputs * outputs <= LIGHT;
    let (block, part) = if is_light { LIGHT_SIZES } else { HEAVY_SIZES };
    let (parts, panels) = (ranges(inputs, part), ranges(outputs, PANEL));
    let count = tiling.bands.div_ceil((block / tiling.tiles_per_band).max(1));
    let count = count.next_multiple_of(available().div_ceil(panels.len()));
    let blocks = ranges(tiling.bands, tiling.bands.div_ceil(count));

    // The weights are in pieces, one for each part of each panel.
    let (pieces, filter_layout) = (panels.len() * parts.len(), Planes::new(parts[0].len(), panels[0].len()));
    let channels = |piece: usize| -> [&Range<usize>; 2] { [&parts[piece % parts.len()], &panels[piece / parts.len()]] };
    let transform_all = |all: &mut [f32]| {
        tasks(all.par_chunks_mut(filter_layout.len())).enumerate().for_each(|(piece, planes)| {
            taps.spread::<M::Weights, SIDE>(set, conv, channels(piece), (planes, filter_layout));
        });
    };
    let (Taps::Plain(weights) | Taps::Adjoint(weights), len) = (taps, pieces * filter_layout.len());
    let is_adjoint = matches!(taps, Taps::Adjoint(_));
    let form = Form::Planes { method: [READ, SIDE, WRITTEN], is_adjoint, outputs };
    let kept: Option<Arc<Aligned>> = Some(weights).filter(|_| is_light).and_then(|weights| {
        kept::get(weights, form, len, || {
            let mut all = Aligned::zeros(len);
            transform_all(&mut all);
            all
        })
    });
    let for_this_call = (kept.is_none() && is_light && blocks.len() > 1).then(|| {
        let mut all = Scratch::new(len);
        transform_all(&mut all);
        all
    });
    let all_filters: Option<&[f32]> = kept.as_ref().map(|all| &all[..]).or(for_this_call.as_deref());
    let swapped = Some([outputs, inputs]).filter(|_| is_adjoint && all_filters.is_none()).and_then(|channels| {
        kept::get(weights, Form::Adjoint(channels), weights.len(), || transpose::adjoint(set, weights, channels))
    });
    let taps = swapped.as_ref().map_or(taps, |weights| Taps::Plain(weights));

    let (y, planes) = (Unwritten::new(written.pixels() * outputs), Planes::<SIDE>::COUNT);
    tasks(&blocks).for_each(|bands| {
        let tiles = bands.len() * tiling.tiles_per_band;
        let [patch_layout, product_layout] = [&parts, &panels].map(|all| Planes::new(tiles, all[0].len()));
        let mut patches = Scratch::new(parts.len() * patch_layout.len());
        tasks(patches.par_chunks_mut(patch_layout.len())).zip(&parts).for_each(|(planes, part)| {
            let place = (bands.clone(), part.clone());
            tiling.spread::<M::Input, READ, SIDE, 1>(set, (x, inputs), place, (planes, patch_layout));
        });
        tasks(&panels).enumerate().for_each(|(panel, its_outputs)| {
            let (mut products, mut made) = (Scratch::new(product_layout.len()), Scratch::new(filter_layout.len()));
            for (part, its_inputs) in parts.iter().enumerate() {
                let piece = panel * parts.len() + part;
                let filters = match all_filters {
                    Some(all) => &all[piece * filter_layout.len()..],
                    None => {
                        taps.spread::<M::Weights, SIDE>(set, conv, channels(piece), (&mut made, filter_layout));
                        &made
                    }
                };
                for plane in 0..planes {
                    let at = (part * planes + plane) * patch_layout.plane;
                    // Values that do not stay in the second-level cache are fetched one product ahead.
                    let ahead: &mut [Ahead] = if !is_light {
                        &mut [
                            taps.ahead(conv, channels((piece + 1) % pieces), plane, planes),
                            Ahead::of(&patches, (at + patch_layout.plane) % patches.len(), patch_layout.plane),
                            Ahead::of(&products, (plane + 1) % planes * product_layout.plane, product_layout.plane),
                        ]
                    } else if kept.is_some() && bands.start == 0 {
                        &mut [Ahead::of(filters, (plane + 1) * filter_layout.plane, filter_layout.plane)]
                    } else {
                        &mut []
                    };
                    multiply_and_fetch(
                        set,
                        [tiles, its_inputs.len(), its_outputs.len()],
                        Left::rows(&patches[at..], patch_layout.row),
                        (&filters[plane * filter_layout.plane..], filter_layout.row),
                        (&mut products[plane * product_layout.plane..], product_layout.row),
                        if part == 0 { Write::Replace } else { Write::Add },
                        ahead,
                    );
                }
            }
            let (products, place) = ((&products[..], product_layout), (bands.clone(), its_outputs.clone()));
            // SAFETY: no two tasks have the same block and panel.
            unsafe { written.collect::<M::Output, SIDE, WRITTEN>(set, products, place, (&y, outputs), addends) };
        });
    });
    // SAFETY: the blocks cover all pixels, and the panels all channels.
    unsafe { y.written() }
}
