//! Anything that a job can evaluate.

use std::fmt;
use std::sync::{Arc, Mutex};

use scorebound_backend::{Backend, ComputeDevice, is_gpu};
use scorebound_data::Transform;
use scorebound_diffusion::{Mixture, Predictor, Signature};
use scorebound_eval::{Shares, Support};
use scorebound_nets::TrainedOn;
use scorebound_table::{Blended, TableModel};
use scorebound_train::Weights;

use crate::range::Range;
use crate::settings::ConditionList;

/// The accuracy, the noisy end and the clean end, where those are given.
type RangeSettings = [Option<f64>; 3];

/// What jobs have found out about a model, and need not find again. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The range of λ that the last call of `LogProb` chose under its settings.
    pub(crate) range: Arc<Mutex<Option<(RangeSettings, Range)>>>,
    pub(crate) shares: Shares,
}

impl Memory {
    /// What still holds once a [`Condition::Index`](crate::Condition) stands for another condition.
    #[must_use]
    pub fn under_other_conditions(&self) -> Self {
        Self { range: self.range.clone(), shares: Shares::default() }
    }
}

/// A model, with the map from its data's units to its `x`. Clones share the weights.
#[derive(Clone)]
pub struct Model {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) transform: Transform,
    /// For a table that has a schema, the rest of its model, and that together with its network.
    pub(crate) table: Option<(Arc<TableModel>, Arc<Blended<'static>>)>,
    pub(crate) trained_on: Option<TrainedOn>,
    /// Which of a run's weights these are, and their step, where that is known.
    pub(crate) weights: Option<(Weights, Option<u64>)>,
    pub(crate) notes: Vec<String>,
    pub(crate) is_latent: bool,
    /// Whether a model of one's own is defined past its noisy and its clean end.
    pub(crate) open_ends: [bool; 2],
    /// Conditions and guidance that came with the model, for a job that has none of its own.
    pub(crate) conditions: Option<ConditionList>,
    pub(crate) guidance: Option<f64>,
    pub(crate) support: Option<Support>,
    pub(crate) memory: Memory,
    /// At least one. Only a network has more.
    pub(crate) devices: Vec<ComputeDevice>,
}

#[derive(Clone)]
pub enum Kind {
    /// One copy on each device.
    Network(Vec<scorebound_nets::Model>),
    Mixture(Mixture),
    Own(Arc<dyn Predictor>),
}

impl Model {
    /// A model of your own, under the name that results give it. Its `x` is its data, unless
    /// [`Self::with_transform`] says otherwise.
    pub fn new(name: &str, model: impl Predictor + 'static) -> Self {
        let devices = vec![described(&model.signature().device)];
        Self::of(name, Kind::Own(Arc::new(model)), devices)
    }

    /// Sets the map from the data's units to `x`, such as that of 256 levels to [−1, 1].
    #[must_use]
    pub fn with_transform(self, transform: Transform) -> Self {
        Self { transform, ..self }
    }

    /// Says whether a model of your own is defined past the noisy and the clean end of its range of λ, as a function of
    /// continuous time is. Jobs then go on at those ends for as long as its density moves.
    #[must_use]
    pub fn with_open_ends(self, noisy: bool, clean: bool) -> Self {
        Self { open_ends: [noisy, clean], memory: Memory::default(), ..self }
    }

    /// Gives every job on this model these conditions and this guidance. Two models that are compared can then each have
    /// their conditions in their own form.
    #[must_use]
    pub fn with_conditions(self, conditions: Option<ConditionList>, guidance: Option<f64>) -> Self {
        Self { conditions, guidance, ..self }
    }

    /// Cuts the model to a region, such as a prior's support. Its densities of data are −∞ outside and renormalised inside,
    /// and its samples by the plain SDE and ODE lie inside. The bounds and the distance stay those of the whole model.
    #[must_use]
    pub fn with_support(self, support: Support) -> Self {
        Self { support: Some(support), memory: self.memory.under_other_conditions(), ..self }
    }

