//! The items that a job evaluates, and whether the model has seen them.

use std::collections::HashSet;
use std::path::Path;

use scorebound_data::{Data, Dataset, Labels, OpenOptions, Split, Transform};
use scorebound_train::Weights;

use super::{Opened, points};
use crate::Event;
use crate::error::{Result, refusal};
use crate::results::DataInfo;
use crate::settings::{Selection, Settings};
use crate::source::{Source, absolute, read_conditions};

/// Draws from a mixture to score unless told.
const TEST_DRAWS: usize = 1024;
const CHANGED: &str =
    "This source has changed since the model was trained on it, so any of these items may have been trained on.";
pub const TRAINED_ON: &str = "The model was trained on some or all of these items.";

/// How a source stands to the model's training data.
struct Standing {
    options: OpenOptions,
    /// The split of it that the model was trained on.
    seen: Option<Split>,
    /// Whether it is where the training data was.
    is_same_place: bool,
    /// The split that is read.
    split: Split,
}

impl Selection {
    /// [`Self::open`] for a job that may have no data.
    pub fn open_any(&self, source: Option<&Source>, opened: &mut Opened, usual_limit: usize) -> Result<Option<Data>> {
        match source {
            Some(source) => self.open(source, opened, usual_limit).map(Some),
            None => self.refuse_all("‘data’").map(|()| None),
        }
    }

    /// The data in the model's shape and levels, which is then recorded in `about`.
    pub fn open(&self, source: &Source, opened: &mut Opened, usual_limit: usize) -> Result<Data> {
        let Standing { options, seen, is_same_place, split } = self.standing(opened, source);
        let has_own_splits = source.has_own_splits();
        let whole = self.read(opened, source, split, &options)?;
        let data = whole.clone().take(self.limit.unwrap_or(usual_limit));
        opened.progress.tell(Event::Status(&whole.describe()));
        opened.conditions.check_count(&[data.len(), whole.len()])?;
        if opened.model.trained_on.is_some() && (self.table.categorical.is_some() || self.table.numeric.is_some()) {
            return Err(refusal(
                "‘categorical’ and ‘numeric’ are for training; a model knows the kinds of its columns",
            ));
        } else if self.labels.as_deref().and_then(Labels::parse).is_some() && !data.has_labels() {
            return Err(refusal(format!(
                "no labels were found in {}; name their column or file with ‘labels’",
                data.name()
            )));
        }
        let mut info = DataInfo::new(data.name(), split, data.fingerprint()?);
        info.checksum = Some(data.checksum()?);
        let trained_on = opened.model.trained_on.as_ref();
        let held_out = trained_on.and_then(|run| run.test_checksum.as_ref());
        let has_changed = match held_out.filter(|_| !has_own_splits && seen.is_some() && split == Split::Test) {
            Some(checksum) => *checksum != whole.checksum()?,
            None => is_same_place && seen.is_none(),
        };
        if has_changed {
            opened.about.notes.push(CHANGED.into());
        }
        if seen.is_some_and(|seen| seen == split || seen == Split::All || split == Split::All) {
            opened.about.notes.push(TRAINED_ON.into());
        }
        if let Some(run) = trained_on.filter(|_| matches!(opened.model.weights, Some((Weights::Best, _)))) {
            opened.about.notes.extend(choosers(
                &data,
                &run.chosen_by,
                (seen.is_none() || split == Split::Test) && data.shape().len() == 1,
            )?);
        }
        if let Some([extreme, unseen]) = opened.transform.schema().map(|schema| schema.odd_cells(&data)).transpose()? {
            let extreme = extreme.map(|cells| {
                format!(
                    "Some cells lie far from all training values: {cells}. If they mark gaps, name them with ‘missing’."
                )
            });
            let unseen = unseen.map(|cells| format!("Some categories were not seen in training: {cells}. Each gets a small probability, and says nothing of the other cells."));
            opened.about.notes.extend(extreme.into_iter().chain(unseen));
        }
        for warning in data.warnings() {
            opened.progress.tell(Event::Warning(&warning));
            opened.about.notes.push(warning);
        }
        opened.about.data = Some(info);
        opened.about.record(serde_json::json!({ "resize": self.resize }));
        Ok(data)
    }

    /// [`Self::open`] for all items of a source, which for a model of levels may also be [`points`] in its `x`.
    pub fn open_or_points(&self, source: &Source, opened: &mut Opened, are_points: bool) -> Result<Data> {
        let refused = match self.open(source, opened, usize::MAX) {
            Err(error) if opened.transform.levels().is_some() => error,
            outcome => return outcome,
        };
        let Standing { options, split, .. } = self.standing(opened, source);
        let Ok(floats) = source.open(split, &options, 0) else { return Err(refused) };
        let is_off_levels = floats.levels().is_none() && opened.transform.admit(floats.clone()).is_err();
        let are_samples = source.path().is_some_and(points::are_samples);
        if !(is_off_levels && (are_samples || points::are_in_x(&floats, opened.transform, are_points)?)) {
            return Err(refused);
        }
        (opened.transform, opened.about.model.bin_width) = (&Transform::Identity, None);
        opened.about.notes.push(points::NOTE.into());
        self.open(source, opened, usize::MAX)
    }

