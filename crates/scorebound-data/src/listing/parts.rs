//! The files of a source, and their readers.

use std::path::PathBuf;

use crate::error::{DataError, Result};
use crate::labels::{beside, folders};
use crate::names::lossy;
use crate::options::{Labels, OpenOptions, Reading};
use crate::readers::{Reader, check_not_pointer, cifar, csv, digits, idx, images, npy, npz, spreadsheet};
use crate::remarks::Remarks;
use crate::source::Source;
use crate::split::{OwnSplits, Split};
use crate::table::Layout;
use crate::tags::Tags;

/// What one reader reads.
#[derive(Clone)]
pub(super) enum Part {
    Digits { held_out: bool },
    Idx(PathBuf),
    Cifar(PathBuf),
    Npy(PathBuf),
    Npz { path: PathBuf, array: String },
    Csv(PathBuf),
    Spreadsheet(PathBuf),
    Parquet(Vec<PathBuf>),
    Images { root: PathBuf, files: Vec<PathBuf> },
}

/// The parts of a source. Without splits of its own, they are all in `train`.
#[derive(Default)]
pub(crate) struct Listing {
    pub(super) train: Vec<Part>,
    pub(super) test: Vec<Part>,
    /// A third split, beside a test split.
    pub(super) validation: Vec<Part>,
    /// What only [`Split::All`] has.
    pub(super) rest: Vec<Part>,
    pub(super) remarks: Remarks,
    /// What the other splits leave out, and so whatever has no `rest`.
    pub(super) left_out: Remarks,
}

impl Listing {
    pub fn has_own_splits(&self) -> bool {
        !self.test.is_empty()
    }

    /// The third split as a source of its own, if there is one.
    pub fn into_validation(self) -> Option<Self> {
        (!self.validation.is_empty()).then(|| Self::whole(self.validation))
    }

    /// Opens the parts, and counts the items of the source's own splits, if it has those. Without a
    /// model's shape every split is opened, so that all agree on the shape.
    pub fn read(self, split: Split, options: &OpenOptions) -> Result<(Source, Option<OwnSplits>)> {
        let (own_splits, several) = (self.has_own_splits(), self.train.len() + self.test.len() > 1);
        let (mut source, mut options, mut ends) = (Source::default(), options.clone(), Vec::new());
        source.remarks = self.remarks;
        if split != Split::All || self.rest.is_empty() {
            source.remarks.add(self.left_out);
        }
        for (parts, holds) in [(self.train, Split::Train), (self.test, Split::Test), (self.rest, Split::All)] {
            let is_needed =
                [holds, Split::All].contains(&split) || holds != Split::All && (!own_splits || options.shape.is_none());
            for part in parts.into_iter().filter(|_| is_needed) {
                let prefix = if several { format!("{}:", part.label(holds)) } else { String::new() };
                let reader = part.clone().read(&options)?;
                let tags = part.tags(reader.tags(), reader.len(), &options)?;
                source.push(prefix, reader)?;
                source.tags.last_mut().into_iter().for_each(|last| *last = tags.clone());
                if options.reading == Reading::Inferred
                    && several
                    && let Some((table, _)) = source.table(0)
                {
                    // The splits of a table share the names of their categories.
                    let (fields, ids) = (table.fields.clone(), table.ids.clone());
                    let layout = Layout { fields, modelled: source.column_names().len(), ids };
                    options.reading = Reading::Known(layout.into());
                }
                if options.model_columns.is_empty() {
                    options.model_columns = source.column_names().to_vec();
                }
            }
            ends.push(source.len());
        }
        if !options.columns.is_empty() && source.column_names().is_empty() {
            return Err(DataError::invalid(
                source.place(0),
                "‘columns’, ‘drop’, ‘id’, ‘categorical’, ‘numeric’ and ‘missing’ are for tables with columns, and this is none",
            ));
        }
        if !options.given.is_empty() && source.column_names().is_empty() {
            return Err(DataError::invalid(source.place(0), "given columns are those of a table, and this is none"));
        }
        Ok((source, own_splits.then(|| OwnSplits { train: ends[0], test: ends[1] - ends[0] })))
    }

    pub(super) fn whole(parts: Vec<Part>) -> Self {
        Self { train: parts, ..Self::default() }
    }

    pub(super) fn pair(train: Part, test: Part) -> Self {
        Self { train: vec![train], test: vec![test], ..Self::default() }
    }
}

impl Part {
    fn label(&self, split: Split) -> String {
        match self {
            Self::Idx(path) | Self::Cifar(path) => lossy(path.file_name()),
            Self::Npz { array, .. } => array.clone(),
            _ => split.to_string(),
        }
    }

    /// The tags of its `rows`, of which the reader has found its `own`.
    fn tags(&self, own: Tags, rows: usize, options: &OpenOptions) -> Result<Tags> {
        Ok(match (self, &options.labels) {
            (_, None | Some(Labels::File(_))) => Tags { labels: None, ..own },
            (Self::Csv(_) | Self::Spreadsheet(_) | Self::Parquet(_), _) => own,
            (Self::Npz { path, array }, Some(Labels::Named(name))) => beside::npz(path, array, rows, Some(name))?,
            (_, Some(Labels::Named(name))) => {
                return Err(DataError::invalid(
                    name,
                    "there is no such file, and the data has no columns; ‘labels’ auto takes those that come with it",
                ));
            }
            (Self::Npz { path, array }, _) => beside::npz(path, array, rows, None)?,
            (Self::Idx(path), _) => beside::idx(path, rows)?,
            (Self::Cifar(path), _) => own.named(beside::cifar_names(path), &options.model_classes),
            (Self::Images { root, files }, _) => folders::read(root, files, &options.model_classes),
            (Self::Digits { .. } | Self::Npy(_), _) => own,
        })
    }

    /// The reader, which has at least one item.
    fn read(self, options: &OpenOptions) -> Result<Box<dyn Reader>> {
        let shape = options.shape.as_deref();
        if let Self::Idx(path) | Self::Cifar(path) = &self {
            check_not_pointer(path)?;
        }
        Ok(match self {
            Self::Digits { held_out } => Box::new(digits::read(held_out)?),
            Self::Idx(path) => Box::new(idx::read(&path, shape)?),
            Self::Cifar(path) => Box::new(cifar::read(&path)?),
            Self::Npy(path) => Box::new(npy::read(&path, shape)?.with_depth()),
            Self::Npz { path, array } => Box::new(npz::read(&path, &array, shape)?.with_depth()),
            Self::Csv(path) => Box::new(csv::read(&path, options)?),
            Self::Spreadsheet(path) => Box::new(spreadsheet::read(&path, options)?),
            #[cfg(feature = "parquet")]
            Self::Parquet(files) => crate::readers::parquet::read(&files, options)?,
            #[cfg(not(feature = "parquet"))]
            Self::Parquet(files) => {
                return Err(DataError::invalid(files[0].display(), "this build lacks the feature `parquet`"));
            }
            Self::Images { root, files } => Box::new(images::ImageFiles { root, files }),
        })
    }
}
