//! The settings of training, as keys of a recipe.

use std::path::PathBuf;

use scorebound_backend::ComputeDevice;
use scorebound_data::Split;
use scorebound_diffusion::Prediction;
use scorebound_diffusion::schedule::Schedule;
use scorebound_train::{Method, Precision, Recipe, RunLock, Weighting};
use serde::Serialize;
use toml::{Table, Value};

use crate::error::{Result, in_file, only_with, refusal};
use crate::out::Out;
use crate::settings::setters;
use crate::{Source, load_schedule, source};

/// Trains a network: one of scorebound's with [`run`](Self::run), or your own with
/// [`run_network`](Self::run_network).
///
/// A setting here overrides a recipe's, and what neither sets is chosen to suit the data.
#[derive(Clone, Debug, Default)]
pub struct Train {
    pub(super) data: Option<Source>,
    pub(super) valid_data: Option<Source>,
    pub(super) out: Out,
    pub(super) resume: Option<bool>,
    pub(super) devices: Option<Vec<ComputeDevice>>,
    config: Option<PathBuf>,
    recipe: Option<String>,
    schedule: Option<Schedule>,
    keys: Keys,
}

/// The keys that are set, and the first that a recipe cannot hold.
#[derive(Clone, Debug, Default)]
struct Keys {
    table: Table,
    refused: Option<String>,
}

impl Keys {
    fn set(&mut self, section: &str, key: &str, value: impl Serialize) {
        let keys =
            self.table.entry(section).or_insert(Table::new().into()).as_table_mut().expect("a section is a table");
        match Value::try_from(value) {
            Ok(value) => drop(keys.insert(key.into(), value)),
            Err(error) => drop(self.refused.get_or_insert(format!("`{section}.{key}` cannot be stored: {error}"))),
        }
    }

    /// The range of λ between a schedule's ends, where it has them.
    fn spanning(schedule: &Schedule) -> Result<Table> {
        let ([clean, noisy], mut keys) = (schedule.ends()?, Self::default());
        keys.set("process", "lambda_min", noisy);
        if clean.is_finite() {
            keys.set("process", "lambda_max", clean);
        }
        Ok(keys.table)
    }
}

/// `name(Type) => section;` makes a method that sets the recipe's key of that name.
macro_rules! keys {
    ($($(#[$doc:meta])* $name:ident($type:ty) => $section:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.keys.set(stringify!($section), stringify!($name), $name);
            self
        }
    )*};
}

