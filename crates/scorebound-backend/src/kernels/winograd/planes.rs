//! The layout of matrices of equal size, one for each place in a transformed tile.
#![allow(unsafe_code)]

use std::slice;

use pulp::Simd;

use super::transform::Transform;
use crate::kernels::simd::{MAX_LANES, Vector};

/// `SIDE × SIDE` planes.
#[derive(Clone, Copy)]
pub struct Planes<const SIDE: usize> {
    /// From one row to the next: whole vectors.
    pub row: usize,
    /// From one plane to the next: an odd number of cache lines, or all would share a cache set.
    pub plane: usize,
}

impl<const SIDE: usize> Planes<SIDE> {
    pub const COUNT: usize = SIDE * SIDE;

    pub fn new(rows: usize, columns: usize) -> Self {
        let row = columns.next_multiple_of(MAX_LANES);
        Self { row, plane: (rows * row) | MAX_LANES }
    }

    pub fn len(self) -> usize {
        Self::COUNT * self.plane
    }

    /// Transforms a square of vectors into the place `at` of each plane.
    #[inline(always)]
    pub fn store<S: Simd, T: Transform<FROM, SIDE>, const FROM: usize>(
        self,
        simd: S,
        read: impl Fn(usize, usize) -> Vector<S>,
        planes: &mut [f32],
        at: usize,
    ) {
        let first = planes[at..][..(Self::COUNT - 1) * self.plane + S::F32_LANES].as_mut_ptr();
        T::square(
            simd,
            read,
            #[inline(always)]
            |i, j, value| {
                // SAFETY: `i` and `j` are below `SIDE`, so this is within the slice above.
                value.store(unsafe { slice::from_raw_parts_mut(first.add((SIDE * i + j) * self.plane), S::F32_LANES) });
            },
        );
    }

    /// Transforms the vectors at the place `at` of each plane into a square.
    #[inline(always)]
    pub fn load<S: Simd, T: Transform<SIDE, TO>, const TO: usize>(
        self,
        simd: S,
        planes: &[f32],
        at: usize,
        write: impl FnMut(usize, usize, Vector<S>),
    ) {
        let first = planes[at..][..(Self::COUNT - 1) * self.plane + S::F32_LANES].as_ptr();
        T::square(
            simd,
            #[inline(always)]
            |i, j| {
                // SAFETY: as in `store`.
                Vector::load(simd, unsafe {
                    slice::from_raw_parts(first.add((SIDE * i + j) * self.plane), S::F32_LANES)
                })
            },
            write,
        );
    }
}
