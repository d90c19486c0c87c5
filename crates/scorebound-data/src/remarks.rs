//! What a reader has to say besides its items.

use std::path::PathBuf;

/// The most entries of a list that a message spells out.
const SPELLED: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Remarks {
    /// What the source holds that is not read, as phrases.
    pub skipped: Vec<String>,
    /// Where it may have been read otherwise than its owner meant, as sentences.
    pub warnings: Vec<String>,
}

impl Remarks {
    pub fn add(&mut self, other: Self) {
        for (own, other) in [(&mut self.skipped, other.skipped), (&mut self.warnings, other.warnings)] {
            for remark in other {
                if !own.contains(&remark) {
                    own.push(remark);
                }
            }
        }
    }
}

pub(crate) fn listed(entries: impl ExactSizeIterator<Item = String>) -> String {
    let more = entries.len().checked_sub(SPELLED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    entries.take(SPELLED).collect::<Vec<_>>().join(", ") + &more.unwrap_or_default()
}

/// `1 row`, `2 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `2 files (a.png, …)`, if there are any.
pub(crate) fn some_of(files: &[PathBuf], noun: &str) -> Option<String> {
    let more = if files.len() > 1 { ", …" } else { "" };
    Some(format!("{} ({}{more})", counted(files.len(), noun), files.first()?.display()))
}
