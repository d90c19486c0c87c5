//! The flags that several commands share, and how flags become a job's settings.

use std::path::PathBuf;

use anyhow::Result;
use scorebound::backend::ops::Products;
use scorebound::diffusion::solver::Scheme;
use scorebound::eval::ElboKind;
use scorebound::{Load, Model, OdeMethod, Protocol, Split, Weights};

use crate::cli::context::Context;
use crate::cli::values::{MOST_STEPS, choice, count};

/// `set!(job; name = option, …)` is the job with each setting that is `Some`.
macro_rules! set {
    ($job:expr; $($name:ident = $value:expr),* $(,)?) => {{
        let job = $job;
        $(let job = match $value {
            Some(value) => job.$name(value),
            None => job,
        };)*
        job
    }};
}

/// The job with these [`RangeFlags`] and the common options.
macro_rules! with_range {
    ($job:expr, $flags:expr, $context:expr) => {
        $crate::cli::flags::set!($job.precision($flags.precision);
            lambda_min = $flags.lambda_min,
            lambda_max = $flags.lambda_max,
            seed = $context.seed,
            batch_size = $context.batch_size,
        )
    };
}

/// The job with this [`Out`].
macro_rules! with_out {
    ($job:expr, $flags:expr) => {
        $crate::cli::flags::set!($job.overwrite($flags.overwrite); out = &$flags.out)
    };
}

/// The job with these [`ConditionFlags`].
macro_rules! with_conditions {
    ($job:expr, $flags:expr) => {
        $crate::cli::flags::set!($job;
            class = &$flags.class,
            given_data = &$flags.given_data,
            condition = $flags.unconditional.then_some(scorebound::Condition::None),
            guidance = $flags.guidance,
        )
    };
}

/// The job with the [`ModelFlags`], the [`Out`], the [`ConditionFlags`] and the common options.
macro_rules! with_model {
    ($job:expr, $args:expr, $context:expr) => {{
        let job = $crate::cli::flags::with_range!($job, $args.model.range, $context);
        $crate::cli::flags::with_conditions!($crate::cli::flags::with_out!(job, $args.out), $args.conditions)
    }};
}

/// The job with this [`Budget`].
macro_rules! with_budget {
    ($job:expr, $budget:expr) => {
        $crate::cli::flags::set!($crate::cli::flags::with_steps!($job, $budget.steps).protocol($budget.protocol);
            elbo = $budget.elbo,
            elbo_draws = $budget.elbo_draws,
            paths = $budget.paths,
            ode_steps = $budget.ode_steps,
            ode_solver = $budget.ode_solver,
            tolerance = $budget.tolerance,
        )
    };
}

/// The job with these [`Steps`].
macro_rules! with_steps {
    ($job:expr, $flags:expr) => {
        $crate::cli::flags::set!($job; steps = $flags.steps, scheme = $flags.scheme, probes = $flags.probes, accuracy = $flags.accuracy, max_calls = $flags.max_calls)
    };
}

/// The job with these [`DataFlags`], but for the data itself.
macro_rules! with_data {
    ($job:expr, $flags:expr) => {
        $crate::cli::flags::with_columns!(
            $crate::cli::flags::set!($job.resize($flags.resize); split = $flags.split, limit = $flags.limit, labels = &$flags.labels),
            $flags.table
        )
    };
}

/// The job with these [`ColumnFlags`].
macro_rules! with_columns {
    ($job:expr, $flags:expr) => {
        $crate::cli::flags::set!($job; columns = $flags.columns.as_deref(), drop = $flags.drop.as_deref(), id = $flags.id.as_deref())
    };
}

pub(crate) use {
    set, with_budget, with_columns, with_conditions, with_data, with_model, with_out, with_range, with_steps,
};

