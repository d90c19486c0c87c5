//! The readers of one source, numbered as one sequence.

use crate::error::{DataError, Result};
use crate::readers::{Raw, Reader, Values};
use crate::remarks::Remarks;
use crate::table::parse::Parsed;
use crate::tags::Tags;

/// Readers end to end.
#[derive(Default)]
pub(crate) struct Source {
    /// Each reader, with the prefix for the names of its numbered rows.
    readers: Vec<(String, Box<dyn Reader>)>,
    /// One for each reader.
    pub tags: Vec<Tags>,
    pub remarks: Remarks,
}

impl Source {
    pub fn push(&mut self, prefix: String, reader: Box<dyn Reader>) -> Result<()> {
        if self.readers.first().is_some_and(|(_, first)| first.levels() != reader.levels()) {
            return Err(DataError::mismatch(
                reader.place(0),
                format!("only one of this and {} is 8-bit; save both with the same type", self.place(0)),
            ));
        }
        self.remarks.add(reader.remarks());
        self.tags.push(reader.tags());
        self.readers.push((prefix, reader));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.readers.iter().map(|(_, reader)| reader.len()).sum()
    }

    pub fn levels(&self) -> Option<u32> {
        self.locate(0).1.levels()
    }

    pub fn is_array(&self) -> bool {
        self.locate(0).1.is_array()
    }

    pub fn column_names(&self) -> &[String] {
        self.locate(0).1.column_names()
    }

    pub fn place(&self, index: usize) -> String {
        let (_, reader, row) = self.locate(index);
        reader.place(row)
    }

    pub fn shape(&self, index: usize) -> Result<Vec<usize>> {
        let (_, reader, row) = self.locate(index);
        reader.shape(row)
    }

    /// The item's name, and the item as it is stored.
    pub fn read(&self, index: usize) -> Result<(String, Raw)> {
        let (_, reader, row) = self.locate(index);
        let raw = reader.read(row)?;
        Ok((self.name(index)?, raw))
    }

    pub fn read_values(&self, index: usize) -> Result<Values> {
        let (_, reader, row) = self.locate(index);
        Ok(reader.read(row)?.values)
    }

    /// The items whose headers say 16 bits, or cannot be read.
    pub fn may_be_deep(&self) -> impl Iterator<Item = usize> {
        let count = if self.levels().is_some() { self.len() } else { 0 };
        (0..count).filter(|&index| {
            let (_, reader, row) = self.locate(index);
            reader.may_be_deep(row)
        })
    }

    pub fn name(&self, index: usize) -> Result<String> {
        let (prefix, reader, row) = self.locate(index);
        Ok(reader.name(row)?.unwrap_or_else(|| format!("{prefix}{row}")))
    }

    pub fn table(&self, index: usize) -> Option<(&Parsed, usize)> {
        let (_, reader, row) = self.locate(index);
        reader.table(row)
    }

    pub fn label(&self, index: usize) -> Option<String> {
        let (at, row) = self.position(index);
        self.tags[at].labels.as_ref()?(row)
    }

    pub fn given(&self, index: usize) -> Vec<f64> {
        let (at, row) = self.position(index);
        self.tags[at].given.as_ref().map_or(Vec::new(), |given| given(row))
    }

    /// Replaces the labels by these, of which each item has its own.
    pub fn relabel(&mut self, labels: Vec<Option<String>>) {
        let mut labels = labels.into_iter();
        for ((_, reader), tags) in self.readers.iter().zip(&mut self.tags) {
            tags.labels = Tags::of_labels(labels.by_ref().take(reader.len()).collect()).labels;
            tags.class_names.clear();
        }
    }

    /// Whether any quantised image has three channels that differ. A damaged item is left for its reading to report.
    pub fn has_colour(&self) -> bool {
        fn differ<T: PartialEq>(planes: &[T]) -> bool {
            planes.chunks(planes.len() / 3).any(|plane| !planes.starts_with(plane))
        }
        let has_three = |index: &usize| self.shape(*index).is_ok_and(|shape| matches!(shape[..], [3, _, _]));
        (0..self.len()).filter(has_three).any(|index| match self.read_values(index) {
            Ok(Values::Levels(values)) => differ(&values),
            Ok(Values::Deep(values)) => differ(&values),
            _ => false,
        })
    }

    fn locate(&self, index: usize) -> (&str, &dyn Reader, usize) {
        let (at, row) = self.position(index);
        (&self.readers[at].0, self.readers[at].1.as_ref(), row)
    }

    /// The item's reader, and its row there.
    fn position(&self, index: usize) -> (usize, usize) {
        let mut row = index;
        for (at, (_, reader)) in self.readers.iter().enumerate() {
            if row < reader.len() {
                return (at, row);
            }
            row -= reader.len();
        }
        unreachable!("`Data` checks its indices, and {index} is past the source's end")
    }
}
