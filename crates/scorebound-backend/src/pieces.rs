//! Independent pieces of work, side by side on the CPU's threads or in its vectors.

use std::ops::Range;

use burn::tensor::Device;

use crate::is_gpu;
use crate::kernels::simd::{self, vectorized};
use crate::kernels::threads;

/// The threads of the present rayon pool, or within [`share_out`] this piece's share of them.
pub fn threads() -> usize {
    threads::planned()
}

/// Runs `work` with the processor's widest vector instructions. Only code that is inlined into it gets them, so mark the
/// closure and all that it calls `#[inline(always)]`.
#[inline(always)]
pub fn with_simd<T>(work: impl FnOnce() -> T) -> T {
    vectorized!(simd::InstructionSet::best(), |_simd| work())
}

/// `rows` in consecutive pieces of up to `most`, as many for each thread as long as none has fewer than `least`.
pub fn cut_for_threads(rows: usize, least: usize, most: usize) -> Vec<Range<usize>> {
    let count = rows.div_ceil(most.max(1)).next_multiple_of(threads()).min(rows / least.max(1)).max(1);
    (0..count).map(|at| at * rows / count..(at + 1) * rows / count).collect()
}

/// The result of `work` on each of the `pieces`, in their order. On the CPU they are shared among the [`threads`],
/// and each piece's operations keep to its share of those until other pieces finish. For a GPU they take turns on
/// this thread.
pub fn share_out<T: Send, R: Send>(device: &Device, pieces: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    if is_gpu(device) { pieces.into_iter().map(work).collect() } else { threads::share_out(pieces, work) }
}
