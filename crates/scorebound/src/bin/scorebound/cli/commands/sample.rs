//! `scorebound sample`.

use std::path::PathBuf;

use anyhow::Result;
use scorebound::report::{ResultFile, Shard};
use scorebound::{Model, Progress, Sample};

use crate::cli::context::Context;
use crate::cli::flags::{
    ConditionFlags, ModelFlags, Out, Steps, set, with_conditions, with_out, with_range, with_steps,
};
use crate::cli::sampler::{Choice, Kind, Phase};
use crate::cli::schedule::ScheduleFlags;
use crate::cli::values::{MOST_SAMPLES, count, only_with};

/// Draw samples, each with its log-density
#[derive(clap::Parser)]
#[command(mut_arg("out", |out| out.required(true)))]
#[command(
    after_help = "Examples:\n  scorebound sample checkpoints/digits --samples 64 --out samples\n  scorebound sample checkpoints/digits --sampler high-density --threshold 4,2,0 --out cartoons"
)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// How many, for each threshold [default: 16, 4 with --from, or one for each row of --given-data]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_SAMPLES))]
    samples: Option<u64>,
    /// Draw only part I of N, for `merge` to join
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    out: Out,
    /// Noise this picture to the threshold, and show the high-density sample, the expectation and
    /// ordinary samples from there
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["first_phase", "density_guidance", "stochasticity"])]
    from: Option<PathBuf>,
    /// Scale that picture to cover the model's size, and keep the centre
    #[arg(long, requires = "from")]
    resize: bool,
    #[command(flatten)]
    sampling: SamplingFlags,
}

/// How samples are drawn.
#[derive(clap::Args, Default, PartialEq)]
pub struct SamplingFlags {
    /// How they are drawn [default: sde, or what the other flags imply]
    #[arg(long)]
    sampler: Option<Kind>,
    /// The λ from which the high-density ODE takes over; several share their noise [default: 4]
    #[arg(long, value_name = "LAMBDA", value_delimiter = ',', allow_hyphen_values = true)]
    threshold: Vec<f64>,
    /// The sampler before the threshold [default: sde]
    #[arg(long)]
    first_phase: Option<Phase>,
    /// Density guidance of the ODE: above 0.5 for likelier samples, below it for less likely ones. For a model
    /// that takes no condition, --guidance means this too
    #[arg(long, value_name = "Q", conflicts_with = "stochasticity", allow_hyphen_values = true)]
    density_guidance: Option<f64>,
    /// The range of λ that density guidance acts in [default: -4,1]
    #[arg(long, value_name = "FROM,TO", value_delimiter = ',', allow_hyphen_values = true)]
    guidance_window: Option<Vec<f64>>,
    /// The β of the general SDE: 0 is the ODE, and 0.5 the usual SDE
    #[arg(long, value_name = "BETA", allow_hyphen_values = true)]
    stochasticity: Option<f64>,
    #[command(flatten)]
    conditions: ConditionFlags,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

impl Args {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let model = self.model.load(context)?;
        let job = self.sampling.job(&model, self.from.is_some())?.resize(self.resize);
        let job = set!(job; samples = self.samples, shard = self.shard, from = &self.from);
        Ok(with_out!(with_range!(job, self.model.range, context), self.out).run(&model, progress)?.into_file())
    }
}

impl SamplingFlags {
    pub fn job(&self, model: &Model, has_picture: bool) -> Result<Sample> {
        let mut conditions = self.conditions.clone();
        let is_unconditional = model.signature().conditioning.is_none() && self.density_guidance.is_none();
        let guidance = self.density_guidance.or(conditions.guidance.take_if(|_| is_unconditional));
        let is_alone = !has_picture && self.stochasticity.is_none();
        only_with(
            "neither --from nor --stochasticity, unless the model is conditional",
            &[("--guidance", guidance.is_some() && !is_alone)],
        )?;
        only_with("density guidance", &[("--guidance-window", self.guidance_window.is_some() && guidance.is_none())])?;
        let choice = Choice {
            sampler: self.sampler,
            threshold: self.threshold.clone(),
            first_phase: self.first_phase,
            has_picture,
            guidance,
            guidance_window: self.guidance_window.clone(),
            stochasticity: self.stochasticity,
            has_scheme: self.steps.scheme.is_some(),
            schedule: &self.schedule,
        };
        let (sampler, ends) = choice.resolve()?;
        let job = set!(Sample::new().sampler(sampler); schedule = ends);
        Ok(with_steps!(with_conditions!(job, conditions), self.steps))
    }
}
