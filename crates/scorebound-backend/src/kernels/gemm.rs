//! The matrix product under every convolution, linear layer and attention, on one thread.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use pulp::Simd;

use super::ahead::Ahead;
use super::simd::{InstructionSet, Vector, vectorized};

/// Terms summed in one pass, so that a panel of the right factor stays in cache.
const DEPTH: usize = 256;
/// Terms in one turn of the innermost loop. With fewer, a processor spends more on counting than it can hide.
const UNROLLED: usize = 4;

/// The left factor, which may be read transposed.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    values: &'a [f32],
    row_step: usize,
    column_step: usize,
}

impl<'a> Left<'a> {
    /// A matrix whose rows start `stride` apart.
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_step: stride, column_step: 1 }
    }

    /// The transpose of [`Self::rows`].
    pub fn transposed(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_step: 1, column_step: stride }
    }

    pub fn is_transposed(self) -> bool {
        self.column_step > 1
    }
}

/// The columns of the widest block of a result that is summed in registers.
#[inline(always)]
pub fn tile_width<S: Simd>(_: S) -> usize {
    S::F32_LANES * if S::REGISTER_COUNT >= 32 { 4 } else { 2 }
}

/// Whether a product replaces its destination or is added to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Replace,
    Add,
}

/// `c (+)= a·b` for `a` of `m × k` and `b` of `k × n`. `b` and `c` come with their row strides.
pub fn multiply(
    set: InstructionSet,
    size: [usize; 3],
    a: Left,
    b: (&[f32], usize),
    c: (&mut [f32], usize),
    write: Write,
) {
    multiply_and_fetch(set, size, a, b, c, write, &mut []);
}

/// [`multiply`], which also brings `ahead` into the cache.
pub fn multiply_and_fetch(
    set: InstructionSet,
    size @ [m, _, n]: [usize; 3],
    a: Left,
    b: (&[f32], usize),
    (c, stride): (&mut [f32], usize),
    write: Write,
    ahead: &mut [Ahead],
) {
    assert!(m > 0 && (m - 1) * stride + n <= c.len());
    let c = c.as_mut_ptr();
    let addends = [(write == Write::Add).then_some((c.cast_const(), stride)), None];
    // SAFETY: the assertion bounds the largest index into `c`.
    unsafe { in_passes(set, size, a, b, (c, stride), addends, ahead) }
}

/// The first value of a matrix that is added to a product, and its row stride.
pub type Addend = (*const f32, usize);

/// Writes `a·b` plus the addends to `c`.
///
/// # Safety
///
/// `c` and the addends must be valid for `m` rows of `n` values.
pub unsafe fn in_passes(
    set: InstructionSet,
    [m, k, n]: [usize; 3],
    a: Left,
    (b, b_stride): (&[f32], usize),
    (c, c_stride): (*mut f32, usize),
    addends: [Option<Addend>; 2],
    ahead: &mut [Ahead],
) {
    assert!(m > 0 && k > 0 && n > 0);
    assert!((m - 1) * a.row_step + (k - 1) * a.column_step < a.values.len() && (k - 1) * b_stride + n <= b.len());
    for start in (0..k).step_by(DEPTH) {
        let pass = Pass {
            a: a.values[start * a.column_step..].as_ptr(),
            b: b[start * b_stride..].as_ptr(),
            c,
            a_steps: [a.row_step, a.column_step],
            b_stride,
            c_stride,
            m,
            k: DEPTH.min(k - start),
            addends: if start == 0 { addends } else { [Some((c.cast_const(), c_stride)), None] },
        };
        let ahead = &mut *ahead;
        // One of the left factor's steps is 1. Each case has its own code, in which that is a constant.
        if a.column_step == 1 {
            // SAFETY: the assertion above bounds the largest index into each factor, and the caller vouches for the rest.
            vectorized!(set, |simd| unsafe { Pass { a_steps: [a.row_step, 1], ..pass }.run(simd, n, ahead) });
        } else {
            // SAFETY: as above.
            vectorized!(set, |simd| unsafe { Pass { a_steps: [1, a.column_step], ..pass }.run(simd, n, ahead) });
        }
    }
}

/// A product of at most [`DEPTH`] terms. Its methods require that the pointers are valid for
/// `m` rows, `k` terms and the columns that they are asked for.
#[derive(Clone, Copy)]
struct Pass {
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    a_steps: [usize; 2],
    b_stride: usize,
    c_stride: usize,
    m: usize,
    k: usize,
    addends: [Option<Addend>; 2],
}

