//! Any [`Estimator`] as a job.

use scorebound_data::{Dataset, counted};
use scorebound_eval::{Column, Estimate, Estimator, MeasuredRow};
use scorebound_report::{Cell, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Result, only_with, refusal};
use crate::results::{Finding, Intervals, Row, View, intervals_of, too_few_steps};
use crate::settings::{Budget, MOST_SAMPLES, Rows, ScheduleChoice, Selection, Settings, Steps, Target, Usage};
use crate::work::{Stderr, Work};
use crate::{Finished, Model, Progress, Source};

/// Runs an [`Estimator`] of your own on a model's samples or on data, with the journal, the shards and the result file that
/// [`Bounds`](crate::Bounds) has.
#[derive(Clone, Debug, Settings)]
pub struct Measure<E> {
    #[setting(skip)]
    estimator: E,
    /// How many of the model's own samples are drawn. The default is 1,024, 256, 64 or 32, by dimension.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// Measure this data instead.
    data: Option<Source>,
    #[setting(group)]
    target: Target,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    usage: Usage,
    #[setting(group)]
    steps: Steps,
    #[setting(group)]
    schedule: ScheduleChoice,
}

impl<E: Estimator> Measure<E> {
    /// The job with its defaults.
    pub fn new(estimator: E) -> Self {
        let (samples, data, target, rows, selection, usage, steps, schedule) = Default::default();
        Self { estimator, samples, data, target, rows, selection, usage, steps, schedule }
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Measures>> {
        progress.job(self, || {
            let (target, estimator) = (self.target.resolve(&self.rows)?, &self.estimator);
            only_with("a model's own samples", "samples", self.samples.is_some() && self.data.is_some())?;
            let mut opened = self.usage.open(model, self.schedule.given()?.as_ref(), progress)?;
            let data = self.selection.open_any(self.data.as_ref(), &mut opened, usize::MAX)?;
            match &data {
                Some(data) => opened.conditions.follow(data)?,
                None => opened.conditions.draw(),
            }
            let total =
                data.as_ref().map_or(self.target.samples(self.samples, opened.usual_samples()), |it| it.len() as u64);
            let estimators = Budget::from(self.steps.clone()).resolve(&opened.about)?;
            let output = self.rows.claim(self, progress)?;
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), total, 1)?;
            let (used, options) =
                (work.evaluator().estimators().clone(), serde_json::to_value(estimator).map_err(refusal)?);
            work.about.record(&used);
            work.about.settings.retain(|key, _| !key.starts_with("elbo") && key != "ode");
            work.about.record(Recorded {
                steps: used.steps,
                estimator: E::NAME.into(),
                options,
                columns: E::COLUMNS.into(),
            });
            let summarise = |rows: &[MeasuredRow]| Measures::of(rows, E::COLUMNS);
            work.stop_at(target, move |rows| {
                Stderr::plain(summarise(rows).means.first().map_or(f64::NAN, |it| it.stderr))
            });
            let Some(data) = data else {
                return work.on_samples(|evaluator, indices| evaluator.measure_samples(estimator, indices), summarise);
            };
            work.on_items(
                &data,
                |row, item| {
                    row.name = Some(item.name.clone());
                    row.key == Some(item.key())
                },
                |evaluator, items| evaluator.measure_items(estimator, items, &model.transform),
                summarise,
            )
        })
    }
}

/// The means of what an [`Estimator`] gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measures {
    /// The number of samples or items.
    pub samples: usize,
    /// The names and units of the values.
    pub columns: Vec<Column>,
    /// One for each column.
    pub means: Vec<Estimate>,
}

impl Measures {
    fn of(rows: &[MeasuredRow], columns: &[Column]) -> Self {
        let mean = |column| Estimate::of(rows.iter().map(|row| row.values.get(column).copied().unwrap_or(f64::NAN)));
        Self { samples: rows.len(), means: (0..columns.len()).map(mean).collect(), columns: columns.into() }
    }
}

impl Row for MeasuredRow {
    fn index(&self) -> u64 {
        self.index
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    steps: usize,
    estimator: String,
    options: Value,
    columns: Vec<Column>,
}

impl Finding for Measures {
    const KIND: &str = "measures";
    type Settings = Recorded;
    type Row = MeasuredRow;

    fn title(&self, view: &View<Self>) -> String {
        format!("{} over {}", view.settings.estimator, counted(self.samples, "point"))
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let row = |(column, mean): (&Column, &Estimate)| {
            vec![column.name.to_string(), mean.to_string(), column.unit.to_string()]
        };
        vec![Table::new(&["", "mean", "unit"], self.columns.iter().zip(&self.means).map(row))]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let (row, estimator) = (&view.rows[at], &view.settings.estimator);
        let first = [
            Cell::number("index", row.index as f64),
            Cell::text("estimator", estimator),
            Cell::text("name", &row.name),
        ];
        first
            .into_iter()
            .chain(self.columns.iter().zip(&row.values).map(|(it, value)| Cell::number(&it.name, *value)))
            .collect()
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        let names = self.columns.iter().map(|column| column.name.to_string());
        intervals_of("", names.zip(self.means.iter().copied()).collect(), self.samples)
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        if view.about.data.is_none() { too_few_steps(view.settings.steps) } else { Vec::new() }
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, &shards[0].columns))
    }
}
