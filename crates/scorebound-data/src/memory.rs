//! Data that a program holds: arrays, frames, and burn's data sets.

use std::error::Error;
use std::sync::Arc;

use burn_dataset::Dataset;

use crate::error::{DataError, Result};
use crate::limits::check_item;
use crate::readers::frame::{self, Frame};
use crate::readers::{Raw, Reader, Values};
use crate::remarks::Remarks;
use crate::source::Source;
use crate::table::parse::Parsed;
use crate::tags::{Tags, label};
use crate::{Data, Labels, OpenOptions, Split};

/// The type of an array's values: `u8` for 256 levels, and `f32` or `f64` for continuous data.
pub trait Element: Copy + Into<f64> + Send + Sync + 'static + sealed::Levels {}

mod sealed {
    pub trait Levels {
        const LEVELS: Option<u32> = None;
    }

    impl Levels for f32 {}
    impl Levels for f64 {}
    impl Levels for u8 {
        const LEVELS: Option<u32> = Some(256);
    }
}

impl Element for u8 {}
impl Element for f32 {}
impl Element for f64 {}

impl Data {
    /// Items of `shape`, `[D]` or `[channels, height, width]`, one after the other in `values`.
    pub fn from_array<T: Element>(values: Vec<T>, shape: &[usize]) -> Result<Self> {
        let name = "the array";
        check_item(name, shape)?;
        let dim: usize = shape.iter().product();
        if !values.len().is_multiple_of(dim) {
            return Err(DataError::invalid(
                name,
                format!("its {} values are not whole items of shape {shape:?}", values.len()),
            ));
        }
        let len = values.len() / dim;
        let data = Self::from_rows(name, len, shape, move |row| Ok(values[row * dim..][..dim].to_vec()))?;
        (0..len).try_for_each(|row| data.get(row).map(drop))?;
        Ok(data)
    }

    /// Any of burn's data sets. `values` gives an item's values in `shape`, `[D]` or
    /// `[channels, height, width]`. Items are read when they are needed, and must be the same each time.
    pub fn from_dataset<I, E: Error + Send + Sync + 'static, T: Element>(
        dataset: impl Dataset<I, E> + 'static,
        shape: &[usize],
        values: impl Fn(I) -> Vec<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let name = "the data set";
        Self::from_rows(name, dataset.len(), shape, move |row| {
            dataset.get(row).map(&values).map_err(|error| DataError::invalid(format!("{name}, row {row}"), error))
        })
    }

    /// These items as a source of their own, which holds out a tenth, and one split of that.
    pub fn reopen(&self, split: Split, options: &OpenOptions) -> Result<Self> {
        let name = match self.split() {
            Split::All => self.name().to_owned(),
            split => format!("{} ({split})", self.name()),
        };
        let names_columns = matches!(options.labels, Some(Labels::Named(_)))
            || !options.given.is_empty() && self.given_columns().is_empty();
        if names_columns {
            return Err(DataError::invalid(
                name,
                "it has no named columns, so give its labels or conditions as values",
            ));
        }
        if !options.columns.is_empty() {
            return Err(DataError::invalid(
                name,
                "‘columns’ and the other settings of a table apply when a table's file is opened, and this data is open already",
            ));
        }
        self.wrapped(name, self.tags(), split, options)
    }

    /// The same items with one of these labels each.
    pub fn with_labels(&self, labels: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let labels: Vec<String> = labels.into_iter().map(|label| label.to_string()).collect();
        if labels.len() != self.len() {
            return Err(DataError::mismatch(
                self.name(),
                format!("there are {} labels for its {} items", labels.len(), self.len()),
            ));
        }
        self.labelled_by(move |index| labels[index].clone())
    }

    /// The same items, of which each has the label that this gives for its index.
    pub fn labelled_by(&self, labels: impl Fn(usize) -> String + Send + Sync + 'static) -> Result<Self> {
        let labels = Some(Arc::new(move |index| label(&labels(index))) as _);
        self.tagged(Tags { labels, class_names: Vec::new(), label_column: None, ..self.tags() })
    }

    /// The same items, each with its share of `values` as its condition.
    pub fn with_given(&self, values: Vec<f64>) -> Result<Self> {
        if values.is_empty() || !values.len().is_multiple_of(self.len()) {
            let problem = format!("each of its {} items needs equally many given values", self.len());
            return Err(DataError::mismatch(self.name(), problem));
        }
        let width = values.len() / self.len();
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let problem = format!("given value {} is {}; remove the row or fill it in", at % width, values[at]);
            return Err(DataError::invalid(self.place(at / width), problem));
        }
        self.tagged(self.tags().with_given((1..=width).map(|at| at.to_string()).collect(), values))
    }

    /// Its tags by its own indices.
    fn tags(&self) -> Tags {
        let (labelled, given) = (self.clone(), self.clone());
        Tags {
            labels: self.has_labels().then(|| Arc::new(move |index| labelled.label(index)) as _),
            given: (!self.given_columns().is_empty()).then(|| Arc::new(move |index| given.given(index)) as _),
            ..self.source.tags[0].clone()
        }
    }

    fn tagged(&self, tags: Tags) -> Result<Self> {
        let options = OpenOptions { shape: Some(self.shape().into()), ..OpenOptions::default() };
        let mut data = self.wrapped(self.name().into(), tags, Split::All, &options)?;
        (data.split, data.rule) = (self.split, self.rule);
        Ok(data)
    }

    fn wrapped(&self, name: String, tags: Tags, split: Split, options: &OpenOptions) -> Result<Self> {
        let mut data = Self::of_reader(name, Whole(self.clone(), tags), split, options)?;
        data.is_generated = self.is_generated;
        data.read_levels = self.levels();
        Ok(data)
    }

    fn from_rows<T: Element>(
        name: &'static str,
        len: usize,
        shape: &[usize],
        row: impl Fn(usize) -> Result<Vec<T>> + Send + Sync + 'static,
    ) -> Result<Self> {
        if ![1, 3].contains(&shape.len()) {
            return Err(DataError::invalid(
                name,
                format!("an item's shape is [D] or [channels, height, width], not {shape:?}"),
            ));
        }
        let row = Box::new(move |index| Ok(row(index)?.into_iter().map(Into::into).collect()));
        let rows = Rows { name, len, shape: shape.into(), levels: T::LEVELS, row };
        Self::of_reader(
            name.into(),
            rows,
            Split::All,
            &OpenOptions { shape: Some(shape.into()), ..OpenOptions::default() },
        )
    }

    fn of_reader(name: String, reader: impl Reader + 'static, split: Split, options: &OpenOptions) -> Result<Self> {
        if reader.len() == 0 {
            return Err(DataError::invalid(name, "it has no items"));
        }
        let mut source = Source::default();
        source.push(String::new(), Box::new(reader))?;
        Self::select(name, source, None, split, options)
    }
}

