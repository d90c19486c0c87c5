//! From the keys that a user set to a whole recipe, with its data and its first network.

use std::path::Path;

use anyhow::Result;
use burn::tensor::Device;
use scorebound_data::{Data, Dataset, Item, OpenOptions, Split, Transform};
use scorebound_diffusion::{Process, ScoreModel};
use scorebound_nets::{Blueprint, Model, RunFolder};
use scorebound_train::{NetworkSection, ProcessSection, Recipe};
use toml::Table;

use crate::failure::wrong_call;
use crate::model::open_network;
use crate::source::{self, TRAINING_DRAWS};

/// Fine-tuning starts near a minimum, so it takes smaller steps unless told.
const FINE_TUNING_RATE: f64 = 1e-4;
/// A U-Net whose coarsest level is wider than this sees little of an image at once.
const LARGEST_COARSE_SIDE: usize = 12;

pub struct Plan {
    pub recipe: Recipe,
    pub model: Model,
    pub data: Data,
    pub held_out: Vec<Item>,
}

impl Plan {
    /// `resumed` is the run's folder, if it is to be continued.
    pub fn new(layers: &[Table], resumed: Option<&Path>, device: &Device) -> Result<Self> {
        let asked = Recipe::default().overridden(layers)?;
        let source = asked
            .data
            .source
            .as_deref()
            .ok_or_else(|| wrong_call("training needs --data SOURCE, or `source` under [data] in its config"))?;
        let init = asked.network.init.as_deref().map(|init| {
            let mut alone = NetworkSection::default();
            alone.init = Some(init.into());
            if asked.network != alone || asked.process != ProcessSection::default() {
                return Err(wrong_call(
                    "a model to fine-tune brings its own network and range of λ, so neither can be set: \
                     remove [network] and [process] from the config, and their flags",
                ));
            }
            // The run's own model has the same blueprint, and is there even if the original has moved.
            let own = resumed.filter(|run| RunFolder::new(run).has_model());
            Ok(open_network(own.unwrap_or(init), None, device)?.model)
        });
        let init = init.transpose()?;

        let mut options = OpenOptions::default();
        (options.shape, options.side) = (init.as_ref().map(Model::shape), asked.data.image_size);
        options.resize = options.side.is_some() || asked.data.resize == Some(true);
        if init.is_some() && options.side.is_some() {
            return Err(wrong_call("a model to fine-tune has its own size; --resize fits images to it"));
        }
        let has_test = source::is_mixture(source) || Data::has_own_splits(source);
        let mut split = asked.data.split.unwrap_or(if has_test || asked.data.valid_source.is_none() {
            Split::Train
        } else {
            Split::All
        });
        let mut data = source::open(source, split, &options, TRAINING_DRAWS)?;

        let mut usual = Recipe::suited_to(data.shape());
        usual.training.learning_rate = if init.is_some() { FINE_TUNING_RATE } else { usual.training.learning_rate };
        if let Some(size) = gpu_batch_size(data.shape()).filter(|_| scorebound_backend::is_gpu(device)) {
            usual.training.batch_size = size;
        }
        let mut recipe = usual.overridden(layers)?;
        let model = match init {
            Some(model) => model,
            None => fresh_model(&mut recipe, &data, device)?,
        };
        data = model.transform().admit(data)?;

        // Fewer than ten items have no tenth to hold out.
        if !has_test && split == Split::Train && Data::open(source, Split::All, &options)?.len() == data.len() {
            split = Split::All;
        }
        let held_out = match &asked.data.valid_source {
            Some(other) => Some((
                other.as_path(),
                if source::is_mixture(other) || Data::has_own_splits(other) { Split::Test } else { Split::All },
            )),
            None => (split == Split::Train).then_some((source, Split::Test)),
        };
        let count = recipe.output.valid_samples;
        (options.shape, options.side) = (Some(data.shape().to_vec()), None);
        let held_out = held_out.map(|(source, split)| {
            source::items(&model.transform().admit(source::open(source, split, &options, count)?)?.take(count))
        });
        (recipe.data.source, recipe.data.split) = (Some(source::absolute(source)), Some(split));
        recipe.data.valid_source = asked.data.valid_source.as_deref().map(source::absolute);
        recipe.network.init = asked.network.init.as_deref().map(source::absolute);
        Ok(Self { recipe, model, data, held_out: held_out.transpose()?.unwrap_or_default() })
    }
}

/// The CPU's 16 images of moderate size leave a GPU idle. Vectors and small images have large batches
/// already, and large images fill the memory.
fn gpu_batch_size(shape: &[usize]) -> Option<usize> {
    (shape.len() == 3 && (257..=3072).contains(&shape.iter().product::<usize>())).then_some(64)
}

fn fresh_model(recipe: &mut Recipe, data: &Data, device: &Device) -> Result<Model> {
    let (usual, range) = (Process::default(), &mut recipe.process);
    let process = Process::new(
        usual.scaling(),
        *range.lambda_min.get_or_insert(usual.lambda_min()),
        *range.lambda_max.get_or_insert(usual.lambda_max()),
    )?;
    let is_chosen_for_user = recipe.network.channels.is_none();
    let (architecture, prediction) = recipe.architecture(data.shape())?;
    if is_chosen_for_user && let Some(channels) = &recipe.network.channels {
        let coarse = || data.shape()[1..].iter().map(|side| side >> (channels.len() - 1));
        if coarse().all(|side| side > LARGEST_COARSE_SIDE) && coarse().any(|side| side % 2 == 1) {
            eprintln!(
                "note: these images' sides halve too few times, so the U-Net is shallow (channels = {channels:?}). An --image-size that divides by 8 gives a deeper one."
            );
        }
    }
    let network = Blueprint::new(data.shape().to_vec(), architecture, prediction, process)
        .init(recipe.training.seed, device)
        .map_err(wrong_call)?;
    let transform = Transform::fit(data)?;
    if data.shape().len() == 3 && transform.levels().is_none() {
        eprintln!(
            "note: these images are floats, so they are standardised and modelled as continuous. For bits/dim, save them as 8-bit integers."
        );
    }
    Ok(Model::new(network, transform))
}
