//! How work is divided among threads.
//!
//! Waking a thread costs as much as a small layer, so a batch is best cut once, into pieces that each take a whole
//! network on one thread. Kernels divide their own work only among the threads that are then left.

use std::cell::Cell;

use rayon::iter::MinLen;
use rayon::prelude::*;

thread_local! {
    /// The threads that the piece on this one may count on, or 0 outside any piece.
    static SHARE: Cell<usize> = const { Cell::new(0) };
}

/// The threads that are at a kernel's disposal.
pub fn available() -> usize {
    Some(SHARE.get()).filter(|share| *share > 0).unwrap_or_else(rayon::current_num_threads)
}

/// The result of `work` on each of the `pieces`, in their order.
pub fn share_out<T: Send, R: Send>(pieces: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            SHARE.set(self.0);
        }
    }
    let share = (available() / pieces.len().max(1)).max(1);
    let piece = |piece| {
        let _restore = Restore(SHARE.replace(share));
        work(piece)
    };
    tasks(pieces).with_max_len(1).map(piece).collect()
}

/// A parallel iterator that stays on this thread if there is no other to spare.
pub fn tasks<I: IntoParallelIterator<Iter: IndexedParallelIterator>>(items: I) -> MinLen<I::Iter> {
    items.into_par_iter().with_min_len(if available() == 1 { usize::MAX / 2 } else { 1 })
}

/// How many of `count` items go into a task: at most `most`, in equal shares for the threads.
pub fn task_size(count: usize, most: usize) -> usize {
    let tasks = count.div_ceil(most.max(1)).max(1);
    (count.div_ceil(tasks.next_multiple_of(available()))).max(1)
}
