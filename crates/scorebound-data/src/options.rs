//! How a source is to be read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::split::HoldOut;
use crate::table::Layout;

/// The shape and the columns in which [`Data::open`](crate::Data::open) delivers items.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The shape that a model needs, `[D]` or `[C, H, W]`. `None` takes it from the data.
    pub shape: Option<Vec<usize>>,
    /// Scale images of another size to cover `shape`, and keep the centre.
    pub resize: bool,
    /// With no `shape`, scale and crop images to a square of this side.
    pub side: Option<usize>,
    /// The columns of a table to read.
    pub columns: Columns,
    /// The names of a model's columns. A table that has them all gives just those, in this order.
    pub model_columns: Vec<String>,
    /// The choice that the model was trained with, for a table that is wider than the model.
    pub trained_columns: Columns,
    /// Where the items' labels are, if they are to be read.
    pub labels: Option<Labels>,
    /// A model's classes. If they are numbers, labels stay numbers where the format also has names for them; and a
    /// lone folder's name is a label only if it is one of these.
    pub model_classes: Vec<String>,
    /// The column that held a model's labels, where [`Labels::Auto`] looks first.
    pub trained_labels: Option<String>,
    /// The columns of a table that are each row's condition, and are not modelled.
    pub given: Vec<String>,
    /// What a table's cells may be.
    pub reading: Reading,
    /// Read those of the model's columns that a table lacks as gaps.
    pub may_lack: bool,
    /// Which items a source without splits of its own holds out.
    pub hold_out: HoldOut,
}

impl OpenOptions {
    /// The columns that a model took for IDs.
    pub(crate) fn known_ids(&self) -> impl Iterator<Item = &String> {
        let layout = if let Reading::Known(layout) = &self.reading { Some(layout) } else { None };
        layout.into_iter().flat_map(|layout| &layout.ids).map(|field| &field.name)
    }
}

/// What a table's cells may be.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Reading {
    /// Finite numbers only.
    #[default]
    Numbers,
    /// Numbers, words, dates and gaps. Each column's [`Spelling`](crate::Spelling) is found from its cells, and
    /// columns of IDs are left out.
    Inferred,
    /// What a model's columns held.
    Known(Arc<Layout>),
}

/// Where labels are.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Labels {
    /// Where the format has them, if it has any.
    Auto,
    /// In the column of a table, or the array of an `.npz`, of this name.
    Named(String),
    /// In an IDX or `.npy` file with one for each item, or a text file of those or of names and labels.
    File(PathBuf),
}

impl Labels {
    /// `auto`, `none`, a file, or else a name.
    pub fn parse(text: &str) -> Option<Self> {
        let is_file = Path::new(text).is_file()
            || [".csv", ".tsv", ".txt", ".npy", ".gz", "-ubyte"].iter().any(|end| text.ends_with(end));
        match text {
            "none" => None,
            "auto" => Some(Self::Auto),
            _ if is_file => Some(Self::File(text.into())),
            _ => Some(Self::Named(text.into())),
        }
    }
}

/// A choice among a table's columns. Each is given by its name, in any letter case, or else by its
/// number, counted from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Columns {
    /// The columns to model, in this order. None means all.
    pub keep: Vec<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// The column that names each row, and is not modelled.
    pub id: Option<String>,
    /// Columns whose values are categories, whatever they look like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categorical: Vec<String>,
    /// Columns whose values are numbers with a density, whatever they look like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub numeric: Vec<String>,
    /// What marks a gap, besides the usual spellings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

impl Columns {
    /// Whether nothing is chosen.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
