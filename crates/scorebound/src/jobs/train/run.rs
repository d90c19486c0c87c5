//! A run of any network: its folder, its monitor and its result.

use std::rc::Rc;
use std::sync::Arc;

use scorebound_backend::ops::Products;
use scorebound_backend::{ComputeDevice, DeviceError, Ranks};
use scorebound_data::{Item, Transform};
use scorebound_diffusion::{Condition, Noise, Process};
use scorebound_eval::{Classifier, Dequantization, ElboKind, Estimate, Estimators, Evaluator, Sampler, Scoring};
use scorebound_nets::{Calibration, RunFolder, TrainedOn};
use scorebound_report::{Grid, cell};
use scorebound_table::{Fitted, Point};
use scorebound_train::{News, Precision, Recipe, RunLock, Trainable, Training, Weights};

use super::Train;
use super::plan::Admitted;
use crate::error::{Error, Result, refusal};
use crate::work::{warn_of, warn_of_emulation};
use crate::{Event, Model, Progress};

/// The monitor's steps for a sample, and its values of λ for an ELBO: enough to see progress.
const MONITOR_STEPS: usize = 48;
const MONITOR_DRAWS: usize = 12;
/// Rows are cheap and may be few, so a table's validation has about this many values of λ in all.
const TABLE_DRAWS: usize = 4096;
/// Calibration takes one item for this many trained samples of each class, so that it costs a tenth of the training.
const SAMPLES_PER_CALIBRATING: u64 = 100;
const FEWEST_CALIBRATING: usize = 16;

/// A finished run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained<N> {
    /// The model, ready for any job. Its weights are a moving average: the one that did best on the
    /// validation items, if the run had any and is for likelihood, and otherwise the last.
    pub model: Model,
    /// Its network.
    pub network: N,
    /// The steps since the run's start.
    pub steps: u64,
    /// The step of the model's weights.
    pub weights_step: u64,
    /// Whether the run ended before its last step, because the validation ELBO had fallen.
    pub has_stopped_early: bool,
    /// The mean loss of the last hundred steps, in nats per sample.
    pub loss: Estimate,
    /// The model's ELBO of held-out items, in nats, if there are any.
    pub held_out_elbo: Option<Estimate>,
    /// How many of them it is of.
    pub held_out_items: usize,
    /// Whether they chose its weights, so that they are no test set.
    pub held_out_chose_weights: bool,
    /// Every setting, with the defaults filled in.
    pub recipe: Recipe,
    /// Doubts about the data, damaged checkpoints that were passed over, steps that were not finite,
    /// and a fall on held-out data.
    pub warnings: Vec<String>,
}

/// Saves the averaged network now and then, scores held-out data with it, and draws from it.
struct Monitor<N> {
    /// The run's folder, if it has one.
    run: Option<RunLock>,
    recipe: Recipe,
    transform: Transform,
    held_out: Vec<Item>,
    held_out_conditions: Vec<Condition>,
    /// Those of the pictures that it draws.
    shown: Vec<Condition>,
    is_validation: bool,
    trained_on: TrainedOn,
    model_of: Box<dyn Fn(N) -> Model>,
    /// For a table, the rest of its model, and where its held-out rows are scored.
    table: Option<(Fitted, Vec<Point>)>,
}

impl<N> Monitor<N> {
    /// A table's model with this network: as it is judged on the validation rows, and as it is used.
    fn finished(&self, model: &Model) -> Result<[Model; 2]> {
        let tables = self.table.as_ref().zip(model.network()).map(|((fitted, _), network)| fitted.finish(network));
        let tables = tables
            .transpose()
            .map_err(Error::Predict)?
            .map_or([None, None], |tables| tables.map(|table| Some(Arc::new(table))));
        Ok(tables.map(|table| model.clone().with_table(table)))
    }

    /// The model that has this network in a run of this many steps.
    fn model(&self, steps: u64, network: N) -> Model {
        let mut trained_on = self.trained_on.clone();
        trained_on.steps = Some(steps);
        Model { trained_on: Some(trained_on), weights: Some((Weights::Last, Some(steps))), ..(self.model_of)(network) }
    }

