//! The flags of `train`, as keys of a recipe.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use scorebound_data::Split;
use scorebound_train::{Precision, Recipe, RunLock, Weighting};
use serde::Serialize;
use toml::{Table, Value};

use crate::context::{Context, one_of};
use crate::failure::wrong_call;
use crate::schedule::ScheduleFlags;
use crate::source::SPLITS;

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
    #[arg(long, value_parser = one_of(SPLITS))]
    split: Option<Split>,
    /// Held-out data [default: the test split]
    #[arg(long, value_name = "SOURCE")]
    valid_data: Option<PathBuf>,
    /// Scale and crop images to a square of this side
    #[arg(long, value_name = "PIXELS")]
    image_size: Option<u32>,
    /// Scale and crop images to the size of the --init model, or held-out ones to that of the rest
    #[arg(long)]
    resize: bool,
    /// elbo trains for likelihood, and quality for pictures [default: elbo]
    #[arg(long, value_parser = one_of(&[("elbo", Weighting::Elbo), ("quality", Weighting::Quality)]))]
    weighting: Option<Weighting>,
    /// Optimizer steps
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// The run's folder
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Continue the run in that folder from its newest whole checkpoint, or start it if there is none
    #[arg(long)]
    pub resume: bool,
    /// Replace the run in that folder
    #[arg(long, conflicts_with = "resume")]
    pub overwrite: bool,
    /// Fine-tune this run folder, diffusers folder or hf:OWNER/NAME
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    /// The peak learning rate
    #[arg(long, value_name = "RATE", allow_hyphen_values = true)]
    learning_rate: Option<f64>,
    /// Take each device's share of a batch in N parts, to need less memory
    #[arg(long, value_name = "N")]
    accumulate: Option<u32>,
    /// bf16 multiplies on a GPU's tensor cores, and keeps the weights in f32 [default: f32]
    #[arg(long, value_parser = one_of(&[("f32", Precision::F32), ("bf16", Precision::Bf16)]))]
    precision: Option<Precision>,
    /// The rate of dropout
    #[arg(long, value_name = "RATE", allow_hyphen_values = true)]
    dropout: Option<f64>,
    /// Mirror half of the images left to right
    #[arg(long)]
    flip: bool,
    /// none trains on the levels themselves, which suits the discrete ELBO [default: uniform]
    #[arg(long, value_parser = one_of(&[("uniform", true), ("none", false)]))]
    dequantize: Option<bool>,
    /// The noisy end of the range of λ [default: -10]
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    lambda_min: Option<f64>,
    /// The clean end [default: 10]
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
    schedule: ScheduleFlags,
}

/// Sets `section.key` to each value that was given.
struct Keys(Table);

impl Keys {
    fn set(&mut self, section: &str, key: &str, value: Option<impl Serialize>) -> Result<&mut Self> {
        if let (Some(value), Value::Table(keys)) = (value, self.0.entry(section).or_insert(Table::new().into())) {
            keys.insert(
                key.into(),
                Value::try_from(value)
                    .map_err(|error| wrong_call(format!("`{section}.{key}` cannot be stored: {error}")))?,
            );
        }
        Ok(self)
    }

    /// Sets the range of λ to a schedule's ends, where it has them.
    fn span(&mut self, [clean, noisy]: [f64; 2]) -> Result<&mut Self> {
        self.set("process", "lambda_min", Some(noisy))?.set("process", "lambda_max", clean.is_finite().then_some(clean))
    }
}

impl Args {
    /// The keys that are set, the weakest first: by the run that is resumed, by the file, and by flags.
    pub fn layers(&self, context: &Context) -> Result<Vec<Table>> {
        let mut layers = Vec::from_iter(self.resume.then(|| RunLock::stored_recipe(&self.out)).transpose()?.flatten());
        if let Some(path) = &self.config {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let file = Recipe::parse(&text).with_context(|| path.display().to_string())?;
            if let Some(name) = file.get("process").and_then(|process| process.get("schedule")?.as_str()) {
                layers.push(std::mem::take(&mut Keys(Table::new()).span(crate::schedule::open(name)?.ends()?)?.0));
            }
            layers.push(file);
        }
        let mut keys = Keys(Table::new());
        self.schedule.given()?.map(|schedule| keys.span(schedule.ends()?).map(drop)).transpose()?;
        keys.set("data", "source", self.data.as_ref())?
            .set("data", "split", self.split)?
            .set("data", "valid_source", self.valid_data.as_ref())?
            .set("data", "image_size", self.image_size)?
            .set("data", "resize", self.resize.then_some(true))?
            .set("network", "init", self.init.as_ref())?
            .set("process", "lambda_min", self.lambda_min)?
            .set("process", "lambda_max", self.lambda_max)?
            .set("training", "weighting", self.weighting)?
            .set("training", "steps", self.steps)?
            .set("training", "batch_size", context.batch_size)?
            .set("training", "accumulate", self.accumulate)?
            .set("training", "learning_rate", self.learning_rate)?
            .set("training", "precision", self.precision)?
            .set("training", "dropout", self.dropout)?
            .set("training", "flip", self.flip.then_some(true))?
            .set("training", "dequantize", self.dequantize)?
            .set("training", "seed", context.seed)?
            .set("output", "checkpoint_every", self.checkpoint_every)?
            .set("output", "checkpoint_minutes", self.checkpoint_minutes)?
            .set("output", "keep_checkpoints", self.keep_checkpoints)?;
        layers.push(keys.0);
        Ok(layers)
    }
}
