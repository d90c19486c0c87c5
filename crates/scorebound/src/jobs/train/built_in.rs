//! Training one of scorebound's own networks, new or fine-tuned.

use std::path::Path;

use scorebound_backend::ComputeDevice;
use scorebound_data::Transform;
use scorebound_nets::{self as nets, Architecture, Blueprint, Network, RunFolder};
use scorebound_table::Fitted;
use scorebound_train::{Method, NetworkKind, NetworkSection, ProcessSection, Recipe, Weights};

use super::plan::{Admitted, Plan};
use super::run::{Start, Trained, run};
use super::{Train, table};
use crate::error::{Result, only_with, refusal};
use crate::load::or_best;
use crate::memory::{self, Need};
use crate::{Event, Load, Model, Progress, source};

/// A U-Net whose coarsest level is wider than this sees little of an image at once.
const LARGEST_COARSE_SIDE: usize = 12;
/// A Gaussian is fitted to about this many values, in rows that are spread over the table.
const FITTED_VALUES: usize = 1 << 23;

impl Train {
    /// Trains a U-Net for images or an MLP for vectors, or fine-tunes the model of `init`. With
    /// `out`, [`load`](crate::load()) opens the folder afterwards.
    pub fn run(&self, progress: &Progress) -> Result<Trained<Network>> {
        progress.job(self, || {
            let (devices, layers) = (or_best(self.devices.as_deref())?, self.layers()?);
            let asked = Recipe::default().overridden(&layers)?;
            let init =
                asked.network.init.as_deref().map(|init| self.to_fine_tune(init, &asked, &devices[0])).transpose()?;
            only_with("‘init’", "scheduler", init.is_none() && asked.network.scheduler.is_some())?;
            let mut plan = Plan::new(self, &layers, init.as_ref(), true)?;
            let init = init.map(|init| conditioned(init, &plan)).transpose()?;
            let (blueprint, transform) = match &init {
                Some(init) => (init.network().blueprint().clone(), init.transform().clone()),
                None => design(&mut plan, self.stored_schema(&devices[0]), progress)?,
            };
            let (dim, footprint) = (plan.data.shape().iter().product(), blueprint.footprint().map_err(refusal)?);
            memory::check(Need::training(&plan.recipe.training, self.ranks.count(), dim, footprint, &devices))?;
            let plan = self.admit(plan, transform, progress)?;
            let table = table::fit(self, &plan, progress)?;
            let first = init.map_or_else(|| fresh(blueprint, &plan, table.as_ref(), &devices[0]), Ok)?;
            let (transform, name) = (first.transform().clone(), self.model_name());
            let start = Start {
                network: first.network().clone(),
                process: first.process(),
                devices: devices.clone(),
                table,
                model_of: Box::new(move |network| {
                    Model::of_network(&name, nets::Model::new(network, transform.clone()), devices.clone())
                }),
            };
            drop(first);
            run(self, plan, start, progress)
        })
    }

    /// The transform of the run that is resumed, if it is a table's. A later release might fit another.
    fn stored_schema(&self, device: &ComputeDevice) -> Option<Transform> {
        let (model, _) = RunFolder::new(self.resumed()?).open(device.burn()).ok()?;
        Some(model.transform().clone()).filter(|transform| transform.schema().is_some())
    }

    fn to_fine_tune(&self, init: &Path, asked: &Recipe, device: &ComputeDevice) -> Result<nets::Model> {
        let mut alone = NetworkSection::default();
        alone.init = Some(init.into());
        alone.scheduler.clone_from(&asked.network.scheduler);
        if asked.network != alone || asked.process != ProcessSection::default() || asked.data.levels.is_some() {
            return Err(refusal(
                "a model to fine-tune brings its own network and range of λ, so neither can be set: \
                 remove [network], [process] and `levels` from the config, and their settings",
            ));
        }
        if self.out.as_deref().map(source::absolute) == Some(source::absolute(init)) {
            return Err(refusal("fine-tuning needs an ‘out’ other than the model's own folder"));
        }
        // The run's own model has the same blueprint, and is there even if the original has moved.
        let own = self.resumed().filter(|run| RunFolder::new(run).has_model());
        let load = Load::new(own.map_or(init, |run| run)).devices([device.clone()]);
        let load = if own.is_some() {
            load.weights(Weights::Last)
        } else {
            alone.scheduler.into_iter().fold(load, Load::scheduler)
        };
        load.network()
    }
}

