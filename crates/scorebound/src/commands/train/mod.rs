//! `scorebound train`.

mod flags;
mod plan;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use burn::module::Module;
use scorebound_backend::{DeviceError, ops::Products};
use scorebound_data::{Item, Transform};
use scorebound_diffusion::ScoreModel;
use scorebound_eval::{Dequantization, ElboKind, Estimate, Estimators, Evaluator, Sampler, Scoring};
use scorebound_nets::{Model, Network, RunFolder, TrainedOn};
use scorebound_report::Grid;
use scorebound_train::{Precision, Recipe, RunLock, Training};
use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::context::{Context, warn_of, warn_of_emulation};
use crate::failure::wrong_call;
use crate::{output, source};
pub use flags::Args;
use plan::Plan;

/// The monitor's steps for a sample, and its values of λ for an ELBO: enough to see progress.
const MONITOR_STEPS: usize = 48;
const MONITOR_DRAWS: usize = 12;

/// A finished run, as JSON and as text.
pub struct Summary(Value, String);

impl Summary {
    pub fn show(self, context: &Context) -> Result<()> {
        output::either(context, self.0, &self.1)
    }
}

/// Saves the averaged network now and then, scores held-out data with it, and draws from it.
#[derive(Clone)]
struct Monitor {
    folder: PathBuf,
    trained_on: TrainedOn,
    grids: PathBuf,
    recipe: Recipe,
    transform: Transform,
    held_out: Arc<[Item]>,
}

impl Monitor {
    fn save(&self, model: &Model) -> Result<()> {
        Ok(RunFolder::new(&self.folder).save(model, &self.trained_on)?)
    }

    fn observe(&self, step: u64, network: Network) -> Result<Option<[f64; 2]>> {
        let model = Model::new(network, self.transform.clone());
        if RunLock::has_checkpoint(&self.folder) {
            self.save(&model)?;
        }
        let (mut estimators, mut scoring) =
            (Estimators::new(model.dim(), Some(MONITOR_STEPS)), Scoring::new(&self.transform));
        estimators.elbo_draws = MONITOR_DRAWS;
        if !self.recipe.training.dequantize && self.transform.levels().is_some() {
            (estimators.elbo, scoring.dequantize) = (ElboKind::Discrete, Dequantization::None);
        }
        let evaluator = Evaluator::new(&model, estimators, 0)?;
        let indices: Vec<u64> = (0..self.recipe.output.grid_samples as u64).collect();
        // A young network may well diverge when it is sampled, which is no reason to stop training it.
        if let Some(mut grid) = Grid::new(&self.transform, &model.shape()).filter(|_| !indices.is_empty())
            && let Ok(samples) = evaluator.sample(&Sampler::Sde, &indices)
        {
            grid.fill(&samples);
            grid.write(&self.grids.join(format!("step-{step:09}.png")))?;
        }
        let elbo = (!self.held_out.is_empty())
            .then(|| evaluator.mean_elbo(&self.held_out, &self.transform, &scoring))
            .transpose()?;
        Ok(elbo.map(|elbo| [elbo.mean, elbo.stderr]))
    }
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Summary> {
        let devices = context.open_devices()?;
        let Plan { mut recipe, model, data, held_out } =
            Plan::new(&self.layers(context)?, self.resume.then_some(&self.out), devices[0].burn())?;
        let (network, transform, dim) = (model.network().clone(), model.transform().clone(), model.dim());
        if recipe.network.init == Some(source::absolute(&self.out)) {
            return Err(wrong_call("fine-tuning needs an --out other than the model's own folder"));
        }
        scorebound_report::poor_prior(model.process().lambda_min()).inspect(|warning| eprintln!("warning: {warning}"));
        let source = recipe.data.source.clone().unwrap_or_default().to_string_lossy().into_owned();
        let trained_on = TrainedOn::new(source, recipe.data.split.unwrap_or(data.split()), data.fingerprint()?);
        let parameters = network.num_params();
        let training = Training::new(network, model.process(), data, transform.clone(), recipe.training.clone())
            .on_devices(devices.iter().map(|device| device.burn().clone()).collect());
        drop(model);
        training.check()?;
        warn_of(&devices[0], |lack| devices.len() > 1 && matches!(lack, DeviceError::NoNccl));
        if recipe.training.precision == Precision::Bf16 {
            warn_of_emulation(&devices, Products::Bf16);
        }
        recipe.data.fingerprint = Some(training.fingerprint()?);
        let lock = RunLock::acquire(&self.out)?;
        if self.resume { lock.resume(&recipe) } else { lock.begin(&recipe, self.overwrite) }?;

        // The first signal asks for a checkpoint, and a second Ctrl-C ends the process at once.
        let (stop, is_impatient) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        signal_hook::flag::register_conditional_default(SIGINT, is_impatient.clone())?;
        for (signal, flag) in [(SIGINT, &is_impatient), (SIGINT, &stop), (SIGTERM, &stop)] {
            signal_hook::flag::register(signal, flag.clone())?;
        }
        let monitor = Monitor {
            folder: self.out.clone(),
            trained_on,
            grids: lock.grids(),
            recipe: recipe.clone(),
            transform,
            held_out: held_out.into(),
        };
        let observer = monitor.clone();
        eprintln!(
            "Training {parameters} parameters for {} steps of {} on {}.",
            recipe.training.steps,
            recipe.training.batch_size,
            devices[0].name()
        );
        let training = training.in_folder(&self.out, recipe.output.clone()).with_stop(stop).with_progress();
        let trained = training.with_monitor(move |step, network| Ok(observer.observe(step, network)?)).run()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))?;
        }
        monitor.save(&Model::new(trained.network, monitor.transform.clone()))?;
        if trained.steps < recipe.training.steps {
            bail!(
                "stopped at step {} of {}, and saved a checkpoint; the same command with --resume continues",
                trained.steps,
                recipe.training.steps
            );
        }

        let elbo = trained.held_out_elbo.map(|[mean, stderr]| Estimate { mean, stderr });
        let object = json!({
            "steps": trained.steps,
            "loss": trained.loss,
            "loss_stderr": trained.loss_stderr,
            "held_out_elbo": elbo,
            "out": self.out.to_string_lossy(),
            "parameters": parameters,
            "settings": recipe,
            "seed": recipe.training.seed,
            "backend": devices[0].backend().to_string(),
            "network_calls": trained.steps * recipe.training.batch_size as u64,
            "warnings": trained.warnings,
        });
        let mut text = format!(
            "Trained {} steps into {}\n  loss            {} nats per sample\n",
            trained.steps,
            self.out.display(),
            Estimate { mean: trained.loss, stderr: trained.loss_stderr }
        );
        if let Some(elbo) = elbo {
            let bits =
                monitor.transform.bin_width().map(|width| format!(", {} bits/dim", elbo.bits_per_dim(dim, width)));
            text += &format!(
                "  held-out ELBO   {elbo} nats{}, on {} items\n",
                bits.unwrap_or_default(),
                monitor.held_out.len()
            );
        }
        text.extend(trained.warnings.iter().map(|warning| format!("warning: {warning}\n")));
        Ok(Summary(object, text))
    }
}
