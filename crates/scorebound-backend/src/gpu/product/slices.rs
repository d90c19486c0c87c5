//! Moving a slice of an operand, [`DEPTH`] terms deep, through registers into shared memory.
//!
//! Each loading unit takes a block of 4 × 4 values, which it can transpose without another's help.

use cubecl::prelude::*;

use super::layout::Matrix;
use super::tiling::DEPTH;

pub type Quad = Vector<f32, Const<4>>;

#[derive(CubeLaunch, CubeType)]
pub struct Operand {
    matrix: Matrix,
    /// Its extent along the axis that is not summed over.
    pub len: usize,
    /// Whether the terms of a sum are neighbours in its buffer.
    #[cube(comptime)]
    pub sums_along_rows: bool,
}

/// A slice's place in shared memory, counted in quads.
///
/// For ordinary cores it has a line for each term. Tensor cores read either order, so there it keeps
/// its buffer's, and each line is padded to spread the lines over the banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub start: usize,
    /// The tile's side.
    len: usize,
    sums_along_rows: bool,
    tensor_cores: bool,
}

impl Place {
    pub fn new(start: usize, len: usize, sums_along_rows: bool, tensor_cores: bool) -> Self {
        Self { start, len, sums_along_rows, tensor_cores }
    }

    pub fn loaders(self) -> usize {
        self.len * DEPTH / 16
    }

    pub fn has_term_lines(self) -> bool {
        !(self.tensor_cores && self.sums_along_rows)
    }

    pub fn line(self) -> usize {
        let values = if self.has_term_lines() { self.len } else { DEPTH };
        values / 4 + if self.tensor_cores { 2 } else { 0 }
    }

    pub fn end(self) -> usize {
        self.start + self.line() * if self.has_term_lines() { DEPTH } else { self.len }
    }

    /// A transposed block's quad is stored at its index xor this times its depth, which keeps a warp's
    /// stores on different banks.
    pub fn twist(self) -> usize {
        if self.sums_along_rows && !self.tensor_cores { 2 } else { 0 }
    }
}

/// A loader's block: its place along the tile's side and along the terms, in quads.
#[cube]
fn block(loader: usize, #[comptime] place: Place) -> (usize, usize) {
    let (along, deep) = (comptime![place.len / 4], comptime![DEPTH / 4]);
    let sideways = if comptime![place.sums_along_rows] { loader / deep } else { loader % along };
    let depth = if comptime![place.sums_along_rows] { loader % deep } else { loader / along };
    (sideways, depth)
}

/// Reads a loader's block of the slice from `term` on, with zeros outside the matrix and from `end` on.
#[cube]
pub fn fetch<N: Size>(
    values: &[Vector<f32, N>],
    operand: &Operand,
    matrix: usize,
    origin: usize,
    term: usize,
    end: usize,
    loader: usize,
    fetched: &mut Array<Quad>,
    #[comptime] place: Place,
) {
    let size = N::value().comptime();
    let (sideways, depth) = block(loader, place);
    #[unroll]
    for line in 0..4usize {
        let mut quad = Quad::new(0.0f32);
        #[unroll]
        for part in 0..comptime![4 / size] {
            let offset = comptime![part * size];
            let mut row = term + 4 * depth + line;
            let mut column = origin + 4 * sideways + offset;
            let mut is_inside = (row < end) & (column < operand.len);
            if comptime![place.sums_along_rows] {
                row = origin + line_of(sideways, line, place);
                column = term + 4 * depth + offset;
                is_inside = (row < operand.len) & (column < end);
            }
            let (at, is_stored) = operand.matrix.locate(matrix, row, column);
            if is_inside & is_stored {
                let vector = values[at / size];
                #[unroll]
                for lane in 0..size {
                    quad.insert(comptime![offset + lane], vector.extract(lane));
                }
            }
        }
        fetched[line] = quad;
    }
}

/// Which of the tile's lines a block's `line` is, where the terms lie along them.
#[cube]
fn line_of(sideways: usize, #[comptime] line: usize, #[comptime] place: Place) -> usize {
    if comptime![place.has_term_lines()] { 4 * sideways + line } else { sideways + comptime![line * place.len / 4] }
}

/// Writes what [`fetch`] read into the half of shared memory at `start`, rounded to its type.
#[cube]
pub fn stash<E: Float>(
    fetched: &Array<Quad>,
    shared: &mut Shared<[Vector<E, Const<4>>]>,
    start: usize,
    loader: usize,
    #[comptime] place: Place,
) {
    let (sideways, depth) = block(loader, place);
    #[unroll]
    for line in 0..4usize {
        let mut quad = fetched[line];
        let mut at = (4 * depth + line) * comptime![place.line()] + (sideways ^ (depth * comptime![place.twist()]));
        if comptime![!place.has_term_lines()] {
            at = line_of(sideways, line, place) * comptime![place.line()] + depth;
        } else if comptime![place.sums_along_rows] {
            #[unroll]
            for lane in 0..4usize {
                quad.insert(lane, fetched[lane].extract(line));
            }
        }
        shared[start + comptime![place.start] + at] = Vector::cast_from(quad);
    }
}