#[derive(clap::Args, Default, PartialEq)]
pub struct ModelFlags {
    /// A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file
    pub model: PathBuf,
    /// A scheduler's config or its folder, for a diffusers U-Net that comes without one
    #[arg(long, value_name = "PATH")]
    pub scheduler: Option<PathBuf>,
    /// Which of a run's weights: best, last, or a checkpoint's step [default: best, if the run is for
    /// likelihood and was validated]
    #[arg(long, value_name = "WHICH")]
    pub weights: Option<Weights>,
    /// The class embedding of a diffusers U-Net that stands for no class, which --guidance needs
    #[arg(long, value_name = "N")]
    pub null_class: Option<usize>,
    #[command(flatten)]
    pub range: RangeFlags,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct RangeFlags {
    /// Start from this λ, within a network's range
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    pub lambda_min: Option<f64>,
    /// End at this λ, within a network's range
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    pub lambda_max: Option<f64>,
    /// tf32 and bf16 round the operands of a network's inner products: faster on NVIDIA's tensor
    /// cores, and they shift the result
    #[arg(long, default_value = "f32", value_parser = choice::<Products>())]
    pub precision: Products,
}

impl ModelFlags {
    pub fn load(&self, context: &Context) -> Result<Model> {
        Ok(set!(Load::new(&self.model).devices(context.open_devices()?); scheduler = &self.scheduler, weights = self.weights, null_class = self.null_class).run()?)
    }
}

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Conditions")]
pub struct ConditionFlags {
    /// The class of every sample or item [default: an item's label; samples draw theirs]
    #[arg(long, value_name = "NAME", allow_negative_numbers = true, conflicts_with_all = ["given_data", "unconditional"])]
    pub class: Option<String>,
    /// A table of the model's given columns, whose rows the samples take in turn
    #[arg(long, value_name = "SOURCE", conflicts_with = "unconditional")]
    pub given_data: Option<PathBuf>,
    /// Use a conditional model's density without a condition
    #[arg(long)]
    pub unconditional: bool,
    /// The weight of classifier-free guidance; 1 is none
    #[arg(long, value_name = "W", allow_hyphen_values = true)]
    pub guidance: Option<f64>,
}

#[derive(clap::Args)]
pub struct Out {
    /// Save the result, with its per-sample values and plots, in this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace a different result in that folder
    #[arg(long, requires = "out")]
    pub overwrite: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// `digits`, a mixture file, an image or a folder of them, IDX, CIFAR-10 batches, .npy, .npz,
    /// Parquet or CSV
    #[arg(long, value_name = "SOURCE")]
    pub data: Option<PathBuf>,
    /// The part to use [default: test, if the source has one or the model was trained on it, else all]
    #[arg(long, requires = "data", value_parser = choice::<Split>())]
    pub split: Option<Split>,
    /// Use only the first N items
    #[arg(long, requires = "data", value_name = "N", value_parser = count::<usize>(1 << 40))]
    pub limit: Option<usize>,
    /// Scale images of another size to cover the model's, and keep the centre
    #[arg(long)]
    pub resize: bool,
    /// Where the labels are, or `none` [default: auto, if the model takes a class]
    #[arg(long, requires = "data", value_name = "auto|COLUMN|FILE")]
    pub labels: Option<String>,
    #[command(flatten)]
    pub table: ColumnFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct ColumnFlags {
    /// Read only these columns, by name or by number from 1; a model remembers its own
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Option<Vec<String>>,
    /// Leave these columns out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub drop: Option<Vec<String>>,
    /// The column that names each row, and is not modelled
    #[arg(long, value_name = "COLUMN")]
    pub id: Option<String>,
}

/// What sampling needs.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Solvers")]
pub struct Steps {
    /// The sampler's steps, which the other budgets follow; without --accuracy the ODE's too [default: 512, 256 or 128,
    /// by dimension, and more for a long range of λ]
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    pub steps: Option<usize>,
    /// The SDE's scheme [default: second-order]
    #[arg(long, value_parser = choice::<Scheme>())]
    pub scheme: Option<Scheme>,
    /// Hutchinson's probes for each divergence, or 0 for the exact one [default: exact up to D = 64, else 1. With
    /// --steps, and for --paths, exact up to D = 8]
    #[arg(long, value_name = "N")]
    pub probes: Option<usize>,
    /// The error that the ODE may leave in each log-density [default: 0.01 up to D = 64; with probes D/1000, at
    /// least 0.1, beside their noise]
    #[arg(long, value_name = "NATS", allow_hyphen_values = true)]
    pub accuracy: Option<f64>,
    /// The most evaluations of the ODE for one sample [default: 2000]
    #[arg(long, value_name = "N")]
    pub max_calls: Option<usize>,
}

/// What `eval` needs.
#[derive(clap::Args)]
pub struct Budget {
    #[command(flatten)]
    pub steps: Steps,
    /// `paper` takes the paper's estimators: Euler's scheme, the smoothed ELBO, and 1,024 of everything
    #[arg(long, default_value = "default", value_parser = choice::<Protocol>())]
    pub protocol: Protocol,
    /// The kind of ELBO; discrete is for quantised data [default: pointwise]
    #[arg(long, value_parser = choice::<ElboKind>())]
    pub elbo: Option<ElboKind>,
    /// Values of λ in each ELBO [default: 3/8 of the steps]
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    pub elbo_draws: Option<usize>,
    /// Follow K forward paths from each point: --bounds then gives far tighter bounds, and --data the SDE's own
    /// likelihood. Try 16. For --bounds each costs about as much as three solves of the ODE
    #[arg(long, value_name = "K")]
    pub paths: Option<usize>,
    /// Solve the ODE in this many even steps, whatever their error
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    pub ode_steps: Option<usize>,
    /// The ODE's solver: adams-bashforth takes even steps, and dormand-prince is another name of adaptive [default:
    /// adaptive, unless steps are given]
    #[arg(long, value_parser = choice::<OdeMethod>())]
    pub ode_solver: Option<OdeMethod>,
    /// Scales the default accuracy: 1e-5 leaves it as it is, and 1e-6 is ten times as fine
    #[arg(long, allow_hyphen_values = true)]
    pub tolerance: Option<f64>,
}
