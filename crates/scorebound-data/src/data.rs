//! One split of a source, with one shape.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{fmt, thread};

use burn_dataset::Dataset;
use rayon::prelude::*;

use crate::conform::Target;
use crate::depth::{Depth, to_byte};
use crate::error::{DataError, Result};
use crate::item::Item;
use crate::labels;
use crate::levels::Recoding;
use crate::listing::Listing;
use crate::options::{Labels, OpenOptions};
use crate::readers::{Generated, Values};
use crate::source::Source;
use crate::split::{OwnSplits, Selection, Split, shuffled_apart};

/// A fingerprint covers about this many values, in at least 32 items and at most 4,096.
const WITNESSED: usize = 1 << 18;

/// One split of a source. Clones share the source.
#[derive(Clone)]
pub struct Data {
    name: Arc<str>,
    pub(crate) split: Split,
    selection: Selection,
    /// How the split was made, in words.
    pub(crate) rule: &'static str,
    /// How many of the selection's first items are passed over.
    skipped: usize,
    len: usize,
    target: Arc<Target>,
    pub(crate) source: Arc<Source>,
    pub(crate) is_generated: bool,
    /// Set by `Transform::admit` where the source spells the model's levels another way.
    pub(crate) recoding: Option<Recoding>,
    pub(crate) depth: Option<Depth>,
    /// The levels in which the source is read, before any recoding.
    pub(crate) read_levels: Option<u32>,
}

impl Data {
    /// Opens `digits`, or a file or folder. A path of that very name is written `./digits`.
    ///
    /// Arrays and tables are read and checked here. Of image files only the sizes are, so a file
    /// with damaged pixels is reported when its item is read.
    pub fn open(source: impl AsRef<Path>, split: Split, options: &OpenOptions) -> Result<Self> {
        let path = source.as_ref();
        let (source, own) = Listing::find(path)?.read(split, options)?;
        Self::select(path.display().to_string(), source, own, split, options)
    }

    /// The validation split of a source that has one beside its training and test splits.
    pub fn open_validation(source: impl AsRef<Path>, options: &OpenOptions) -> Result<Option<Self>> {
        let path = source.as_ref();
        let Some(listing) = Listing::find(path)?.into_validation() else { return Ok(None) };
        let (source, _) = listing.read(Split::All, options)?;
        let data = Self::select(path.display().to_string(), source, None, Split::All, options)?;
        Ok(Some(Self { rule: "the whole of the source's validation split", ..data }))
    }

    /// One split of `source`.
    pub(crate) fn select(
        name: String,
        mut source: Source,
        own: Option<OwnSplits>,
        split: Split,
        options: &OpenOptions,
    ) -> Result<Self> {
        let (selection, len, rule) = Selection::new(split, source.len(), own, options.hold_out);
        if len == 0 {
            return Err(DataError::invalid(
                name,
                format!(
                    "the test split is a tenth of the items, and there are only {}; add data, or use \
                 the split `all`",
                    source.len()
                ),
            ));
        }
        if let Some(Labels::File(path)) = &options.labels {
            let covered = if let Selection::From(start) = selection { start..start + len } else { 0..source.len() };
            source.relabel(labels::file::read(path, &source, covered)?);
        }
        let target = Target::choose(&name, &source, options)?;
        target.check_sizes(&source, (0..len).map(|index| selection.index(index)))?;
        let depth = Depth::survey(&source);
        Ok(Self {
            read_levels: depth.map(|depth| depth.levels(None, &source)).transpose()?.or(source.levels()),
            depth,
            rule,
            name: name.into(),
            split,
            selection,
            skipped: 0,
            len,
            target: Arc::new(target),
            source: Arc::new(source),
            is_generated: false,
            recoding: None,
        })
    }

