//! `scorebound landscape`.

use anyhow::Result;
use scorebound::report::ResultFile;
use scorebound::{Landscape, Progress};

use crate::cli::context::Context;
use crate::cli::flags::{ConditionFlags, DataFlags, ModelFlags, Out, Steps, set, with_data, with_model, with_steps};
use crate::cli::values::{MOST_STEPS, count};

/// Run the paper's experiments on where the density is high
#[derive(clap::Parser)]
#[command(mut_arg("out", |out| out.required(true)))]
#[command(after_help = "Example: scorebound landscape checkpoints/digits --data digits --out landscape")]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// Samples at each threshold [default: 256, 64, 16 or 8, by dimension]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_STEPS))]
    samples: Option<u64>,
    /// The thresholds [default: 8,6,4,2 for images, else 4,2,0,-2]
    #[arg(long, value_name = "LAMBDA", value_delimiter = ',', allow_hyphen_values = true)]
    threshold: Vec<f64>,
    /// Ordinary samples that each high-density one is compared with
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = count::<usize>(MOST_STEPS))]
    ordinary: usize,
    /// The widths of the blurs, in pixels. They apply to --data, or without it to the model's samples
    #[arg(long, value_name = "PIXELS", value_delimiter = ',', default_value = "0.5,1,2")]
    blur: Vec<f64>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    conditions: ConditionFlags,
}

impl Args {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = set!(Landscape::new().ordinary(self.ordinary).blur(self.blur.clone());
            samples = self.samples,
            threshold = (!self.threshold.is_empty()).then_some(&self.threshold[..]),
            data = &self.data.data,
        );
        let job = with_steps!(with_data!(with_model!(job, self, context), self.data), self.steps);
        Ok(job.run(&self.model.load(context)?, progress)?.into_file())
    }
}
