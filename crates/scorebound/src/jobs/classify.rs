//! `classify`.

use scorebound_data::{Data, Dataset};
use scorebound_diffusion::Condition;
use scorebound_eval::{ClassRow, Classification, Classifier, Estimators};
use scorebound_train::conditions_of;
use serde_json::json;

use super::rows::{RowSettings, Stderr, Work};
use super::selection::{Selection, count_among};
use crate::budget::MOST_STEPS;
use crate::error::{Result, check_count, only_with, refusal};
use crate::opened::{Opened, Usage};
use crate::out::Out;
use crate::settings::{data_setters, part_setters, plain_model_setters, setters};
use crate::source::items;
use crate::{Event, Finished, Model, Progress, Source};

/// The most items that calibrate.
const MOST_CALIBRATING: usize = 512;

/// Gives each item its class probabilities, by Bayes' rule on a conditional model's ELBOs. With `out`, a run that was
/// stopped goes on where it was.
#[derive(Clone, Debug, Default)]
pub struct Classify {
    data: Selection,
    valid_data: Option<Source>,
    draws: Option<usize>,
    cutoff: Option<f64>,
    temperature: Option<f64>,
    usage: Usage,
    rows: RowSettings,
    out: Out,
}

impl Classify {
    /// The job with its defaults, on this data.
    pub fn new(data: impl Into<Source>) -> Self {
        Self { data: Selection { source: Some(data.into()), ..Selection::default() }, ..Self::default() }
    }

    setters! {
        /// Labelled data on which the cutoff and the temperature are chosen. A run has chosen them on its own validation items.
        valid_data(impl Into<Source>) => valid_data;
        /// The values of λ for a class that stays in doubt. The default is 512, 128 or 64, by dimension.
        draws(usize) => draws;
        /// Neglects the loss above about this λ.
        cutoff(f64) => cutoff;
        /// Divides the differences of the ELBOs.
        temperature(f64) => temperature;
    }
    data_setters!();
    plain_model_setters!();
    part_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Classification>> {
        progress.job(|| {
            self.rows.check()?;
            check_count("draws", self.draws.map(|draws| draws as u64), MOST_STEPS)?;
            let mut opened = self.open(model, progress)?;
            let data = self.data.open(&mut opened, usize::MAX)?.expect("there is a source");
            let labels = self.check_labels(&data, &mut opened)?;
            let classifier = self.classifier(&mut opened, &data)?;
            let estimators = Estimators::new(opened.about.dim, None);
            let classes = opened.conditions.takes.classes().map(|classes| classes.names.clone()).unwrap_or_default();
            let mut work =
                Work::new(&self.rows, &self.out, &opened, &estimators, data.len() as u64, 8 * classes.len())?;
            work.about.settings = opened.about.settings.clone();
            work.about = work.about.with_settings(classifier).with_settings(json!({ "classes": classes }));
            let outcome = work.on_items(
                data,
                |row: &mut ClassRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key() && row.label.map(Condition::Class).as_ref() == labels.get(row.index as usize)
                },
                None,
                |evaluator, items| evaluator.class_rows(items, &model.transform, &classifier),
                |_| Stderr::plain(f64::NAN),
            )?;
            work.finish(outcome).map(Finished::<Classification>::of)
        })
    }

    fn open<'a>(&'a self, model: &'a Model, progress: &'a Progress) -> Result<Opened<'a>> {
        let mut opened = self.usage.open(model, None, progress)?;
        if opened.conditions.takes.classes().is_none() {
            return Err(refusal(format!(
                "{} takes no class, so it cannot classify; train a model with ‘labels’",
                model.name
            )));
        }
        // The evaluator's own checks need one.
        opened.conditions.listed = vec![Condition::Class(0)];
        Ok(opened)
    }

    /// Each item's label, or none. Subfolders need not be classes, so labels that were not asked for are passed over
    /// if the model knows none of them.
    fn check_labels(&self, data: &Data, opened: &mut Opened) -> Result<Vec<Condition>> {
        let takes = &opened.conditions.takes;
        let is_known = |index| {
            data.label(index).is_some_and(|label| takes.classes().is_some_and(|all| all.find(&label).is_some()))
        };
        if self.data.labels.is_none() && data.has_labels() && !(0..data.len()).any(is_known) {
            opened
                .about
                .notes
                .push("None of the items is labelled with a class of the model's, so there is no accuracy.".into());
            return Ok(Vec::new());
        }
        Ok(if data.has_labels() { conditions_of(data, takes)? } else { Vec::new() })
    }

    fn classifier(&self, opened: &mut Opened, data: &Data) -> Result<Classifier> {
        let (model, mut classifier) = (opened.model, Classifier::new(opened.about.dim));
        classifier.draws = self.draws.unwrap_or(classifier.draws);
        let is_set = self.cutoff.is_some() || self.temperature.is_some();
        only_with(
            "neither ‘cutoff’ nor ‘temperature’, which it chooses",
            "valid_data",
            is_set && self.valid_data.is_some(),
        )?;
        if let Some(source) = &self.valid_data {
            let mut other = self.open(model, opened.progress)?;
            let (valid, is_trained_on) = self.data.beside(source, MOST_CALIBRATING, &mut other)?;
            conditions_of(&valid, &other.conditions.takes)?;
            opened.progress.tell(Event::Status(&format!("Calibrating on {} items.", valid.len())));
            let (evaluator, _) = other.evaluator(&Estimators::new(other.about.dim, None), u64::MAX)?;
            let calibrating = Vec::from_iter((0..).zip(items(&valid)?));
            let keys = Vec::from_iter(calibrating.iter().map(|(_, item)| item.key()));
            if is_trained_on || count_among(data, &keys)? > 0 {
                opened.about.notes.push("The items that calibrated were trained on, or are among these, so the calibration is less good than it seems.".into());
            }
            return Ok(evaluator.calibrate(&calibrating, &model.transform, &classifier)?);
        }
        match model.trained_on.as_ref().and_then(|run| run.calibration) {
            Some(stored) if self.cutoff.is_none() => (classifier.cutoff, classifier.temperature) = (stored.cutoff, stored.temperature),
            None if !is_set && model.predictor().closed_form(&Condition::Class(0)).is_none() => opened.about.notes.push(
                "The model is not calibrated, so its probabilities may be far too confident, and its accuracy below its best: give labelled ‘valid_data’.".into(),
            ),
            _ => classifier.cutoff = self.cutoff,
        }
        classifier.temperature = self.temperature.unwrap_or(classifier.temperature);
        Ok(classifier)
    }
}
