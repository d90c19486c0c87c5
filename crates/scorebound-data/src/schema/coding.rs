//! What each kind of column does.

use super::normal;
use crate::table::Spelling;

/// What a model sees of a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    /// The values of the model's x that stand for it.
    Span(Span),
    /// The place of its category.
    Level(usize),
    /// Nothing: the cell is empty or new, or follows from the schema.
    Nothing,
}

/// An interval of x. For a number that has a density, it is one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Span {
    /// One point.
    pub fn point(x: f64) -> Self {
        Self { low: x, high: x }
    }

    /// The point below which this share of the standard normal's probability within the interval lies. A gap stays NaN.
    pub fn at(self, share: f64) -> f64 {
        let Self { low, high } = self;
        if high - low < 0.02 || low.is_nan() {
            low + share * (high - low)
        } else if low > 0.0 {
            -Self { low: -high, high: -low }.at(1.0 - share)
        } else {
            normal::quantile(normal::below(low) + share * normal::between(low, high)).clamp(low, high)
        }
    }
}

/// A kind of column. A new kind is a file that implements this, and a variant of [`Kind`](super::Kind).
pub trait Coding {
    /// What the model sees of a value that is no gap.
    fn encode(&self, value: f64) -> Code;

    /// The value that a code stands for, or NaN.
    fn decode(&self, code: Code) -> f64;

    /// The column's share of a row's log-likelihood if the columns are independent, in nats: the log of a discrete
    /// value's probability, or of another's density in the data's units.
    fn log_share(&self, value: f64) -> f64;

    /// Its values, in a few words.
    fn describe(&self, spelling: &Spelling) -> String;

    /// Whether its numbers are usable, as those from a file may not be.
    fn is_valid(&self) -> bool;
}

/// The log-probability that a rule which held in this many rows holds, or fails, in the next.
pub(super) fn log_rule(holds: bool, rows: usize) -> f64 {
    let failure = 0.5 / (rows as f64 + 1.0);
    if holds { (-failure).ln_1p() } else { failure.ln() }
}
