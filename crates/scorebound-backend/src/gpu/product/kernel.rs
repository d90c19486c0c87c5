//! The loop of one cube over its tile.

use cubecl::prelude::*;

use super::result::Target;
use super::slices::{Operand, Place, Quad, fetch, stash};
use super::tiling::{DEPTH, Tile};
use super::{cores, tensor_cores};

/// How the terms of the sums are shared out.
#[derive(CubeLaunch, CubeType)]
pub struct Sums {
    terms: usize,
    /// The terms of each part, a multiple of [`DEPTH`].
    span: usize,
    splits: usize,
    /// The parts of all matrices.
    layers: usize,
}

#[cube(launch_unchecked)]
pub fn multiply<E: Float, L: Size, R: Size, O: Size>(
    left_values: &[Vector<f32, L>],
    right_values: &[Vector<f32, R>],
    result: &mut [Vector<f32, O>],
    bias: &[Vector<f32, O>],
    residual: &[Vector<f32, O>],
    left: Operand,
    right: Operand,
    target: Target,
    sums: Sums,
    #[comptime] tile: Tile,
    #[define(E)] _operands: ElemType,
) {
    let (down, across) = (left.len.div_ceil(comptime![tile.rows]), right.len.div_ceil(comptime![tile.columns]));
    let layer = CUBE_POS / (down * across);
    if layer >= sums.layers {
        terminate!();
    }
    let top = CUBE_POS / across % down * comptime![tile.rows];
    let side = CUBE_POS % across * comptime![tile.columns];
    let (matrix, first) = (layer / sums.splits, min(layer % sums.splits * sums.span, sums.terms));
    let end = min(first + sums.span, sums.terms);

    let left_place = comptime![Place::new(0, tile.rows, left.sums_along_rows, tile.tensor_cores)];
    let right_place = comptime![Place::new(left_place.end(), tile.columns, right.sums_along_rows, tile.tensor_cores)];
    let half = comptime![right_place.end()];
    let mut shared = Shared::<[Vector<E, Const<4>>]>::new_aligned_slice(comptime![2 * half], 32usize);
    let mut fetched = Array::<Quad>::new(4usize);
    let mut own = Array::<Quad>::new(comptime![tile.unit_rows * tile.unit_columns / 4]);
    let fragments = tensor_cores::start(tile);

    let unit = UNIT_POS as usize;
    let (lefts, both) = (comptime![left_place.loaders()], comptime![left_place.loaders() + right_place.loaders()]);
    for step in 0..(end - first).div_ceil(DEPTH) + 1 {
        let term = first + step * DEPTH;
        if unit < lefts {
            fetch::<L>(left_values, &left, matrix, top, term, end, unit, &mut fetched, left_place);
        } else if unit < both {
            fetch::<R>(right_values, &right, matrix, side, term, end, unit - lefts, &mut fetched, right_place);
        }
        if step > 0 {
            let start = (step - 1) % 2 * half;
            if comptime![tile.tensor_cores] {
                tensor_cores::add::<E>(&shared, start, &fragments, tile, left_place, right_place);
            } else {
                cores::add::<E>(&shared, start, &mut own, tile, left_place, right_place);
            }
        }
        if unit < lefts {
            stash::<E>(&fetched, &mut shared, step % 2 * half, unit, left_place);
        } else if unit < both {
            stash::<E>(&fetched, &mut shared, step % 2 * half, unit - lefts, right_place);
        }
        sync_cube();
    }

    if comptime![tile.tensor_cores] {
        tensor_cores::finish::<O>(&fragments, result, bias, residual, &target, layer, top, side, tile);
    } else {
        cores::finish::<O>(&own, result, bias, residual, &target, layer, top, side, tile);
    }
}
