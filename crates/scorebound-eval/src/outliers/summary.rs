//! Each item's oddness, and how many are flagged.

use scorebound_data::Item;
use scorebound_table::Verdict;
use serde::{Deserialize, Serialize};

use crate::groups::grouped;
use crate::{Beyond, Estimate};

/// How odd one item is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OddRow {
    /// The item's place in its split.
    pub index: u64,
    /// Its file or row.
    pub name: String,
    /// A hash of its values.
    pub key: u64,
    /// Its label, if any was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Higher is odder. An item so far out that the model's numbers overflow has the largest `f64`.
    pub score: f64,
    /// The chance that an ordinary item is at least as odd.
    pub p_value: f64,
    /// Its ELBO, or for a row of a table its log-likelihood under the mixtures, in nats.
    #[serde(deserialize_with = "crate::estimate::null_as_nan")]
    pub log_likelihood: f64,
    /// Half the width of a 95% interval for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_likelihood_error: Option<f64>,
    /// How far it would still move past the ends of the range that are fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<Beyond>,
    /// Its local intrinsic dimension.
    #[serde(deserialize_with = "crate::estimate::null_as_nan")]
    pub dimension: f64,
    /// For a row of a table, its oddest cell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<OddCell>,
    /// For the oddest rows of a table, the name and the text of each cell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<[String; 2]>,
}

/// The cell of a row that the other cells explain least.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OddCell {
    /// Its column.
    pub column: String,
    /// What it holds.
    pub value: String,
    /// The median, or the likeliest category, given the other cells.
    pub expected: String,
}

impl OddCell {
    /// This cell.
    pub fn new(column: String, value: String, expected: String) -> Self {
        Self { column, value, expected }
    }
}

impl OddRow {
    /// A table's row, which has this verdict among the `ordinary` scores, in rising order.
    pub fn of_table(index: u64, item: &Item, verdict: &Verdict, cell: Option<OddCell>, ordinary: &[f64]) -> Self {
        let as_odd = ordinary.len() - ordinary.partition_point(|score| *score < verdict.score);
        Self {
            index,
            name: item.name.clone(),
            key: item.key(),
            label: item.label.clone(),
            score: verdict.score,
            p_value: (1 + as_odd) as f64 / (1 + ordinary.len()) as f64,
            log_likelihood: verdict.log_likelihood,
            log_likelihood_error: Some(1.96 * verdict.stderr),
            beyond: None,
            dimension: verdict.dimension,
            cell,
            written: Vec::new(),
        }
    }

    /// Whether the model's numbers overflowed, so that the item has no ELBO and no dimension.
    pub fn has_overflowed(&self) -> bool {
        self.score == f64::MAX
    }
}

/// Counts and means over items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outliers {
    /// The class or subfolder, if these are of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The number of items.
    pub samples: usize,
    /// Those whose p-value is at most the level.
    pub flagged: usize,
    /// The most that would be on average, if all were ordinary.
    pub expected: f64,
    /// The ELBO, in nats.
    pub log_likelihood: Estimate,
    /// The local intrinsic dimension.
    pub dimension: Estimate,
    /// The same for each class or subfolder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Outliers>,
}

impl Outliers {
    /// The summary of these rows, of which those with a p-value of at most `level` are flagged.
    pub fn of(rows: &[OddRow], level: f64) -> Self {
        let whole = |name, rows: Vec<&OddRow>| Self {
            name,
            samples: rows.len(),
            flagged: rows.iter().filter(|row| row.p_value <= level).count(),
            expected: level * rows.len() as f64,
            log_likelihood: Estimate::of(rows.iter().filter(|row| !row.has_overflowed()).map(|row| row.log_likelihood)),
            dimension: Estimate::of(rows.iter().filter(|row| !row.has_overflowed()).map(|row| row.dimension)),
            groups: Vec::new(),
        };
        let groups = grouped(rows, |row| (row.label.as_deref(), &row.name)).into_iter();
        Self {
            groups: groups.map(|(name, rows)| whole(Some(name), rows)).collect(),
            ..whole(None, rows.iter().collect())
        }
    }
}
