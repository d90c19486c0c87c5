//! What a result holds, and how it is stored and shown. Nothing here knows any job: each says what its own result is
//! by implementing [`Finding`].

mod about;
mod ends;
mod file;
mod finding;
mod gallery;
mod header;
mod journal;
mod migration;
mod outcome;
mod output;
mod show;
mod warnings;

pub use about::{About, DataInfo, ModelInfo, Shard, of_both};
pub use file::{Finished, ResultFile, ResultKind};
pub use finding::{Extreme, Finding, Intervals, LISTED, Row, View, estimates, intervals_of, lowest, outward, strip};
pub use header::{Header, RESULT};
pub use journal::{JOURNAL, JOURNAL_VALUES, Journal};
pub use output::{Output, stored_seed, write_plots};
pub use warnings::{poor_prior, too_few_steps, unsolved_among};
