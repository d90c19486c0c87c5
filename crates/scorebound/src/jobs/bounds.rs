//! `eval --bounds`.

use scorebound_eval as eval;

use super::rows::{RowSettings, Stderr, Work};
use crate::budget::{Budget, Cost};
use crate::error::Result;
use crate::opened::Usage;
use crate::out::Out;
use crate::settings::{estimator_setters, model_setters, row_setters, sampler_setters, setters};
use crate::{Finished, Model, Progress};

/// Estimates r₀, the ELBO and the ODE's likelihood on a model's own samples, and from them the bounds
/// on the KL between its SDE and its ODE. With `out`, a run that was stopped goes on where it was.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    samples: Option<u64>,
    usage: Usage,
    budget: Budget,
    rows: RowSettings,
    out: Out,
}

impl Bounds {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How many samples are drawn. The default is 1,024, 256, 64 or 32, by dimension.
        samples(u64) => samples;
    }
    model_setters!();
    sampler_setters!();
    estimator_setters!();
    row_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Bounds>> {
        progress.job(|| {
            self.rows.check()?;
            let mut opened = self.usage.open_settled(model, self.rows.schedule.as_ref(), &self.budget, progress)?;
            opened.conditions.draw();
            let (estimators, samples) =
                (self.budget.resolve(&opened.about)?, self.rows.samples(self.samples, &opened)?);
            let mut work =
                Work::new(&self.rows, &self.out, &opened, &estimators, samples, estimators.paths.unwrap_or(1))?;
            // A quarter of the samples are run again at half the steps. An adaptive ODE costs as much again on those.
            let ode_eighths = if matches!(estimators.ode, eval::OdeSolver::Adaptive { .. }) { 10 } else { 9 };
            let calls = Cost::of(&estimators, opened.exact_divergence_calls()).map(|cost| {
                ((estimators.steps as u64 + 1) * 9 + cost.ode * ode_eighths) / 8
                    + cost.elbo
                    + cost.own_path
                    + cost.paths
            });
            let stderr = |rows: &[eval::BoundsRow]| {
                Stderr::of(rows, |rows| eval::Bounds::of(rows, None).kl_upper.stderr, |row| row.solve = None)
            };
            let outcome = work.on_samples(calls, |evaluator, indices| evaluator.bounds_rows(indices), stderr)?;
            let outcome = outcome.with_exact(work.evaluators[0].exact());
            work.finish(outcome).map(Finished::<eval::Bounds>::of)
        })
    }
}
