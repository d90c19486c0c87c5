//! `scorebound quality`.

use std::path::PathBuf;

use anyhow::Result;
use scorebound::report::ResultFile;
use scorebound::{Load, Progress, Quality};

use super::sample::SamplingFlags;
use crate::cli::context::Context;
use crate::cli::flags::{DataFlags, ModelFlags, Out, set, with_data, with_out, with_range};
use crate::cli::values::wrong_call;

/// Measure how near a model's samples, or any items, are to reference data
#[derive(clap::Parser)]
#[command(mut_arg("model", |model| model.value_name("MODEL|SOURCE").help("A model to draw from; or data, or the --out folder of `sample`")))]
#[command(mut_arg("data", |data| data.required(true)))]
#[command(mut_arg("limit", |limit| limit.help("Use N of the reference's items, from all over it [default: 1024]")))]
#[command(mut_arg("threshold", |it| it.help("The λ from which the high-density ODE takes over [default: 4]")))]
#[command(
    after_help = "Examples:\n  scorebound quality checkpoints/digits --data digits --out quality\n  scorebound quality generated/ --data photos/ --train-data training/"
)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// How many samples are drawn, or taken from all over a source [default: 512]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    /// The DINOv2 that gives pictures their features, or its folder [default: hf:facebook/dinov2-small]
    #[arg(long, value_name = "hf:OWNER/NAME")]
    features: Option<PathBuf>,
    /// Where a reference's features are kept [default: scorebound in the user's cache]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Where each sample's nearest item is sought [default: the run's training data, if it is still there]
    #[arg(long, value_name = "SOURCE")]
    train_data: Option<PathBuf>,
    /// Write one row for each sample, with its nearest training item
    #[arg(long, value_name = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    data: DataFlags,
}

impl Args {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = with_out!(with_data!(Quality::new(self.data.data.clone().unwrap_or_default()), self.data), self.out);
        let job = set!(job;
            samples = self.samples,
            features = &self.features,
            cache = &self.cache,
            train_data = &self.train_data,
            per_sample = &self.per_sample,
        );
        if !Load::new(&self.model.model).is_model() {
            if self.sampling != SamplingFlags::default()
                || self.model != (ModelFlags { model: self.model.model.clone(), ..ModelFlags::default() })
            {
                return Err(wrong_call(format!(
                    "{} is no model, so the flags that open one or draw from it do not apply",
                    self.model.model.display()
                )));
            }
            return Ok(job.devices(context.open_devices()?).run_on_source(&self.model.model, progress)?.into_file());
        }
        let model = self.model.load(context)?;
        let sampling = with_range!(self.sampling.job(&model, false)?, self.model.range, context);
        Ok(job.sampling(sampling).run(&model, progress)?.into_file())
    }
}
