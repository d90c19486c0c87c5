//! MODEL: a run folder, a diffusers folder, `hf:OWNER/NAME` or a mixture file.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use burn::tensor::Device;
use indicatif::ProgressBar;
use scorebound_backend::ops::Products;
use scorebound_backend::{Backend, ComputeDevice, is_gpu};
use scorebound_data::Transform;
use scorebound_diffusion::schedule::Schedule;
use scorebound_diffusion::{Mixture, Process, ScoreModel};
use scorebound_eval::{Estimators, Evaluator};
use scorebound_nets::{Model, RunFolder, TrainedOn, diffusers};
use scorebound_report::About;

use crate::context::{Context, one_of, warn_of_emulation};
use crate::failure::only_with;
use crate::{schedule, source};

const PRECISIONS: &[(&str, Products)] = &[("f32", Products::F32), ("tf32", Products::Tf32), ("bf16", Products::Bf16)];

#[derive(clap::Args)]
pub struct ModelFlags {
    /// A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file
    model: PathBuf,
    /// A scheduler's config, for a diffusers U-Net that comes without one
    #[arg(long, value_name = "FILE")]
    scheduler: Option<PathBuf>,
    /// Start from this λ, within a network's range
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    lambda_min: Option<f64>,
    /// End at this λ, within a network's range
    #[arg(long, value_name = "LAMBDA", allow_hyphen_values = true)]
    lambda_max: Option<f64>,
    /// tf32 and bf16 round the operands of a network's inner products: faster on NVIDIA's tensor
    /// cores, and they shift the result
    #[arg(long, default_value = "f32", value_parser = one_of(PRECISIONS))]
    precision: Products,
}

/// A network as it is stored.
pub struct Stored {
    pub model: Model,
    pub trained_on: Option<TrainedOn>,
    pub notes: Vec<String>,
}

pub fn open_network(path: &Path, scheduler: Option<&Path>, device: &Device) -> Result<Stored> {
    let (run, name) = (RunFolder::new(path), path.display());
    let imported = match path.to_str().and_then(|name| name.strip_prefix("hf:")) {
        Some(name) => diffusers::open_hub(name, scheduler, device)?,
        None if run.has_model() => {
            only_with("a diffusers model", &[("--scheduler", scheduler.is_some())])?;
            let (model, trained_on) = run.open(device)?;
            return Ok(Stored { model, trained_on: Some(trained_on), notes: Vec::new() });
        }
        None if path.join("config.toml").is_file() => {
            bail!("the run in {name} has not saved a model yet; continue it with train --resume")
        }
        None if path.is_dir() => diffusers::open_folder(path, scheduler, device)?,
        None if path.exists() => {
            bail!("{name} is a file; for a network give its run folder or diffusers folder, and for a mixture a .toml")
        }
        None => bail!(
            "{name} does not exist; a model is a run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file"
        ),
    };
    Ok(Stored { model: imported.model, trained_on: None, notes: imported.notes })
}

enum Copies {
    /// One on each device.
    Network(Vec<Model>),
    Mixture(Mixture),
}

/// A model that is ready to evaluate.
pub struct Opened {
    copies: Copies,
    pub transform: Transform,
    pub trained_on: Option<TrainedOn>,
    pub about: About,
    batch_size: Option<usize>,
    precision: Products,
}

impl ModelFlags {
    /// On a schedule's own steps, a mixture has no range of λ to set.
    pub fn check_scheduled(&self, opened: &Opened) -> Result<()> {
        let is_set = opened.network().is_none() && self.lambda_min.or(self.lambda_max).is_some();
        only_with("a network here: a mixture follows the whole schedule", &[("--lambda-min or --lambda-max", is_set)])
    }

