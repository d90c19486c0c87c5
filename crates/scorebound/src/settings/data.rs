//! Which items and columns of its data a job reads.

use scorebound_data::Columns;

use super::{Choice, Settings};

impl Choice for scorebound_data::Split {}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Data")]
pub struct Selection {
    /// The part of the data to use. For files the default is the test split, if they have one or the model was trained on
    /// them. Otherwise it is all.
    pub split: Option<scorebound_data::Split>,
    /// Use only this many items.
    #[setting(most = 1 << 40)]
    pub limit: Option<usize>,
    /// Scale images of another size to cover the model's, and keep the centre.
    pub resize: bool,
    /// Where the items' labels are, or `none`. The default is `auto` for a model that takes a class. For any other model,
    /// labels only group the items.
    #[setting(value = "auto|COLUMN|FILE")]
    pub labels: Option<String>,
    #[setting(group)]
    pub table: crate::settings::ColumnChoice,
}

#[derive(Clone, Debug, Default, Settings, serde::Serialize)]
#[setting(group, heading = "Tables")]
pub struct ColumnChoice {
    /// Read only these columns, by name or by number from 1. A model remembers its own.
    pub columns: Option<Vec<String>>,
    /// Leave these columns out.
    pub drop: Option<Vec<String>>,
    /// The column that names each row, and is not modelled. A model remembers its own.
    #[setting(value = "COLUMN")]
    pub id: Option<String>,
    /// Take the values of these columns for categories, whatever they look like.
    pub categorical: Option<Vec<String>>,
    /// Take the values of these columns for numbers that have a density, and not for counts, dates, IDs or derived values.
    pub numeric: Option<Vec<String>>,
    /// What marks a gap, such as -999, besides an empty cell and the usual spellings. A model remembers its own.
    #[setting(value = "VALUES")]
    pub missing: Option<Vec<String>>,
}

impl ColumnChoice {
    pub fn resolve(&self) -> Columns {
        let mut columns = Columns::default();
        columns.keep = self.columns.clone().unwrap_or_default();
        columns.drop = self.drop.clone().unwrap_or_default();
        columns.id.clone_from(&self.id);
        columns.categorical = self.categorical.clone().unwrap_or_default();
        columns.numeric = self.numeric.clone().unwrap_or_default();
        columns.missing = self.missing.clone().unwrap_or_default();
        columns
    }
}
