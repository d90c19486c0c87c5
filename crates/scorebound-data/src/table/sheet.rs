//! A table's cells as they are written.

use std::borrow::Cow;

use crate::columns::{Heading, describe};
use crate::remarks::Remarks;

/// The cells of one column.
#[derive(Clone, Debug)]
pub(crate) enum Cells {
    /// NaN is an empty cell.
    Numbers(Vec<f64>),
    /// The cells end to end, and where each one ends.
    Text(String, Vec<usize>),
    /// Bytes or records, which are not kept.
    Opaque,
    /// A column that cannot be used, and why.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    Faulty(String),
}

impl Default for Cells {
    fn default() -> Self {
        Self::Numbers(Vec::new())
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Text(_, ends) => ends.len(),
            Self::Opaque | Self::Faulty(_) => 0,
        }
    }

    pub fn push_number(&mut self, value: f64) {
        match self {
            Self::Numbers(values) => values.push(value),
            _ => self.push_text(&written(value)),
        }
    }

    /// A whole number that a float would round stays text, since it may be an ID.
    pub fn push_integer(&mut self, value: i128) {
        if value.unsigned_abs() < 1 << 53 { self.push_number(value as f64) } else { self.push_text(&value.to_string()) }
    }

    pub fn push_text(&mut self, cell: &str) {
        if let Self::Numbers(values) = self {
            let earlier = std::mem::take(values);
            *self = Self::Text(String::new(), Vec::new());
            earlier.into_iter().for_each(|value| self.push_number(value));
        }
        if let Self::Text(text, ends) = self {
            text.push_str(cell.trim());
            ends.push(text.len());
        }
    }

    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Numbers(values) => written(values[row]).into(),
            Self::Text(text, ends) => text[row.checked_sub(1).map_or(0, |above| ends[above])..ends[row]].into(),
            Self::Opaque | Self::Faulty(_) => "".into(),
        }
    }
}

fn written(value: f64) -> String {
    if value.is_nan() { String::new() } else { value.to_string() }
}

/// All columns of a table.
#[derive(Clone, Default)]
pub(crate) struct Sheet {
    pub place: String,
    /// Empty where a column has none.
    pub names: Vec<String>,
    pub columns: Vec<Cells>,
    pub rows: usize,
    /// The columns that are a data frame's index.
    pub index: Vec<usize>,
    /// Each row's name, where the format keeps those beside the columns.
    pub row_names: Vec<String>,
    /// Each row's line in a text file or a spreadsheet.
    pub lines: Vec<usize>,
    /// Whether semicolons separate the cells, as they do where a comma marks decimals.
    pub has_semicolons: bool,
    /// The names that the format has for the numbers in a column of labels, by that column's name.
    pub class_names: Vec<(String, Vec<String>)>,
    /// Each column of lists, and the columns that hold its elements.
    pub lists: Vec<(String, Vec<String>)>,
    pub remarks: Remarks,
}

impl Sheet {
    pub fn heading(&self) -> Heading<'_> {
        Heading::new(&self.place, &self.names, self.index.clone())
    }

    /// How a message names a cell.
    pub fn cell_place(&self, row: usize, at: usize) -> String {
        let row = match (self.lines.get(row), self.row_names.get(row)) {
            (Some(line), _) => format!("line {line}"),
            (_, Some(name)) => format!("row {name}"),
            _ => format!("row {row}"),
        };
        format!("{row}, {}", describe(&self.names, at))
    }

    /// These names of columns, with each column of lists replaced by its elements.
    pub fn expanded(&self, names: &[String]) -> Vec<String> {
        let elements = |name: &String| self.lists.iter().find(|(list, _)| list == name).map(|(_, all)| all.clone());
        names.iter().flat_map(|name| elements(name).unwrap_or_else(|| vec![name.clone()])).collect()
    }
}
