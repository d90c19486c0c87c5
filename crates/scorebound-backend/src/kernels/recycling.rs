//! The memory of dropped tensors, which each thread keeps for its own next results.
//!
//! The allocator hands a large freed block to whichever thread asks next. A block that is still in another core's cache
//! takes up to three times as long to write.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

/// The sizes of the blocks that are kept, in values: 64 KiB to 1 MiB. Smaller ones stay with their thread anyway.
const SIZES: RangeInclusive<usize> = 1 << 14..=1 << 18;
/// The values that one thread keeps at most: 8 MiB.
const MOST_KEPT: usize = 1 << 21;

thread_local! {
    /// Empty vectors, the newest last.
    static KEPT: RefCell<VecDeque<Vec<f32>>> = const { RefCell::new(VecDeque::new()) };
}

/// An empty vector with room for `len` values.
pub fn with_capacity(len: usize) -> Vec<f32> {
    let newest = |kept: &mut VecDeque<Vec<f32>>| kept.remove(kept.iter().rposition(|block| block.capacity() == len)?);
    SIZES.contains(&len).then(|| KEPT.with_borrow_mut(newest)).flatten().unwrap_or_else(|| Vec::with_capacity(len))
}

/// `values` as a tensor's storage. The thread that drops it keeps the memory for [`with_capacity`].
pub fn storage(values: Vec<f32>) -> Bytes {
    if !SIZES.contains(&values.capacity()) {
        return Bytes::from_elems(values);
    }
    let len = size_of_val(&values[..]);
    // SAFETY: these bytes are those of the values, so they are initialised.
    unsafe { Bytes::from_controller(Box::new(Recycled(values)), len) }
}

struct Recycled(Vec<f32>);

impl AllocationController for Recycled {
    fn alloc_align(&self) -> usize {
        align_of::<f32>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: these are the bytes of the values.
        Ok(unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), size_of_val(&self.0[..])) })
    }

    unsafe fn memory_mut(&mut self, _: AccessPolicy) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        // SAFETY: as above. The caller writes only initialised bytes, and any four of those are an `f32`.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), size_of_val(&self.0[..])) })
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        let mut block = std::mem::take(&mut self.0);
        block.clear();
        // A thread that is ending just frees the block.
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            kept.push_back(block);
            while kept.iter().map(Vec::capacity).sum::<usize>() > MOST_KEPT {
                kept.pop_front();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_gets_back_the_newest_block_of_a_size_and_keeps_no_more_than_its_limit() {
        let len = *SIZES.end();
        let blocks = Vec::from_iter((0..20).map(|at| storage(vec![at as f32; len])));
        let newest = blocks[19].as_ptr();
        drop(blocks);
        assert_eq!(KEPT.with_borrow(VecDeque::len), MOST_KEPT / len);
        assert_eq!(with_capacity(len - 1).capacity(), len - 1);
        let again = with_capacity(len);
        assert!(again.is_empty() && again.as_ptr().cast() == newest);
    }

    #[test]
    fn storage_can_be_copied_changed_and_extended() {
        let len = *SIZES.start();
        let mut first = storage(vec![1.0; len]);
        let second = first.clone();
        first[..4].copy_from_slice(&2f32.to_ne_bytes());
        first.extend_from_byte_slice(&3f32.to_ne_bytes());
        assert_eq!(bytemuck::cast_slice::<_, f32>(&first), [vec![2.0], vec![1.0; len - 1], vec![3.0]].concat());
        assert_eq!(bytemuck::cast_slice::<_, f32>(&second), vec![1.0; len]);
    }
}
