//! `scorebound compare`, `classify` and `outliers`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use scorebound::eval::Oddness;
use scorebound::report::{ResultFile, Shard};
use scorebound::{Load, Progress};

use super::eval::ScoringFlags;
use crate::cli::context::Context;
use crate::cli::flags::{
    Budget, ConditionFlags, DataFlags, ModelFlags, Out, RangeFlags, set, with_budget, with_conditions, with_data,
    with_model, with_out, with_range,
};
use crate::cli::values::{choice, wrong_call};

/// The flags that only models take.
const FOR_MODELS: [&str; 24] = [
    "lambda_min",
    "lambda_max",
    "precision",
    "resize",
    "columns",
    "drop",
    "id",
    "dequantize",
    "importance_draws",
    "repeats",
    "forward",
    "only",
    "class",
    "given_data",
    "unconditional",
    "guidance",
    "steps",
    "scheme",
    "probes",
    "protocol",
    "elbo",
    "elbo_draws",
    "paths",
    "ode_steps",
];

/// Say which of two models gives data the higher likelihood, from the same items and noise
#[derive(clap::Parser)]
#[command(group = clap::ArgGroup::new("for_models").args(FOR_MODELS).args(["ode_solver", "tolerance", "accuracy", "max_calls"]).multiple(true).requires("data"))]
#[command(
    after_help = "Examples:\n  scorebound compare checkpoints/demo/elbo checkpoints/demo/quality --data digits\n  scorebound compare results/first results/second"
)]
pub struct Compare {
    /// A model; or without --data, the --out folder of an `eval --data`
    a: PathBuf,
    /// Another. The result is A less B
    b: PathBuf,
    /// Write one row for each item
    #[arg(long, value_name = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    range: RangeFlags,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    conditions: ConditionFlags,
    #[command(flatten)]
    budget: Budget,
}

impl Compare {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = set!(with_out!(scorebound::Compare::new(), self.out); per_sample = &self.per_sample);
        let Some(scoring) = self.scoring.job() else {
            let read = |path: &Path| match path.join("result.json").is_file()
                || path.extension().is_some_and(|it| it == "json")
            {
                true => Ok(ResultFile::read(path)?),
                false => Err(wrong_call(format!("{} holds no saved result; two models need --data", path.display()))),
            };
            return Ok(job.run_on_results(&read(&self.a)?, &read(&self.b)?, progress)?.into_file());
        };
        let scoring =
            with_budget!(with_conditions!(with_range!(scoring, self.range, context), self.conditions), self.budget);
        let devices = context.open_devices()?;
        let load = |path: &Path| match path.join("result.json").is_file() && !path.join("model.json").is_file() {
            true => {
                Err(wrong_call(format!("{} is a saved result, and those are compared without --data", path.display())))
            }
            false => Ok(Load::new(path).devices(&devices[..]).run()?),
        };
        Ok(job.run(&scoring, &load(&self.a)?, &load(&self.b)?, progress)?.into_file())
    }
}

#[derive(clap::Args)]
struct Rows {
    /// Do only part I of N, for `merge` to join
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Write one row for each item
    #[arg(long, value_name = "FILE.csv")]
    per_sample: Option<PathBuf>,
}

/// Give each item its class probabilities under a class-conditional model
#[derive(clap::Parser)]
#[command(mut_arg("data", |data| data.required(true)))]
#[command(
    after_help = "Example: scorebound classify checkpoints/fashion-classes --data photos/ --resize --per-sample classes.csv"
)]
pub struct Classify {
    #[command(flatten)]
    model: ModelFlags,
    /// Labelled data that chooses the cutoff and the temperature [default: those that the run chose]
    #[arg(long, value_name = "SOURCE")]
    valid_data: Option<PathBuf>,
    /// Values of λ for a class that stays in doubt [default: 512, 128 or 64, by dimension]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// Neglect the loss above about this λ
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    cutoff: Option<f64>,
    /// Divide the differences of the ELBOs by this
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    temperature: Option<f64>,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
}

impl Classify {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = with_data!(scorebound::Classify::new(self.data.data.clone().unwrap_or_default()), self.data);
        let job = set!(with_out!(with_range!(job, self.model.range, context), self.out);
            valid_data = &self.valid_data,
            draws = self.draws,
            cutoff = self.cutoff,
            temperature = self.temperature,
            shard = self.rows.shard,
            per_sample = &self.rows.per_sample,
        );
        Ok(job.run(&self.model.load(context)?, progress)?.into_file())
    }
}

/// Rank items by how odd they are, each with a p-value against ordinary items
#[derive(clap::Parser)]
#[command(mut_arg("data", |data| data.required(true)))]
#[command(
    after_help = "Example: scorebound outliers checkpoints/fashion-elbo --data new/ --reference ordinary/ --out odd"
)]
pub struct Outliers {
    #[command(flatten)]
    model: ModelFlags,
    /// Ordinary items that the model was not trained on; of a source with splits, its test split
    #[arg(long, value_name = "SOURCE")]
    reference: PathBuf,
    /// Use N of them, from all over the source [default: 512]
    #[arg(long, value_name = "N")]
    reference_limit: Option<usize>,
    /// What makes an item odd [default: profile for images, likelihood for rows]
    #[arg(long, value_parser = choice::<Oddness>())]
    score: Option<Oddness>,
    /// Flag the items whose p-value is at most this [default: 0.05]
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    level: Option<f64>,
    /// Values of λ in each ELBO
    #[arg(long, value_name = "N")]
    elbo_draws: Option<usize>,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    conditions: ConditionFlags,
}

impl Outliers {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = scorebound::Outliers::new(self.data.data.clone().unwrap_or_default(), &self.reference);
        let job = set!(with_model!(with_data!(job, self.data), self, context);
            reference_limit = self.reference_limit,
            score = self.score,
            level = self.level,
            elbo_draws = self.elbo_draws,
            shard = self.rows.shard,
            per_sample = &self.rows.per_sample,
        );
        Ok(job.run(&self.model.load(context)?, progress)?.into_file())
    }
}
