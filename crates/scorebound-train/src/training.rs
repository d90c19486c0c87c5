//! What a caller sets up, and what it gets back.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use burn::tensor::{DType, Device};
use scorebound_backend::{Ranks, ops};
use scorebound_data::{Data, Dataset, Transform};
use scorebound_diffusion::{Condition, Dropout, Process};
use scorebound_table::Examples;

use crate::observer::Observer;
use crate::validation::{Best, Validation};
use crate::{MonitorError, News, Output, Precision, RunLock, Settings, TrainError, Trainable, parameters};

const MOST_GRID_SAMPLES: usize = 1024;

pub(crate) type Monitor<N> = Box<dyn FnMut(u64, N) -> Result<Option<[f64; 2]>, MonitorError>>;

/// A run that is ready to start.
pub struct Training<N> {
    pub(crate) network: N,
    pub(crate) process: Process,
    pub(crate) data: Data,
    pub(crate) transform: Transform,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) examples: Option<Arc<Examples>>,
    pub(crate) settings: Settings,
    pub(crate) output: Output,
    pub(crate) devices: Vec<Device>,
    pub(crate) ranks: Ranks,
    pub(crate) folder: Option<RunLock>,
    pub(crate) monitor: Option<Monitor<N>>,
    pub(crate) validation: Option<Validation<N>>,
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) observer: Observer,
}

/// The end of a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Trained<N> {
    /// The network with the moving average of its weights.
    pub network: N,
    /// The steps taken since the run's start: fewer than were set only if it was told to stop, or
    /// has stopped early.
    pub steps: u64,
    /// The mean loss of the last hundred steps, in nats per sample.
    pub loss: f64,
    /// Its standard error.
    pub loss_stderr: f64,
    /// The last held-out ELBO and its standard error.
    pub held_out_elbo: Option<[f64; 2]>,
    /// The weights that did best, if the run had a validation.
    pub best: Option<Best<N>>,
    /// Whether it ended because its [patience](Settings::patience) did.
    pub has_stopped_early: bool,
    /// Damaged checkpoints that were passed over, steps that were not finite, and a fall on held-out data.
    pub warnings: Vec<String>,
}

impl<N: Trainable> Training<N> {
    /// Training on the network's own device that writes no file. `transform` maps the data to `x`.
    pub fn new(network: N, process: Process, data: Data, transform: Transform, settings: Settings) -> Self {
        let devices = network.valid().devices();
        let (output, stop) = Default::default();
        Self {
            network,
            process,
            data,
            transform,
            conditions: Vec::new(),
            examples: None,
            settings,
            output,
            devices,
            ranks: Ranks::default(),
            folder: None,
            monitor: None,
            validation: None,
            stop,
            observer: Box::new(|_| {}),
        }
    }

    /// Gives each item of the data its condition, as [`conditions_of`](crate::conditions_of) finds them.
    pub fn with_conditions(self, conditions: Vec<Condition>) -> Self {
        Self { conditions, ..self }
    }

    /// Trains the network of a table that has a schema. The examples are of the data's rows, in their order.
    pub fn with_examples(self, examples: Option<Arc<Examples>>) -> Self {
        Self { examples, ..self }
    }

    /// Splits each batch over these devices. Their gradients are summed on the first, which then
    /// takes one step.
    pub fn on_devices(self, devices: Vec<Device>) -> Self {
        Self { devices, ..self }
    }

    /// Splits each batch over these processes, which all run the same training. Only the first may have a folder or a
    /// validation. A rank that fails must tell the others, by [`Ranks::end`].
    pub fn among(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// Keeps metrics and checkpoints in the folder of `run`, and continues from the newest whole one there.
    pub fn in_folder(self, run: RunLock, output: Output) -> Self {
        Self { folder: Some(run), output, ..self }
    }

    /// Now and then, gives `monitor` the step and the averaged network. What it returns, a held-out
    /// ELBO with its standard error, goes into the metrics.
    pub fn with_monitor(self, monitor: impl FnMut(u64, N) -> Result<Option<[f64; 2]>, MonitorError> + 'static) -> Self {
        Self { monitor: Some(Box::new(monitor)), ..self }
    }

    /// As often as the monitor, asks `score` for the averaged network's held-out ELBO and its standard
    /// error, which take the place of the monitor's. The weights that do best are kept, in a folder too.
    pub fn with_validation(self, score: impl FnMut(N) -> Result<[f64; 2], MonitorError> + 'static) -> Self {
        Self { validation: Some(Validation::new(Box::new(score))), ..self }
    }

    /// Saves a checkpoint and returns once `stop` is set.
    pub fn with_stop(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Tells `observer` what happens. Without one, a run is silent.
    pub fn with_observer(self, observer: impl FnMut(News) + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Sets how often the monitor is called, for a run without a folder.
    pub fn with_output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// Whether the settings are in range and fit the data. [`Self::run`] checks this too.
    pub fn check(&self) -> Result<(), TrainError> {
        self.settings.check()?;
        let refuse = |why: &str| Err(TrainError::Settings(why.into()));
        if self.data.is_empty() || self.devices.is_empty() || self.network.num_params() == 0 {
            return refuse("training needs data, a device, and a network with parameters");
        }
        if self.settings.batch_size < self.ranks.count() {
            return refuse("each rank needs a sample of the batch: raise ‘batch_size’, or start fewer ranks");
        }
        if self.output.grid_samples > MOST_GRID_SAMPLES {
            return refuse("`grid_samples` must be at most 1,024");
        }
        if self.settings.flip && self.data.shape().len() != 3 {
            return refuse("`flip` is for images, and the data is of vectors");
        }
        if self.settings.precision == Precision::Bf16 {
            if !self.devices.iter().all(|device| device.supports_dtype(DType::BF16)) {
                return refuse("this device has no bf16: set `precision` to f32, or use another ‘backend’");
            }
            if self.network.with_bf16_products().is_none() {
                return refuse("a `precision` of bf16 needs a network that implements `with_bf16_products`");
            }
        }
        let dim = self.transform.schema().map_or(self.data.shape().iter().product(), |schema| schema.dim());
        if self.transform.schema().is_some() != self.examples.is_some() {
            return refuse("a table that has a schema is trained `with_examples`, and no other data is");
        }
        if self.examples.is_none() && !self.conditions.is_empty() && !self.takes_conditions(dim) {
            return refuse(
                "conditional training needs one condition for each item, and a network whose `predict_given` takes them",
            );
        }
        parameters::check_stateless(&self.network, self.process, dim)
    }

    fn takes_conditions(&self, dim: usize) -> bool {
        let network = self.network.valid();
        let dropped = self.settings.condition_dropout.filter(|share| *share > 0.0).map(|_| Condition::None);
        let mut tried = [self.conditions[0].clone()].into_iter().chain(dropped);
        let u = ops::upload(vec![0.0; dim], [1, dim], &network.devices()[0]);
        self.conditions.len() == self.data.len()
            && tried.all(|it| network.predict_given(u.clone(), &[0.0], &[it], &mut Dropout::off()).is_some())
    }

    /// Identifies the data, its conditions and its transform, wherever the files are.
    pub fn fingerprint(&self) -> Result<String, TrainError> {
        let mut transform = serde_json::to_vec(&self.transform).expect("a transform is JSON");
        self.conditions.iter().for_each(|it| serde_json::to_writer(&mut transform, it).expect("a condition is JSON"));
        Ok(format!("{}-{:08x}", self.data.fingerprint()?, crc32c::crc32c(&transform)))
    }
}
