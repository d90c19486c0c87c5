//! What a job says of its own result. Its file, its merging, its printing and its section of the report follow.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;

use scorebound_eval::{Beyond, Estimate, Interval, Solve};
use scorebound_files::Folder;
use scorebound_report::{Cell, Figure, PerSample, Table};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::About;
use crate::error::{Error, Result};

/// The items in each of a report's lists.
pub const LISTED: usize = 8;

/// The 95% interval of each mean, by its key, or by its path of keys and places.
pub type Intervals = BTreeMap<String, Interval>;

/// One sample's or item's part of a result.
pub trait Row: Clone + Debug + Send + Sync + Serialize + DeserializeOwned + 'static {
    /// Whether the result has rows at all.
    const EXISTS: bool = true;

    /// The sample's index, or the item's place.
    fn index(&self) -> u64;

    /// How the ODE's solver fared. The result warns of rows that missed their accuracy.
    fn solve(&self) -> Option<Solve> {
        None
    }

    /// How far the density would move past the ends of the range of λ. The result has a note if that is far.
    fn beyond(&self) -> Option<Beyond> {
        None
    }
}

/// For a result without rows.
impl Row for () {
    const EXISTS: bool = false;

    fn index(&self) -> u64 {
        0
    }
}

/// The rest of a summary's result.
pub struct View<'a, S: Finding> {
    pub about: &'a About,
    pub settings: &'a S::Settings,
    pub rows: &'a [S::Row],
}

/// An item at one end of a result, and in words what puts it there.
pub struct Extreme {
    pub index: u64,
    pub name: String,
    pub value: String,
}

/// The summary of one kind of result. Its fields are the result's keys.
#[allow(unused_variables)]
pub trait Finding: Clone + Debug + Send + Sync + Serialize + DeserializeOwned + 'static {
    /// The `kind` in its file.
    const KIND: &str;
    /// Those of the recorded settings that showing or merging the result needs.
    type Settings: Debug + Send + Sync + DeserializeOwned;
    /// What `per_sample` lists, or `()`.
    type Row: Row;

    /// What it is, after the model's name.
    fn title(&self, view: &View<Self>) -> String;

    /// What is printed.
    fn tables(&self, view: &View<Self>) -> Vec<Table>;

    /// Further tables, which only a verbose printing and the report have.
    fn details(&self, view: &View<Self>) -> Vec<Table> {
        Vec::new()
    }

    /// Its plots. Empty ones are left out.
    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        Vec::new()
    }

    /// Row `at` of the per-sample table.
    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        Vec::new()
    }

    /// The items that a report lists with their pictures, each list under its heading.
    fn extremes(&self, view: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        Vec::new()
    }

    /// By default, those of the summary's own estimates, as means over the rows.
    fn intervals(&self, view: &View<Self>) -> Intervals {
        intervals_of("", estimates(self), view.rows.len())
    }

    /// The answer, in a sentence or two. One that rests on the intervals starts with `opening`.
    fn conclusion(&self, view: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        None
    }

    /// Reasons not to trust it, besides those that any result may have.
    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        Vec::new()
    }

    /// Whether a schedule chose where the noise starts, so that too little of it is no fault.
    fn follows_schedule(view: &View<Self>) -> bool {
        false
    }

    /// Whether it is of a model, and so has a range of λ.
    fn is_of_model(view: &View<Self>) -> bool {
        true
    }

    /// Removes from the JSON that is printed what only the file should hold.
    fn abridge(view: &View<Self>, printed: &mut Value) {}

    /// Whether a shard holds just the samples of this range.
    fn covers(&self, rows: &[Self::Row], range: Range<u64>) -> bool {
        rows.chunk_by(|a, b| a.index() == b.index()).map(|rows| rows[0].index()).eq(range)
    }

    /// The summary of a whole result from those of its shards, of which there is at least one. `view` has all rows.
    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Err(Error::Results(format!("a result of kind {} has no shards", Self::KIND)))
    }

    /// Fills in what the file does not hold, once that has been read from `folder`.
    fn restore(&mut self, rows: &[Self::Row], folder: &Path) {}

    /// Writes the files that go with the result, and returns their names.
    fn write_files(&self, view: &View<Self>, folder: &Folder) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The table that [`Self::cells`] makes.
    fn per_sample_table<'a>(&'a self, view: View<'a, Self>) -> PerSample<'a> {
        PerSample::new(view.rows.len(), move |at| self.cells(&view, at))
    }
}

/// The estimates among the fields of `summary`, by their keys.
pub fn estimates(summary: impl Serialize) -> Vec<(String, Estimate)> {
    let Value::Object(fields) = json!(summary) else { return Vec::new() };
    let objects = fields.into_iter().filter(|(_, value)| value.is_object());
    objects.filter_map(|(key, value)| Some((key, Estimate::deserialize(value).ok()?))).collect()
}

/// The intervals of means of `count` values, with `prefix` before their keys.
pub fn intervals_of(prefix: &str, estimates: Vec<(String, Estimate)>, count: usize) -> Intervals {
    let interval = |(key, estimate): (String, Estimate)| Some((format!("{prefix}{key}"), estimate.interval(count)?));
    estimates.into_iter().filter_map(interval).collect()
}

/// An end of an interval in two or three digits, by `f64::floor` for the lower end and `f64::ceil` for the upper.
pub fn outward(end: f64, round: fn(f64) -> f64) -> String {
    let decimals = if end.is_normal() { (1.0 - (end.abs() / 2.0).log10().floor()).clamp(0.0, 12.0) } else { 0.0 };
    let unit = 10f64.powf(decimals);
    format!("{:.*}", decimals as usize, round(end * unit) / unit)
}

/// The `count` rows with the lowest values, of which NaN is the lowest.
pub fn lowest<R>(rows: &[R], count: usize, value: impl Fn(&R) -> f64) -> impl Iterator<Item = &R> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| value(a).max(f64::MIN).total_cmp(&value(b).max(f64::MIN)));
    rows.into_iter().take(count)
}

/// Removes these keys from JSON, at any depth.
pub fn strip(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(fields) => fields.retain(|key, value| {
            strip(value, keys);
            !keys.contains(&key.as_str())
        }),
        Value::Array(values) => values.iter_mut().for_each(|value| strip(value, keys)),
        _ => {}
    }
}