impl Pass {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S, n: usize, ahead: &mut [Ahead]) {
        let lanes = S::F32_LANES;
        let tiles = self.m.div_ceil(6) * n.div_ceil(tile_width(simd));
        let most = ahead.iter().map(Ahead::runs_left).max();
        let ahead = &mut (ahead, most.map_or(0, |runs| runs.div_ceil(tiles)));
        let mut column = 0;
        while column < n {
            // SAFETY: no panel reaches past column `n`.
            column += unsafe {
                match (n - column) / lanes {
                    4.. if S::REGISTER_COUNT >= 32 => self.panel::<S, 4>(simd, column, lanes, ahead),
                    2.. => self.panel::<S, 2>(simd, column, lanes, ahead),
                    1 => self.panel::<S, 1>(simd, column, lanes, ahead),
                    0 => self.narrow_panel(simd, column, n - column, ahead),
                }
            };
        }
    }

    /// The last `width` columns, which do not fill a vector. Reading part of a vector is slow, so they are padded once.
    #[inline(always)]
    unsafe fn narrow_panel<S: Simd>(
        self,
        simd: S,
        column: usize,
        width: usize,
        ahead: &mut (&mut [Ahead], usize),
    ) -> usize {
        let mut padded = [MaybeUninit::<S::f32s>::uninit(); DEPTH];
        let (first, lanes) = (padded.as_mut_ptr().cast::<f32>(), S::F32_LANES);
        // SAFETY: the caller vouches for these columns, and the panel reads just the `k` vectors that are written here.
        unsafe {
            for term in 0..self.k {
                Vector::read(simd, self.b.add(term * self.b_stride + column), width)
                    .write(first.add(term * lanes), lanes);
            }
            Self { b: first.wrapping_sub(column), b_stride: lanes, ..self }.panel::<S, 1>(simd, column, width, ahead)
        }
    }

    /// All rows of `VECTORS` vectors of `width` columns each. It reads whole vectors of the right factor, and returns
    /// the columns done.
    #[inline(always)]
    unsafe fn panel<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        column: usize,
        width: usize,
        (ahead, runs): &mut (&mut [Ahead], usize),
    ) -> usize {
        let mut row = 0;
        while row < self.m {
            for ahead in ahead.iter_mut() {
                ahead.fetch(*runs);
            }
            // SAFETY: no tile reaches past row `m`.
            row += unsafe {
                match self.m - row {
                    // Fewer than four rows leave the multipliers waiting for their own results.
                    4 | 7 | 8 => self.tile::<S, 4, VECTORS>(simd, row, column, width),
                    5 | 9 => self.tile::<S, 5, VECTORS>(simd, row, column, width),
                    6.. => self.tile::<S, 6, VECTORS>(simd, row, column, width),
                    3 => self.tile::<S, 3, VECTORS>(simd, row, column, width),
                    2 => self.tile::<S, 2, VECTORS>(simd, row, column, width),
                    _ => self.tile::<S, 1, VECTORS>(simd, row, column, width),
                }
            };
        }
        VECTORS * width
    }

    /// One block of the result, summed in registers. Returns the rows done.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        row: usize,
        column: usize,
        width: usize,
    ) -> usize {
        let mut sums = [[Vector::splat(simd, 0.0); VECTORS]; ROWS];
        // SAFETY: the caller vouches for these rows and columns.
        unsafe {
            let mut places = [self.a.add(row * self.a_steps[0]), self.b.wrapping_add(column)];
            for _ in 0..self.k / UNROLLED {
                for _ in 0..UNROLLED {
                    self.add_term(simd, &mut places, &mut sums);
                }
            }
            for _ in 0..self.k % UNROLLED {
                self.add_term(simd, &mut places, &mut sums);
            }
            for addend in self.addends {
                let Some((first, stride)) = addend else { continue };
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        sums[i][j] =
                            sums[i][j] + Vector::read(simd, first.add((row + i) * stride + column + j * width), width);
                    }
                }
            }
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    sums[i][j].write(self.c.add((row + i) * self.c_stride + column + j * width), width);
                }
            }
        }
        ROWS
    }

    /// Adds the column of the left factor at `a` times the row of the right one at `b`, and moves both on to the next.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn add_term<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        [a, b]: &mut [*const f32; 2],
        sums: &mut [[Vector<S>; VECTORS]; ROWS],
    ) {
        let mut right = [Vector::splat(simd, 0.0); VECTORS];
        // SAFETY: the caller vouches for this term of these rows and columns.
        unsafe {
            for j in 0..VECTORS {
                right[j] = Vector::read(simd, b.add(j * S::F32_LANES), S::F32_LANES);
            }
            for i in 0..ROWS {
                let left = Vector::splat(simd, *a.add(i * self.a_steps[0]));
                for j in 0..VECTORS {
                    sums[i][j] = left.mul_add(right[j], sums[i][j]);
                }
            }
        }
        (*a, *b) = (a.wrapping_add(self.a_steps[1]), b.wrapping_add(self.b_stride));
    }
}
