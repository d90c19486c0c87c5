//! The layout of 36 matrices of equal size, one for each place in a transformed tile.
#![allow(unsafe_code)]

use std::slice;

use pulp::Simd;

use super::transform::Transform;
use crate::kernels::simd::{MAX_LANES, Vector};

pub const PLANES: usize = 36;

#[derive(Clone, Copy)]
pub struct Planes {
    /// From one row to the next: whole vectors.
    pub row: usize,
    /// From one plane to the next: an odd number of cache lines, or all would share a cache set.
    pub plane: usize,
}

impl Planes {
    pub fn new(rows: usize, columns: usize) -> Self {
        let row = columns.next_multiple_of(MAX_LANES);
        Self { row, plane: (rows * row) | MAX_LANES }
    }

    pub fn len(self) -> usize {
        PLANES * self.plane
    }

    /// Transforms a square of vectors into the place `at` of each plane.
    #[inline(always)]
    pub fn store<S: Simd, T: Transform<FROM, 6>, const FROM: usize>(
        self,
        simd: S,
        read: impl Fn(usize, usize) -> Vector<S>,
        planes: &mut [f32],
        at: usize,
    ) {
        let first = planes[at..][..(PLANES - 1) * self.plane + S::F32_LANES].as_mut_ptr();
        T::square(
            simd,
            read,
            #[inline(always)]
            |i, j, value| {
                // SAFETY: `i` and `j` are below 6, so this is within the slice above.
                value.store(unsafe { slice::from_raw_parts_mut(first.add((6 * i + j) * self.plane), S::F32_LANES) });
            },
        );
    }

    /// Transforms the vectors at the place `at` of each plane into a square.
    #[inline(always)]
    pub fn load<S: Simd, T: Transform<6, TO>, const TO: usize>(
        self,
        simd: S,
        planes: &[f32],
        at: usize,
        write: impl FnMut(usize, usize, Vector<S>),
    ) {
        let first = planes[at..][..(PLANES - 1) * self.plane + S::F32_LANES].as_ptr();
        T::square(
            simd,
            #[inline(always)]
            |i, j| {
                // SAFETY: as in `store`.
                Vector::load(simd, unsafe { slice::from_raw_parts(first.add((6 * i + j) * self.plane), S::F32_LANES) })
            },
            write,
        );
    }
}
