//! Outputs filled by many threads, and scratch space that is kept between calls.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use rayon::prelude::*;

use super::simd::MAX_LANES;

/// Values that are worth a task of their own in a kernel bound by memory.
pub const TASK_LEN: usize = 1 << 14;

/// A new vector of consecutive parts with the given lengths. Each is zeroed and then handed to
/// `fill` with its index on the same thread, so that it is in that thread's cache.
pub fn fill_parts(lengths: impl IntoIterator<Item = usize>, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
    let lengths: Vec<usize> = lengths.into_iter().collect();
    let total = lengths.iter().sum();
    let mut values = Vec::with_capacity(total);
    let mut rest = &mut values.spare_capacity_mut()[..total];
    let parts: Vec<_> = (lengths.iter()).map(|&len| rest.split_off_mut(..len).expect("the lengths add up")).collect();
    parts.into_par_iter().enumerate().for_each(|(index, part)| {
        part.fill(MaybeUninit::new(0.0));
        // SAFETY: the line above initialised the part.
        fill(index, unsafe { part.assume_init_mut() });
    });
    // SAFETY: the parts cover the first `total` values, and each was initialised.
    unsafe { values.set_len(total) };
    values
}

/// [`fill_parts`] with parts of `chunk` values; `fill` gets the offset of its part.
pub fn fill_chunks(len: usize, chunk: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
    let lengths = (0..len).step_by(chunk).map(|start| chunk.min(len - start));
    fill_parts(lengths, |index, part| fill(index * chunk, part))
}

/// How many of `count` items go into a task: at most `most`, in equal shares for the threads.
pub fn task_size(count: usize, most: usize) -> usize {
    let tasks = count.div_ceil(most.max(1)).max(1);
    (count.div_ceil(tasks.next_multiple_of(rayon::current_num_threads()))).max(1)
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Scratch values that start on a cache line and hold whatever their last user left.
pub struct Scratch {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let mut values = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if values.len() < len + MAX_LANES {
            values = vec![0.0; len + MAX_LANES];
        }
        let start = values.as_ptr().align_offset(4 * MAX_LANES).min(MAX_LANES);
        Self { values, start, len }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.values)));
    }
}

impl Deref for Scratch {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}
