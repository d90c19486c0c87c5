//! `eval --data`.

use scorebound_data::{Dataset, Split, Transform};
use scorebound_eval::{self as eval, Dequantization, LikelihoodRow, Only, Scoring};

use super::rows::{RowSettings, Stderr, Work};
use super::selection::Selection;
use crate::budget::{Budget, Cost, MOST_STEPS};
use crate::error::{Result, check_count};
use crate::opened::{Opened, Usage};
use crate::out::Out;
use crate::settings::{data_setters, estimator_setters, model_setters, row_setters, sampler_setters, setters};
use crate::{Finished, Model, Progress, Range, Source};

/// One item's standard error comes from at least this many repeats.
const LONE_REPEATS: usize = 4;

/// Scores data by the ELBO and the ODE's likelihood. With `out`, a run that was stopped goes on where it was.
#[derive(Clone, Debug)]
pub struct Likelihood {
    pub(super) data: Selection,
    scoring: ScoringSettings,
    pub(super) usage: Usage,
    budget: Budget,
    pub(super) rows: RowSettings,
    pub(super) out: Out,
}

#[derive(Clone, Debug, Default)]
struct ScoringSettings {
    dequantize: Option<Dequantization>,
    importance_draws: Option<usize>,
    repeats: Option<usize>,
    forward: Option<bool>,
    only: Option<Only>,
}

impl Likelihood {
    /// The job with its defaults, on this data.
    pub fn new(data: impl Into<Source>) -> Self {
        let (scoring, usage, budget, rows, out) = Default::default();
        Self {
            data: Selection { source: Some(data.into()), ..Selection::default() },
            scoring,
            usage,
            budget,
            rows,
            out,
        }
    }

    setters! {
        /// How levels are spread over their bins. The default is uniform, for quantised data.
        dequantize(Dequantization) => scoring.dequantize;
        /// Points in each bin, for the tighter importance-weighted bound.
        importance_draws(usize) => scoring.importance_draws;
        /// Scores each item this many times, which gives each row a standard error.
        repeats(usize) => scoring.repeats;
        /// Whether to estimate with the forward tracker ω (eq. 11) too.
        forward(bool) => scoring.forward;
        /// Estimates only the ELBO, or only the ODE's likelihood. The other is then NaN.
        only(Only) => scoring.only;
    }
    data_setters!();
    model_setters!();
    sampler_setters!();
    estimator_setters!();
    row_setters!();

    /// The part of the data that the job would score under this model.
    pub fn split_for(&self, model: &Model) -> Result<Split> {
        let progress = Progress::new();
        Ok(self.data.split(&self.usage.open(model, None, &progress)?).expect("there is a source"))
    }

    /// The range of λ over which the job would evaluate this model.
    pub fn range_for(&self, model: &Model, progress: &Progress) -> Result<Range> {
        progress.job(|| Ok(self.open(model, progress)?.range()))
    }

    pub(super) fn open<'a>(&'a self, model: &'a Model, progress: &'a Progress) -> Result<Opened<'a>> {
        self.usage.open_settled(model, self.rows.schedule.as_ref(), &self.budget, progress)
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Likelihood>> {
        progress.job(|| {
            self.rows.check()?;
            let mut opened = self.open(model, progress)?;
            let estimators = self.budget.resolve(&opened.about)?;
            let data = self.data.open_or_points(&mut opened, self.scoring.dequantize == Some(Dequantization::None))?;
            opened.conditions.follow(&data)?;
            let scoring = self.scoring.resolve(opened.transform, data.len())?;
            let each = (scoring.repeats + scoring.spare_repeats) * scoring.importance_draws;
            let mut work = Work::new(
                &self.rows,
                &self.out,
                &opened,
                &estimators,
                data.len() as u64,
                each * estimators.paths.unwrap_or(1),
            )?;
            work.about = work.about.with_settings(&scoring);
            if let Some(labels) = self.data.labels.as_ref().filter(|_| !opened.conditions.are_any()) {
                work.about.settings.insert("labels".into(), labels.as_str().into());
            }
            // Neither changes a value.
            work.about.settings.retain(|key, _| key != "scheme" && key != "spare_repeats");

            let passes = (each * scoring.importance_draws.min(2)) as u64;
            let calls = Cost::of(&estimators, opened.exact_divergence_calls()).map(|cost| {
                let [odes, elbos] = [Only::Elbo, Only::Ode].map(|other| u64::from(scoring.only != Some(other)));
                passes.saturating_mul(
                    cost.ode * odes + cost.forward * u64::from(scoring.forward) + cost.elbo * elbos + cost.paths,
                )
            });
            let outcome = work.on_items(
                data,
                |row: &mut LikelihoodRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key()
                },
                calls,
                |evaluator, items| evaluator.likelihood_rows(items, opened.transform, &scoring),
                |rows| {
                    let stderr = |rows: &[LikelihoodRow]| {
                        let means = eval::Likelihood::of(rows, opened.about.dim, None);
                        if scoring.only == Some(Only::Elbo) { means.elbo } else { means.log_p_ode }.stderr
                    };
                    Stderr::of(rows, stderr, |row| row.solve = None)
                },
            )?;
            work.finish(outcome).map(Finished::<eval::Likelihood>::of)
        })
    }
}

impl ScoringSettings {
    fn resolve(&self, transform: &Transform, items: usize) -> Result<Scoring> {
        check_count("repeats", self.repeats.map(|count| count as u64), MOST_STEPS)?;
        check_count("importance_draws", self.importance_draws.map(|count| count as u64), MOST_STEPS)?;
        let mut scoring = Scoring::new(transform);
        scoring.dequantize = self.dequantize.unwrap_or(scoring.dequantize);
        scoring.importance_draws = self.importance_draws.unwrap_or(1);
        scoring.forward = self.forward == Some(true);
        scoring.only = self.only;
        scoring.repeats = self.repeats.unwrap_or(1);
        scoring.spare_repeats = if items == 1 { LONE_REPEATS.saturating_sub(scoring.repeats) } else { 0 };
        Ok(scoring)
    }
}
