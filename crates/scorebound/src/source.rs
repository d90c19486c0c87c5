//! Where a job's data comes from.

use std::path::{Path, PathBuf};

use scorebound_data::{Data, Frame, Item, Labels, OpenOptions, Split};
use scorebound_diffusion::{Conditioning, Mixture, Noise, Predictor};

use crate::error::{Result, in_file, refusal};

/// Data for a job: a path, or [`Data`] in memory. A path is `digits`, a mixture file to draw from, or
/// anything that [`Data::open`] reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A built-in name, a file or a folder.
    Path(PathBuf),
    /// These items, as a source without splits of its own.
    Data(Data),
    /// A table in memory, whose columns are chosen and matched as a file's are.
    Frame(Frame),
}

macro_rules! sources {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Source {
            fn from(source: $type) -> Self {
                Self::$variant(source.to_owned().into())
            }
        }
    )*)*};
}

sources! {
    Path: &str, String, &Path, PathBuf, &PathBuf;
    Data: Data, &Data;
    Frame: Frame, &Frame;
}

/// No data: a job that is given this fails.
impl Default for Source {
    fn default() -> Self {
        Self::Path(PathBuf::new())
    }
}

impl Source {
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }

    pub(crate) fn mixture_file(&self) -> Option<&Path> {
        self.path().filter(|path| is_mixture(path))
    }

    pub(crate) fn has_own_splits(&self) -> bool {
        self.path().is_some_and(|path| is_mixture(path) || Data::has_own_splits(path))
    }

    /// The validation split, where there is one beside the other two.
    pub(crate) fn validation(&self, options: &OpenOptions) -> Result<Option<Data>> {
        let path = self.path().filter(|path| !is_mixture(path));
        Ok(path.map(|path| Data::open_validation(path, options)).transpose()?.flatten())
    }

    /// One split. A mixture has as many `draws` as are asked for, and no seed changes them.
    pub(crate) fn open(&self, split: Split, options: &OpenOptions, draws: usize) -> Result<Data> {
        match self {
            _ if !options.columns.is_empty() && self.mixture_file().is_some() => {
                Err(refusal("‘columns’ and the other settings of a table only go with one"))
            }
            _ if self.mixture_file().is_some()
                && (!options.given.is_empty() || options.labels.as_ref().is_some_and(|it| *it != Labels::Auto)) =>
            {
                Err(refusal("a mixture has no columns; ‘labels’ auto takes the labels of its components"))
            }
            Self::Data(data) => Ok(data.reopen(split, options)?),
            Self::Frame(frame) => Ok(frame.open(split, options)?),
            Self::Path(path) if !is_mixture(path) => Ok(Data::open(path, split, options)?),
            Self::Path(path) => {
                let (mixture, noise) = (open_mixture(path)?, Noise::new(0).fork(u64::from(split == Split::Train)));
                let drawn = mixture.clone();
                let data = Data::generated(&path.to_string_lossy(), split, mixture.dim(), draws, move |row| {
                    drawn.draw(noise, row as u64)
                });
                if options.labels.is_none() || mixture.signature().conditioning.is_none() || draws == 0 {
                    return Ok(data);
                }
                Ok(data.labelled_by(move |row| mixture.label(noise, row as u64).unwrap_or_default().into())?)
            }
        }
    }
}

/// Sets the options that find a model's labels or given columns.
pub fn read_conditions(options: &mut OpenOptions, conditioning: &Conditioning) {
    if let Some(classes) = conditioning.classes() {
        options.labels = Some(Labels::Auto);
        options.model_classes.clone_from(&classes.names);
        options.trained_labels.clone_from(&classes.column);
    }
    options.given = conditioning.given().map(|given| given.columns.clone()).unwrap_or_default();
}

pub fn is_mixture(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn open_mixture(path: &Path) -> Result<Mixture> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| in_file(path)(format!("cannot read it as a mixture file: {error}")))?;
    text.parse().map_err(|error| in_file(path)(format!("it is not a mixture file: {error}")))
}

/// A built-in name as it is, and a path in a form that is the same from any folder, if text can hold that.
pub fn absolute(source: &Path) -> PathBuf {
    if source == "digits" {
        source.into()
    } else {
        source.canonicalize().ok().filter(|path| path.to_str().is_some()).unwrap_or_else(|| source.into())
    }
}

/// All items of some data, in memory.
pub fn items(data: &Data) -> Result<Vec<Item>> {
    Ok(data.batches(256).collect::<std::result::Result<Vec<_>, _>>()?.concat())
}