impl Train {
    /// The job with its defaults, on this data. [`Self::default`] takes the data from its recipe.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    setters! {
        /// The data.
        data(impl Into<Source>) => data;
        /// The data that chooses the best weights. The default is the source's validation split, or else
        /// some items that are held back from training.
        valid_data(impl Into<Source>) => valid_data;
        /// The run's folder, for its recipe, its metrics, its checkpoints and its model. Without one,
        /// nothing is written.
        out(impl Into<PathBuf>) => out.folder;
        /// Whether to continue the run in that folder from its newest whole checkpoint, if there is one.
        resume(bool) => resume;
        /// Whether to replace the run in that folder.
        overwrite(bool) => out.overwrite;
        /// The devices that share each batch. The default is the best one, or where your own network is.
        devices(impl Into<Vec<ComputeDevice>>) => devices;
        /// A recipe's TOML file.
        config(impl Into<PathBuf>) => config;
        /// A recipe as TOML text, for keys that have no method here. It overrides the file.
        recipe(&str) => recipe;
        /// Takes the range of λ from this schedule's ends.
        schedule(Schedule) => schedule;
    }

    keys! {
        /// The part to train on. The default is the training split, which is nine items in ten unless the
        /// source has its own.
        split(Split) => data;
        /// Scales and crops images to a square of this side.
        image_size(usize) => data;
        /// Whether to scale and crop images to the size of the `init` model, or held-out ones to that of the rest.
        resize(bool) => data;
        /// The column of a table that names each row, and is not modelled.
        id(&str) => data;
        /// Makes the model conditional on the items' classes, which are where the format has them (`auto`), in this
        /// column or in this file. Data in memory that has labels needs no word of them.
        labels(&str) => data;
        /// What the network outputs. The default is v.
        prediction(Prediction) => network;
        /// Gives a U-Net Fourier features of its input, of these periods in levels. diffusers has no such network.
        fourier_features(Vec<f64>) => network;
        /// The share of samples that lose their condition. The default is 0.1.
        condition_dropout(f64) => training;
        /// The noisy end of the range of λ. The default is −10.
        lambda_min(f64) => process;
        /// The clean end. The default is 10.
        lambda_max(f64) => process;
        /// Whether to train for likelihood, which is the default, for pictures, or as flow matching or EDM does.
        weighting(Weighting) => training;
        /// Optimizer steps.
        steps(u64) => training;
        /// Stops once the best weights are this many steps old, and the validation ELBO has fallen. The
        /// default is 0, which means never, except for tables.
        patience(u64) => training;
        /// Samples in a step, over all devices.
        batch_size(usize) => training;
        /// Takes each device's share of a batch in this many parts, to need less memory.
        accumulate(usize) => training;
        /// The optimizer. The default is Muon for a new U-Net on images of more than 256 values, and otherwise AdamW.
        optimizer(Method) => training;
        /// The peak learning rate.
        learning_rate(f64) => training;
        /// The type in which the network multiplies.
        precision(Precision) => training;
        /// The rate of dropout.
        dropout(f64) => training;
        /// Whether to mirror half of the images left to right.
        flip(bool) => training;
        /// Whether to spread quantised values over their bins, which is the default.
        dequantize(bool) => training;
        /// The seed of all randomness. The default is 0.
        seed(u64) => training;
        /// Steps between checkpoints.
        checkpoint_every(u64) => output;
        /// Minutes between checkpoints. The default is 10.
        checkpoint_minutes(f64) => output;
        /// Checkpoints to keep. The default is 3.
        keep_checkpoints(usize) => output;
    }

    /// Fine-tunes this run folder, diffusers folder or `hf:OWNER/NAME`.
    #[must_use]
    pub fn init(mut self, model: impl Into<PathBuf>) -> Self {
        self.keys.set("network", "init", model.into());
        self
    }

    /// A scheduler's config or its folder, for a diffusers U-Net to fine-tune that comes without one.
    #[must_use]
    pub fn scheduler(mut self, scheduler: impl Into<PathBuf>) -> Self {
        self.keys.set("network", "scheduler", scheduler.into());
        self
    }

    /// Models these columns of a table, by name or by number.
    #[must_use]
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.set("data", "columns", source::names(columns));
        self
    }

    /// Makes the model conditional on these columns of a table.
    #[must_use]
    pub fn given(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.set("data", "given", source::names(columns));
        self
    }

    /// Leaves these columns of a table out.
    #[must_use]
    pub fn drop(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.set("data", "drop", source::names(columns));
        self
    }

    /// The name that results give the model.
    pub(super) fn model_name(&self) -> String {
        self.out.folder.as_ref().map_or("the trained model".into(), |run| run.to_string_lossy().into())
    }

    /// The folder of the run that is to be continued.
    pub(super) fn resumed(&self) -> Option<&PathBuf> {
        self.out.folder.as_ref().filter(|_| self.resume == Some(true))
    }

    /// The keys that are set, the weakest first: by the run that is resumed, by recipes, and here.
    pub(super) fn layers(&self) -> Result<Vec<Table>> {
        only_with("‘out’", "resume", self.resume == Some(true) && self.out.folder.is_none())?;
        only_with("a new run, not ‘resume’", "overwrite", self.resume == Some(true) && self.out.overwrites())?;
        let mut layers = Vec::from_iter(self.resumed().map(|run| RunLock::stored_recipe(run)).transpose()?.flatten());
        let file = self.config.iter().map(|path| {
            let text =
                std::fs::read_to_string(path).map_err(|error| in_file(path)(format!("cannot read it: {error}")))?;
            Recipe::parse(&text).map_err(|error| refusal(format!("{}: {error}", path.display())))
        });
        for recipe in file.chain(self.recipe.iter().map(|text| Ok(Recipe::parse(text)?))) {
            let recipe = recipe?;
            if let Some(name) = recipe.get("process").and_then(|process| process.get("schedule")?.as_str()) {
                layers.push(Keys::spanning(&load_schedule(name)?)?);
            }
            layers.push(recipe);
        }
        layers.extend(self.schedule.as_ref().map(Keys::spanning).transpose()?);
        let mut keys = self.keys.clone();
        for (key, source) in [("source", &self.data), ("valid_source", &self.valid_data)] {
            source.iter().filter_map(Source::path).for_each(|path| keys.set("data", key, path));
        }
        layers.push(keys.table);
        keys.refused.map_or(Ok(layers), |why| Err(refusal(why)))
    }
}
