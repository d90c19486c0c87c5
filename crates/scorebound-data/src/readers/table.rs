//! A parsed table as a source of items.

use super::{Raw, Reader, Values};
use crate::error::Result;
use crate::remarks::Remarks;
use crate::table::parse::Parsed;
use crate::tags::Tags;

impl Reader for Parsed {
    fn len(&self) -> usize {
        self.sheet.rows
    }

    fn levels(&self) -> Option<u32> {
        None
    }

    fn place(&self, row: usize) -> String {
        format!("{}, row {row}", self.sheet.place)
    }

    fn shape(&self, _row: usize) -> Result<Vec<usize>> {
        Ok(self.shape.clone())
    }

    fn read(&self, row: usize) -> Result<Raw> {
        Ok(Raw {
            shape: self.shape.clone(),
            values: Values::Floats(self.columns.iter().map(|column| column[row]).collect()),
        })
    }

    fn name(&self, row: usize) -> Result<Option<String>> {
        Ok(self.row_names.get(row).cloned())
    }

    fn is_array(&self) -> bool {
        true
    }

    fn remarks(&self) -> Remarks {
        self.remarks.clone()
    }

    fn tags(&self) -> Tags {
        self.tags.clone()
    }

    fn column_names(&self) -> &[String] {
        &self.names
    }

    fn table(&self, row: usize) -> Option<(&Parsed, usize)> {
        Some((self, row))
    }
}
