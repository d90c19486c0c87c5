//! SOURCE: anything that the data crate reads, or a mixture file to draw from.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use scorebound_data::{Data, Item, OpenOptions, Split};
use scorebound_diffusion::{Mixture, Noise, ScoreModel};
use scorebound_report::DataInfo;

use crate::context::{count, one_of};
use crate::model::Opened;

pub const SPLITS: &[(&str, Split)] = &[("train", Split::Train), ("test", Split::Test), ("all", Split::All)];
/// Draws from a mixture to train on, and to score unless told.
pub const TRAINING_DRAWS: usize = 1 << 20;
pub const TEST_DRAWS: usize = 1024;

pub fn is_mixture(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn open_mixture(path: &Path) -> Result<Mixture> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {} as a mixture file", path.display()))?;
    text.parse().with_context(|| format!("{} is not a mixture file", path.display()))
}

/// One split of a source. A mixture has as many `draws` as are asked for, and no seed changes them.
pub fn open(source: &Path, split: Split, options: &OpenOptions, draws: usize) -> Result<Data> {
    if !is_mixture(source) {
        return Ok(Data::open(source, split, options)?);
    }
    let (mixture, noise) = (open_mixture(source)?, Noise::new(0).fork(u64::from(split == Split::Train)));
    Ok(Data::generated(&source.to_string_lossy(), split, mixture.dim(), draws, move |row| {
        mixture.draw(noise, row as u64)
    }))
}

/// A built-in name as it is, and a path in a form that is the same from any folder, if text can hold that.
pub fn absolute(source: &Path) -> PathBuf {
    if source == "digits" {
        source.into()
    } else {
        source.canonicalize().ok().filter(|path| path.to_str().is_some()).unwrap_or_else(|| source.into())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// `digits`, a mixture file, an image or a folder of them, IDX, CIFAR-10 batches, .npy, .npz,
    /// Parquet or CSV
    #[arg(long, value_name = "SOURCE")]
    pub data: Option<PathBuf>,
    /// The part to use [default: test, if the source has one or the model was trained on it, else all]
    #[arg(long, requires = "data", value_parser = one_of(SPLITS))]
    pub split: Option<Split>,
    /// Use only the first N items
    #[arg(long, requires = "data", value_name = "N", value_parser = count::<usize>(1 << 40))]
    pub limit: Option<usize>,
    /// Scale images of another size to cover the model's, and keep the centre
    #[arg(long)]
    pub resize: bool,
}

impl DataFlags {
    /// The data of `--data` in the model's shape and levels, which is then recorded in `about`.
    pub fn open(&self, opened: &mut Opened, usual_limit: usize) -> Result<Option<Data>> {
        let Some(source) = &self.data else { return Ok(None) };
        let seen = self.trained_split(opened, source);
        let has_test = is_mixture(source) || Data::has_own_splits(source) || seen == Some(Split::Train);
        let split = self.split.unwrap_or(if has_test { Split::Test } else { Split::All });
        let data = self.open_split(opened, source, split)?.take(self.limit.unwrap_or(usual_limit));
        if seen.is_some_and(|seen| seen == split || seen == Split::All || split == Split::All) {
            opened.about.notes.push("The model was trained on some or all of these items.".into());
        }
        opened.about.data = Some(DataInfo::new(data.name(), split, data.fingerprint()?));
        opened.about.settings.insert("resize".into(), self.resize.into());
        Ok(Some(data))
    }

    /// The split of this source that the model was trained on, wherever its files are now.
    fn trained_split(&self, opened: &mut Opened, source: &Path) -> Option<Split> {
        let seen = opened.trained_on.as_ref()?;
        let is_same_place = absolute(source) == Path::new(&seen.source);
        if is_mixture(source) || Data::has_own_splits(source) {
            return is_same_place.then_some(seen.split);
        }
        let fingerprint = self.open_split(opened, source, seen.split).ok().and_then(|data| data.fingerprint().ok());
        if fingerprint.as_ref() == Some(&seen.fingerprint) {
            return Some(seen.split);
        }
        let changed = "This source has changed since the model was trained on it, so any of these items may have been trained on.";
        opened.about.notes.extend(is_same_place.then(|| changed.into()));
        None
    }

    pub fn open_split(&self, opened: &Opened, source: &Path, split: Split) -> Result<Data> {
        let mut options = OpenOptions::default();
        (options.shape, options.resize) = (Some(opened.model().shape()), self.resize);
        Ok(opened.transform.admit(open(source, split, &options, self.limit.unwrap_or(TEST_DRAWS))?)?)
    }
}

/// All items of some data, in memory.
pub fn items(data: &Data) -> Result<Vec<Item>> {
    Ok(data.batches(256).collect::<Result<Vec<_>, _>>()?.concat())
}
