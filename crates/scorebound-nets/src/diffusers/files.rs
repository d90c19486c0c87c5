//! A model's files, wherever they are, and what they open as.

use std::path::{Path, PathBuf};

use burn::tensor::Device;
use scorebound_diffusion::{Classes, Conditioning};

use super::config::Described;
use super::scheduler::Scheduler;
use super::weight_files::{self, Choice};
use super::{config, export};
use crate::error::{InFile, require};
use crate::unet::TimeEmbeddingType;
use crate::{Architecture, Blueprint, Model, ModelError, Prediction, conditions};

pub const INDEX: &str = "model_index.json";
const SCHEDULERS: [&str; 2] = ["scheduler/scheduler_config.json", "scheduler_config.json"];
/// What pipelines call the autoencoder in whose latents their U-Net works.
const AUTOENCODERS: [&str; 4] = ["vae", "vqvae", "movq", "autoencoder"];

/// An imported model.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The model.
    pub model: Model,
    /// Where its results will differ from what diffusers' own sampler does.
    pub notes: Vec<String>,
}

/// The files of a model.
pub struct Files<'a> {
    /// What messages call the model.
    pub label: &'a str,
    /// With `/` between a folder and its file.
    pub names: Vec<String>,
    /// Gives the local path of one of them.
    pub fetch: &'a dyn Fn(&str) -> Result<PathBuf, ModelError>,
}

/// The files in `folder` and one level below it.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = |folder: &Path| -> Vec<String> {
        std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|entry| entry.file_name().into_string())
            .collect()
    };
    let mut names = entries(folder);
    for outer in names.clone() {
        names.extend(entries(&folder.join(&outer)).iter().map(|inner| format!("{outer}/{inner}")));
    }
    names.retain(|name| folder.join(name).is_file());
    names
}

impl Files<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|other| other == name)
    }

    fn refusal(&self, why: impl std::fmt::Display) -> ModelError {
        ModelError::Invalid(format!("{}: {why}", self.label))
    }

    /// `unet/`, or nothing for a flat model.
    pub fn unet_folder(&self) -> Result<&'static str, ModelError> {
        (["unet/", ""].into_iter().find(|folder| self.has(&format!("{folder}config.json")))).ok_or_else(|| {
            self.refusal(
                "it has no unet/config.json or config.json, so it is not a diffusers model, nor a run's own folder",
            )
        })
    }

    pub fn weights(&self) -> Result<Choice<'_>, ModelError> {
        let folder = self.unet_folder()?;
        Choice::among(self.names.iter().filter_map(|name| name.strip_prefix(folder))).map_err(|why| self.refusal(why))
    }

    /// Refuses a pipeline whose U-Net does not see the pixels themselves.
    pub fn check_pipeline(&self) -> Result<(), ModelError> {
        if self.has(INDEX) {
            return config::check_pipeline(&(self.fetch)(INDEX)?);
        }
        let saved = self.names.iter().filter_map(|name| name.split_once('/'));
        let mut models = saved.filter(|(_, file)| *file == "config.json" || weight_files::is_weights(file));
        match models.find(|(folder, _)| AUTOENCODERS.contains(folder)) {
            Some((part, _)) => Err(self.refusal(format_args!(
                "{}. If {part}/ has nothing to do with this U-Net, move them apart",
                config::not_pixels(part)
            ))),
            None => Ok(()),
        }
    }

    /// `given` is a config, or a folder that has one.
    fn scheduler(&self, given: Option<&Path>) -> Result<Scheduler, ModelError> {
        if let Some(given) = given {
            let inside = SCHEDULERS.iter().map(|name| given.join(name)).find(|path| path.is_file());
            let config = if given.is_dir() { inside } else { Some(given.to_owned()) };
            return Scheduler::read(&config.ok_or("this folder has no scheduler_config.json").in_file(given)?, None);
        }
        let name = SCHEDULERS.iter().find(|name| self.has(name)).ok_or_else(|| {
            self.refusal("it has no scheduler_config.json; name that file or its folder with ‘scheduler’")
        })?;
        let listed = if self.has(INDEX) { config::parts(&(self.fetch)(INDEX)?)?.remove("scheduler") } else { None };
        Scheduler::read(&(self.fetch)(name)?, listed.as_deref())
    }

    /// What cannot be used is refused before its weights are fetched.
    pub fn open(&self, scheduler: Option<&Path>, device: &Device) -> Result<Imported, ModelError> {
        self.check_pipeline()?;
        let folder = self.unet_folder()?;
        let fetch = |name: &str| match format!("{folder}{name}") {
            name if self.has(&name) => (self.fetch)(&name),
            name => Err(self.refusal(format_args!("{name} is missing"))),
        };
        let config = fetch("config.json")?;
        let Described { unet, shape, embeddings } = config::read_unet(&config)?;
        let Scheduler { process, timesteps, prediction, mut transform, mut notes, edm, widest } =
            self.scheduler(scheduler)?;
        require!(
            (unet.time_embedding_type == TimeEmbeddingType::Fourier) == (prediction == Prediction::Score),
            "`time_embedding_type` \"fourier\" and ScoreSdeVeScheduler are supported only together"
        );
        if let Some(stored) = export::stored_transform(&config)? {
            stored.check(&shape).in_file(&config)?;
            transform = stored;
        }
        let stored = export::stored_conditioning(&config)?.filter(|stored| conditions::width(stored) == embeddings);
        let conditioning = stored.unwrap_or_else(|| numbered_classes(embeddings));

        let choice = self.weights()?;
        let chosen = fetch(choice.name)?;
        let files = match choice.is_whole {
            true => vec![chosen.clone()],
            false => weight_files::shards(&chosen)?.iter().map(|shard| fetch(shard)).collect::<Result<_, _>>()?,
        };
        notes.extend(
            choice
                .variant
                .map(|variant| format!("The full weights are not there, so these are the `{variant}` variant.")),
        );
        if !folder.is_empty() && self.has("unet_ema/config.json") {
            notes.push(
                "These are the weights in unet/. For the moving average beside them, name unet_ema/ and its scheduler."
                    .into(),
            );
        }
        let blueprint = Blueprint {
            shape,
            architecture: Architecture::UNet(unet),
            prediction,
            process,
            timesteps,
            conditioning,
            edm,
            cells: None,
        };
        let network = blueprint.load(weight_files::read(&files)?, device).in_file(&chosen)?;
        let mut model = Model::new(network, transform);
        model.widest = widest;
        Ok(Imported { model, notes })
    }
}

/// diffusers records neither names nor frequencies, nor whether an embedding stands for no class.
fn numbered_classes(count: usize) -> Conditioning {
    let mut classes = Classes::new((0..count).map(|class| (class.to_string(), 1.0)));
    classes.null = None;
    if count == 0 { Conditioning::None } else { classes.into() }
}
