//! Opening a model by its name.

use std::path::PathBuf;
use std::sync::Arc;

use scorebound_backend::{Backend, ComputeDevice};
use scorebound_data::Schema;
use scorebound_diffusion::Classes;
use scorebound_nets::{RunFolder, diffusers};
use scorebound_table::TableModel;
use scorebound_train::{RunLock, Weights};

use crate::error::{Result, in_file, only_with, refusal};
use crate::model::{Kind, Model};
use crate::progress::on_device;
use crate::settings::{self, Setting, Settings, Value};
use crate::source::{is_mixture, open_mixture};

/// Opens a run folder, a diffusers folder, `hf:OWNER/NAME` or a mixture file on one device.
pub fn load(model: impl Into<PathBuf>, device: &ComputeDevice) -> Result<Model> {
    Load::new(model).devices([device.clone()]).run()
}

impl Setting for Weights {
    const KIND: settings::Kind = settings::Kind::Text;

    fn from_value(value: Value) -> Result<Self> {
        value.into_text()?.parse().map_err(refusal)
    }
}

/// [`load`], with more to say.
#[derive(Clone, Debug, Default, Settings)]
#[setting(heading = "Model")]
pub struct Load {
    #[setting(skip)]
    model: PathBuf,
    /// A scheduler's config or its folder, for a diffusers U-Net that comes without one.
    scheduler: Option<PathBuf>,
    /// Which of a run's weights: best, last, or a checkpoint's step. The default is best, if the run is for likelihood and
    /// was validated, and otherwise last.
    #[setting(value = "WHICH")]
    weights: Option<Weights>,
    /// The class embedding of a diffusers U-Net that stands for no class, which ‘guidance’ needs.
    null_class: Option<usize>,
    /// The devices over which evaluations are spread. The default is the best one.
    devices: Option<Vec<ComputeDevice>>,
}

impl Load {
    /// A run folder, a diffusers folder, `hf:OWNER/NAME` or a mixture file.
    pub fn new(model: impl Into<PathBuf>) -> Self {
        Self::default().of(model)
    }

    /// The same settings for another model.
    #[must_use]
    pub fn of(&self, model: impl Into<PathBuf>) -> Self {
        Self { model: model.into(), ..self.clone() }
    }

    /// The same, but with those of `weights` and `scheduler` that are given.
    pub(crate) fn or_with(&self, weights: Option<Weights>, scheduler: Option<PathBuf>) -> Self {
        Self { weights: weights.or(self.weights), scheduler: scheduler.or(self.scheduler.clone()), ..self.clone() }
    }

    /// Whether the name is that of a model and not of data. A mixture file is both, and counts as a model.
    pub fn is_model(&self) -> bool {
        let holds = |name: &&str| self.model.join(name).is_file();
        self.model.to_string_lossy().starts_with("hf:")
            || is_mixture(&self.model)
            || ["model.json", "config.toml", "model_index.json", "config.json", "unet/config.json"].iter().any(holds)
    }

    /// Refuses its settings, where there is no model to open. The devices serve the rest of a job too.
    pub(crate) fn refuse_settings(&self) -> Result<()> {
        Self { devices: None, ..self.clone() }.refuse_all("a model")
    }

    /// Opens the model.
    pub fn run(&self) -> Result<Model> {
        on_device(|| self.with_null_class(self.open(or_best(self.devices.as_deref())?)?))
    }

    fn with_null_class(&self, model: Model) -> Result<Model> {
        let Some(null) = self.null_class else { return Ok(model) };
        let takes = model.signature().conditioning;
        let found = takes
            .classes()
            .filter(|all| all.null.is_none() && all.names.len() > null.max(1) && model.trained_on.is_none());
        let (Some(classes), Some(network)) = (found, model.network()) else {
            return Err(refusal(
                "‘null_class’ must be one of the class embeddings of a diffusers U-Net that names none itself",
            ));
        };
        let others = classes.names.iter().enumerate().filter(|(at, _)| *at != null);
        let mut classes = Classes::new(others.map(|(_, name)| (name.clone(), 1.0)));
        classes.null = Some(null);
        let network = network.with_conditioning(classes.into())?;
        Ok(Model { notes: model.notes, ..Model::of_network(&model.name, network, model.devices) })
    }

