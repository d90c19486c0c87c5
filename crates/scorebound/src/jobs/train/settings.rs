//! The settings of training. Most are keys of a recipe, and are grouped by its sections.

use std::path::{Path, PathBuf};

use scorebound_backend::{ComputeDevice, Ranks};
use scorebound_data::Split;
use scorebound_diffusion::Prediction;
use scorebound_diffusion::schedule::Schedule;
use scorebound_train::{Method, Precision, Recipe, RunLock, Weighting};
use serde::Serialize;
use toml::Table;

use crate::error::{Result, in_file, only_with, refusal};
use crate::settings::{Choice, ScheduleChoice, Settings};
use crate::{Source, load_schedule};

impl Choice for Prediction {}
impl Choice for Weighting {}
impl Choice for Method {}
impl Choice for Precision {}
impl Choice for Dequantize {}

/// Train a U-Net on images or an MLP on rows. A setting overrides the recipe's, and what neither sets is chosen to suit the
/// data.
///
/// [`run`](Self::run) trains one of scorebound's networks, and [`run_network`](Self::run_network) your own.
#[derive(Clone, Debug, Default, Settings)]
pub struct Train {
    /// The data: `digits`, a mixture file, a folder of images, IDX, CIFAR-10 batches, .npy, .npz, Parquet, CSV or .xlsx.
    pub(super) data: Option<Source>,
    /// The run's folder, for its recipe, its metrics, its checkpoints and its model.
    #[setting(value = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Continue the run in that folder from its newest whole checkpoint, or start it if there is none.
    resume: bool,
    /// Replace the run in that folder.
    pub(super) overwrite: bool,
    /// A recipe's TOML file.
    #[setting(value = "FILE")]
    config: Option<PathBuf>,
    /// A recipe as TOML text, for keys that have no setting of their own. It overrides the file.
    #[setting(value = "TOML")]
    recipe: Option<String>,
    /// The data that chooses the best weights. The default is the source's validation split, or else some items that are
    /// held back from training.
    pub(super) valid_data: Option<Source>,
    /// The devices that share each batch. The default is the best one, or where your own network is.
    pub(super) devices: Option<Vec<ComputeDevice>>,
    #[setting(skip)]
    pub(super) ranks: Ranks,
    #[setting(group)]
    training: TrainingKeys,
    #[setting(group)]
    data_keys: DataKeys,
    #[setting(group)]
    network: NetworkKeys,
    #[setting(group)]
    process: ProcessKeys,
    #[setting(group)]
    schedule: ScheduleChoice,
    #[setting(group)]
    output: OutputKeys,
}

#[derive(Clone, Debug, Default, Settings, Serialize)]
#[setting(group, heading = "Training")]
struct TrainingKeys {
    /// elbo, the default, trains for likelihood, and quality for pictures. flow and edm are those methods' losses.
    weighting: Option<Weighting>,
    /// Optimizer steps.
    steps: Option<u64>,
    /// Stop once the best weights are this many steps old and the validation ELBO has fallen. The default is 0, which
    /// means never, except for tables.
    patience: Option<u64>,
    /// Samples in a step, over all devices.
    #[setting(most = 1 << 20)]
    batch_size: Option<usize>,
    /// Take each device's share of a batch in this many parts, to need less memory.
    accumulate: Option<usize>,
    /// The optimizer. The default is muon for a new U-Net on images of more than 256 values, and otherwise adamw.
    optimizer: Option<Method>,
    /// The peak learning rate.
    #[setting(value = "RATE")]
    learning_rate: Option<f64>,
    /// bf16 multiplies on a GPU's tensor cores, and keeps the weights in f32. The default is f32.
    precision: Option<Precision>,
    /// The rate of dropout.
    #[setting(value = "RATE")]
    dropout: Option<f64>,
    /// The share of samples that lose their condition, which guidance needs. The default is 0.1.
    #[setting(value = "SHARE")]
    condition_dropout: Option<f64>,
    /// Mirror half of the images left to right.
    flip: Option<bool>,
    /// uniform, the default, spreads levels over their bins. none trains on the levels themselves, which suits the
    /// discrete ELBO.
    ///
    /// `true` and `false` stand for those two.
    #[setting(into)]
    dequantize: Option<Dequantize>,
    /// The seed of all randomness. The default is 0.
    seed: Option<u64>,
}

#[derive(Clone, Debug, Default, Settings, Serialize)]
#[setting(group, heading = "Data")]
struct DataKeys {
    /// The part to train on. The default is train, which is a random nine items in ten unless the source has its own splits.
    split: Option<Split>,
    /// Scale and crop images to a square of this side.
    #[setting(value = "PIXELS")]
    image_size: Option<usize>,
    /// Scale and crop images to the size of the ‘init’ model, or held-out images to the size of the rest.
    resize: Option<bool>,
    /// Make the model conditional on the items' classes. `auto` takes subfolders, or the labels that come with the format.
    ///
    /// Data in memory that has labels makes the model conditional without this.
    #[setting(value = "auto|COLUMN|FILE")]
    labels: Option<String>,
    /// Make the model conditional on these columns of a table, and model the rest.
    given: Option<Vec<String>>,
    #[setting(group)]
    #[serde(flatten)]
    table: crate::settings::ColumnChoice,
}

