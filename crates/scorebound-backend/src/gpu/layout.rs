//! Upsampling and concatenation, with their gradients, and packing.

use burn_cubecl::CubeDevice;
use cubecl::prelude::*;

use super::buffer::{Buffer, units, upload, vector_size};

/// The parts that one launch packs. With the result and the arguments, that is the eight buffers
/// which every GPU binds.
const PARTS: usize = 6;

/// `width` is that of the smaller image, here and in [`sum_pool`].
pub fn upsample(x: &Buffer, width: usize, channels: usize) -> Buffer {
    let (y, size) = (x.beside(4 * x.len()), vector_size([channels]));
    let cubes = x.cubes_for(x.len() / size);
    upsample_kernel::launch(x.client(), cubes, units(), size, x.arg(), y.arg(), width, channels / size);
    y
}

pub fn sum_pool(y: &Buffer, width: usize, channels: usize) -> Buffer {
    let (x, size) = (y.beside(y.len() / 4), vector_size([channels]));
    let cubes = x.cubes_for(x.len() / size);
    sum_pool_kernel::launch(x.client(), cubes, units(), size, y.arg(), x.arg(), width, channels / size);
    x
}

/// Where this unit's value of the smaller image has its four copies in the larger.
#[cube]
fn copy_at(#[comptime] corner: usize, width: usize, channels: usize) -> usize {
    let pixel = ABSOLUTE_POS / channels;
    let (line, column) = (2 * (pixel / width) + comptime![corner / 2], 2 * (pixel % width) + comptime![corner % 2]);
    (line * 2 * width + column) * channels + ABSOLUTE_POS % channels
}

#[cube(launch)]
fn upsample_kernel<N: Size>(x: &[Vector<f32, N>], y: &mut [Vector<f32, N>], width: usize, channels: usize) {
    if ABSOLUTE_POS < x.len() {
        let value = x[ABSOLUTE_POS];
        #[unroll]
        for corner in 0..4usize {
            y[copy_at(corner, width, channels)] = value;
        }
    }
}

#[cube(launch)]
fn sum_pool_kernel<N: Size>(y: &[Vector<f32, N>], x: &mut [Vector<f32, N>], width: usize, channels: usize) {
    if ABSOLUTE_POS < x.len() {
        let mut sum = Vector::<f32, N>::new(0.0f32);
        #[unroll]
        for corner in 0..4usize {
            sum += y[copy_at(corner, width, channels)];
        }
        x[ABSOLUTE_POS] = sum;
    }
}

pub fn join_columns(left: &Buffer, right: &Buffer, rows: usize) -> Buffer {
    let (both, size) = (left.beside(left.len() + right.len()), vector_size([left.len() / rows, right.len() / rows]));
    let cubes = both.cubes_for(both.len() / size);
    join_kernel::launch(both.client(), cubes, units(), size, left.arg(), right.arg(), both.arg(), rows);
    both
}

pub fn split_columns(both: &Buffer, rows: usize, at: usize) -> [Buffer; 2] {
    let [left, right] = [rows * at, both.len() - rows * at].map(|len| both.beside(len));
    let size = vector_size([at, right.len() / rows]);
    let cubes = both.cubes_for(both.len() / size);
    split_kernel::launch(both.client(), cubes, units(), size, both.arg(), left.arg(), right.arg(), rows);
    [left, right]
}

#[cube(launch)]
fn join_kernel<N: Size>(left: &[Vector<f32, N>], right: &[Vector<f32, N>], both: &mut [Vector<f32, N>], rows: usize) {
    let (split, len) = (left.len() / rows, both.len() / rows);
    let (row, column) = (ABSOLUTE_POS / len, ABSOLUTE_POS % len);
    if row < rows {
        if column < split {
            both[ABSOLUTE_POS] = left[row * split + column];
        } else {
            both[ABSOLUTE_POS] = right[ABSOLUTE_POS - (row + 1) * split];
        }
    }
}

#[cube(launch)]
fn split_kernel<N: Size>(
    both: &[Vector<f32, N>],
    left: &mut [Vector<f32, N>],
    right: &mut [Vector<f32, N>],
    rows: usize,
) {
    let (split, len) = (left.len() / rows, both.len() / rows);
    let (row, column) = (ABSOLUTE_POS / len, ABSOLUTE_POS % len);
    if row < rows {
        if column < split {
            left[row * split + column] = both[ABSOLUTE_POS];
        } else {
            right[ABSOLUTE_POS - (row + 1) * split] = both[ABSOLUTE_POS];
        }
    }
}

#[derive(CubeLaunch, CubeType)]
struct Part {
    values: Box<[f32]>,
    len: usize,
    start: usize,
    room: usize,
}

/// The parts one after the other, each filled up to its room with zeros.
pub fn pack(device: &CubeDevice, parts: &[(Option<Buffer>, usize)]) -> Buffer {
    let absent = parts.iter().find_map(|part| part.0.clone()).unwrap_or_else(|| upload(device, &[0]));
    let (packed, mut start) = (absent.beside(parts.iter().map(|part| part.1).sum()), 0);
    for parts in parts.chunks(PARTS) {
        let mut arguments = SequenceArg::new();
        for (values, room) in parts.iter().chain([&(None, 0); PARTS]).take(PARTS) {
            let len = values.as_ref().map_or(0, Buffer::len);
            arguments.push(PartLaunch::new(values.as_ref().unwrap_or(&absent).arg(), len, start, *room));
            start += room;
        }
        let cubes = packed.cubes_for(parts.iter().map(|part| part.1).fold(0, usize::max));
        pack_kernel::launch(packed.client(), cubes, units(), arguments, packed.arg());
    }
    packed
}

#[cube(launch)]
fn pack_kernel(parts: Sequence<Part>, packed: &mut [f32]) {
    #[unroll]
    for index in 0..PARTS {
        let part = &parts[index];
        if ABSOLUTE_POS < part.len {
            packed[part.start + ABSOLUTE_POS] = part.values[ABSOLUTE_POS];
        } else if ABSOLUTE_POS < part.room {
            packed[part.start + ABSOLUTE_POS] = 0.0f32;
        }
    }
}