    /// A run's model is saved only once it has a checkpoint.
    fn save(&self, model: &Model) -> Result<()> {
        if let (Some(run), Some(network), Some(trained_on)) = (&self.run, model.network(), &model.trained_on)
            && RunLock::has_checkpoint(run.folder().path())
        {
            let finished = if model.table().is_some() { model.clone() } else { self.finished(model)?[1].clone() };
            finished.table().map(|table| RunFolder::save_table(run.folder(), table)).transpose()?;
            RunFolder::save(run.folder(), network, trained_on)?;
        }
        Ok(())
    }

    fn evaluator<'a>(&self, model: &'a Model, conditions: &[Condition]) -> Result<(Evaluator<'a>, Scoring)> {
        let signature = model.signature();
        let (mut estimators, mut scoring) =
            (Estimators::new(signature.dim(), Some(MONITOR_STEPS)), Scoring::new(&self.transform));
        let is_table = self.is_validation && signature.shape.len() == 1;
        estimators.elbo_draws =
            if is_table { (TABLE_DRAWS / self.held_out.len()).clamp(2 * MONITOR_DRAWS, 128) } else { MONITOR_DRAWS };
        if !self.recipe.training.dequantize && self.transform.levels().is_some() {
            estimators.elbo = ElboKind::Discrete;
            scoring.dequantize = Dequantization::None;
        }
        Ok((Evaluator::new(model.predictor(), conditions, estimators, 0)?, scoring))
    }

    /// The held-out ELBO and its standard error.
    fn score(&self, model: &Model) -> Result<[f64; 2]> {
        if let Some((fitted, points)) = &self.table {
            let model = if model.table().is_some() {
                model.clone()
            } else {
                model.clone().with_table(Some(fitted.judge().clone()))
            };
            let (evaluator, _) =
                self.evaluator(&model, &Vec::from_iter(points.iter().map(|it| it.condition.clone())))?;
            let elbo = evaluator.mean_elbo_of_points(points)?;
            return Ok([elbo.mean, elbo.stderr]);
        }
        let (evaluator, scoring) = self.evaluator(model, &self.held_out_conditions)?;
        let elbo = evaluator.mean_elbo(&self.held_out, &self.transform, &scoring)?;
        Ok([elbo.mean, elbo.stderr])
    }

    /// How a class-conditional model that has seen this many samples classifies its validation items best.
    fn calibrate(&self, model: &Model, samples: u64, progress: &Progress) -> Result<Option<Calibration>> {
        let signature = model.signature();
        let Some(classes) = signature.conditioning.classes().filter(|_| self.is_validation && self.table.is_none())
        else {
            return Ok(None);
        };
        let count = self.held_out.len().min((samples / SAMPLES_PER_CALIBRATING) as usize / classes.names.len());
        if count < FEWEST_CALIBRATING {
            return Ok(None);
        }
        progress.tell(Event::Status(&format!("Calibrating its class probabilities on {count} validation items.")));
        let items = Vec::from_iter((0..count).map(|at| (0, self.held_out[at * self.held_out.len() / count].clone())));
        let evaluator = self.evaluator(model, &self.shown)?.0.with_cancel(progress.cancel_flag());
        let best = evaluator.calibrate(&items, &self.transform, &Classifier::new(signature.dim()))?;
        Ok(Some(Calibration::new(best.cutoff, best.temperature)))
    }

    fn observe(&self, step: u64, network: N) -> Result<Option<[f64; 2]>> {
        let model = self.model(step, network);
        self.save(&model)?;
        let indices: Vec<u64> = (0..self.recipe.output.grid_samples as u64).collect();
        // A young network may well diverge when it is sampled, which is no reason to stop training it.
        if let Some(run) = &self.run
            && let Some(mut grid) = Grid::new(&self.transform, &model.signature().shape).filter(|_| !indices.is_empty())
            && let Ok(samples) = self.evaluator(&model, &self.shown)?.0.sample(&Sampler::Sde, &indices)
        {
            grid.fill(&samples);
            run.folder().write(&RunLock::grid_name(step), grid.png())?;
        }
        (!self.held_out.is_empty() && !self.is_validation).then(|| self.score(&model)).transpose()
    }
}