#[derive(Clone, Debug, Default, Settings, Serialize)]
#[setting(group, heading = "Network")]
struct NetworkKeys {
    /// Fine-tune this run folder, diffusers folder or hf:OWNER/NAME.
    #[setting(value = "MODEL")]
    init: Option<PathBuf>,
    /// A scheduler's config or its folder, for a diffusers U-Net to fine-tune that comes without one.
    scheduler: Option<PathBuf>,
    /// What the network outputs. The default is v.
    prediction: Option<Prediction>,
    /// Give a U-Net Fourier features of these periods, in levels; try 1,4,16. They raise its likelihood, but it can then
    /// not be exported.
    #[setting(value = "PERIODS")]
    fourier_features: Option<Vec<f64>>,
}

#[derive(Clone, Debug, Default, Settings, Serialize)]
#[setting(group, heading = "Noise schedule")]
struct ProcessKeys {
    /// The noisy end of the range of λ. The default is −10, or lower for continuous data that is far from 0.
    #[setting(value = "LAMBDA")]
    lambda_min: Option<f64>,
    /// The clean end. The default is 10, or higher for data with fine detail.
    #[setting(value = "LAMBDA")]
    lambda_max: Option<f64>,
}

#[derive(Clone, Debug, Default, Settings, Serialize)]
#[setting(group, heading = "Checkpoints")]
struct OutputKeys {
    /// Steps between checkpoints.
    checkpoint_every: Option<u64>,
    /// Minutes between checkpoints. The default is 10.
    #[setting(value = "MINUTES")]
    checkpoint_minutes: Option<f64>,
    /// Checkpoints to keep. The default is 3.
    keep_checkpoints: Option<usize>,
}

/// What training does with quantised values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Dequantize {
    /// It spreads them evenly over their bins.
    Uniform,
    /// It takes them as they are.
    None,
}

impl From<bool> for Dequantize {
    fn from(spreads: bool) -> Self {
        if spreads { Self::Uniform } else { Self::None }
    }
}

/// A recipe has `true` or `false`.
impl Serialize for Dequantize {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bool(*self == Self::Uniform)
    }
}

/// The keys that set the range of λ to a schedule's ends, where it has them.
fn spanning(schedule: &Schedule) -> Result<Table> {
    let [clean, noisy] = schedule.ends()?;
    let keys = ProcessKeys { lambda_min: Some(noisy), lambda_max: clean.is_finite().then_some(clean) };
    section("process", keys)
}

fn section(name: &str, keys: impl Serialize) -> Result<Table> {
    let keys =
        Table::try_from(keys).map_err(|error| refusal(format!("a key of [{name}] cannot be stored: {error}")))?;
    Ok(Table::from_iter([(name.into(), keys.into())]))
}

impl Train {
    /// The job with its defaults, on this data. [`Self::default`] takes the data from its recipe.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// The name that results give the model.
    pub(super) fn model_name(&self) -> String {
        self.out.as_ref().map_or("the trained model".into(), |run| run.to_string_lossy().into())
    }

    /// The folder of the run that is to be continued.
    pub(super) fn resumed(&self) -> Option<&PathBuf> {
        self.out.as_ref().filter(|_| self.resume)
    }

    /// The folder that this process writes.
    pub(super) fn own_folder(&self) -> Option<&Path> {
        self.out.as_deref().filter(|_| self.ranks.is_first())
    }

    /// The keys that are set, the weakest first: by the run that is resumed, by recipes, and here.
    pub(super) fn layers(&self) -> Result<Vec<Table>> {
        only_with("‘out’", "resume", self.resume && self.out.is_none())?;
        only_with("a new run, not ‘resume’", "overwrite", self.resume && self.overwrite)?;
        let mut layers = Vec::from_iter(self.resumed().map(|run| RunLock::stored_recipe(run)).transpose()?.flatten());
        let file = self.config.iter().map(|path| {
            let text =
                std::fs::read_to_string(path).map_err(|error| in_file(path)(format!("cannot read it: {error}")))?;
            Recipe::parse(&text).map_err(|error| refusal(format!("{}: {error}", path.display())))
        });
        for recipe in file.chain(self.recipe.iter().map(|text| Ok(Recipe::parse(text)?))) {
            let recipe = recipe?;
            if let Some(name) = Recipe::default().overridden(std::slice::from_ref(&recipe))?.process.schedule {
                layers.push(spanning(&load_schedule(&name)?)?);
            }
            layers.push(recipe);
        }
        layers.extend(self.schedule.given()?.as_ref().map(spanning).transpose()?);
        let mut sources = scorebound_train::DataSection::default();
        [sources.source, sources.valid_source] =
            [&self.data, &self.valid_data].map(|it| it.as_ref()?.path().map(Into::into));
        layers.extend([
            section("data", sources)?,
            section("data", &self.data_keys)?,
            section("network", &self.network)?,
            section("process", &self.process)?,
            section("training", &self.training)?,
            section("output", &self.output)?,
        ]);
        Ok(layers)
    }
}
