//! How a column's values are written.

use serde::{Deserialize, Serialize};

use super::dates;

/// The value of a text cell that is none of the names that a model knows.
pub const UNSEEN: f64 = -1.0;

/// How a column's values are written. Every value is held as a number, and a gap as NaN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "as", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Spelling {
    /// As numbers.
    Number {
        /// The fewest digits after the decimal mark.
        #[serde(default)]
        decimals: usize,
        /// A currency's sign before the digits.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        prefix: String,
        /// A currency's sign or a percent sign after them.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        suffix: String,
    },
    /// As dates or times. The value is the seconds since 1970 began.
    Date {
        /// The pattern, in the letters of `strftime`.
        pattern: String,
    },
    /// As names. The value is a name's place among these, or [`UNSEEN`].
    Text {
        /// The names.
        names: Vec<String>,
    },
}

impl Default for Spelling {
    fn default() -> Self {
        Self::Number { decimals: 0, prefix: String::new(), suffix: String::new() }
    }
}

impl Spelling {
    /// A number in at most six significant digits, for people to read.
    pub fn shortened(&self, value: f64) -> f64 {
        let is_long = matches!(self, Self::Number { .. }) && value.fract() != 0.0 && value.abs() < 1e5;
        if is_long { format!("{value:.5e}").parse().unwrap_or(value) } else { value }
    }

    /// A value as a cell, which for a gap is empty.
    pub fn write(&self, value: f64) -> String {
        match self {
            _ if !value.is_finite() => String::new(),
            Self::Number { decimals, prefix, suffix } => {
                let mut digits = (value + 0.0).to_string();
                if value != 0.0 && !(1e-9..1e21).contains(&value.abs()) {
                    digits = format!("{value:e}");
                } else if digits.split_once('.').map_or(0, |(_, fraction)| fraction.len()) < *decimals {
                    digits = format!("{:.decimals$}", value + 0.0);
                }
                format!("{prefix}{digits}{suffix}")
            }
            Self::Date { pattern } => dates::write(value, pattern),
            Self::Text { names } => names.get(value as usize).filter(|_| value >= 0.0).cloned().unwrap_or_default(),
        }
    }
}

/// One column that was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its name, which is empty in a table without a header.
    pub name: String,
    /// Its place among the table's columns.
    pub position: usize,
    /// How its values are written.
    pub spelling: Spelling,
    /// Whether the user said that it is categorical, or that it is numeric.
    #[serde(skip)]
    pub(crate) is_categorical: Option<bool>,
}

impl Field {
    /// A column of this name at this place.
    pub fn new(name: String, position: usize, spelling: Spelling) -> Self {
        Self { name, position, spelling, is_categorical: None }
    }
}

/// The columns of a model's table, by which another table is read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Layout {
    /// The modelled columns, and then the others that are read.
    pub fields: Vec<Field>,
    /// How many are modelled.
    pub modelled: usize,
    /// The columns that were taken for IDs or free text.
    pub ids: Vec<Field>,
}