impl Frame {
    /// One split of its rows, of which a tenth is held out.
    pub fn open(&self, split: Split, options: &OpenOptions) -> Result<Data> {
        Data::of_reader(frame::PLACE.into(), self.read(options)?, split, options)
    }
}

fn raw(shape: &[usize], levels: Option<u32>, values: Vec<f64>) -> Raw {
    let values = match levels {
        Some(levels) => Values::of_levels(values.into_iter().map(|level| level as u16), levels),
        None => Values::Floats(values),
    };
    Raw { shape: shape.into(), values }
}

struct Rows {
    name: &'static str,
    len: usize,
    shape: Vec<usize>,
    levels: Option<u32>,
    row: Box<dyn Fn(usize) -> Result<Vec<f64>> + Send + Sync>,
}

impl Reader for Rows {
    fn len(&self) -> usize {
        self.len
    }

    fn levels(&self) -> Option<u32> {
        self.levels
    }

    fn place(&self, row: usize) -> String {
        format!("{}, row {row}", self.name)
    }

    fn shape(&self, _: usize) -> Result<Vec<usize>> {
        Ok(self.shape.clone())
    }

    fn read(&self, row: usize) -> Result<Raw> {
        let values = (self.row)(row)?;
        if values.len() != self.shape.iter().product::<usize>() {
            let problem = format!("it has {} values, which is not the shape {:?}", values.len(), self.shape);
            return Err(DataError::mismatch(self.place(row), problem));
        }
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => Err(DataError::invalid(
                self.place(row),
                format!("value {at} is {}; remove the row or fill it in", values[at]),
            )),
            None => Ok(raw(&self.shape, self.levels, values)),
        }
    }
}

struct Whole(Data, Tags);

impl Reader for Whole {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn levels(&self) -> Option<u32> {
        self.0.levels()
    }

    fn place(&self, row: usize) -> String {
        self.0.source.place(self.0.source_index(row))
    }

    fn shape(&self, _: usize) -> Result<Vec<usize>> {
        Ok(self.0.shape().into())
    }

    fn read(&self, row: usize) -> Result<Raw> {
        Ok(raw(self.0.shape(), self.levels(), self.0.get(row)?.values))
    }

    fn name(&self, row: usize) -> Result<Option<String>> {
        self.0.source.name(self.0.source_index(row)).map(Some)
    }

    fn may_be_deep(&self, _: usize) -> bool {
        self.levels() > Some(256)
    }

    fn remarks(&self) -> Remarks {
        self.0.source.remarks.clone()
    }

    fn tags(&self) -> Tags {
        self.1.clone()
    }

    fn table(&self, row: usize) -> Option<(&Parsed, usize)> {
        self.0.table(row)
    }

    fn column_names(&self) -> &[String] {
        self.0.source.column_names()
    }
}
