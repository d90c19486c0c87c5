//! Processes that work on one job, as MPI starts them.
//!
//! Every step that they take together begins with one exchange, in which each says whether it goes on. A rank that has
//! failed joins that exchange once, with its reason. So all ranks learn of a failure at the same point, and none waits
//! for a rank that has left.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The first byte of a message.
const GOES_ON: u8 = 0;
const DONE: u8 = 1;
const FAILED: u8 = 2;

/// What carries the messages between ranks. All ranks make the same calls, in the same order.
pub trait Link: Send + Sync {
    /// This process's number, counted from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn count(&self) -> usize;

    /// Every rank's `bytes`, in the order of the ranks.
    fn gather(&self, bytes: &[u8]) -> Vec<Vec<u8>>;

    /// Replaces each value by its sum over the ranks.
    fn sum(&self, values: &mut [f32]);
}

/// Another rank cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
#[error("rank {rank}: {cause}")]
pub struct RankFailure {
    rank: usize,
    cause: String,
}

struct Group {
    link: Box<dyn Link>,
    has_ended: AtomicBool,
}

/// The processes of a job. The default is this process alone.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Group>>);

impl Ranks {
    /// The processes that `link` joins.
    pub fn new(link: impl Link + 'static) -> Self {
        Self(Some(Arc::new(Group { link: Box::new(link), has_ended: false.into() })))
    }

    /// This process's number, counted from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.link.rank())
    }

    /// The number of processes.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |group| group.link.count())
    }

    /// Whether this is rank 0, which writes and prints.
    pub fn is_first(&self) -> bool {
        self.rank() == 0
    }

    /// Every rank's `bytes`, in the order of the ranks.
    pub fn exchange(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, RankFailure> {
        self.meet(GOES_ON, bytes)
    }

    /// Whether it holds on any rank.
    pub fn any(&self, holds: bool) -> Result<bool, RankFailure> {
        Ok(self.exchange(&[holds.into()])?.concat().contains(&1))
    }

    /// Says that this rank has ended, and why if it failed. Returns the failure of another rank that it had not heard of.
    pub fn end(&self, failure: Option<&str>) -> Result<(), RankFailure> {
        match failure {
            _ if self.0.as_ref().is_some_and(|group| group.has_ended.load(Relaxed)) => Ok(()),
            Some(cause) => self.meet(FAILED, cause.as_bytes()).map(drop).or(Ok(())),
            None => self.meet(DONE, &[]).map(drop),
        }
    }

    /// Nothing that can fail may come between an exchange and this.
    pub(crate) fn sum(&self, values: &mut [f32]) {
        self.0.iter().for_each(|group| group.link.sum(values));
    }

    fn meet(&self, state: u8, bytes: &[u8]) -> Result<Vec<Vec<u8>>, RankFailure> {
        let Some(group) = &self.0 else { return Ok(vec![bytes.into()]) };
        let mut all = group.link.gather(&[&[state], bytes].concat());
        let states = Vec::from_iter(all.iter_mut().map(|message| message.remove(0)));
        group.has_ended.store(states.iter().any(|other| *other != GOES_ON), Relaxed);
        if let Some(rank) = states.iter().position(|other| *other == FAILED) {
            return Err(RankFailure { rank, cause: String::from_utf8_lossy(&all[rank]).into() });
        }
        match states.iter().position(|other| *other != state) {
            Some(rank) => Err(RankFailure { rank, cause: "it is at another stage of the job".into() }),
            None => Ok(all),
        }
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.count())
    }
}
