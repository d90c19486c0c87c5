//! A tile's arithmetic in true `f32`. Each unit keeps a few 4 × 4 blocks of it in registers.

use cubecl::prelude::*;

use super::result::{Target, write};
use super::slices::{Place, Quad};
use super::tiling::{DEPTH, Tile};

/// Where this unit's block `index` lies down the tile, in quads.
#[cube]
fn down(#[comptime] index: usize, #[comptime] tile: Tile) -> usize {
    UNIT_POS as usize / comptime![tile.columns / tile.unit_columns] + comptime![index * tile.rows / tile.unit_rows]
}

#[cube]
fn across(#[comptime] index: usize, #[comptime] tile: Tile) -> usize {
    let units = comptime![tile.columns / tile.unit_columns];
    UNIT_POS as usize % units + comptime![index * units]
}

#[cube]
fn read<E: Float>(
    shared: &Shared<[Vector<E, Const<4>>]>,
    start: usize,
    quad: usize,
    #[comptime] term: usize,
    #[comptime] place: Place,
) -> Quad {
    let line = comptime![place.start + term * place.line()];
    Quad::cast_from(shared[start + (quad ^ comptime![term / 4 * place.twist()]) + line])
}

/// Adds the product of the slices at `start`.
#[cube]
pub fn add<E: Float>(
    shared: &Shared<[Vector<E, Const<4>>]>,
    start: usize,
    sums: &mut Array<Quad>,
    #[comptime] tile: Tile,
    #[comptime] left: Place,
    #[comptime] right: Place,
) {
    let (tall, wide) = (comptime![tile.unit_rows / 4], comptime![tile.unit_columns / 4]);
    #[unroll]
    for term in 0..DEPTH {
        let mut of_right = Sequence::<Quad>::new();
        #[unroll]
        for column in 0..wide {
            of_right.push(read::<E>(shared, start, across(column, tile), term, right));
        }
        #[unroll]
        for block in 0..tall {
            let of_left = read::<E>(shared, start, down(block, tile), term, left);
            #[unroll]
            for lane in 0..4usize {
                let factor = Quad::new(of_left.extract(lane));
                #[unroll]
                for column in 0..wide {
                    sums[comptime![(4 * block + lane) * wide + column]] += factor * of_right[column];
                }
            }
        }
    }
}

#[cube]
pub fn finish<N: Size>(
    sums: &Array<Quad>,
    result: &mut [Vector<f32, N>],
    bias: &[Vector<f32, N>],
    residual: &[Vector<f32, N>],
    target: &Target,
    layer: usize,
    top: usize,
    side: usize,
    #[comptime] tile: Tile,
) {
    let wide = comptime![tile.unit_columns / 4];
    #[unroll]
    for line in 0..comptime![tile.unit_rows] {
        let row = top + 4 * down(comptime![line / 4], tile) + comptime![line % 4];
        #[unroll]
        for block in 0..wide {
            let sum = sums[comptime![line * wide + block]];
            write::<N>(sum, result, bias, residual, target, layer, row, side + 4 * across(block, tile));
        }
    }
}
