//! The conditions that a model takes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::Condition;

/// The most classes that a message spells out.
const SPELLED: usize = 20;

/// The conditions that a model takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Conditioning {
    /// None, or only such as the model itself knows.
    #[default]
    None,
    /// A [`Condition::Class`].
    Classes(Arc<Classes>),
    /// A [`Condition::Vector`], in the data's own units.
    Given(Arc<Given>),
}

/// A model's classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Classes {
    /// Their names.
    pub names: Vec<String>,
    /// Their frequencies, which sum to one.
    pub shares: Vec<f64>,
    /// Where "no class" stands among the network's embeddings, if the model has a density without a class.
    pub null: Option<usize>,
    /// Whether data may give a class by its place among the names, counted from 0.
    #[serde(default)]
    pub are_numbered: bool,
    /// The column of a table that held the labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
}

/// The columns on which a model is conditional.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Given {
    /// Their names, or their numbers in a table that had no header.
    pub columns: Vec<String>,
    /// Each one's mean in the training data.
    pub mean: Vec<f64>,
    /// Its standard deviation.
    pub std: Vec<f64>,
    /// Whether the model also has a density without them.
    pub is_optional: bool,
    /// Whether a value may be NaN, for a gap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_gaps: bool,
}

impl Classes {
    /// Classes of these names and weights, and a density without a class.
    pub fn new(weighted: impl IntoIterator<Item = (String, f64)>) -> Self {
        let (names, weights): (Vec<_>, Vec<f64>) = weighted.into_iter().unzip();
        let total: f64 = weights.iter().sum();
        let shares = weights.iter().map(|weight| weight / total).collect();
        Self { null: Some(names.len()), names, shares, are_numbered: false, column: None }
    }

    /// The class of this name: exactly, or else in any letter case and Unicode form, or else by its number.
    pub fn find(&self, name: &str) -> Option<u32> {
        let name = name.trim();
        let nearly = || {
            let folded = |name: &str| String::from_iter(name.to_lowercase().nfc());
            let lower = folded(name);
            let mut alike = (0..self.names.len()).filter(|&at| folded(&self.names[at]) == lower);
            alike.next().filter(|_| alike.next().is_none())
        };
        let numbered = || name.parse().ok().filter(|&number| self.are_numbered && number < self.names.len());
        self.names.iter().position(|known| known == name).or_else(nearly).or_else(numbered).map(|at| at as u32)
    }

    /// Why `name` is refused.
    pub fn unknown(&self, name: &str) -> String {
        let shown = Vec::from_iter(self.names.iter().take(SPELLED).map(|name| format!("`{}`", name.escape_debug())));
        let more =
            self.names.len().checked_sub(SPELLED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        format!(
            "the model has no class `{}`, only {}{}",
            name.escape_debug(),
            shown.join(", "),
            more.unwrap_or_default()
        )
    }
}

impl Given {
    /// Columns of these names, means and standard deviations, and a density without them.
    pub fn new(columns: Vec<String>, mean: Vec<f64>, std: Vec<f64>) -> Self {
        Self { columns, mean, std, is_optional: true, takes_gaps: false }
    }
}

impl From<Classes> for Conditioning {
    fn from(classes: Classes) -> Self {
        Self::Classes(classes.into())
    }
}

impl From<Given> for Conditioning {
    fn from(given: Given) -> Self {
        Self::Given(given.into())
    }
}

impl Conditioning {
    /// Whether there are none.
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// The classes, if the conditions are such.
    pub fn classes(&self) -> Option<&Classes> {
        if let Self::Classes(classes) = self { Some(classes) } else { None }
    }

    /// The given columns, if the conditions are such.
    pub fn given(&self) -> Option<&Given> {
        if let Self::Given(given) = self { Some(given) } else { None }
    }

    /// Whether the model has a density under this condition.
    pub fn takes(&self, condition: &Condition) -> bool {
        match (self, condition) {
            (Self::None, Condition::None) => true,
            (Self::Classes(classes), Condition::None) => classes.null.is_some(),
            (Self::Classes(classes), Condition::Class(class)) => (*class as usize) < classes.names.len(),
            (Self::Given(given), Condition::None) => given.is_optional,
            (Self::Given(given), Condition::Vector(values)) => {
                values.len() == given.columns.len()
                    && values.iter().all(|it| it.is_finite() || it.is_nan() && given.takes_gaps)
            }
            _ => false,
        }
    }

    /// The name of a condition's class, if it is one.
    pub fn name(&self, condition: &Condition) -> Option<&str> {
        let Condition::Class(class) = condition else { return None };
        self.classes()?.names.get(*class as usize).map(String::as_str)
    }

    /// Whether the lists agree in length and hold usable numbers, as those from a file may not.
    pub fn is_valid(&self) -> bool {
        let positive = |values: &[f64]| !values.is_empty() && values.iter().all(|it| it.is_finite() && *it > 0.0);
        match self {
            Self::None => true,
            Self::Classes(it) => {
                it.shares.len() == it.names.len() && positive(&it.shares) && it.null <= Some(it.names.len())
            }
            Self::Given(it) => [it.mean.len(), it.std.len()] == [it.columns.len(); 2] && positive(&it.std),
        }
    }
}

#[test]
fn a_class_is_found_only_where_that_is_unambiguous() {
    let mut classes = Classes::new(["a", "A", "Cat"].map(|name| (name.to_owned(), 1.0)));
    assert_eq!(["A", "a", " cat ", "2"].map(|name| classes.find(name)), [Some(1), Some(0), Some(2), None]);
    classes.are_numbered = true;
    assert_eq!(["2", "3"].map(|name| classes.find(name)), [Some(2), None]);
}

#[test]
fn a_class_is_found_however_its_accents_are_stored() {
    let classes = Classes::new(["cat", "e\u{301}meu"].map(|name| (name.to_string(), 1.0)));
    assert_eq!(["\u{c9}meu", "emeu"].map(|name| classes.find(name)), [Some(1), None]);
}
