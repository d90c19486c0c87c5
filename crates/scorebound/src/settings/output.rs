//! Where a job's result goes, and how much of the work it does.

use super::{Kind, Setting, Settings, Value};
use crate::Shard;
use crate::error::{Result, only_with, refusal};

impl Setting for Shard {
    const KIND: Kind = Kind::Text;

    fn from_value(value: Value) -> Result<Self> {
        value.into_text()?.parse().map_err(refusal)
    }
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Output")]
pub struct Out {
    /// Save the result in this folder, with its per-sample values and plots.
    #[setting(value = "DIR")]
    pub out: Option<std::path::PathBuf>,
    /// Replace a different result in that folder. Files that scorebound did not write are never replaced.
    pub overwrite: bool,
}

/// For a job with one row for each sample or item. With a folder, a run that was stopped goes on where it was.
#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Output")]
pub struct Rows {
    #[setting(group)]
    pub out: crate::settings::Out,
    /// Write one CSV row for each sample or item.
    #[setting(value = "FILE.csv")]
    pub per_sample: Option<std::path::PathBuf>,
    /// Do only part I of N, such as 2/8, for `merge` to join.
    #[setting(value = "I/N")]
    pub shard: Option<crate::Shard>,
}

impl Rows {
    /// The shard as a part of `total` samples.
    pub fn shard_of(&self, total: u64) -> Result<Option<Shard>> {
        let Some(shard) = self.shard else { return Ok(None) };
        if !(1..=shard.count).contains(&shard.index) {
            Err(refusal("a ‘shard’ is I/N, with I from 1 to N"))
        } else if u64::from(shard.count) > total {
            Err(refusal(format!("there are more shards than the {total} samples")))
        } else {
            Ok(Some(Shard { total, ..shard }))
        }
    }
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group)]
pub struct Target {
    /// Stop once the standard error of R^U, or of the data's ODE likelihood, is this many nats.
    ///
    /// For an estimator of your own, it is the standard error of the first column.
    #[setting(value = "NATS")]
    pub target_stderr: Option<f64>,
}

impl Target {
    pub fn resolve(&self, rows: &Rows) -> Result<Option<f64>> {
        if self.target_stderr.is_some_and(|target| target.is_nan() || target <= 0.0) {
            return Err(refusal("‘target_stderr’ must be positive"));
        }
        let is_sharded = self.target_stderr.is_some() && rows.shard.is_some();
        only_with("a whole evaluation, not a ‘shard’", "target_stderr", is_sharded).map(|()| self.target_stderr)
    }

    /// How many of the model's own samples are drawn, at most.
    pub fn samples(&self, given: Option<u64>, usual: u64) -> u64 {
        given.unwrap_or(if self.target_stderr.is_some() { 1 << 16 } else { usual })
    }
}
