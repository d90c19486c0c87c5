//! Sums along rows and down columns, each in a fixed order.

use cubecl::prelude::*;

use super::buffer::{Buffer, UNITS, units, vector_size};

/// The values whose squares one cube sums.
const SQUARES_SPAN: usize = 1 << 14;
/// The rows of a column that one cube sums.
const COLUMN_SPAN: usize = 1024;

/// For every unit, the sum of `value` over its `count` units that lie `stride` apart. Both are
/// powers of two, and all units of the cube must call this together.
#[cube]
pub fn sum_among<N: Size>(
    value: Vector<f32, N>,
    #[comptime] stride: usize,
    #[comptime] count: usize,
) -> Vector<f32, N> {
    let mut terms = Shared::<[Vector<f32, N>]>::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    let place = unit / stride % count;
    terms[unit] = value;
    sync_cube();
    #[unroll]
    for round in 0..comptime![count.ilog2() as usize] {
        let half = comptime![count >> (round + 1)];
        if place < half {
            let other = terms[unit + half * stride];
            terms[unit] += other;
        }
        sync_cube();
    }
    let sum = terms[unit - place * stride];
    sync_cube();
    sum
}

/// The sum of all values of the `count` consecutive units that this one is among.
#[cube]
pub fn total_among<N: Size>(value: Vector<f32, N>, #[comptime] count: usize) -> f32 {
    let mut own = 0.0f32;
    #[unroll]
    for lane in 0..N::value() {
        own += value.extract(lane);
    }
    sum_among::<Const<1>>(Vector::new(own), 1usize, count).extract(0usize)
}

/// The units that share a row of this many vectors.
pub fn row_units(len: usize) -> usize {
    if len > 256 { UNITS } else { 32 }
}

/// The inner product of each of the `rows` pairs of rows.
pub fn dot(a: &Buffer, b: &Buffer, rows: usize) -> Buffer {
    let sums = a.beside(rows);
    dot_spans(a, b, a.len() / rows, &sums, 0);
    sums
}

/// Values that sum to the squared norm of all `parts`.
pub fn squares(parts: &[Buffer]) -> Buffer {
    let count = |part: &Buffer| part.len().div_ceil(SQUARES_SPAN);
    let sums = parts[0].beside(parts.iter().map(count).sum());
    parts.iter().fold(0, |start, part| {
        dot_spans(part, part, SQUARES_SPAN, &sums, start);
        start + count(part)
    });
    sums
}

/// The inner product of each `span` values, of which the last may be fewer, into `sums[start..]`.
fn dot_spans(a: &Buffer, b: &Buffer, span: usize, sums: &Buffer, start: usize) {
    let size = vector_size([a.len(), span]);
    let team = row_units(span / size);
    let cubes = a.cubes_for(a.len().div_ceil(span) * team);
    dot_kernel::launch(a.client(), cubes, units(), size, a.arg(), b.arg(), sums.arg(), span / size, start, team);
}

#[cube(launch)]
fn dot_kernel<N: Size>(
    a: &[Vector<f32, N>],
    b: &[Vector<f32, N>],
    sums: &mut [f32],
    span: usize,
    start: usize,
    #[comptime] team: usize,
) {
    let unit = UNIT_POS as usize;
    let row = CUBE_POS * comptime![UNITS / team] + unit / team;
    let mut sum = Vector::<f32, N>::new(0.0f32);
    for at in range_stepped(row * span + unit % team, min((row + 1) * span, a.len()), team) {
        sum += a[at] * b[at];
    }
    let total = total_among::<N>(sum, team);
    if unit.is_multiple_of(team) && row * span < a.len() {
        sums[start + row] = total;
    }
}

/// The sum of each column, in each of `groups` matrices.
pub fn column_sums(values: &Buffer, groups: usize, columns: usize) -> Buffer {
    let (rows, size) = (values.len() / (groups * columns), vector_size([columns]));
    if rows == 1 {
        return values.clone();
    }
    let (pieces, width) = (rows.div_ceil(COLUMN_SPAN), 32 / size);
    let sums = values.beside(groups * pieces * columns);
    let cubes = values.cubes(groups * pieces * (columns / size).div_ceil(width));
    column_kernel::launch(values.client(), cubes, units(), size, values.arg(), sums.arg(), rows, columns / size, width);
    column_sums(&sums, groups, columns)
}

#[cube(launch)]
fn column_kernel<N: Size>(
    values: &[Vector<f32, N>],
    sums: &mut [Vector<f32, N>],
    rows: usize,
    columns: usize,
    #[comptime] width: usize,
) {
    let (unit, bands, pieces) = (UNIT_POS as usize, columns.div_ceil(width), rows.div_ceil(COLUMN_SPAN));
    let (column, piece) = (CUBE_POS % bands * width + unit % width, CUBE_POS / bands);
    let (group, first) = (piece / pieces, piece % pieces * COLUMN_SPAN);
    let is_inside = column < columns && piece * columns < sums.len();
    let mut sum = Vector::<f32, N>::new(0.0f32);
    if is_inside {
        for row in range_stepped(first + unit / width, min(first + COLUMN_SPAN, rows), comptime![UNITS / width]) {
            sum += values[(group * rows + row) * columns + column];
        }
    }
    let total = sum_among::<N>(sum, width, comptime![UNITS / width]);
    if is_inside && unit < width {
        sums[piece * columns + column] = total;
    }
}