    /// The model over its range of λ, or over what the flags or the `ends` of a schedule leave of it.
    pub fn open(&self, context: &Context, ends: Option<&Schedule>) -> Result<Opened> {
        let mut devices = context.open_devices()?;
        let [clean, noisy] = ends.map(Schedule::ends).transpose()?.map_or([None; 2], |ends| ends.map(Some));
        let (copies, transform, trained_on, mut notes);
        if self.model.is_file() && source::is_mixture(&self.model) {
            let mixture = source::open_mixture(&self.model)?;
            only_with("a diffusers model", &[("--scheduler", self.scheduler.is_some())])?;
            only_with("a network", &[("--precision", self.precision != Products::F32)])?;
            let own = mixture.process();
            let lambda_max = self.lambda_max.or(clean.filter(|clean| clean.is_finite())).unwrap_or(own.lambda_max());
            let process =
                Process::new(own.scaling(), self.lambda_min.or(noisy).unwrap_or(own.lambda_min()), lambda_max)?;
            notes = Vec::from_iter(
                (devices[0].backend() != Backend::Cpu).then(|| "A mixture is computed on the CPU, in f64.".to_owned()),
            );
            (copies, transform, trained_on, devices) =
                (Copies::Mixture(mixture.with_process(process)), Transform::Identity, None, vec![ComputeDevice::cpu()]);
        } else {
            let stored = open_network(&self.model, self.scheduler.as_deref(), devices[0].burn())?;
            let own = stored.model.process();
            let lambda_min = self.lambda_min.or(noisy.map(|noisy| noisy.max(own.lambda_min())));
            let model = stored
                .model
                .narrowed(lambda_min, self.lambda_max.or(clean.map(|clean| clean.min(own.lambda_max()))))?
                .with_products(self.precision);
            (transform, trained_on, notes) = (model.transform().clone(), stored.trained_on, stored.notes);
            notes.extend(ends.map(|ends| schedule::cut_note(ends, own)).transpose()?.flatten());
            let others: Vec<Model> = devices[1..].iter().map(|device| model.on(device.burn())).collect();
            copies = Copies::Network([model].into_iter().chain(others).collect());
        }
        if matches!(transform, Transform::Standardize { .. }) {
            notes.push("The model's data was standardised. Densities and points are in the data's own units, and variances in the standardised ones. It has no levels, so bits/dim is no code length, and cannot be compared with that of 8-bit images.".into());
        }

        let mut about = About::new(&self.model.to_string_lossy(), copies.all()[0], context.seed.unwrap_or(0));
        (about.backend, about.device) = (devices[0].backend().to_string(), devices[0].name().into());
        (about.model.bin_width, about.notes) = (transform.bin_width(), notes);
        if self.precision != Products::F32 {
            about.settings.insert("precision".into(), self.precision.to_string().into());
            about.notes.push(format!("The network's inner products were taken in {}, which shifts the values. Their standard errors do not cover that.", self.precision));
            warn_of_emulation(&devices, self.precision);
        }
        Ok(Opened { copies, transform, trained_on, about, batch_size: context.batch_size, precision: self.precision })
    }
}

impl Copies {
    fn all(&self) -> Vec<&dyn ScoreModel> {
        match self {
            Self::Network(models) => models.iter().map(|model| model as &dyn ScoreModel).collect(),
            Self::Mixture(mixture) => vec![mixture],
        }
    }
}

impl Opened {
    pub fn model(&self) -> &dyn ScoreModel {
        self.copies.all()[0]
    }

    pub fn network(&self) -> Option<&Model> {
        if let Copies::Network(models) = &self.copies { models.first() } else { None }
    }

    /// One evaluator for each device, all of which advance `bar`, and the record of their result. Where
    /// they are not the CPU in f32 it says how far from that they are, on their batches of `samples`.
    pub fn evaluators(
        &self,
        estimators: &Estimators,
        bar: &ProgressBar,
        samples: u64,
    ) -> Result<(Vec<Evaluator<'_>>, About)> {
        let (models, cpu) = (self.copies.all(), ComputeDevice::cpu());
        let share = samples.div_ceil(models.len() as u64) as usize;
        let (mut evaluators, mut agreements, mut reference) = (Vec::new(), Vec::new(), None);
        for model in models {
            let bar = bar.clone();
            let evaluator = Evaluator::new(model, estimators.clone(), self.about.seed)?
                .with_units(&self.transform)
                .with_progress(move |calls| bar.inc(calls));
            let evaluator = self.batch_size.into_iter().fold(evaluator, Evaluator::with_batch_size);
            if let Some(network) = self.network().filter(|_| is_gpu(&model.device()) || self.precision != Products::F32)
            {
                let reference = reference.get_or_insert_with(|| network.on(cpu.burn()).with_products(Products::F32));
                agreements.push(evaluator.agreement(reference, share)?);
            }
            evaluators.push(evaluator);
        }
        let mut about = self.about.clone();
        about.cpu_agreement = agreements.into_iter().max_by(|a, b| a.noise.total_cmp(&b.noise));
        Ok((evaluators, about))
    }

    /// The evaluator of the first device, and the record.
    pub fn evaluator(&self, estimators: &Estimators, samples: u64) -> Result<(Evaluator<'_>, About)> {
        let all = samples.saturating_mul(self.copies.all().len() as u64);
        let (evaluators, about) = self.evaluators(estimators, &crate::output::progress(None), all)?;
        Ok((evaluators.into_iter().next().context("there is no device")?, about))
    }

    /// How many samples an estimate takes unless told: more where they are cheap.
    pub fn usual_samples(&self) -> u64 {
        match self.about.dim {
            ..=16 => 1024,
            17..=256 => 256,
            257..=1024 => 64,
            _ => 32,
        }
    }
}
