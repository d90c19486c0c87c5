//! Ranks items by how odd they are.

use scorebound_data::{Data, Dataset, OpenOptions, Reading, Split};
use scorebound_eval::{self as eval, Calls, Estimators, OddRow, Oddness, Reference};
use scorebound_table::TableModel;
use serde_json::{Value, json};

use super::finding::Recorded;
use super::table::Panel;
use crate::error::{Result, only_with, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Takes};
use crate::results::{About, DataInfo};
use crate::settings::{Budget, Choice, MOST_STEPS, Rows, Selection, Settings, Usage};
use crate::work::{Opened, TRAINED_ON, Work};
use crate::{Event, Finished, Model, Progress, ResultFile, Source};

/// The values of λ in an image's ELBO, which the default score does not use.
const IMAGE_DRAWS: usize = 16;
const AMONG_THEMSELVES: &str = "Each p-value is a row's rank among these rows, so some are small even if nothing is wrong. Judge by the scores: ordinary rows seldom pass 8.";
const TRAINED_REFERENCE: &str = "The model may have been trained on the reference's items. New items then look odder than they are, and the p-values are too small.";

impl Choice for Oddness {}

/// Rank items by how odd they are, each with a p-value against ordinary items. A table needs neither a model nor a
/// reference, and each of its rows gets its oddest cell.
#[derive(Clone, Debug, Default, Settings)]
pub struct Outliers {
    /// The items to rank.
    data: Source,
    /// Ordinary items that the model was not trained on. Of a source with splits, its test split is used. Without a
    /// model, they are what is learnt from.
    reference: Option<Source>,
    /// Use this many of the reference's items, from all over it. The default is 512.
    #[setting(most = 1 << 16)]
    reference_limit: Option<usize>,
    /// What makes an item odd. The default is profile for images, and likelihood for rows. For a table, that is the
    /// likelihood of each cell given the rest of its row.
    score: Option<Oddness>,
    /// Flag the items whose p-value is at most this. The default is 0.05.
    #[setting(value = "P")]
    level: Option<f64>,
    /// The values of λ in each ELBO.
    #[setting(most = MOST_STEPS)]
    elbo_draws: Option<usize>,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    usage: Usage,
}

impl Job for Outliers {
    fn command(&self) -> Command {
        Command {
            positional: &["data", "reference"],
            inputs: &[InputSpec { takes: Takes::ModelOrNothing, ..InputSpec::MODEL }],
            main_flags: &["reference", "limit", "per_sample", "out"],
            examples: &[
                "outliers --data table.csv",
                "outliers checkpoints/fashion-elbo --data new/ --reference ordinary/ --out odd",
            ],
            ..Command::on_model::<eval::Outliers>("outliers")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        match inputs.given.is_empty() {
            true => inputs.load.refuse_settings().and_then(|()| self.run_without_model(progress)),
            false => self.run(&inputs.model(0)?, progress),
        }
        .map(Answer::from)
    }
}

impl Outliers {
    /// The job with its defaults. The `reference` has ordinary items that the model was not trained on.
    pub fn new(data: impl Into<Source>, reference: impl Into<Source>) -> Self {
        Self::default().data(data).reference(reference)
    }