    /// `len` float vectors of length `dim`, computed on demand and already in the model's units.
    /// `split` only labels them: `row` is called with `0..len`.
    pub fn generated(
        name: &str,
        split: Split,
        dim: usize,
        len: usize,
        row: impl Fn(usize) -> Vec<f64> + Send + Sync + 'static,
    ) -> Self {
        let reader = Generated { name: name.to_owned(), dim, row: Box::new(row) };
        let mut source = Source::default();
        source.push(String::new(), Box::new(reader)).expect("a first reader conflicts with none");
        Self {
            name: name.into(),
            split,
            selection: Selection::From(0),
            skipped: 0,
            len,
            target: Arc::new(Target::vector(dim)),
            source: Arc::new(source),
            is_generated: true,
            rule: "draws of its own",
            depth: None,
            read_levels: None,
            recoding: None,
        }
    }

    /// Whether the source comes with a training and a test split. `false` if it cannot be listed.
    pub fn has_own_splits(source: impl AsRef<Path>) -> bool {
        Listing::find(source.as_ref()).is_ok_and(|listing| listing.has_own_splits())
    }

    /// The source, as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The split that was asked for.
    pub fn split(&self) -> Split {
        self.split
    }

    /// Every item's shape: `[D]` or `[C, H, W]`.
    pub fn shape(&self) -> &[usize] {
        &self.target.shape
    }

    /// The number of levels of quantised data, or `None` for floats.
    pub fn levels(&self) -> Option<u32> {
        self.recoding.map(Recoding::levels).or(self.read_levels)
    }

    /// Whether the items are [computed on demand](Self::generated), in the model's units.
    pub fn is_generated(&self) -> bool {
        self.is_generated
    }

    /// Whether labels were read. Single items may still lack one.
    pub fn has_labels(&self) -> bool {
        self.source.tags.iter().any(|tags| tags.labels.is_some())
    }

    /// The names that the format has for the labels 0, 1, 2, …, which the items then bear.
    pub fn class_names(&self) -> &[String] {
        &self.source.tags[0].class_names
    }

    /// The column of a table that the labels are from.
    pub fn label_column(&self) -> Option<&str> {
        self.source.tags[0].label_column.as_deref()
    }

    /// The names of a table's modelled columns, which are empty where it has no header. Other formats have none at all.
    pub fn column_names(&self) -> &[String] {
        self.source.column_names()
    }

    /// The given columns, by name or by number.
    pub fn given_columns(&self) -> &[String] {
        &self.source.tags[0].given_columns
    }

    /// An item's label, without reading its values.
    pub fn label(&self, index: usize) -> Option<String> {
        self.source.label(self.source_index(index))
    }

    /// Its given values, in the same way.
    pub fn given(&self, index: usize) -> Vec<f64> {
        self.source.given(self.source_index(index))
    }

    /// Its file, or its file and row, for a message.
    pub fn place(&self, index: usize) -> String {
        self.source.place(self.source_index(index))
    }

    /// The first `limit` items, or all if there are fewer.
    #[must_use]
    pub fn take(mut self, limit: usize) -> Self {
        self.len = self.len.min(limit);
        self
    }

    /// A hash of the number of items and of some spread among them. It stays the same when the
    /// files are moved or saved in another format.
    pub fn fingerprint(&self) -> Result<String> {
        let count = (WITNESSED / self.shape().iter().product::<usize>()).clamp(32, 4096).min(self.len);
        let witnesses = (0..count).map(|witness| witness * (self.len - 1) / (count - 1).max(1));
        self.hash(witnesses)
    }

    /// A hash like [`Self::fingerprint`] of every item, which so finds any that cannot be read.
    /// Generated items follow from their function, so theirs is the fingerprint.
    pub fn checksum(&self) -> Result<String> {
        if self.is_generated { self.fingerprint() } else { self.hash(0..self.len) }
    }

    fn hash(&self, mut indices: impl Iterator<Item = usize>) -> Result<String> {
        let mut hash = self.len as u64;
        while let some @ [_, ..] = &indices.by_ref().take(256).collect::<Vec<_>>()[..] {
            let keys: Vec<Result<u64>> = some.par_iter().map(|&index| Ok(self.get(index)?.key())).collect();
            for key in keys {
                hash = hash.wrapping_mul(0x100_0000_01b3) ^ key?;
            }
        }
        Ok(format!("{hash:016x}"))
    }

