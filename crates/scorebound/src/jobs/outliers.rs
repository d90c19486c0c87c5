//! `outliers`.

use scorebound_data::{Data, Dataset};
use scorebound_eval::{self as eval, Beyond, ElboKind, Estimators, OddRow, Oddness, Reference};
use scorebound_report::{Cell, Figure, Table, cell, distributions, plain};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Result, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Extreme, Finding, Intervals, LISTED, Row, View, lowest};
use crate::settings::{Budget, Choice, MOST_STEPS, Rows, Selection, Settings, Usage};
use crate::work::{Opened, Work};
use crate::{Event, Finished, Model, Progress, Source};

/// The values of λ in an image's ELBO, which the default score does not use.
const IMAGE_DRAWS: usize = 16;
/// The oddest items that are printed.
const PRINTED: usize = 10;

impl Choice for Oddness {}

/// Rank items by how odd they are, each with a p-value against ordinary items.
#[derive(Clone, Debug, Default, Settings)]
pub struct Outliers {
    /// The items to rank.
    data: Source,
    /// Ordinary items that the model was not trained on. Of a source with splits, its test split is used.
    reference: Source,
    /// Use this many of the reference's items, from all over it. The default is 512.
    #[setting(most = 1 << 16)]
    reference_limit: Option<usize>,
    /// What makes an item odd. The default is profile for images, and likelihood for rows.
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
            examples: &["outliers checkpoints/fashion-elbo --data new/ --reference ordinary/ --out odd"],
            ..Command::on_model::<eval::Outliers>("outliers")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Outliers {
    /// The job with its defaults. The `reference` has ordinary items that the model was not trained on.
    pub fn new(data: impl Into<Source>, reference: impl Into<Source>) -> Self {
        Self::default().data(data).reference(reference)
    }

    /// Runs the job. A run that goes on from its folder measures the reference again first.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Outliers>> {
        progress.job(self, || {
            let level = self.level.unwrap_or(0.05);
            if !(level > 0.0 && level < 1.0) {
                return Err(refusal("‘level’ must be between 0 and 1"));
            }
            let mut opened = self.usage.open_settled(model, None, &Budget::default(), progress)?;
            if opened.conditions.listed.len() > 1 {
                return Err(refusal("the items and the reference share one condition, or have their own given columns"));
            }
            let data = self.selection.open(&self.data, &mut opened, usize::MAX)?;
            follow_given(&mut opened, &data)?;
            let is_image = opened.about.model.shape.len() == 3;
            let score = self.score.unwrap_or(if is_image { Oddness::Profile } else { Oddness::Likelihood });
            let mut estimators = Estimators::over(opened.about.dim, opened.about.model.process);
            let usual = if score == Oddness::Likelihood || !is_image { estimators.elbo_draws } else { IMAGE_DRAWS };
            estimators.elbo_draws = self.elbo_draws.unwrap_or(usual);

            let mut for_reference = self.usage.open_over(model, opened.range(), progress)?;
            let (ordinary, is_trained_on) =
                self.selection.beside(&self.reference, self.reference_limit.unwrap_or(512), &mut for_reference)?;
            follow_given(&mut for_reference, &ordinary)?;
            let (count, output) = (ordinary.len(), self.rows.claim(self, progress)?);
            let smallest = Reference::smallest_p_value(count, score)?;
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), data.len() as u64, 1)?;
            let Estimators { elbo, elbo_draws, .. } = *work.evaluator().estimators();
            let given = for_reference.conditions.recorded().given;
            let reference = json!({ "items": count, "checksum": ordinary.checksum()?, "given": given });
            work.about.record(Recorded { elbo, elbo_draws, score, level, reference });
            output.check(&work.about, &[])?;
            work.warnings.extend(is_trained_on.then(|| {
                "The model may have been trained on the reference's items. New items then look odder than they are, and the p-values are too small.".into()
            }));
            work.warnings.extend((smallest > level).then(|| {
                format!("With {count} reference items no p-value is below {smallest:.3}, so nothing can be flagged.")
            }));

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

/// An odd item's label is seldom one of the model's classes, so only given columns are followed.
fn follow_given(opened: &mut Opened, data: &Data) -> Result<()> {
    if opened.conditions.takes.given().is_some() { opened.conditions.follow(data) } else { Ok(()) }
}

impl Row for OddRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn beyond(&self) -> Option<Beyond> {
        self.beyond
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    elbo: ElboKind,
    elbo_draws: usize,
    score: Oddness,
    level: f64,
    reference: Value,
}

impl Finding for eval::Outliers {
    const KIND: &str = "outliers";
    type Settings = Recorded;
    type Row = OddRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("outliers among {} items", self.samples)
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        let oddest = lowest(view.rows, PRINTED, |row| -row.score).map(|row| {
            let values = [plain(row.score), format!("{:.1}", row.log_likelihood), format!("{:.1}", row.dimension)];
            let [score, elbo, dimension] =
                if row.has_overflowed() { ["∞", "−∞", "?"].map(String::from) } else { values };
            vec![row.name.clone(), score, format!("{:.4}", row.p_value), elbo, dimension]
        });
        let counts = |name: String, it: &Self| {
            vec![
                name,
                it.samples.to_string(),
                it.flagged.to_string(),
                it.log_likelihood.to_string(),
                it.dimension.to_string(),
            ]
        };
        let groups = self.groups.iter().map(|group| counts(cell(group.name.as_ref()), group));
        vec![
            Table::new(&["oddest", "score", "p-value", "ELBO, nats", "dimension"], oddest),
            Table::new(
                &["", "items", "flagged", "ELBO, nats", "dimension"],
                [counts("all".into(), self)].into_iter().chain(groups),
            ),
        ]
    }

    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        let values = view.rows.iter().map(|row| row.p_value).collect();
        let figure = distributions("p-values", "The items' p-values", "p-value", [("items".into(), values)]);
        vec![figure.line("items like the reference's", [[0.0; 2], [1.0; 2]])]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        vec![
            Cell::number("index", row.index as f64),
            Cell::text("name", &row.name),
            Cell::number("score", row.score),
            Cell::number("p_value", row.p_value),
            Cell::number("log_likelihood", row.log_likelihood),
            Cell::number("dimension", row.dimension),
            Cell::text("label", &row.label),
            Cell::number("log_likelihood_error", row.log_likelihood_error),
        ]
    }

    fn extremes(&self, view: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        let shown = |row: &OddRow| Extreme {
            index: row.index,
            name: row.name.clone(),
            value: format!("p = {:.4}", row.p_value),
        };
        vec![("Oddest", lowest(view.rows, LISTED, |row| -row.score).map(shown).collect())]
    }

    fn conclusion(&self, _: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let Self { flagged, samples, expected, .. } = self;
        Some(format!("{flagged} of {samples} items are flagged. Chance alone would flag up to about {expected:.1}."))
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        let count = view.rows.iter().filter(|row| row.has_overflowed()).count();
        Vec::from_iter((count > 0).then(|| {
            format!("The model's numbers overflow on {count} of the items, which are far out. Those count as the oddest, and are left out of the means.")
        }))
    }

    fn join(_: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, view.settings.level))
    }
}
