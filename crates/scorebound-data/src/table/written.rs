//! What data says of the table that it was read from.

use super::parse::Parsed;
use super::{Field, Layout, Spelling};
use crate::columns::quoted;
use crate::data::Data;
use crate::options::{OpenOptions, Reading};

impl Data {
    pub(crate) fn table(&self, index: usize) -> Option<(&Parsed, usize)> {
        self.source.table(self.source_index(index))
    }

    /// The modelled columns, and then the given ones. Those of an array are numbers without names.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = self.source.table(0).map(|(table, _)| table.fields.clone()).unwrap_or_default();
        let width = self.shape().iter().product::<usize>() + self.given_columns().len();
        fields.extend((fields.len()..width).map(|at| Field::new(String::new(), at, Spelling::default())));
        fields
    }

    /// Sets the options that read another table as this one was read.
    pub fn prepare_like(&self, options: &mut OpenOptions) {
        let ids = self.source.table(0).map(|(table, _)| table.ids.clone()).unwrap_or_default();
        options.reading = Reading::Known(Layout { fields: self.fields(), modelled: self.shape()[0], ids }.into());
        (options.shape, options.model_columns) = (Some(self.shape().into()), self.column_names().into());
    }

    /// The place of the column of labels among the table's columns.
    pub fn label_position(&self) -> Option<usize> {
        self.source.table(0)?.0.label
    }

    /// The table's columns that were not read, in words, if there are any.
    pub fn unread(&self) -> Option<String> {
        Some(&self.source.table(0)?.0.unread).filter(|names| !names.is_empty()).map(|names| quoted(names))
    }

    /// The names of all of the table's columns, whether they were read or not, and of the model's that it lacks.
    pub fn header(&self) -> Option<&[String]> {
        Some(&self.source.table(0)?.0.sheet.names)
    }

    /// An item's cell in the column at this place of the [header](Self::header), as it is written, if that was kept.
    pub fn written(&self, index: usize, position: usize) -> Option<String> {
        let (table, row) = self.table(index)?;
        let cells = table.sheet.columns.get(position).filter(|cells| cells.len() > row)?;
        Some(cells.text(row).into_owned())
    }
}