    /// The job with its defaults on a table, with no reference.
    pub fn of_table(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Runs the job on a table, with mixtures that are fitted to the reference, or else to the table's other rows.
    pub fn run_without_model(&self, progress: &Progress) -> Result<Finished<eval::Outliers>> {
        progress.job(self, || {
            let (mut options, mut usage) = (OpenOptions::default(), self.usage.clone());
            let seed = usage.model.seed.take().unwrap_or(0);
            usage.model.batch_size = None;
            usage.refuse_all("a model")?;
            only_with("a model", "score", self.score.is_some_and(|score| score != Oddness::Likelihood))?;
            only_with("a model", "elbo_draws", self.elbo_draws.is_some())?;
            (options.reading, options.columns) = (Reading::Inferred, self.selection.table.resolve());
            options.labels = self.selection.labels.as_deref().and_then(scorebound_data::Labels::parse);
            let split = self.selection.split.unwrap_or(Split::All);
            let learnt = self
                .reference
                .as_ref()
                .map_or_else(|| self.data.open(split, &options, 4096), |it| it.open(Split::All, &options, 4096))?;
            progress.tell(Event::Status(&learnt.describe()));
            let (panel, mut data) = (Panel::fit(&learnt, seed, progress)?, learnt.clone());
            let mut about = About::of_items("mixtures", learnt.checksum()?, learnt.shape().into(), seed);
            if self.reference.is_some() {
                options.trained_columns = std::mem::take(&mut options.columns);
                learnt.prepare_like(&mut options);
                data = self.data.open(split, &options, 1024)?;
            } else {
                about.notes.push(AMONG_THEMSELVES.into());
            }
            let ordinary = panel.ordinary(None)?;
            let panel = if self.reference.is_some() { panel.for_others() } else { panel };
            let data = data.take(self.selection.limit.unwrap_or(usize::MAX));
            about.data = Some(DataInfo::new(data.name(), split, data.fingerprint()?));
            about.notes.extend(data.warnings());
            self.finish(about, &panel, &data, (&ordinary, self.reference.as_ref().map(|_| &learnt)), progress)
        })
    }

    /// A table's own model gives its mixtures. The rows that it was trained on get mixtures that have not seen them.
    fn with_table(
        &self,
        mut opened: Opened,
        table: &TableModel,
        progress: &Progress,
    ) -> Result<Finished<eval::Outliers>> {
        let (selection, seed) = (self.selection.or_all(&self.data), opened.about.seed);
        let data = selection.open(&self.data, &mut opened, usize::MAX)?;
        let panel = match opened.about.notes.iter().any(|note| note == TRAINED_ON) {
            true => {
                opened.about.notes.retain(|note| note != TRAINED_ON && !note.contains("chose the model's weights"));
                opened.about.notes.push(
                    "The model was trained on these rows, so each was scored by new mixtures that had not seen it."
                        .into(),
                );
                opened.about.notes.extend(self.reference.is_none().then(|| AMONG_THEMSELVES.into()));
                let whole = Selection { limit: None, ..selection }.open(
                    &self.data,
                    &mut self.usage.open(opened.model, None, &Progress::new())?,
                    usize::MAX,
                )?;
                Panel::fit(&whole, seed, progress)?
            }
            false => Panel::of(table, seed),
        };
        let Some(source) = &self.reference else {
            return self.finish(opened.about, &panel, &data, (&panel.ordinary(None)?, None), progress);
        };
        let mut beside = self.usage.open(opened.model, None, progress)?;
        let (reference, is_trained_on) =
            self.selection.beside(source, self.reference_limit.unwrap_or(512), &mut beside)?;
        opened.about.notes.extend(is_trained_on.then(|| TRAINED_REFERENCE.into()));
        self.finish(opened.about, &panel, &data, (&panel.ordinary(Some(&reference))?, Some(&reference)), progress)
    }

    /// Scores a table's rows among the `ordinary` scores, which are those of the `reference` if there is one.
    fn finish(
        &self,
        mut about: About,
        panel: &Panel,
        data: &Data,
        (ordinary, reference): (&[f64], Option<&Data>),
        progress: &Progress,
    ) -> Result<Finished<eval::Outliers>> {
        let (level, output) = (self.checked_level()?, self.rows.claim(self, progress)?);
        let reference =
            reference.map(|it| Result::Ok(json!({ "items": it.len(), "checksum": it.checksum()? }))).transpose()?;
        about.record(Recorded {
            elbo: None,
            elbo_draws: None,
            score: Oddness::Likelihood,
            level,
            reference: reference.unwrap_or(Value::Null),
        });
        about.shard = self.rows.shard_of(data.len() as u64)?;
        output.check(&about, &[])?;
        let rows = panel.rows(data, ordinary, about.shard, progress)?;
        let mut result = ResultFile::new(about, Calls::default(), eval::Outliers::of(&rows, level), rows)?;
        let is_leak = result.about.notes.iter().any(|note| note == TRAINED_REFERENCE);
        result.about.notes.retain(|note| note != TRAINED_REFERENCE);
        result.warnings.extend(is_leak.then(|| TRAINED_REFERENCE.into()).into_iter().chain(too_few(
            ordinary.len(),
            1.0 / (ordinary.len() + 1) as f64,
            level,
        )));
        output.save(result, Vec::new()).map(Finished::of)
    }

    fn checked_level(&self) -> Result<f64> {
        Some(self.level.unwrap_or(0.05))
            .filter(|level| *level > 0.0 && *level < 1.0)
            .ok_or_else(|| refusal("‘level’ must be between 0 and 1"))
    }

    /// Runs the job. A run that goes on from its folder measures the reference again first.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Outliers>> {
        progress.job(self, || {
            let level = self.checked_level()?;
            let mut opened = self.usage.open_settled(model, None, &Budget::default(), progress)?;
            if opened.conditions.listed.len() > 1 {
                return Err(refusal(
                    "the items and the reference share one condition, or have their own given columns",
                ));
            }
            let is_usual = self.score.is_none_or(|it| it == Oddness::Likelihood)
                && self.elbo_draws.is_none()
                && opened.conditions.told.is_none();
            if let Some(table) = model.table().filter(|table| is_usual && table.has_cells()) {
                return self.with_table(opened, table, progress);
            }
            let source = self
                .reference
                .as_ref()
                .ok_or_else(|| refusal("this model and score need a ‘reference’ of ordinary items"))?;
            let is_image = opened.about.model.shape.len() == 3;
            let selection = if is_image { self.selection.clone() } else { self.selection.or_all(&self.data) };
            let data = selection.open(&self.data, &mut opened, usize::MAX)?;
            follow_given(&mut opened, &data)?;
            let score = self.score.unwrap_or(if is_image { Oddness::Profile } else { Oddness::Likelihood });
            let mut estimators = Estimators::over(opened.about.dim, opened.about.model.process);
            let usual = if score == Oddness::Likelihood || !is_image { estimators.elbo_draws } else { IMAGE_DRAWS };
            estimators.elbo_draws = self.elbo_draws.unwrap_or(usual);

            let mut for_reference = self.usage.open_over(model, opened.range(), progress)?;
            let (ordinary, is_trained_on) =
                self.selection.beside(source, self.reference_limit.unwrap_or(512), &mut for_reference)?;
            follow_given(&mut for_reference, &ordinary)?;
            let (count, output) = (ordinary.len(), self.rows.claim(self, progress)?);
            let smallest = Reference::smallest_p_value(count, score)?;
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), data.len() as u64, 1)?;
            let Estimators { elbo, elbo_draws, .. } = *work.evaluator().estimators();
            let given = for_reference.conditions.recorded().given;
            let reference = json!({ "items": count, "checksum": ordinary.checksum()?, "given": given });
            work.about.record(Recorded { elbo: Some(elbo), elbo_draws: Some(elbo_draws), score, level, reference });
            output.check(&work.about, &[])?;
            work.warnings.extend(is_trained_on.then(|| TRAINED_REFERENCE.into()));
            work.warnings.extend(too_few(count, smallest, level));

            progress.tell(Event::Status(&format!("Measuring {count} items of the reference.")));
            let ((evaluator, _), mut profiles) = (for_reference.evaluator(&estimators, count as u64)?, Vec::new());
            for items in ordinary.batches(evaluator.batch_size()) {
                let items = Vec::from_iter((profiles.len() as u64..).zip(items?));
                profiles.extend(evaluator.profiles(&items, &model.transform, score)?);
            }
            let reference = Reference::fit(profiles, score)?;
            work.other_calls = evaluator.take_calls();
            work.on_items(
                &data,
                |row: &mut OddRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key()
                },
                |evaluator, items| {
                    let profiles = evaluator.profiles(items, &model.transform, score)?;
                    Ok(profiles.into_iter().map(|profile| reference.judge(profile)).collect())
                },
                |rows| eval::Outliers::of(rows, level),
            )
        })
    }
}

fn too_few(count: usize, smallest: f64, level: f64) -> Option<String> {
    (smallest > level)
        .then(|| format!("With {count} reference items no p-value is below {smallest:.3}, so nothing can be flagged."))
}

/// An odd item's label is seldom one of the model's classes, so only given columns are followed.
fn follow_given(opened: &mut Opened, data: &Data) -> Result<()> {
    if opened.conditions.takes.given().is_some() { opened.conditions.follow(data) } else { Ok(()) }
}
