//! Which items of a source are used.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::DataError;

/// A part of a source. A source without splits of its own holds out a tenth of its items.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", parse_err_ty = DataError, parse_err_fn = unknown)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The items to train on.
    Train,
    /// The held-out items.
    Test,
    /// Both.
    All,
}

fn unknown(name: &str) -> DataError {
    DataError::invalid(name, "not a split; use train, test or all")
}

/// Which tenth of its items a source without splits of its own holds out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HoldOut {
    /// The first tenth of a shuffle. Its seed is fixed, so that all runs on a source have the same test split.
    #[default]
    Shuffled,
    /// Items 9, 19, 29 and so on. If the items repeat in a cycle, these may all be of one kind.
    EveryTenth,
}

/// The places `0..len` without `count` that a shuffle chooses, and those, each in rising order. No release may change
/// this, since stored runs find their test split by it.
pub(crate) fn shuffled_apart(len: usize, count: usize, seed: u64) -> [Vec<usize>; 2] {
    // SplitMix64 (Steele, Lea and Flood, 2014).
    let key = |index: &usize| {
        let mut key = (*index as u64 + 1 + (seed << 48)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        key = (key ^ key >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        key = (key ^ key >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        key ^ key >> 31
    };
    let mut keys = Vec::from_iter((0..len).map(|index| key(&index)));
    let limit = (count < len).then(|| *keys.select_nth_unstable(count).1);
    <[_; 2]>::from((0..len).partition(|index| limit.is_some_and(|limit| key(index) >= limit)))
}

/// The items of a source's own splits, which follow each other in this order.
#[derive(Clone, Copy)]
pub(crate) struct OwnSplits {
    pub train: usize,
    pub test: usize,
}

/// The rule of [`Split::All`].
pub(crate) const NOTHING_HELD_OUT: &str = "nothing is held out";

/// Maps a split's indices to the source's.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    From(usize),
    EveryTenth,
    NineInTen,
    Listed(Arc<[usize]>),
}

impl Selection {
    /// The selection among `len` items, its length, and its rule in words.
    pub fn new(split: Split, len: usize, own: Option<OwnSplits>, hold_out: HoldOut) -> (Self, usize, &'static str) {
        match (split, own) {
            (Split::All, _) => (Self::From(0), len, NOTHING_HELD_OUT),
            (Split::Train, Some(own)) => (Self::From(0), own.train, "the source's own"),
            (Split::Test, Some(own)) => (Self::From(own.train), own.test, "the source's own"),
            (_, None) if hold_out == HoldOut::Shuffled => {
                let [train, test] = shuffled_apart(len, len / 10, 0);
                let (items, rule) =
                    if split == Split::Train { (train, "all but a random tenth") } else { (test, "a random tenth") };
                (Self::Listed(items[..].into()), items.len(), rule)
            }
            (Split::Train, None) => (Self::NineInTen, len - len / 10, "all but every tenth item"),
            (Split::Test, None) => (Self::EveryTenth, len / 10, "every tenth item"),
        }
    }

    pub fn index(&self, index: usize) -> usize {
        match self {
            Self::From(start) => start + index,
            Self::EveryTenth => 10 * index + 9,
            Self::NineInTen => index + index / 9,
            Self::Listed(indices) => indices[index],
        }
    }
}
