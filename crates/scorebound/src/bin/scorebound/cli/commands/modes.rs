//! `scorebound modes`.

use anyhow::Result;
use scorebound::report::ResultFile;
use scorebound::{Modes, Progress};

use crate::cli::context::Context;
use crate::cli::flags::{ConditionFlags, ModelFlags, Out, with_model};

/// Follow the mode of the denoising density from a noisy point
#[derive(clap::Parser)]
#[command(after_help = "Example: scorebound modes datasets/three-peaks.toml --from -2.5 --lambda -8 --out jump")]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// The noisy point: in x, or in the data's own units if training standardised them
    #[arg(long, required = true, value_name = "X[,X...]", value_delimiter = ',', allow_hyphen_values = true)]
    from: Vec<f64>,
    /// Its λ
    #[arg(long, allow_hyphen_values = true)]
    lambda: f64,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    conditions: ConditionFlags,
}

impl Args {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        let job = with_model!(Modes::new(self.from.clone(), self.lambda), self, context);
        Ok(job.run(&self.model.load(context)?, progress)?.into_file())
    }
}