    /// All but `count` evenly spread items, and those.
    pub fn hold_back(&self, count: usize) -> [Self; 2] {
        let count = count.min(self.len);
        let is_kept = |index: &usize| index * count / self.len == (index + 1) * count / self.len;
        let (kept, held): (Vec<_>, Vec<_>) = (0..self.len).partition(is_kept);
        [kept, held].map(|indices| self.subset(&indices))
    }

    /// All but `count` items that a shuffle with a fixed seed chooses, and those.
    pub fn hold_back_shuffled(&self, count: usize) -> [Self; 2] {
        shuffled_apart(self.len, count, 1).map(|indices| self.subset(&indices))
    }

    /// The fold of each item, among `count` of nearly equal size that a shuffle with a fixed seed makes.
    pub fn folds(&self, count: usize) -> Vec<usize> {
        let mut folds = vec![0; self.len];
        for fold in 1..count {
            shuffled_apart(self.len, self.len * fold / count, 3)[0].iter().for_each(|&index| folds[index] = fold);
        }
        folds
    }

    /// The items at these indices.
    #[must_use]
    pub fn subset(&self, indices: &[usize]) -> Self {
        let selection = Selection::Listed(indices.iter().map(|&index| self.source_index(index)).collect());
        Self { selection, skipped: 0, len: indices.len(), ..self.clone() }
    }

    /// All but the first `count` items.
    #[must_use]
    pub fn skip(mut self, count: usize) -> Self {
        let count = count.min(self.len);
        self.skipped += count;
        self.len -= count;
        self
    }

    /// An item's place among all that were read from its source, whatever their split.
    pub fn source_index(&self, index: usize) -> usize {
        self.selection.index(self.skipped + index)
    }

    /// The items in order, `size` at a time (at least one), ending at the first error.
    ///
    /// A background thread reads one batch ahead of the caller, and no further.
    pub fn batches(&self, size: usize) -> impl Iterator<Item = Result<Vec<Item>>> + Send + use<> {
        let (data, size) = (self.clone(), size.max(1));
        let (sender, receiver) = mpsc::sync_channel(0);
        let mut worker = Some(thread::spawn(move || {
            for start in (0..data.len).step_by(size) {
                let indices = (start..data.len).take(size);
                let batch: Result<Vec<Item>> = indices.map(|index| data.get(index)).collect();
                let failed = batch.is_err();
                if sender.send(batch).is_err() || failed {
                    break;
                }
            }
        }));
        std::iter::from_fn(move || {
            receiver.recv().ok().or_else(|| {
                // A panic in the worker must not pass for the end of the data.
                if let Err(panic) = worker.take()?.join() {
                    std::panic::resume_unwind(panic);
                }
                None
            })
        })
    }
}

impl Dataset<Item, DataError> for Data {
    fn get(&self, index: usize) -> Result<Item> {
        assert!(index < self.len, "index {index} is past the {} items", self.len);
        let index = self.source_index(index);
        let place = || self.source.place(index);
        let (name, mut raw) = self.source.read(index)?;
        if let Values::Deep(values) = &raw.values
            && self.read_levels == Some(256)
            && self.depth.is_some_and(Depth::is_rounded_for_bytes)
        {
            raw.values = Values::Levels(values.iter().copied().map(to_byte).collect());
        }
        if let Some(recoding) = self.recoding {
            raw.values = recoding.apply(&raw.values, place)?;
        }
        let (label, given) = (self.source.label(index), self.source.given(index));
        Ok(Item { name, values: self.target.conform(raw, place)?, label, given })
    }

    /// Decodes in parallel.
    fn get_many(&self, indexes: Vec<usize>) -> Result<Vec<Item>> {
        let items: Vec<_> = indexes.into_par_iter().map(|index| self.get(index)).collect();
        items.into_iter().collect()
    }

    fn len(&self) -> usize {
        self.len
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data")
            .field("name", &self.name)
            .field("split", &self.split)
            .field("len", &self.len)
            .field("shape", &self.shape())
            .field("levels", &self.levels())
            .finish()
    }
}
