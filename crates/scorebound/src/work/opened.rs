//! A model as one job uses it, and the record of the job's result.

use scorebound_backend::ops::Products;
use scorebound_backend::{Backend, ComputeDevice, DeviceError, is_gpu, threads};
use scorebound_data::Transform;
use scorebound_diffusion::schedule::Schedule;
use scorebound_diffusion::{Condition, Guided, Mixture, Narrowed, Predictor, Process};
use scorebound_eval::{Estimators, Evaluator};
use scorebound_nets::Footprint;
use serde_json::json;

use super::conditions::Conditions;
use crate::error::{Result, only_with};
use crate::memory::{self, Need};
use crate::model::{Kind, Model};
use crate::range::Range;
use crate::results::About;
use crate::settings::{Budget, ModelUse, Protocol, Usage};
use crate::{Event, Progress};

pub struct Opened<'a> {
    pub model: &'a Model,
    settings: ModelUse,
    pub about: About,
    pub conditions: Conditions,
    pub progress: &'a Progress,
    /// The map from the units of the job's data to `x`.
    pub transform: &'a Transform,
    /// Whether a table may lack some of the model's columns.
    pub may_lack_columns: bool,
    /// Whether an earlier job has checked the model on its devices.
    pub is_checked: bool,
    /// Whether the program chose the noisy and the clean end of the range.
    is_chosen: [bool; 2],
    /// One on each device, over the job's range of λ.
    copies: Vec<Box<dyn Predictor + 'a>>,
}

impl Usage {
    /// The model over its range of λ, or over what the settings or the `ends` of a schedule leave of it.
    pub fn open<'a>(&self, model: &'a Model, ends: Option<&Schedule>, progress: &'a Progress) -> Result<Opened<'a>> {
        self.open_between(model, [self.model.lambda_min, self.model.lambda_max], ends, progress)
    }

    /// [`Self::open`] for a job of densities: an end that nobody has set goes as far as the density still moves.
    pub fn open_settled<'a>(
        &self,
        model: &'a Model,
        ends: Option<&Schedule>,
        budget: &Budget,
        progress: &'a Progress,
    ) -> Result<Opened<'a>> {
        let mut opened = self.open(model, ends, progress)?;
        let (is_free, [noisy, clean]) = (ends.is_none() && budget.protocol != Some(Protocol::Paper), model.open_ends());
        let open = [noisy && self.model.lambda_min.is_none(), clean && self.model.lambda_max.is_none()]
            .map(|open| open && is_free);
        // A model that waits for its data's given columns has no samples to ask about.
        let lacks_given = opened.conditions.takes.given().is_some() && opened.conditions.listed.is_empty();
        if open == [false; 2] || lacks_given {
            return Ok(opened);
        }
        opened.conditions.draw();
        let accuracy = budget.accuracy_of_ends(opened.about.dim)?;
        let range = Range::settled(&model.kind, &*opened.copies[0], &opened.conditions, open, accuracy)?;
        self.open_over(model, range, progress)
    }

    /// The model over a range that has been chosen for it.
    pub fn open_over<'a>(&self, model: &'a Model, range: Range, progress: &'a Progress) -> Result<Opened<'a>> {
        let opened = self.open_between(model, [Some(range.lambda_min), Some(range.lambda_max)], None, progress)?;
        Ok(Opened { is_chosen: range.is_chosen, ..opened })
    }

    fn open_between<'a>(
        &self,
        model: &'a Model,
        [given_min, given_max]: [Option<f64>; 2],
        ends: Option<&Schedule>,
        progress: &'a Progress,
    ) -> Result<Opened<'a>> {
        let (signature, precision) = (model.signature(), self.model.precision.unwrap_or_default());
        only_with(
            "a network that scorebound built or imported",
            "precision",
            precision != Products::F32 && model.network().is_none(),
        )?;
        model.transform.check(&signature.shape)?;
        let (own, mut notes) = (signature.process, model.notes.clone());
        let [clean, noisy] = ends.map(Schedule::ends).transpose()?.map_or([None; 2], |ends| ends.map(Some));
        let lambda_min = given_min.or(noisy.map(|noisy| noisy.max(own.lambda_min())));
        let lambda_max = given_max.or(clean.map(|clean| clean.min(own.lambda_max())));
        let conditions = Conditions::new(&self.conditions, model)?;
        let mut copies: Vec<Box<dyn Predictor>> = match &model.kind {
            // A mixture is known at every λ, so its range may also be widened.
            Kind::Mixture(mixture) => {
                let lambda_max = given_max.or(clean.filter(|clean| clean.is_finite())).unwrap_or(own.lambda_max());
                let process = Process::new(own.scaling(), given_min.or(noisy).unwrap_or(own.lambda_min()), lambda_max)?;
                vec![Box::new(mixture.clone().with_process(process))]
            }
            Kind::Network(copies) => (copies.iter())
                .map(|copy| Ok(model.around(copy.clone().narrowed(lambda_min, lambda_max)?.with_products(precision))))
                .collect::<Result<_>>()?,
            Kind::Own(predictor) => {
                let [noisy, clean] = model.open_ends();
                let lowest = lambda_min.filter(|_| noisy).map_or(own.lambda_min(), |end| end.min(own.lambda_min()));
                let highest = lambda_max.filter(|_| clean).map_or(own.lambda_max(), |end| end.max(own.lambda_max()));
                let process = Process::new(own.scaling(), lowest, highest)?.narrowed(lambda_min, lambda_max)?;
                vec![Box::new(Narrowed::over(&**predictor, process))]
            }
        };
        if let Some(weight) = conditions.guidance {
            copies = copies.into_iter().map(|copy| Box::new(Guided::new(copy, weight)) as _).collect();
        }
        if let Some(ends) = ends.filter(|_| !matches!(model.kind, Kind::Mixture(_))) {
            notes.extend(cut_note(ends, own)?);
        }
        if matches!(model.transform, Transform::Standardize { .. }) && !model.is_latent {
            notes.push("The model's data was standardised. Densities and points are in the data's own units.".into());
        }

        let mut about = About::of(&model.name, &*copies[0], self.model.seed.unwrap_or(0));
        about.backend = model.devices[0].backend().to_string();
        about.device = model.devices[0].name().into();
        about.model.bin_width = model.transform.bin_width();
        about.model.weights = model.weights();
        (about.model.latent, about.model.table) = (model.is_latent, model.table.is_some());
        about.notes = notes;
        // A network's fingerprint covers its transform.
        if matches!(model.kind, Kind::Own(_)) && model.transform != Transform::Identity {
            about.record(json!({ "transform": model.transform }));
        }
        if precision != Products::F32 {
            about.record(json!({ "precision": precision.to_string() }));
            about.notes.push(format!("The network's inner products were taken in {precision}, which shifts the values. Their standard errors do not cover that."));
            warn_of_emulation(&model.devices, precision, progress);
        }
        let (transform, is_chosen) = (&model.transform, [false; 2]);
        Ok(Opened {
            model,
            settings: self.model.clone(),
            about,
            conditions,
            progress,
            transform,
            may_lack_columns: false,
            is_checked: false,
            is_chosen,
            copies,
        })
    }
}