/// A network that is about to be trained.
pub struct Start<N> {
    pub network: N,
    pub process: Process,
    pub devices: Vec<ComputeDevice>,
    /// The model that the network is with some weights.
    pub model_of: Box<dyn Fn(N) -> Model>,
    /// For a table that has a schema, the rest of its model.
    pub table: Option<Fitted>,
}

pub fn run<N: Trainable>(job: &Train, plan: Admitted, start: Start<N>, progress: &Progress) -> Result<Trained<N>> {
    let Admitted { mut recipe, data, transform, mut held_out, mut is_validation, trained_on, mut warnings, .. } = plan;
    if !job.ranks.is_first() {
        (held_out, is_validation) = (Vec::new(), false);
    }
    let shown = match plan.conditioning.classes() {
        Some(classes) => (0..classes.names.len() as u32).map(Condition::Class).collect(),
        None => plan.conditions.iter().take(recipe.output.grid_samples.max(1)).cloned().collect(),
    };
    let Start { network, process, devices, model_of, table } = start;
    crate::results::poor_prior(process.lambda_min()).inspect(|warning| progress.tell(Event::Warning(warning)));
    let (parameters, steps) = (network.num_params(), recipe.training.steps);
    let mut training = Training::new(network, process, data, transform.clone(), recipe.training.clone())
        .on_devices(devices.iter().map(|device| device.burn().clone()).collect())
        .among(job.ranks.clone())
        .with_conditions(plan.conditions)
        .with_examples(table.as_ref().map(|it| it.examples.clone()))
        .with_output(recipe.output.clone())
        .with_stop(progress.cancel_flag())
        .with_observer(relay(progress.clone()));
    training.check()?;
    warn_of(&devices[0], |lack| devices.len() > 1 && matches!(lack, DeviceError::NoNccl), progress);
    if recipe.training.precision == Precision::Bf16 {
        warn_of_emulation(&devices, Products::Bf16, progress);
    }
    recipe.data.fingerprint = Some(training.fingerprint()?);
    check_same_run(&job.ranks, &recipe, &devices[0])?;
    let lock = job.own_folder().map(RunLock::acquire).transpose()?;
    if let Some(lock) = &lock {
        if job.resumed().is_some() { lock.resume(&recipe) } else { lock.begin(&recipe, job.overwrite) }?;
        training = training.in_folder(lock.clone(), recipe.output.clone());
    }

    let table = table.map(|fitted| {
        let conditions = plan.held_out_conditions.iter().chain(std::iter::repeat(&Condition::None));
        let rows = held_out
            .iter()
            .zip(conditions)
            .map(|(item, it)| fitted.judge().usual(fitted.judge().row(&item.values, it)));
        let points =
            fitted.judge().points(rows.collect(), &Vec::from_iter(held_out.iter().map(Item::key)), Noise::new(0));
        (fitted, points)
    });
    let monitor = Rc::new(Monitor {
        table,
        run: lock.clone(),
        recipe: recipe.clone(),
        transform,
        held_out,
        held_out_conditions: plan.held_out_conditions,
        shown,
        is_validation,
        trained_on,
        model_of,
    });
    if is_validation {
        let judge = monitor.clone();
        training = training.with_validation(move |network| Ok(judge.score(&(judge.model_of)(network))?));
    }
    let watcher = monitor.clone();
    progress.tell(Event::Training(steps));
    progress.tell(Event::Status(&format!(
        "Training {parameters} parameters for {steps} steps of {} on {}{}.",
        recipe.training.batch_size,
        devices[0].name(),
        cell((job.ranks.count() > 1).then(|| format!(", as {} ranks", job.ranks.count())))
    )));
    let trained = training.with_monitor(move |step, network| Ok(watcher.observe(step, network)?)).run()?;
    let mut last = monitor.model(trained.steps, trained.network.clone());
    let mut model = last.clone();
    let is_stopped = trained.steps < steps && !trained.has_stopped_early;
    if is_stopped || monitor.table.is_none() {
        monitor.save(&last)?;
    }
    if is_stopped {
        return Err(Error::Stopped { step: trained.steps, steps, is_saved: lock.is_some() });
    }
    let (mut network, mut weights_step, mut elbo) = (trained.network, trained.steps, trained.held_out_elbo);
    let best = trained.best.filter(|_| monitor.trained_on.prefers_best);
    let held_out_chose_weights = best.is_some();
    if let Some(best) = best {
        (network, weights_step, elbo) = (best.network, best.step, Some([best.elbo, best.stderr]));
        model =
            Model { weights: Some((Weights::Best, Some(best.step))), ..monitor.model(trained.steps, network.clone()) };
    }
    if monitor.table.is_some() {
        let [judged, finished] = monitor.finished(&model)?;
        monitor.save(&last.clone().with_table(finished.table().cloned()))?;
        (elbo, model) = ((!monitor.held_out.is_empty()).then(|| monitor.score(&judged)).transpose()?, finished);
    }
    if let Some(calibration) = monitor.calibrate(&model, trained.steps * recipe.training.batch_size as u64, progress)? {
        [&mut last, &mut model]
            .into_iter()
            .flat_map(|it| &mut it.trained_on)
            .for_each(|run| run.calibration = Some(calibration));
        monitor.save(&last)?;
    }
    warnings.extend(trained.warnings);
    warnings.iter_mut().for_each(|warning| progress.spell(warning));
    Ok(Trained {
        model,
        network,
        steps: trained.steps,
        weights_step,
        has_stopped_early: trained.has_stopped_early,
        loss: Estimate { mean: trained.loss, stderr: trained.loss_stderr },
        held_out_elbo: elbo.map(|[mean, stderr]| Estimate { mean, stderr }),
        held_out_items: monitor.held_out.len(),
        held_out_chose_weights,
        recipe,
        warnings,
    })
}

