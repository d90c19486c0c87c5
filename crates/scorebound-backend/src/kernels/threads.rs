//! How work is divided among threads.
//!
//! Waking a thread costs as much as a small layer, so a batch is best cut once, into pieces that each take a whole
//! network on one thread. Kernels divide their own work only among the threads that are then left. Cores differ in
//! speed, so that includes the threads whose pieces have finished early.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::iter::MinLen;
use rayon::prelude::*;

/// How long a thread that has finished its piece waits for more work before it may sleep. Waking it takes about 50 µs.
const STAND_BY: Duration = Duration::from_millis(1);

/// The threads that some pieces share.
struct Crew {
    threads: usize,
    unfinished_pieces: AtomicUsize,
    /// What [`planned`] gives for each piece.
    planned: usize,
}

impl Crew {
    /// Keeps a thread awake for a moment while others finish the last pieces, and takes on the tasks of their kernels.
    fn stand_by(&self) {
        let start = Instant::now();
        while (1..self.threads).contains(&self.unfinished_pieces.load(Relaxed)) && start.elapsed() < STAND_BY {
            if rayon::yield_now() != Some(rayon::Yield::Executed) {
                std::thread::yield_now();
            }
        }
    }
}

thread_local! {
    /// The crew of the piece that this thread is working on, if any.
    static CREW: RefCell<Option<Arc<Crew>>> = const { RefCell::new(None) };
}

/// The threads that a piece can count on. The number does not depend on timing, so it may decide how sums are rounded.
pub fn planned() -> usize {
    CREW.with_borrow(|crew| crew.as_ref().map_or_else(rayon::current_num_threads, |crew| crew.planned))
}

/// The threads that are at a kernel's disposal. Within a piece the number may grow at any time, so no result may depend
/// on it.
pub fn available() -> usize {
    let share = |crew: &Arc<Crew>| (crew.threads / crew.unfinished_pieces.load(Relaxed)).max(1);
    CREW.with_borrow(|crew| crew.as_ref().map_or_else(rayon::current_num_threads, share))
}

/// The result of `work` on each of the `pieces`, in their order.
pub fn share_out<T: Send, R: Send>(pieces: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    struct Finish(Option<Arc<Crew>>);
    impl Drop for Finish {
        fn drop(&mut self) {
            if let Some(crew) = CREW.replace(self.0.take()) {
                crew.unfinished_pieces.fetch_sub(1, Relaxed);
            }
        }
    }
    let planned = (planned() / pieces.len().max(1)).max(1);
    let crew = Arc::new(Crew { threads: available(), unfinished_pieces: pieces.len().into(), planned });
    let piece = |piece| {
        let finish = Finish(CREW.replace(Some(crew.clone())));
        let (result, is_outermost) = (work(piece), finish.0.is_none());
        drop(finish);
        if is_outermost {
            crew.stand_by();
        }
        result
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn the_last_piece_gets_the_threads_of_the_finished_ones() {
        let (pool, both_begun) = (rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap(), Barrier::new(2));
        let piece = |is_slow: bool| {
            let at_first = available();
            both_begun.wait();
            let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
            while is_slow && available() == 1 && std::time::Instant::now() < deadline {
                std::thread::yield_now();
            }
            [at_first, available(), planned()]
        };
        assert_eq!(pool.install(|| share_out(vec![false, true], piece)), [[1, 1, 1], [1, 2, 1]]);
    }
}
