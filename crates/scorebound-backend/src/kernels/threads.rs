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

/// How long a thread that stands by waits for a task before it may sleep. Waking it takes about 50 µs.
const STAND_BY: Duration = Duration::from_millis(1);

/// The threads that some pieces share.
struct Crew {
    threads: usize,
    unfinished_pieces: AtomicUsize,
    /// What [`planned`] gives for each piece.
    planned: usize,
}

/// Keeps this thread awake, and takes on other threads' tasks, until it is not needed or has had none for a moment.
fn stand_by(is_needed: impl Fn() -> bool) {
    let mut last_task = Instant::now();
    while is_needed() && last_task.elapsed() < STAND_BY {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => last_task = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
}

/// Keeps the pool's threads from sleeping in the short gaps between one piece of shared work and the next.
#[derive(Debug, Default)]
pub struct Awake(Arc<()>);

impl Awake {
    /// The other threads stand by until the next call or the drop, or until they have had no task for a millisecond.
    pub fn renew(&mut self) {
        // This ends the last call's `stand_by` first. A thread that was still in it would run the new one as a task,
        // and its stack would grow with each call.
        self.0 = Arc::default();
        let (alive, caller) = (Arc::downgrade(&self.0), rayon::current_thread_index());
        rayon::spawn_broadcast(move |thread| stand_by(|| Some(thread.index()) != caller && alive.strong_count() > 0));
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
            stand_by(|| (1..crew.threads).contains(&crew.unfinished_pieces.load(Relaxed)));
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
    fn threads_that_are_kept_awake_work_and_do_not_run_out_of_stack() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).stack_size(1 << 18).build().unwrap();
        pool.install(|| {
            let (mut awake, both_begun) = (Awake::default(), Barrier::new(2));
            for _ in 0..2000 {
                awake.renew();
                let leaders = share_out(vec![(); 2], |()| both_begun.wait().is_leader());
                assert_ne!(leaders[0], leaders[1]);
            }
        });
    }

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
