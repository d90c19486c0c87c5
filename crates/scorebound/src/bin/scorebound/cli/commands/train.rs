//! `scorebound train`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use scorebound::burn::module::Module;
use scorebound::nets::Network;
use scorebound::train::Method;
use scorebound::train::{Precision, Weighting};
use scorebound::{ComputeDevice, Prediction, Progress, Split, Train, Trained};
use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::flags::{ColumnFlags, set, with_columns};
use crate::cli::output;
use crate::cli::schedule::ScheduleFlags;
use crate::cli::values::choice;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dequantize {
    Uniform,
    None,
}

/// Train a score network
#[derive(clap::Parser)]
#[command(
    after_help = "Examples:\n  scorebound train --data digits --weighting elbo --out checkpoints/digits\n  scorebound train --config configs/fashion-elbo.toml --out checkpoints/fashion --resume"
)]
pub struct Args {
    /// A TOML recipe, which flags override; what neither sets is chosen to suit the data
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// `digits`, a mixture file, a folder of images, IDX, CIFAR-10 batches, .npy, .npz, Parquet or CSV
    #[arg(long, value_name = "SOURCE")]
    data: Option<PathBuf>,
    /// The part to train on [default: train, which without a split of the source's own is nine items in ten]
    #[arg(long, value_parser = choice::<Split>())]
    split: Option<Split>,
    /// The data that chooses the best weights [default: the source's validation split, or items held back]
    #[arg(long, value_name = "SOURCE")]
    valid_data: Option<PathBuf>,
    /// Scale and crop images to a square of this side
    #[arg(long, value_name = "PIXELS")]
    image_size: Option<u32>,
    /// Scale and crop images to the size of the --init model, or held-out ones to that of the rest
    #[arg(long)]
    resize: bool,
    /// Condition on classes: `auto` takes subfolders or the labels that come with the format
    #[arg(long, value_name = "auto|COLUMN|FILE")]
    labels: Option<String>,
    /// Condition on these columns of a table, and model the rest
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    given: Option<Vec<String>>,
    /// The share of samples that lose their condition, which guidance needs [default: 0.1]
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    condition_dropout: Option<f64>,
    /// What the network outputs [default: v]
    #[arg(long, value_parser = choice::<Prediction>())]
    prediction: Option<Prediction>,
    /// elbo trains for likelihood and quality for pictures; flow and edm are those methods' losses [default: elbo]
    #[arg(long, value_parser = choice::<Weighting>())]
    weighting: Option<Weighting>,
    /// Optimizer steps
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Stop once the best weights are N steps old and the validation ELBO has fallen; 0 means never
    /// [default: 0, except for tables]
    #[arg(long, value_name = "N")]
    patience: Option<u32>,
    /// The run's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Continue the run in that folder from its newest whole checkpoint, or start it if there is none
    #[arg(long)]
    resume: bool,
    /// Replace the run in that folder
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// Fine-tune this run folder, diffusers folder or hf:OWNER/NAME
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    /// A scheduler's config or its folder, for such a diffusers U-Net that comes without one
    #[arg(long, value_name = "PATH")]
    scheduler: Option<PathBuf>,
    /// Give a U-Net Fourier features of these periods, in levels; try 1,4,16. They raise its likelihood, and it
    /// can then not be exported
    #[arg(long, value_name = "PERIODS", value_delimiter = ',')]
    fourier_features: Option<Vec<f64>>,
    /// The optimizer [default: muon for a new U-Net on images of more than 256 values, else adamw]
    #[arg(long, value_parser = choice::<Method>())]
    optimizer: Option<Method>,
    /// The peak learning rate
    #[arg(long, value_name = "RATE", allow_hyphen_values = true)]
    learning_rate: Option<f64>,
    /// Take each device's share of a batch in N parts, to need less memory
    #[arg(long, value_name = "N")]
    accumulate: Option<u32>,
    /// bf16 multiplies on a GPU's tensor cores, and keeps the weights in f32 [default: f32]
    #[arg(long, value_parser = choice::<Precision>())]
    precision: Option<Precision>,
    /// The rate of dropout
    #[arg(long, value_name = "RATE", allow_hyphen_values = true)]
    dropout: Option<f64>,
    /// Mirror half of the images left to right
    #[arg(long)]
    flip: bool,
    /// none trains on the levels themselves, which suits the discrete ELBO [default: uniform]
    #[arg(long)]
    dequantize: Option<Dequantize>,
    /// The noisy end of the range of λ [default: -10, or lower for continuous data that is far from 0]
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    lambda_min: Option<f64>,
    /// The clean end [default: 10, or higher for data with fine detail]
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    lambda_max: Option<f64>,
    /// Steps between checkpoints
    #[arg(long, value_name = "N")]
    checkpoint_every: Option<u32>,
    /// Minutes between checkpoints [default: 10]
    #[arg(long, value_name = "MINUTES")]
    checkpoint_minutes: Option<f64>,
    /// Checkpoints to keep [default: 3]
    #[arg(long, value_name = "N")]
    keep_checkpoints: Option<u32>,
    #[command(flatten)]
    table: ColumnFlags,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

impl Args {
    fn job(&self, context: &Context) -> Result<Train> {
        let job = Train::default().out(&self.out).resume(self.resume).overwrite(self.overwrite);
        Ok(set!(with_columns!(job, self.table);
            config = &self.config,
            schedule = self.schedule.given()?,
            data = &self.data,
            split = self.split,
            valid_data = &self.valid_data,
            image_size = self.image_size.map(|side| side as usize),
            resize = self.resize.then_some(true),
            init = &self.init,
            scheduler = &self.scheduler,
            patience = self.patience.map(u64::from),
            lambda_min = self.lambda_min,
            lambda_max = self.lambda_max,
            labels = self.labels.as_deref(),
            given = self.given.as_deref(),
            condition_dropout = self.condition_dropout,
            prediction = self.prediction,
            weighting = self.weighting,
            steps = self.steps.map(u64::from),
            batch_size = context.batch_size,
            accumulate = self.accumulate.map(|parts| parts as usize),
            learning_rate = self.learning_rate,
            precision = self.precision,
            optimizer = self.optimizer,
            fourier_features = self.fourier_features.clone(),
            dropout = self.dropout,
            flip = self.flip.then_some(true),
            dequantize = self.dequantize.map(|how| how == Dequantize::Uniform),
            seed = context.seed,
            checkpoint_every = self.checkpoint_every.map(u64::from),
            checkpoint_minutes = self.checkpoint_minutes,
            keep_checkpoints = self.keep_checkpoints.map(|count| count as usize),
        ))
    }