/// A new network for the plan's data, and the transform of that.
fn design(plan: &mut Plan, stored: Option<Transform>, progress: &Progress) -> Result<(Blueprint, Transform)> {
    let is_of_data =
        |stored: &Transform| stored.item_shape(&[]) == plan.data.shape() && plan.recipe.data.schema == Some(true);
    let transform = stored.filter(is_of_data).map_or_else(|| plan.transform(), Ok)?;
    let shape = &transform.schema().map_or(plan.data.shape().to_vec(), |schema| vec![schema.dim()]);
    let (process, network) = (plan.process(&transform)?, &mut plan.recipe.network);
    if plan.is_table && transform != Transform::Identity && network.kind != Some(NetworkKind::UNet) {
        network.gaussian.get_or_insert(network.prediction.is_none());
    }
    let is_chosen_for_user = plan.recipe.network.channels.is_none();
    let (mut architecture, prediction) = plan.recipe.architecture(shape)?;
    if let (Architecture::UNet(unet), Some(periods @ [_, ..])) =
        (&mut architecture, plan.recipe.network.fourier_features.as_deref())
    {
        let width = transform
            .bin_width()
            .ok_or_else(|| refusal("‘fourier_features’ are for images of levels, and these are floats"))?;
        progress.tell(Event::Note("a U-Net with Fourier features cannot be exported to diffusers."));
        *unet = unet.clone().with_fourier_features(periods.iter().map(|levels| levels * width).collect());
    }
    if plan.suits_muon && matches!(architecture, Architecture::UNet(_)) {
        plan.recipe.training.optimizer = Method::Muon;
    }
    if is_chosen_for_user && let Some(channels) = &plan.recipe.network.channels {
        let coarse = || shape[1..].iter().map(|side| side >> (channels.len() - 1));
        if coarse().all(|side| side > LARGEST_COARSE_SIDE) && coarse().any(|side| side % 2 == 1) {
            progress.tell(Event::Note(&format!(
                "these images' sides halve too few times, so the U-Net is shallow (channels = {channels:?}). An ‘image_size’ that divides by 8 gives a deeper one."
            )));
        }
    }
    if shape.len() == 3 && transform.levels().is_none() {
        progress.tell(Event::Note(
            "these images are floats, so they are standardised and modelled as continuous. For bits/dim, save them as 8-bit integers.",
        ));
    }
    Ok((
        Blueprint::new(shape.to_vec(), architecture, prediction, process).with_conditioning(plan.conditioning.clone()),
        transform,
    ))
}

/// An unconditional model gains the conditions of the data that it is fine-tuned on.
fn conditioned(init: nets::Model, plan: &Plan) -> Result<nets::Model> {
    if *init.network().blueprint().conditioning() == plan.conditioning {
        return Ok(init);
    } else if init.transform().schema().is_some() {
        return Err(refusal(
            "a model of a table gains no conditions by fine-tuning; train a new one, or fix any of its columns with ‘given_data’",
        ));
    }
    Ok(init.with_conditioning(plan.conditioning.clone())?)
}

fn fresh(
    mut blueprint: Blueprint,
    plan: &Admitted,
    table: Option<&Fitted>,
    device: &ComputeDevice,
) -> Result<nets::Model> {
    let dim: usize = plan.data.shape().iter().product();
    let count = if plan.recipe.network.gaussian == Some(true) { FITTED_VALUES / dim } else { 0 };
    let rows = match table {
        Some(Fitted { examples, .. }) => {
            blueprint = blueprint.with_cells(examples.feature_count());
            examples.points(count.min(1 << 16))
        }
        None => source::items(&plan.data.hold_back(count)[1])?
            .iter()
            .map(|item| plan.transform.apply(&item.values))
            .collect(),
    };
    let network = blueprint.init_for(&rows, plan.recipe.training.seed, device.burn()).map_err(refusal)?;
    Ok(nets::Model::new(network, plan.transform.clone()))
}
