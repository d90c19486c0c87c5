//! Fetching values into the cache before they are needed.

use super::simd::{MAX_LANES, prefetch_address};

/// Values that will be needed after a matrix product. The product fetches a few of them before each of its tiles, so
/// that they reach the cache while it computes.
#[derive(Clone, Copy)]
pub struct Ahead {
    next: *const f32,
    stride: usize,
    runs: usize,
}

impl Ahead {
    /// The values in a run.
    pub const RUN: usize = 64;

    /// Up to `len` values from `start` on.
    pub fn of(values: &[f32], start: usize, len: usize) -> Self {
        Self::runs(values, start, Self::RUN, len.min(values.len().saturating_sub(start)) / Self::RUN)
    }

    /// Runs that begin `stride` apart, from `start` on.
    pub fn runs(values: &[f32], start: usize, stride: usize, runs: usize) -> Self {
        Self { next: values.as_ptr().wrapping_add(start), stride, runs }
    }

    pub fn runs_left(&self) -> usize {
        self.runs
    }

    #[inline(always)]
    pub fn fetch(&mut self, runs: usize) {
        for _ in 0..runs.min(self.runs) {
            for line in 0..Self::RUN / MAX_LANES {
                prefetch_address(self.next.wrapping_add(line * MAX_LANES));
            }
            self.next = self.next.wrapping_add(self.stride);
            self.runs -= 1;
        }
    }
}
