//! `scorebound schedule bound` and `scorebound schedule tune`.

use anyhow::Result;
use scorebound::report::ResultFile;
use scorebound::{BoundSchedule, Progress, TuneSchedule};

use crate::cli::context::Context;
use crate::cli::flags::{ConditionFlags, DataFlags, ModelFlags, Out, set, with_data, with_model};
use crate::cli::schedule::ScheduleFlags;
use crate::cli::values::{MOST_STEPS, count};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say where the exponential integrator's error comes from
    #[command(after_help = "Example: scorebound schedule bound configs/heteroscedastic.toml --a 5 --steps 500")]
    Bound(Args),
    /// Search the exponential family, and free grids, for the least error
    #[command(after_help = "Example: scorebound schedule tune checkpoints/digits --data digits --steps 20 --out tuned")]
    Tune(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// The sampler's steps [default: a grid's own, else 500 for vectors, 50 for images]
    #[arg(long, value_name = "N", value_parser = count::<usize>(1 << 14))]
    steps: Option<usize>,
    /// Draws from a mixture where there is no closed form, or items of real data [default: 256, or 64 or 32 for large images]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_STEPS))]
    samples: Option<u64>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    schedule: ScheduleFlags,
    #[command(flatten)]
    conditions: ConditionFlags,
}

impl Command {
    pub fn run(&self, context: &Context, progress: &Progress) -> Result<ResultFile> {
        macro_rules! run {
            ($job:expr, $args:expr) => {
                set!(with_data!(with_model!($job, $args, context), $args.data).schedule($args.schedule.or_linear()?);
                    steps = $args.steps,
                    samples = $args.samples,
                    data = &$args.data.data,
                )
                .run(&$args.model.load(context)?, progress)?
                .into_file()
            };
        }
        Ok(match self {
            Self::Bound(args) => run!(BoundSchedule::new(), args),
            Self::Tune(args) => run!(TuneSchedule::new(), args),
        })
    }
}