impl Opened<'_> {
    pub fn range(&self) -> Range {
        let process = self.about.model.process;
        Range { lambda_min: process.lambda_min(), lambda_max: process.lambda_max(), is_chosen: self.is_chosen }
    }

    /// The model's true density, if that is known and all samples share it.
    pub fn closed_form(&self) -> Option<&Mixture> {
        let condition = self.conditions.listed.first().unwrap_or(&Condition::None);
        let is_shared = !self.conditions.are_drawn && self.conditions.listed.iter().all(|other| other == condition);
        self.copies[0]
            .closed_form(condition)
            .filter(|mixture| is_shared && mixture.process() == self.about.model.process)
    }

    /// The calls that one exact divergence takes.
    pub fn exact_divergence_calls(&self) -> usize {
        let condition = self.conditions.listed.first().unwrap_or(&Condition::None);
        self.copies[0].closed_form(condition).map_or(self.about.dim, |_| 1)
    }

    /// Checks that the model can follow `schedule` on its own steps, and notes if that is cut short.
    pub fn follow(&mut self, schedule: &Schedule) -> Result<()> {
        let what = "a network here: a mixture follows the whole schedule";
        let is_mixture = matches!(self.model.kind, Kind::Mixture(_));
        only_with(what, "lambda_min", is_mixture && self.settings.lambda_min.is_some())?;
        only_with(what, "lambda_max", is_mixture && self.settings.lambda_max.is_some())?;
        if self.closed_form().is_none() {
            self.about.notes.extend(cut_note(schedule, self.about.model.process)?);
        }
        Ok(())
    }

    /// One evaluator for each device, and the record of their result. Where they are not the CPU in
    /// f32 it says how far from that they are, on their batches of `samples`.
    pub fn evaluators(&self, estimators: &Estimators, samples: u64) -> Result<(Vec<Evaluator<'_>>, About)> {
        let share = samples.div_ceil(self.copies.len() as u64) as usize;
        let is_rounded = self.settings.precision.unwrap_or_default() != Products::F32;
        let (mut evaluators, mut agreements, mut reference) = (Vec::new(), Vec::new(), None);
        self.conditions.check()?;
        let listed = if self.conditions.are_drawn { &[Condition::Class(0)] } else { &self.conditions.listed[..] };
        for model in &self.copies {
            let new = if self.is_checked { Evaluator::unchecked } else { Evaluator::new };
            // Guidance changes how much of a model lies inside its support.
            let shares =
                if self.conditions.guidance.is_some() { &Default::default() } else { &self.model.memory.shares };
            let evaluator = new(&**model, listed, estimators.clone(), self.about.seed)?
                .with_support(self.model.support.clone(), shares)
                .with_units(&self.model.transform)
                .with_table(self.model.table().cloned())
                .with_chosen_ends(self.is_chosen)
                .with_cancel(self.progress.cancel_flag())
                .with_progress(|rows| self.progress.tell(Event::Called(rows)));
            let evaluator = if self.conditions.are_drawn { evaluator.with_drawn_classes() } else { evaluator };
            let on_host = self.model.network().filter(|_| !is_gpu(&model.signature().device));
            let footprint = on_host.map(|network| network.network().blueprint().footprint()).transpose()?;
            let evaluator = match on_host.zip(footprint) {
                Some((network, footprint)) => on_all_threads(evaluator, network.network().rows_per_thread(), footprint),
                None => evaluator,
            };
            let evaluator = self.settings.batch_size.into_iter().fold(evaluator, Evaluator::with_batch_size);
            memory::check(Need::batch(evaluator.batch_size().min(share), self.about.dim, estimators.steps, footprint))?;
            let is_compared = !self.is_checked && (is_rounded || is_gpu(&model.signature().device));
            if let Some(network) = self.model.network().filter(|_| is_compared) {
                let reference = reference.get_or_insert_with(|| network.on(ComputeDevice::cpu().burn()));
                agreements.push(match self.conditions.guidance {
                    Some(weight) => {
                        evaluator.agreement(&Guided::new(self.model.around(reference.clone()), weight), share)
                    }
                    None => evaluator.agreement(&*self.model.around(reference.clone()), share),
                }?);
            }
            evaluators.push(evaluator);
        }
        let mut about = self.about.clone();
        about.record(self.conditions.recorded());
        about.notes.extend(self.conditions.notes());
        about.cpu_agreement = agreements.into_iter().max_by(|a, b| a.noise.total_cmp(&b.noise));
        Ok((evaluators, about))
    }

    /// The evaluator of the first device, and the record.
    pub fn evaluator(&self, estimators: &Estimators, samples: u64) -> Result<(Evaluator<'_>, About)> {
        let (mut evaluators, about) = self.evaluators(estimators, samples.saturating_mul(self.copies.len() as u64))?;
        self.progress.tell(Event::Estimating(None));
        Ok((evaluators.swap_remove(0), about))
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

/// Says so if a schedule reaches outside a network's range.
fn cut_note(schedule: &Schedule, range: Process) -> Result<Option<String>> {
    let ([clean, noisy], low, high) = (schedule.ends()?, range.lambda_min(), range.lambda_max());
    let note = format!(
        "The schedule spans λ from {noisy:.2} to {clean:.2}, and is cut to the network's range, {low:.2} to {high:.2}."
    );
    Ok((noisy < low - 1e-6 || clean > high + 1e-6).then_some(note))
}

/// Says so if one of the devices is slower at these products than at f32, and why if that can be mended.
pub fn warn_of_emulation(devices: &[ComputeDevice], products: Products, progress: &Progress) {
    if let Some(device) = devices.iter().find(|device| !products.is_native_on(device.burn())) {
        progress.tell(Event::Note(&format!("{} only emulates {products}, which is slower than f32.", device.name())));
        warn_of(device, |lack| matches!(lack, DeviceError::NoCudaHeaders), progress);
    }
}

/// Says what CUDA lacks, if that drives `device` and the lack `matters`.
pub fn warn_of(device: &ComputeDevice, matters: impl Fn(&DeviceError) -> bool, progress: &Progress) {
    if device.backend() == Backend::Cuda {
        for lack in Backend::shortcomings().into_iter().filter(matters) {
            progress.tell(Event::Warning(&format!("{lack}.")));
        }
    }
}

/// The evaluator with a batch that keeps every thread busy, within 1 GiB of the network's activations.
fn on_all_threads(evaluator: Evaluator<'_>, rows_per_thread: usize, network: Footprint) -> Evaluator<'_> {
    let fitting = ((1 << 28) / network.activations.max(1)) as usize;
    let batch_size = (rows_per_thread * threads()).min(fitting).max(evaluator.batch_size());
    evaluator.with_rows_per_thread(rows_per_thread).with_batch_size(batch_size)
}