    pub fn run(&self, context: &Context, progress: &Progress) -> Result<()> {
        let devices = context.open_devices()?;
        let trained = self.job(context)?.devices(&devices[..]).run(progress)?;
        let mut text = format!(
            "Trained {} steps into {}\n  loss            {} nats per sample\n",
            trained.steps,
            self.out.display(),
            trained.loss
        );
        if let Some(elbo) = trained.held_out_elbo {
            let (dim, width) = (trained.model.signature().dim(), trained.model.transform().bin_width());
            let bits = width.map(|width| format!(", {} bits/dim", elbo.bits_per_dim(dim, width))).unwrap_or_default();
            let (name, role) = match trained.held_out_chose_weights {
                true => ("validation ELBO", ", which chose the weights and are no test set"),
                false => ("held-out ELBO  ", ""),
            };
            text += &format!("  {name} {elbo} nats{bits}, on {} items{role}\n", trained.held_out_items);
        }
        let early = if trained.has_stopped_early { "; the run stopped early, as later ones did worse" } else { "" };
        text.extend(trained.model.weights().map(|weights| format!("  model           {weights}{early}\n")));
        text.extend(trained.warnings.iter().map(|warning| format!("warning: {warning}\n")));
        output::either(context, summary(&trained, Some(&self.out), &devices[0]), &text)
    }
}

/// What `--json` prints.
pub fn summary(trained: &Trained<Network>, out: Option<&Path>, device: &ComputeDevice) -> Value {
    json!({
        "steps": trained.steps,
        "loss": trained.loss.mean,
        "loss_stderr": trained.loss.stderr,
        "held_out_elbo": trained.held_out_elbo,
        "held_out_items": trained.held_out_items,
        "held_out_chose_weights": trained.held_out_chose_weights,
        "weights_step": trained.weights_step,
        "stopped_early": trained.has_stopped_early,
        "out": out.map(Path::to_string_lossy),
        "parameters": trained.network.num_params(),
        "settings": trained.recipe,
        "seed": trained.recipe.training.seed,
        "backend": device.backend().to_string(),
        "network_calls": trained.steps * trained.recipe.training.batch_size as u64,
        "warnings": trained.warnings,
    })
}