    /// Shares the memory of an earlier model that computed the same function.
    #[must_use]
    pub fn with_memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// Adds something that every result of this model should say.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Marks its `x` as an autoencoder's latent. Results then say so, and have neither bits/dim nor pictures.
    #[must_use]
    pub fn of_latents(self) -> Self {
        let note =
            "These densities are of latents. They say nothing of the likelihood of pixels, and give no code length.";
        Self { is_latent: true, ..self }.with_note(note)
    }

    /// The name that results give it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which of its run's weights it has, in words.
    pub fn weights(&self) -> Option<String> {
        self.weights.map(|(weights, step)| match (weights, step) {
            (Weights::Step(step), _) => format!("weights of step {step}"),
            (_, Some(step)) => format!("{weights} weights (step {step})"),
            _ => format!("{weights} weights"),
        })
    }

    /// Its shape, its process and its first device.
    pub fn signature(&self) -> Signature {
        self.predictor().signature()
    }

    /// The map from the data's units to `x`.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// The model itself, on its first device.
    pub fn predictor(&self) -> &dyn Predictor {
        match &self.kind {
            _ if let Some((_, blended)) = &self.table => &**blended,
            Kind::Network(copies) => &copies[0],
            Kind::Mixture(mixture) => mixture,
            Kind::Own(model) => &**model,
        }
    }

    /// For a table that has a schema, all of its model but the diffusion network.
    pub fn table(&self) -> Option<&Arc<TableModel>> {
        self.table.as_ref().map(|(table, _)| table)
    }

    pub(crate) fn with_table(self, table: Option<Arc<TableModel>>) -> Self {
        let blended = |(table, network): (Arc<TableModel>, &scorebound_nets::Model)| {
            (table.clone(), Blended::new(Box::new(network.clone()), table).into())
        };
        Self { table: table.zip(self.network()).map(blended), ..self }
    }

    /// A copy of its network as the model that jobs ask.
    pub(crate) fn around(&self, network: scorebound_nets::Model) -> Box<dyn Predictor> {
        match self.table() {
            Some(table) => Box::new(Blended::new(Box::new(network), table.clone())),
            None => Box::new(network),
        }
    }

    pub(crate) fn of(name: &str, kind: Kind, devices: Vec<ComputeDevice>) -> Self {
        Self {
            name: name.into(),
            kind,
            transform: Transform::Identity,
            table: None,
            trained_on: None,
            weights: None,
            notes: Vec::new(),
            is_latent: false,
            open_ends: [false; 2],
            conditions: None,
            guidance: None,
            support: None,
            memory: Memory::default(),
            devices,
        }
    }

    /// `network` is on the first of the devices, and is copied to the others.
    pub(crate) fn of_network(name: &str, network: scorebound_nets::Model, devices: Vec<ComputeDevice>) -> Self {
        let transform = network.transform().clone();
        let others: Vec<_> = devices[1..].iter().map(|device| network.on(device.burn())).collect();
        Self::of(name, Kind::Network([network].into_iter().chain(others).collect()), devices).with_transform(transform)
    }

    /// Whether a job may move the noisy and the clean end outward. The range of quantised data suits its levels.
    pub(crate) fn open_ends(&self) -> [bool; 2] {
        match &self.kind {
            Kind::Mixture(mixture) => mixture.open_ends(),
            Kind::Own(_) if self.transform.levels().is_none() => self.open_ends,
            _ => [false; 2],
        }
    }

    pub(crate) fn network(&self) -> Option<&scorebound_nets::Model> {
        if let Kind::Network(copies) = &self.kind { copies.first() } else { None }
    }
}

/// One of burn's devices with its backend and its name. A GPU that is listed under no other name is
/// its backend's default.
pub fn described(device: &burn::tensor::Device) -> ComputeDevice {
    if !is_gpu(device) {
        return ComputeDevice::cpu();
    }
    let gpus = Backend::Auto.devices().into_iter().flatten().filter(|known| is_gpu(known.burn()));
    gpus.min_by_key(|known| known.burn() != device).unwrap_or_else(ComputeDevice::cpu)
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("name", &self.name).field("signature", &self.signature()).finish_non_exhaustive()
    }
}
