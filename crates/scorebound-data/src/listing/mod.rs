//! Works out what a source is made of, without reading its data.

mod folder;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{DataError, Result};
use crate::readers::{Reader, cifar, csv, digits, idx, images, npy, npz, parquet};
use crate::source::Source;
use crate::split::Split;

/// What one reader reads.
enum Part {
    Digits { held_out: bool },
    Idx(PathBuf),
    Cifar(PathBuf),
    Npy(PathBuf),
    Npz { path: PathBuf, array: String },
    Csv(PathBuf),
    Parquet(Vec<PathBuf>),
    Images { root: PathBuf, files: Vec<PathBuf> },
}

/// The parts of a source. Without splits of its own, they are all in `train`.
pub(crate) struct Listing {
    train: Vec<Part>,
    test: Vec<Part>,
}

impl Listing {
    pub fn find(path: &Path) -> Result<Self> {
        if path.as_os_str() == "digits" {
            return Ok(Self::pair(Part::Digits { held_out: false }, Part::Digits { held_out: true }));
        }
        if fs::metadata(path).map_err(DataError::io(path))?.is_dir() {
            return folder::list(path);
        }
        let file = path.to_owned();
        let part = match extension(path).as_str() {
            "csv" | "tsv" | "txt" => Part::Csv(file),
            "npy" => Part::Npy(file),
            "npz" => {
                let part = |array| Part::Npz { path: file.clone(), array };
                match npz::choose(path)? {
                    (train, Some(test)) => return Ok(Self::pair(part(train), part(test))),
                    (only, None) => part(only),
                }
            }
            "parquet" => Part::Parquet(vec![file]),
            _ if idx::recognise(path) => Part::Idx(file),
            "bin" => Part::Cifar(file),
            _ if images::recognise(path)? => Part::Images {
                root: path.parent().unwrap_or(path).to_owned(),
                files: vec![path.file_name().unwrap_or_default().into()],
            },
            _ => {
                return Err(DataError::invalid(
                    path.display(),
                    "not a known kind of data; give `digits`, an image, a folder, or an IDX, \
                     CIFAR-10 .bin, .npy, .npz, .parquet, .csv or .tsv file",
                ));
            }
        };
        Ok(Self::whole(vec![part]))
    }

    pub fn has_own_splits(&self) -> bool {
        !self.test.is_empty()
    }

    /// Opens the parts, and counts the training items among them if the source has its own splits.
    /// Without a model's shape every split is opened, so that all agree on the shape.
    pub fn read(self, split: Split, shape: Option<&[usize]>) -> Result<(Source, Option<usize>)> {
        let own_splits = self.has_own_splits();
        let several = self.train.len() + self.test.len() > 1;
        let mut source = Source::default();
        let mut train_len = 0;
        for (parts, holds) in [(self.train, Split::Train), (self.test, Split::Test)] {
            train_len = source.len();
            if own_splits && shape.is_some() && ![holds, Split::All].contains(&split) {
                continue;
            }
            for part in parts {
                let prefix = if several { format!("{}:", part.label(holds)) } else { String::new() };
                source.push(prefix, part.read(shape)?)?;
            }
        }
        Ok((source, own_splits.then_some(train_len)))
    }

    fn whole(parts: Vec<Part>) -> Self {
        Self { train: parts, test: Vec::new() }
    }

    fn pair(train: Part, test: Part) -> Self {
        Self { train: vec![train], test: vec![test] }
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

    /// The reader, which has at least one item.
    fn read(self, shape: Option<&[usize]>) -> Result<Box<dyn Reader>> {
        Ok(match self {
            Self::Digits { held_out } => Box::new(digits::read(held_out)?),
            Self::Idx(path) => Box::new(idx::read(&path, shape)?),
            Self::Cifar(path) => Box::new(cifar::read(&path)?),
            Self::Npy(path) => Box::new(npy::read(&path, shape)?),
            Self::Npz { path, array } => Box::new(npz::read(&path, &array, shape)?),
            Self::Csv(path) => Box::new(csv::read(&path, shape)?),
            Self::Parquet(files) => Box::new(parquet::read(files)?),
            Self::Images { root, files } => Box::new(images::ImageFiles { root, files }),
        })
    }
}

fn lossy(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// The extension in lower case.
pub(crate) fn extension(path: &Path) -> String {
    lossy(path.extension()).to_lowercase()
}
