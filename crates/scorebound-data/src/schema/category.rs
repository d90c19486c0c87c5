//! A column of categories.

use serde::{Deserialize, Serialize};

use super::coding::{Code, Coding, log_rule};
use crate::table::Spelling;

/// The categories that a description names.
const NAMED: usize = 5;

/// A column of categories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Category {
    /// The values that the training rows had, in rising order.
    values: Vec<f64>,
    /// How many rows had each.
    counts: Vec<usize>,
}

impl Category {
    /// That of values in rising order.
    pub(super) fn fit(sorted: &[f64]) -> Self {
        let (values, counts) = sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).unzip();
        Self { values, counts }
    }

    /// The value of each category.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The share of the training rows that had each.
    pub fn shares(&self) -> Vec<f64> {
        let rows = self.rows() as f64;
        self.counts.iter().map(|&count| count as f64 / rows).collect()
    }

    /// The log-probability that a row has a category that training saw, or that it has another.
    pub fn log_seen(&self, is_seen: bool) -> f64 {
        // Good's (1953) estimate: a new category is about as likely as one that was seen once.
        let lone = self.counts.iter().filter(|count| **count == 1).count();
        log_rule(is_seen, self.rows() / (1 + 2 * lone))
    }

    fn rows(&self) -> usize {
        self.counts.iter().sum()
    }
}

impl Coding for Category {
    fn encode(&self, value: f64) -> Code {
        self.values.binary_search_by(|known| known.total_cmp(&(value + 0.0))).map_or(Code::Nothing, Code::Level)
    }

    fn decode(&self, code: Code) -> f64 {
        if let Code::Level(level) = code { self.values[level] } else { f64::NAN }
    }

    fn log_share(&self, value: f64) -> f64 {
        match self.encode(value) {
            Code::Level(level) => self.log_seen(true) + (self.counts[level] as f64 / self.rows() as f64).ln(),
            _ => self.log_seen(false),
        }
    }

    fn describe(&self, spelling: &Spelling) -> String {
        let named = Vec::from_iter(self.values.iter().take(NAMED).map(|&value| spelling.write(value))).join(", ");
        if self.values.len() > NAMED { format!("{named} and {} more", self.values.len() - NAMED) } else { named }
    }

    fn is_valid(&self) -> bool {
        !self.values.is_empty() && self.values.len() == self.counts.len() && !self.counts.contains(&0)
    }
}
