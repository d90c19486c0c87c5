//! Collects the numbers of a table, whatever its format.

use std::collections::HashSet;

use super::array::{Array, Element, Kind};
use super::axes::Layout;
use crate::columns::{Heading, Picked, is_same};
use crate::error::{DataError, Result};
use crate::limits::{check_bytes, check_item};
use crate::options::OpenOptions;
use crate::remarks::Remarks;
use crate::tags::Tags;

#[derive(Default)]
pub(super) struct Table {
    /// One for each column that is read, empty where it has none.
    pub names: Vec<String>,
    /// One for each row, or none.
    pub ids: Vec<String>,
    /// The same.
    pub labels: Vec<Option<String>>,
    pub class_names: Vec<String>,
    label_column: Option<String>,
    given_columns: Vec<String>,
    given: Vec<f64>,
    pub remarks: Remarks,
    bytes: Vec<u8>,
}

impl Table {
    /// Begins the rows of a file.
    pub fn begin(&mut self, heading: &Heading, picked: &Picked) -> Result<()> {
        check_item(heading.place, &[picked.values.len()])?;
        let names: Vec<String> = picked.values.iter().map(|&at| heading.names[at].clone()).collect();
        if self.names.is_empty() {
            self.names = names;
            self.label_column = picked.label.map(|at| heading.name_or_number(at));
            self.given_columns = picked.given.iter().map(|&at| heading.name_or_number(at)).collect();
        } else if !names.iter().zip(&self.names).all(|(name, first)| is_same(name, first)) {
            return Err(DataError::mismatch(heading.place, "its columns are not those of the files before it"));
        }
        self.remarks.add(picked.remarks.clone());
        Ok(())
    }

    pub fn warn_of_splits(&mut self, column: &str) {
        let warning = format!(
            "The splits that {column} names are not used to hold rows out. Save each split as a file of its own."
        );
        self.remarks.add(Remarks { warnings: vec![warning], ..Remarks::default() });
    }

    pub fn push(&mut self, place: &str, value: f64, is_given: bool) -> Result<()> {
        if is_given {
            self.given.push(value)
        } else {
            self.bytes.extend(value.to_le_bytes())
        }
        check_bytes(place, (self.bytes.len() + 8 * self.given.len()) as u64)
    }

    pub fn rows(&self) -> usize {
        self.bytes.len() / 8 / self.names.len()
    }

    /// The values of one column so far.
    pub fn column(&self, at: usize) -> impl Iterator<Item = f64> + Clone {
        self.bytes.as_chunks().0.iter().skip(at).step_by(self.names.len()).map(|bytes| f64::from_le_bytes(*bytes))
    }

    /// Whether in most columns the last value is the sum of three or more above it, as a spreadsheet rounds it.
    fn ends_in_totals(&self) -> bool {
        let (above, width) = (self.rows().saturating_sub(1), self.names.len());
        let is_total = |at: &usize| {
            let sum: f64 = self.column(*at).take(above).sum();
            self.column(*at).nth(above).is_some_and(|last| (last - sum).abs() < 1e-3 * sum.abs())
        };
        above >= 3 && 2 * (0..width).filter(is_total).count() > width
    }

    pub fn finish(mut self, place: String, options: &OpenOptions) -> Result<Array> {
        let (rows, width) = (self.rows(), self.names.len());
        if ![0, rows].contains(&self.ids.len()) {
            return Err(DataError::mismatch(
                place,
                "only some of its files have an index; name a column of all with ‘id’",
            ));
        }
        if ![0, rows].contains(&self.labels.len()) {
            return Err(DataError::mismatch(place, "only some of its files have a column of labels"));
        }
        let mut seen = HashSet::new();
        if let Some(id) = self.ids.iter().find(|id| !seen.insert(*id)) {
            self.remarks.warnings.push(format!(
                "The ID `{}` names several rows of {place}, so scores join back only by their order. Name a column of distinct values with ‘id’.",
                id.escape_debug()
            ));
        }
        if self.ends_in_totals() {
            self.remarks.warnings.push(format!(
                "The last row of {place} is the sum of the rows above, and was read as data. If it is their total, remove it."
            ));
        }
        // A row is always an item: a whole table is never taken for one image.
        let model = options.shape.as_deref().filter(|shape| shape.iter().product::<usize>() == width);
        let layout = Layout::infer(&place, &[rows, width], false, model)?;
        let mut array =
            Array::new(place, self.bytes, Element { kind: Kind::Float, size: 8, big_endian: false }, layout)?;
        (array.column_names, array.row_names, array.remarks) = (self.names, self.ids, self.remarks);
        let tags = if self.labels.is_empty() { Tags::default() } else { Tags::of_labels(self.labels) };
        let tags = Tags { label_column: self.label_column, ..tags }.named(self.class_names, &options.model_classes);
        array.tags = tags.with_given(self.given_columns, self.given);
        Ok(array)
    }
}