/// Refuses ranks that would not take the same steps.
fn check_same_run(ranks: &Ranks, recipe: &Recipe, device: &ComputeDevice) -> Result<()> {
    let mut keys = recipe.deciding_keys();
    keys.insert("backend".into(), device.backend().to_string().into());
    // The first rank gives the others its weights, wherever they came from.
    keys.retain(|key, _| !["network.init", "network.scheduler"].contains(&key));
    let all = ranks.exchange(&serde_json::to_vec(&keys).expect("a recipe is JSON"))?;
    let all: Vec<toml::Table> = all.iter().map(|it| serde_json::from_slice(it).expect("a recipe is JSON")).collect();
    let Some(rank) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
    let differs = |key: &&String| all[0].get(*key) != all[rank].get(*key);
    let key = all[0].keys().chain(all[rank].keys()).find(differs).expect("they differ");
    let [first, other] = [0, rank].map(|rank| all[rank].get(key).map_or("unset".into(), ToString::to_string));
    Err(refusal(match key.as_str() {
        "data.fingerprint" | "data.checksum" => format!("rank {rank} has other data than rank 0"),
        _ => format!("the ranks differ in `{key}`, which is {first} on rank 0 and {other} on rank {rank}"),
    }))
}

fn relay(progress: Progress) -> impl FnMut(News) {
    move |news| match news {
        News::Resumed(step) => progress.tell(Event::Status(&format!("Resuming from the checkpoint of step {step}."))),
        News::Step { step, loss, .. } => progress.tell(Event::Step { step, loss }),
        News::HeldOut { step, elbo, stderr, .. } => {
            progress.tell(Event::HeldOut { step, elbo: Estimate { mean: elbo, stderr } })
        }
        News::Warning(warning) => progress.tell(Event::Warning(warning)),
        _ => {}
    }
}
