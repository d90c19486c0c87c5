//! Which items are trained on, and which judge the training.

use scorebound_data::{Data, Dataset, HoldOut, Item, Labels, OpenOptions, Split, Transform};
use scorebound_nets::TrainedOn;
use scorebound_train::{RunLock, Weighting, conditions_of};

use super::plan::{Admitted, Plan};
use super::{Train, conditions, table};
use crate::error::{Error, Result, in_file, refusal};
use crate::source::{self, Source};
use crate::work::short_hash;
use crate::{Event, Progress};

/// At most one training item in this many is held back, and none of fewer than eight.
const HELD_BACK: usize = 7;

impl Train {
    /// Reads every item, so that a damaged one is found before the first step.
    pub(super) fn admit(&self, plan: Plan, transform: Transform, progress: &Progress) -> Result<Admitted> {
        match (plan.admit(transform, progress), self.resumed().filter(|run| RunLock::has_checkpoint(run))) {
            (Err(Error::Data(cause)), Some(run)) => Err(in_file(run)(format!(
                "{cause}. This run resumes only once the file is restored. Without that file the data is other data, \
                 on which ‘init’ trains the run's model further"
            ))),
            (admitted, _) => admitted,
        }
    }
}

impl Plan {
    fn admit(mut self, transform: Transform, progress: &Progress) -> Result<Admitted> {
        let whole = transform.admit(self.data.clone())?;
        progress.tell(Event::Status(&whole.describe()));
        let doubts = transform
            .schema()
            .map_or_else(|| whole.doubts().map_err(Into::into), |it| table::show(it, &whole, progress))?;
        let mut warnings =
            [whole.warnings(), doubts, Vec::from_iter(conditions::twin_labels(&self.conditioning))].concat();
        conditions::describe(&self.conditioning).inspect(|text| progress.tell(Event::Status(text)));
        transform.prepare(&mut self.options, whole.shape());
        self.options.side = None;
        let (split, count) = (self.recipe.data.split.unwrap_or(whole.split()), self.recipe.output.valid_samples);
        let name =
            self.recipe.data.source.as_ref().map_or(whole.name().into(), |path| path.to_string_lossy().into_owned());
        let mut trained_on = TrainedOn::new(name, split, whole.fingerprint()?);
        // A list of labels is of one split of a source that has its own.
        let mut for_test = self.options.clone();
        if matches!(for_test.labels, Some(Labels::File(_))) && self.source.has_own_splits() {
            for_test.labels = Some(Labels::Auto);
        }
        let open = |source: &Source, split| Result::Ok(transform.admit(source.open(split, &for_test, count)?)?);
        let test = (split == Split::Train).then(|| open(&self.source, Split::Test)).transpose()?;
        let given = self.valid_source.as_ref().map(|source| self.validation_in(source, &transform)).transpose()?;

        let own = self.source.validation(&self.options).map(|own| own.filter(|_| split == Split::Train))?;
        let own = own.map(|own| transform.admit(own)).transpose()?;
        let is_drawn = self.source.mixture_file().is_some();
        trained_on.test_checksum = test.as_ref().filter(|_| !is_drawn).map(Data::checksum).transpose()?;
        let checksums = [
            Some(whole.checksum()?),
            trained_on.test_checksum.clone(),
            own.as_ref().map(Data::checksum).transpose()?,
            self.conditioning.classes().map(|classes| short_hash(&classes.names)),
        ];
        self.recipe.data.checksum = Some(checksums.into_iter().flatten().collect::<Vec<_>>().join("-"));
        (trained_on.columns, trained_on.hold_out) = (self.options.columns.clone(), self.options.hold_out);

        let (mut data, mut validation) = (whole.clone(), given.or(own));
        // With the split `all`, no image is held back. A table's rows still are, since its model needs them to stop.
        let holds_back = validation.is_none() && !is_drawn && (split == Split::Train || self.is_table);
        let usual = if holds_back && whole.len() > HELD_BACK { (whole.len() / HELD_BACK).max(2).min(count) } else { 0 };
        let held_back = *self.recipe.data.held_back.get_or_insert(usual);
        if held_back >= whole.len() {
            return Err(refusal(format!("`held_back` must be below the {} training items", whole.len())));
        } else if held_back > 0 {
            let [kept, held] = match self.options.hold_out {
                HoldOut::EveryTenth => whole.hold_back(held_back),
                _ => whole.hold_back_shuffled(held_back),
            };
            progress.tell(Event::Status(&format!(
                "{held_back} of those are set aside for validation, which chooses the best weights."
            )));
            (data, validation) = (kept, validation.or(Some(held)));
        } else if let Some(validation) = &validation {
            progress.tell(Event::Status(&format!(
                "{} validation items choose the best weights.",
                validation.len().min(count)
            )));
            warnings.extend(validation.warnings());
        }
        let validation = validation.filter(|_| count > 0).map(|data| data.hold_back(count)[1].clone());
        let is_validation = validation.is_some();
        let held_out = validation.or(test.map(|data| data.take(count)));
        let conditions = |data: Option<&Data>| {
            let data = data.filter(|_| !self.conditioning.is_none());
            data.map(|data| conditions_of(data, &self.conditioning)).transpose().map(Option::unwrap_or_default)
        };
        let (conditions, held_out_conditions) = (conditions(Some(&data))?, conditions(held_out.as_ref())?);
        let held_out = held_out.as_ref().map(source::items).transpose()?.unwrap_or_default();
        if is_validation {
            trained_on.prefers_best = self.recipe.training.weighting == Weighting::Elbo;
            trained_on.chosen_by = held_out.iter().map(Item::row_key).collect();
            if self.is_table {
                trained_on.chosen_by = table::unrepeated(std::mem::take(&mut trained_on.chosen_by), &data)?;
            }
        }
        warnings.dedup();
        warnings.iter().for_each(|warning| progress.tell(Event::Warning(warning)));
        Ok(Admitted {
            recipe: self.recipe,
            data,
            transform,
            conditioning: self.conditioning,
            conditions,
            held_out,
            held_out_conditions,
            is_validation,
            trained_on,
            warnings,
        })
    }

    /// The validation split of another source, or else its test split, or all of it. A table needs
    /// only the model's columns.
    fn validation_in(&self, source: &Source, transform: &Transform) -> Result<Data> {
        let mut options: OpenOptions = self.options.clone();
        options.trained_columns = std::mem::take(&mut options.columns);
        if matches!(options.labels, Some(Labels::File(_))) {
            options.labels = Some(Labels::Auto);
        }
        let split = if source.has_own_splits() { Split::Test } else { Split::All };
        let data = match source.validation(&options)? {
            Some(own) => own,
            None => source.open(split, &options, self.recipe.output.valid_samples)?,
        };
        Ok(transform.admit(data)?)
    }
}
