//! `scorebound eval`.

use std::path::PathBuf;

use anyhow::Result;
use scorebound::eval::{Dequantization, Only};
use scorebound::report::{ResultFile, Shard};
use scorebound::{Bounds, Likelihood, Progress};

use crate::cli::context::Context;
use crate::cli::flags::{Budget, ConditionFlags, DataFlags, ModelFlags, Out, set, with_budget, with_data, with_model};
use crate::cli::schedule::ScheduleFlags;
use crate::cli::values::{MOST_SAMPLES, MOST_STEPS, choice, count, only_with};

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
    #[arg(long, conflicts_with_all = ["split", "limit", "resize", "columns", "drop", "id", "dequantize", "importance_draws", "repeats", "forward", "labels", "only"])]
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
    scoring: ScoringFlags,
    #[command(flatten)]
    conditions: ConditionFlags,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

impl Args {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        only_with(
            "--bounds; --limit takes the first items of data",
            &[("--samples", self.samples.is_some() && !self.bounds)],
        )?;
        let (schedule, model) = (self.schedule.given()?, self.model.load(context)?);
        macro_rules! run {
            ($job:expr) => {
                set!(with_budget!(with_model!($job, self, context), self.budget);
                    schedule = schedule,
                    target_stderr = self.target_stderr,
                    shard = self.shard,
                    per_sample = &self.per_sample,
                )
                .run(&model, progress)?
                .into_file()
            };
        }
        let Some(job) = self.scoring.job() else { return Ok(run!(set!(Bounds::new(); samples = self.samples))) };
        Ok(run!(job))
    }
}

#[derive(clap::Args)]
pub struct ScoringFlags {
    #[command(flatten)]
    data: DataFlags,
    /// How levels are spread over their bins [default: uniform, for quantised data]
    #[arg(long, value_parser = choice::<Dequantization>())]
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
    /// Estimate only the ELBO, which is cheaper, or only the ODE's likelihood
    #[arg(long, value_parser = choice::<Only>())]
    only: Option<Only>,
}

impl ScoringFlags {
    /// The job, if there is data.
    pub fn job(&self) -> Option<Likelihood> {
        Some(set!(with_data!(Likelihood::new(self.data.data.as_ref()?), self.data).forward(self.forward);
            dequantize = self.dequantize,
            importance_draws = self.importance_draws,
            repeats = self.repeats,
            only = self.only,
        ))
    }
}