    fn open(&self, devices: Vec<ComputeDevice>) -> Result<Model> {
        let (path, scheduler, device) = (self.model.as_path(), self.scheduler.as_deref(), devices[0].burn());
        let (name, run) = (path.to_string_lossy(), RunFolder::new(path));
        let refuse = |why: &str| Err(in_file(path)(why));
        only_with(
            "a run folder",
            "weights",
            self.weights.is_some() && !path.join("config.toml").exists() && !run.has_model(),
        )?;
        let imported = match name.strip_prefix("hf:") {
            Some(name) => diffusers::open_hub(name, scheduler, device)?,
            None if path.is_file() && is_mixture(path) => {
                let mixture = Model::of(&name, Kind::Mixture(open_mixture(path)?), vec![ComputeDevice::cpu()]);
                only_with("a diffusers model", "scheduler", scheduler.is_some())?;
                let note =
                    (devices[0].backend() != Backend::Cpu).then(|| "A mixture is computed on the CPU, in f64.".into());
                return Ok(Model { notes: Vec::from_iter(note), ..mixture });
            }
            None if run.has_model() => {
                only_with("a diffusers model", "scheduler", scheduler.is_some())?;
                return self.open_run(devices);
            }
            None if path.join("config.toml").is_file() => {
                let network = RunLock::stored_recipe(path)?.and_then(|mut recipe| recipe.remove("network"));
                return refuse(match network.is_some_and(|keys| keys.as_table().is_some_and(toml::Table::is_empty)) {
                    true => {
                        "this run is of a program's own network, which only that program can open, by resuming the run"
                    }
                    false => "this run has not saved a model yet; continue it with train ‘resume’",
                });
            }
            None if path.is_dir() => diffusers::open_folder(path, scheduler, device)?,
            None if path.exists() => {
                return refuse(
                    "it is a file; for a network give its run folder or diffusers folder, and for a mixture a .toml",
                );
            }
            None => {
                return refuse(
                    "it does not exist; a model is a run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file",
                );
            }
        };
        Ok(Model { notes: imported.notes, ..Model::of_network(&name, imported.model, devices) })
    }

    fn open_run(&self, devices: Vec<ComputeDevice>) -> Result<Model> {
        let (mut network, trained_on) = RunFolder::new(&self.model).open(devices[0].burn())?;
        let has_best = Weights::has_best(&self.model);
        let usual = if trained_on.prefers_best && has_best { Weights::Best } else { Weights::Last };
        let (weights, mut step) = (self.weights.unwrap_or(usual), trained_on.steps);
        if weights != Weights::Last {
            let (its_step, other) = weights.read(&self.model, network.network())?;
            (network, step) = (scorebound_nets::Model::new(other, network.transform().clone()), Some(its_step));
        }
        let lost = (trained_on.prefers_best && !has_best && self.weights.is_none()).then(|| {
            "The run's best.safetensors is missing, so these are its last weights, which may be worse.".into()
        });
        let read = |schema: &Arc<Schema>| {
            RunFolder::new(&self.model).open_table(|stored| TableModel::read(schema.clone(), stored))
        };
        let table = network.transform().schema().map(read).transpose()?.map(Arc::new);
        Ok(Model {
            trained_on: Some(trained_on),
            weights: Some((weights, step)),
            notes: Vec::from_iter(lost),
            ..Model::of_network(&self.model.to_string_lossy(), network, devices).with_table(table)
        })
    }

    /// The network, where a mixture will not do.
    pub(crate) fn network(&self) -> Result<scorebound_nets::Model> {
        let why = "it is a mixture; give a run folder, a diffusers folder or hf:OWNER/NAME";
        self.run()?.network().cloned().ok_or_else(|| in_file(&self.model)(why))
    }
}

pub fn or_best(devices: Option<&[ComputeDevice]>) -> Result<Vec<ComputeDevice>> {
    match devices {
        Some([]) => Err(refusal("‘devices’ needs at least one")),
        Some(devices) => Ok(devices.into()),
        None => Ok(vec![Backend::Auto.open()?]),
    }
}
