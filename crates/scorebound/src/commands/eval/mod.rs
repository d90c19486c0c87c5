//! `scorebound eval`.

mod work;

use std::path::PathBuf;

use anyhow::{Result, bail};
use scorebound_data::{Data, Dataset, Item};
use scorebound_eval::{Bounds, Dequantization, Estimators, Likelihood, LikelihoodRow, Scoring};
use scorebound_report::{ResultFile, Shard};

use crate::budget::{self, Budget, MOST_STEPS};
use crate::context::{Context, count, one_of};
use crate::failure::{only_with, wrong_call};
use crate::model::{ModelFlags, Opened};
use crate::output::Out;
use crate::schedule::ScheduleFlags;
use crate::source::DataFlags;
use work::Work;

pub const MOST_SAMPLES: u64 = 1 << 26;
/// The most samples that `--target-stderr` takes unless told.
const PATIENCE: u64 = 1 << 16;
/// One item's standard error comes from at least this many repeats.
const LONE_REPEATS: usize = 4;

const DEQUANTISATIONS: &[(&str, Dequantization)] = &[
    ("uniform", Dequantization::Uniform),
    ("truncated-normal", Dequantization::TruncatedNormal),
    ("none", Dequantization::None),
];

/// Bound the gap between a model's SDE and ODE, or score data under it
#[derive(clap::Parser)]
#[command(group = clap::ArgGroup::new("what").args(["bounds", "data"]).required(true))]
#[command(
    after_help = "Examples:\n  scorebound eval checkpoints/digits --bounds\n  scorebound eval hf:google/ddpm-cifar10-32 --data photos/ --per-sample scores.csv"
)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// Estimate r₀, the ELBO and the ODE likelihood on the model's own samples, and the bounds from them
    #[arg(long, conflicts_with_all = ["split", "limit", "resize", "dequantize", "importance_draws", "repeats", "forward"])]
    bounds: bool,
    /// How many samples --bounds draws [default: 1024, 256, 64 or 32, by dimension]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_SAMPLES))]
    samples: Option<u64>,
    /// Stop once the standard error of R^U, or of the data's ODE likelihood, is this many nats
    #[arg(long, conflicts_with = "shard", value_name = "NATS", allow_hyphen_values = true)]
    target_stderr: Option<f64>,
    /// Do only part I of N, for `merge` to join
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Write one row for each sample or item
    #[arg(long, value_name = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    /// How levels are spread over their bins [default: uniform, for quantised data]
    #[arg(long, value_parser = one_of(DEQUANTISATIONS))]
    dequantize: Option<Dequantization>,
    /// Points in each bin, for the tighter importance-weighted bound
    #[arg(long, value_name = "K", value_parser = count::<usize>(MOST_STEPS))]
    importance_draws: Option<usize>,
    /// Score each item K times, which gives each row a standard error
    #[arg(long, value_name = "K", value_parser = count::<usize>(MOST_STEPS))]
    repeats: Option<usize>,
    /// Also estimate with the forward tracker ω (eq. 11)
    #[arg(long)]
    forward: bool,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ResultFile> {
        if self.target_stderr.is_some_and(|target| target.is_nan() || target <= 0.0) {
            return Err(wrong_call("--target-stderr must be positive"));
        }
        only_with(
            "--bounds; --limit takes the first items of data",
            &[("--samples", self.samples.is_some() && !self.bounds)],
        )?;
        self.per_sample.as_deref().map(ResultFile::prepare_per_sample).transpose()?;
        let mut opened = self.model.open(context, self.schedule.given()?.as_ref())?;
        let estimators = self.budget.resolve(opened.about.dim)?;
        let result = match self.data.open(&mut opened, usize::MAX)? {
            Some(data) => self.score(&opened, &estimators, data),
            None => self.bound(&opened, &estimators),
        }?;
        self.per_sample.iter().try_for_each(|path| result.write_per_sample(path))?;
        Ok(result)
    }

    fn bound(&self, opened: &Opened, estimators: &Estimators) -> Result<ResultFile> {
        let samples =
            self.samples.unwrap_or(if self.target_stderr.is_some() { PATIENCE } else { opened.usual_samples() });
        let mut work = Work::new(self, opened, estimators, samples, 1)?;
        let (done, exact) = (work.resume()?, work.evaluators[0].exact());
        // A quarter of the samples are run again at half the steps.
        let calls = budget::calls(estimators, opened.network().map_or(1, |_| opened.about.dim))
            .map(|[ode, elbo]| (estimators.steps as u64 + 1 + ode) * 9 / 8 + elbo);
        let indices = (work.range.start + done.len() as u64..).map(Ok);
        let outcome = work.run(
            calls,
            indices,
            |evaluator, indices| evaluator.bounds_rows(indices),
            |rows| Bounds::of(rows, None).kl_upper.stderr,
        )?;
        work.finish(outcome.with_exact(exact))
    }

    fn score(&self, opened: &Opened, estimators: &Estimators, data: Data) -> Result<ResultFile> {
        let mut scoring = Scoring::new(&opened.transform);
        scoring.dequantize = self.dequantize.unwrap_or(scoring.dequantize);
        (scoring.importance_draws, scoring.forward) = (self.importance_draws.unwrap_or(1), self.forward);
        scoring.repeats = self.repeats.unwrap_or(1);
        scoring.spare_repeats = if data.len() == 1 { LONE_REPEATS.saturating_sub(scoring.repeats) } else { 0 };
        let each = (scoring.repeats + scoring.spare_repeats) * scoring.importance_draws;
        let mut work = Work::<LikelihoodRow>::new(self, opened, estimators, data.len() as u64, each)?;
        work.about = work.about.with_settings(&scoring);
        // Neither changes a value.
        work.about.settings.retain(|key, _| key != "scheme" && key != "spare_repeats");

        let (done, first) = (work.resume()?, work.range.start);
        let items = data.skip(first as usize).batches(work.evaluators[0].batch_size());
        let items = items
            .flat_map(|batch| batch.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect()));
        let mut items = (first..).zip(items).map(|(index, item)| Ok::<(u64, Item), anyhow::Error>((index, item?)));
        for (row, item) in done.iter().zip(&mut items) {
            let (_, item) = item?;
            if (row.key, &row.name) != (item.key(), &item.name) {
                bail!(
                    "item {} has changed since the scores in --out were saved; pass --overwrite to start again",
                    item.name
                );
            }
        }
        let passes = (each * scoring.importance_draws.min(2)) as u64;
        let calls = budget::calls(estimators, opened.network().map_or(1, |_| opened.about.dim))
            .map(|[ode, elbo]| passes * (ode * (1 + u64::from(self.forward)) + elbo));
        let error = |rows: &[LikelihoodRow]| Likelihood::of(rows, opened.about.dim, None).log_p_ode.stderr;
        let outcome = work.run(
            calls,
            items,
            |evaluator, items| evaluator.likelihood_rows(items, &opened.transform, &scoring),
            error,
        )?;
        work.finish(outcome)
    }
}
