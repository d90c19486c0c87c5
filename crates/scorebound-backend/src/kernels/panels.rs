//! A product that goes through its right factor one panel of columns at a time. It fetches each panel while it
//! multiplies the one before, and can transpose a panel or close its gaps without leaving the cache.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::ahead::Ahead;
use super::gemm::{Left, in_passes, tile_width};
use super::geometry::Addends;
use super::memory::Scratch;
use super::simd::{InstructionSet, vectorized};
use super::transpose::transpose;

/// The most terms of a panel that is fetched ahead. A longer one would crowd the second-level cache.
const MOST_FETCHED: usize = 512;
/// With fewer rows, a panel's product is over before the next panel has arrived.
const LEAST_ROWS: usize = 48;
/// The columns of a panel that is copied, so that its rows have no gaps. A wider one would not fit the first-level cache.
const PACKED: usize = 16;

/// The right factor, of `k × n`, without gaps between its rows.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Rows(&'a [f32]),
    /// Its transpose, of `n × k`.
    Transposed(&'a [f32]),
}

/// Writes `a·b + residual + bias` to `c`, whose rows have no gaps. The bias is one row, and the residual is like `c`.
pub fn multiply_new(
    set: InstructionSet,
    [m, k, n]: [usize; 3],
    a: Left,
    b: Right,
    c: &mut [MaybeUninit<f32>],
    Addends { bias, residual }: Addends,
) {
    assert!(c.len() == m * n && bias.is_none_or(|bias| bias.len() == n) && residual.is_none_or(|it| it.len() == m * n));
    let fetches = m >= LEAST_ROWS && k <= MOST_FETCHED;
    let tile = vectorized!(set, |simd| tile_width(simd));
    // If both factors were read with a stride, they would push each other out of the first-level cache.
    let packs = fetches && a.is_transposed() && tile <= PACKED;
    let step = match b {
        Right::Transposed(_) => tile,
        Right::Rows(_) if packs => PACKED,
        Right::Rows(_) if fetches => Ahead::RUN,
        Right::Rows(_) => n,
    };
    for first in (0..n).step_by(step) {
        let (width, next) = (step.min(n - first), first + step);
        let mut copy;
        let (panel, ahead) = match b {
            Right::Rows(b) if packs && width == PACKED => {
                copy = Scratch::new(k * PACKED);
                for (to, from) in copy.chunks_exact_mut(PACKED).zip(b[first..].chunks(n)) {
                    to.copy_from_slice(&from[..PACKED]);
                }
                ((&copy[..], PACKED), Ahead::of(b, 0, 0))
            }
            Right::Rows(b) => ((&b[first..], n), Ahead::runs(b, next, n, k)),
            Right::Transposed(b) => {
                copy = Scratch::new(k * width);
                transpose(set, &b[first * k..], k, width, &mut copy);
                ((&copy[..], width), Ahead::of(b, next * k, step * k))
            }
        };
        let mut ahead = Some(ahead).filter(|_| fetches && next < n);
        let addends = [residual.map(|it| (it[first..].as_ptr(), n)), bias.map(|it| (it[first..].as_ptr(), 0))];
        let c = (c[first..].as_mut_ptr().cast(), n);
        // SAFETY: these are columns of the result and of the addends, whose sizes the assertion gives.
        unsafe { in_passes(set, [m, k, width], a, panel, c, addends, ahead.as_mut_slice()) };
    }
}
