//! A table that a program holds, such as a data frame.

use std::fmt;
use std::sync::Arc;

use crate::error::{DataError, Result};
use crate::options::OpenOptions;
use crate::table::parse::{Parsed, parse};
use crate::table::{self, Sheet};

pub(crate) const PLACE: &str = "the data frame";

/// The cells of one column of a [`Frame`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cells {
    /// Numbers. NaN is a missing one.
    Floats(Vec<f64>),
    /// Whole numbers, which as IDs keep every digit.
    Integers(Vec<i64>),
    /// Anything else, which is read as the cells of a CSV file are.
    Text(Vec<String>),
}

/// Named columns of one length, with a name for each row. Clones share them.
#[derive(Clone)]
pub struct Frame(Arc<Sheet>);

impl Frame {
    /// `index` names the rows, unless a column is chosen to.
    pub fn new(index: Vec<String>, columns: Vec<(String, Cells)>) -> Result<Self> {
        let mut sheet = Sheet { place: PLACE.into(), rows: index.len(), row_names: index, ..Sheet::default() };
        for (name, cells) in columns {
            let mut column = table::Cells::default();
            match cells {
                Cells::Floats(cells) => column = table::Cells::Numbers(cells),
                Cells::Integers(cells) => cells.into_iter().for_each(|cell| column.push_integer(cell.into())),
                Cells::Text(cells) => cells.iter().for_each(|cell| column.push_text(cell)),
            }
            if column.len() != sheet.rows {
                return Err(DataError::invalid(PLACE, "it needs a cell for each row in every column"));
            }
            sheet.names.push(name);
            sheet.columns.push(column);
        }
        if sheet.rows == 0 {
            return Err(DataError::invalid(PLACE, "it needs at least one row"));
        }
        Ok(Self(sheet.into()))
    }

    pub(crate) fn read(&self, options: &OpenOptions) -> Result<Parsed> {
        parse(self.0.clone(), options)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("rows", &self.0.rows).field("columns", &self.0.names).finish()
    }
}
