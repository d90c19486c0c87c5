//! Outputs filled by many threads, and scratch space that is kept between calls.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use rayon::prelude::*;

use super::recycling;
use super::simd::MAX_LANES;
use super::threads::tasks;

/// Values that are worth a task of their own in a kernel bound by memory.
pub const TASK_LEN: usize = 1 << 14;

/// A new vector of `len` values in parts of `chunk`. Each is zeroed and then handed to `fill` with
/// its offset on the same thread, so that it is in that thread's cache.
pub fn fill_chunks(len: usize, chunk: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
    let zero_and_fill = |offset, part: &mut [MaybeUninit<f32>]| {
        part.fill(MaybeUninit::new(0.0));
        // SAFETY: the line above initialised the part.
        fill(offset, unsafe { part.assume_init_mut() });
    };
    // SAFETY: as above.
    unsafe { write_chunks(len, chunk, zero_and_fill) }
}

/// [`fill_chunks`] without the zeros.
///
/// # Safety
///
/// `write` must write every value of its part.
pub unsafe fn write_chunks(
    len: usize,
    chunk: usize,
    write: impl Fn(usize, &mut [MaybeUninit<f32>]) + Sync,
) -> Vec<f32> {
    let mut values = recycling::with_capacity(len);
    let parts = values.spare_capacity_mut()[..len].par_chunks_mut(chunk);
    tasks(parts).enumerate().for_each(|(index, part)| write(index * chunk, part));
    // SAFETY: the parts cover the first `len` values, and each was initialised.
    unsafe { values.set_len(len) };
    values
}

/// An output that threads write in any pattern, and that is not zeroed first.
pub struct Unwritten {
    values: Vec<f32>,
    first: *mut f32,
    len: usize,
}

// SAFETY: it only gives out a pointer, and whoever writes through that vouches for having the place to itself.
unsafe impl Sync for Unwritten {}

impl Unwritten {
    pub fn new(len: usize) -> Self {
        let mut values = recycling::with_capacity(len);
        Self { first: values.as_mut_ptr(), values, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> *mut f32 {
        self.first
    }

    /// # Safety
    ///
    /// Every value must have been written.
    pub unsafe fn written(mut self) -> Vec<f32> {
        // SAFETY: that is the capacity, and the caller vouches for the values.
        unsafe { self.values.set_len(self.len) };
        self.values
    }
}

/// Values that start on a cache line.
pub struct Aligned {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        Self::within(Vec::new(), len)
    }

    /// Takes the room of `values`, if it is enough.
    fn within(mut values: Vec<f32>, len: usize) -> Self {
        if values.len() < len + MAX_LANES {
            values = vec![0.0; len + MAX_LANES];
        }
        let start = values.as_ptr().align_offset(4 * MAX_LANES).min(MAX_LANES);
        Self { values, start, len }
    }
}

impl Deref for Aligned {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// [`Aligned`] values that hold whatever their last user left.
pub struct Scratch(Aligned);

impl Scratch {
    pub fn new(len: usize) -> Self {
        Self(Aligned::within(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default(), len))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0.values)));
    }
}

impl Deref for Scratch {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}
