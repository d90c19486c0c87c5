//! Any [`Estimator`] as a job.

use scorebound_data::Dataset;
use scorebound_eval::{Estimate, Estimator, MeasuredRow};
use scorebound_report::Measures;
use serde_json::json;

use super::rows::{RowSettings, Stderr, Work};
use super::selection::Selection;
use crate::budget::Budget;
use crate::error::{Result, only_with, refusal};
use crate::opened::Usage;
use crate::out::Out;
use crate::settings::{data_setters, model_setters, row_setters, sampler_setters, setters};
use crate::{Finished, Model, Progress, Source};

/// Runs an [`Estimator`] on a model's own samples or on data, with the journal, the shards and the
/// result file that [`Bounds`](crate::Bounds) has.
#[derive(Clone, Debug)]
pub struct Measure<E> {
    estimator: E,
    samples: Option<u64>,
    data: Selection,
    usage: Usage,
    budget: Budget,
    rows: RowSettings,
    out: Out,
}

impl<E: Estimator> Measure<E> {
    /// The job with its defaults.
    pub fn new(estimator: E) -> Self {
        let (samples, data, usage, budget, rows, out) = Default::default();
        Self { estimator, samples, data, usage, budget, rows, out }
    }

    setters! {
        /// How many of the model's own samples are drawn. The default is 1,024, 256, 64 or 32, by dimension.
        samples(u64) => samples;
        /// Measures this data instead.
        data(impl Into<Source>) => data.source;
    }
    data_setters!();
    model_setters!();
    sampler_setters!();
    row_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Measures>> {
        progress.job(|| {
            self.rows.check()?;
            only_with("a model's own samples", "samples", self.samples.is_some() && self.data.source.is_some())?;
            let mut opened = self.usage.open(model, self.rows.schedule.as_ref(), progress)?;
            let data = self.data.open(&mut opened, usize::MAX)?;
            match &data {
                Some(data) => opened.conditions.follow(data)?,
                None => opened.conditions.draw(),
            }
            let total = data.as_ref().map_or(self.rows.samples(self.samples, &opened)?, |data| data.len() as u64);
            let mut work = Work::new(&self.rows, &self.out, &opened, &self.budget.resolve(&opened.about)?, total, 1)?;
            let estimator = &self.estimator;
            let options = serde_json::to_value(estimator).map_err(refusal)?;
            work.about.settings.retain(|key, _| !key.starts_with("elbo") && key != "ode");
            work.about =
                work.about.with_settings(json!({ "estimator": E::NAME, "options": options, "columns": E::COLUMNS }));
            let stderr = |rows: &[MeasuredRow]| {
                Stderr::plain(Estimate::of(rows.iter().filter_map(|row| row.values.first().copied())).stderr)
            };
            let outcome = match data {
                None => {
                    work.on_samples(None, |evaluator, indices| evaluator.measure_samples(estimator, indices), stderr)
                }
                Some(data) => work.on_items(
                    data,
                    |row: &mut MeasuredRow, item| {
                        row.name = Some(item.name.clone());
                        row.key == Some(item.key())
                    },
                    None,
                    |evaluator, items| evaluator.measure_items(estimator, items, &model.transform),
                    stderr,
                ),
            }?;
            work.finish(outcome).map(Finished::<Measures>::of)
        })
    }
}
