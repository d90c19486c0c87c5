//! A table that a program holds, such as a data frame.

use std::sync::Arc;

use super::array::Array;
use super::table::Table;
use crate::columns::Heading;
use crate::error::{DataError, Result};
use crate::options::OpenOptions;
use crate::tags;

pub(crate) const PLACE: &str = "the data frame";

/// The cells of one column of a [`Frame`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cells {
    /// Numbers. NaN is a missing one.
    Floats(Vec<f64>),
    /// Whole numbers, which as IDs keep every digit.
    Integers(Vec<i64>),
    /// Anything else. Such a column can name the rows, label them, or be left out.
    Text(Vec<String>),
}

impl Cells {
    fn len(&self) -> usize {
        match self {
            Self::Floats(cells) => cells.len(),
            Self::Integers(cells) => cells.len(),
            Self::Text(cells) => cells.len(),
        }
    }

    fn text(&self, row: usize) -> String {
        match self {
            Self::Floats(cells) => cells[row].to_string(),
            Self::Integers(cells) => cells[row].to_string(),
            Self::Text(cells) => cells[row].clone(),
        }
    }

    fn number(&self, row: usize) -> std::result::Result<f64, String> {
        match self {
            Self::Floats(cells) if cells[row].is_finite() => Ok(cells[row]),
            Self::Floats(cells) => Err(format!("{} is not a finite number; fill it in or remove the row", cells[row])),
            Self::Integers(cells) => Ok(cells[row] as f64),
            Self::Text(cells) => Err(format!(
                "`{}` is not a number; leave the column out with ‘drop’, or name it with ‘id’",
                cells[row].escape_debug()
            )),
        }
    }
}

/// Named columns of one length, with a name for each row. Clones share them.
#[derive(Clone, Debug)]
pub struct Frame {
    index: Arc<[String]>,
    names: Vec<String>,
    columns: Arc<[Cells]>,
}

impl Frame {
    /// `index` names the rows, unless a column is chosen to.
    pub fn new(index: Vec<String>, columns: Vec<(String, Cells)>) -> Result<Self> {
        if index.is_empty() || columns.iter().any(|(_, cells)| cells.len() != index.len()) {
            return Err(DataError::invalid(PLACE, "it needs at least one row, and a cell for each in every column"));
        }
        let (names, columns): (_, Vec<_>) = columns.into_iter().unzip();
        Ok(Self { index: index.into(), names, columns: columns.into() })
    }

    pub(crate) fn read(&self, options: &OpenOptions) -> Result<Array> {
        let heading = Heading { place: PLACE, names: &self.names, index: Vec::new() };
        let (picked, mut table) = (heading.pick(options)?, Table::default());
        table.begin(&heading, &picked)?;
        for (row, label) in self.index.iter().enumerate() {
            for (count, &at) in picked.numbers().enumerate() {
                let refuse =
                    |problem| DataError::invalid(format!("{PLACE}, row {label}, {}", heading.describe(at)), problem);
                table.push(PLACE, self.columns[at].number(row).map_err(refuse)?, count >= picked.values.len())?;
            }
            table.labels.extend(picked.label.map(|at| tags::label(&self.columns[at].text(row))));
            table.ids.push(picked.id.map_or_else(|| label.clone(), |at| self.columns[at].text(row)));
        }
        table.finish(PLACE.into(), options)
    }
}