    /// Up to `most` items from all over another source, read as this one is, and whether the model may have been trained
    /// on them. `opened` serves only these items.
    pub fn beside(&self, source: &Source, most: usize, opened: &mut Opened) -> Result<(Data, bool)> {
        let labels =
            self.labels.clone().filter(|labels| !matches!(Labels::parse(labels), Some(Labels::File(_) | Labels::Auto)));
        let limit = source.mixture_file().map(|_| most);
        let other = Self { split: None, limit, labels, ..self.clone() };
        let [_, data] = other.open(source, opened, usize::MAX)?.hold_back(most);
        Ok((data, opened.about.notes.iter().any(|note| [CHANGED, TRAINED_ON].contains(&note.as_str()))))
    }

    pub fn open_split(&self, opened: &Opened, source: &Source, split: Split) -> Result<Data> {
        self.read(opened, source, split, &self.standing(opened, source).options)
    }

    /// The items of a source that the model was trained on, if there are any, by their places in it.
    pub fn trained_on(&self, source: &Source, opened: &Opened) -> Result<Option<HashSet<usize>>> {
        let Standing { options, seen, .. } = self.standing(opened, source);
        let data = seen.filter(|_| !source.has_own_splits()).map(|split| self.read(opened, source, split, &options));
        Ok(data.transpose()?.map(|data| (0..data.len()).map(|index| data.source_index(index)).collect()))
    }

    /// The same, but with all items as the default of a source that has no splits of its own.
    pub fn or_all(&self, source: &Source) -> Self {
        Self { split: self.split.or((!source.has_own_splits()).then_some(Split::All)), ..self.clone() }
    }

    /// The split that [`Self::open`] reads.
    pub fn split_of(&self, source: &Source, opened: &Opened) -> Split {
        self.standing(opened, source).split
    }

    /// A model's own training data is known wherever its files are now.
    fn standing(&self, opened: &Opened, source: &Source) -> Standing {
        let mut options = OpenOptions::default();
        opened.model.transform.prepare(&mut options, &opened.about.model.shape);
        options.may_lack = opened.may_lack_columns;
        options.resize = self.resize;
        options.columns = self.table.resolve();
        read_conditions(&mut options, &opened.conditions.takes);
        options.labels = self.labels.as_deref().map_or(options.labels.take(), Labels::parse);
        if opened.conditions.told.is_some() {
            options.given.clear();
        }
        let standing = |options, seen, is_same_place| {
            let has_test = source.has_own_splits() || source.path().is_some() && seen == Some(Split::Train);
            Standing {
                options,
                seen,
                is_same_place,
                split: self.split.unwrap_or(if has_test { Split::Test } else { Split::All }),
            }
        };
        let Some(run) = &opened.model.trained_on else { return standing(options, None, false) };
        (options.trained_columns, options.hold_out) = (run.columns.clone(), run.hold_out);
        let is_same_place = source.path().is_some_and(|path| absolute(path) == Path::new(&run.source));
        let is_same = if source.has_own_splits() {
            is_same_place
        } else {
            let data = self.read(opened, source, run.split, &options);
            data.is_ok_and(|data| data.fingerprint().is_ok_and(|fingerprint| fingerprint == run.fingerprint))
        };
        standing(options, is_same.then_some(run.split), is_same_place)
    }

    fn read(&self, opened: &Opened, source: &Source, split: Split, options: &OpenOptions) -> Result<Data> {
        Ok(opened.transform.admit(source.open(split, options, self.limit.unwrap_or(TEST_DRAWS))?)?)
    }
}

/// Whether the values of a source are on the scale of a quantised model's x, and on no other.
pub fn points_in_x(source: &Source, opened: &Opened) -> Result<bool> {
    let floats = source.open(Split::All, &Selection::default().standing(opened, source).options, 0)?;
    Ok(floats.levels().is_none() && points::are_in_x(&floats, opened.transform, false)?)
}

/// How many of the items have one of these keys.
pub fn count_among(data: &Data, keys: &[u64]) -> Result<usize> {
    let (keys, mut count) = (keys.iter().collect::<HashSet<_>>(), 0);
    for items in data.batches(256) {
        count += items?.iter().filter(|item| keys.contains(&item.key()) || keys.contains(&item.row_key())).count();
    }
    Ok(count)
}

/// Says so if some of the items have these keys, which are of those that chose the model's weights. The rounded or
/// discrete rows of `another_table` can be the same by chance, so there it takes most of them.
fn choosers(data: &Data, keys: &[u64], another_table: bool) -> Result<Option<String>> {
    let count = count_among(data, keys)?;
    Ok((count > if another_table { keys.len().min(data.len()) / 2 } else { 0 }).then(|| {
        format!(
            "{count} of these items chose the model's weights, so they are no test set, and their scores lean high."
        )
    }))
}
