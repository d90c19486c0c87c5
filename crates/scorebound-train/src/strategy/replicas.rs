//! The network as burn-train sees it, on one device or several.

use std::fmt;

use burn::data::dataloader::{DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::module::{Devices, Module, ModuleMapper, ModuleVisitor};
use burn::optim::GradientsParams;
use burn::tensor::{Device, ExecutionError, Tensor};
use burn::train::metric::{Adaptor, LossInput};
use burn::train::train::MultiDevicesTrainStep;
use burn::train::{InferenceStep, ItemLazy, TrainOutput, TrainStep};

use crate::objective::Part;
use crate::{TrainError, Trainable};

#[derive(Clone, Debug)]
pub struct Replica<N>(N);

impl<N> Replica<N> {
    pub fn new(network: N) -> Self {
        Self(network)
    }
}

// Deriving this would ask users' networks for `ModuleDisplay` too.
impl<N: Module> Module for Replica<N> {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.0.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        Self(self.0.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        Self(self.0.to_device(device))
    }

    fn train(self) -> Self {
        Self(self.0.train())
    }

    fn valid(&self) -> Self {
        Self(self.0.valid())
    }

    fn materialize(self) -> Self {
        Self(self.0.materialize())
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.0.visit(visitor);
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        Self(self.0.map(mapper))
    }
}

impl<N> fmt::Display for Replica<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<N>())
    }
}

/// Consecutive losses, and the number of the first.
pub struct Losses {
    pub first: u64,
    pub values: Tensor<1>,
}

impl ItemLazy for Losses {
    fn sync(self) -> Result<Self, ExecutionError> {
        Ok(self)
    }
}

impl Adaptor<LossInput> for Losses {
    fn adapt(&self) -> LossInput {
        LossInput::new(self.values.clone())
    }
}

impl<N: Trainable> TrainStep for Replica<N> {
    type Input = Part;
    type Output = Losses;

    fn step(&self, part: Part) -> TrainOutput<Losses> {
        let first = part.keys[0];
        let (grads, values) = part.differentiate(&self.0);
        TrainOutput { grads, item: Losses { first, values } }
    }
}

/// Held-out data is the monitor's job.
impl<N> InferenceStep for Replica<N> {
    type Input = ();
    type Output = ();

    fn step(&self, (): ()) {}
}

/// What one worker is given in one round.
struct Assigned(Option<Part>);

impl Iterator for Assigned {
    type Item = Result<Part, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl DataLoaderIterator<Part> for Assigned {
    fn progress(&self) -> Progress {
        Progress::new(1, 1, None)
    }
}

/// The devices of a run.
pub struct Replicas<N: Trainable> {
    count: usize,
    workers: Option<MultiDevicesTrainStep<Replica<N>>>,
}

impl<N: Trainable> Replicas<N> {
    pub fn new(devices: &[Device]) -> Self {
        let devices: Vec<Device> = devices.iter().map(|device| device.clone().autodiff()).collect();
        Self { count: devices.len(), workers: (devices.len() > 1).then(|| MultiDevicesTrainStep::new(&devices)) }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Gives `take` each round's gradients and losses in the parts' order, whichever finishes first,
    /// so that their sum is rounded the same way every time.
    pub fn differentiate(
        &self,
        network: N,
        parts: Vec<Part>,
        mut take: impl FnMut(Vec<GradientsParams>, Vec<Tensor<1>>),
    ) -> Result<(), TrainError> {
        let (replica, mut parts) = (Replica(network), parts.into_iter());
        while parts.len() > 0 {
            let mut outputs = match &self.workers {
                None => Vec::from_iter(parts.next().map(|part| TrainStep::step(&replica, part))),
                Some(workers) => {
                    let mut round: Vec<_> = (0..self.count)
                        .map(|_| Box::new(Assigned(parts.next())) as Box<dyn DataLoaderIterator<Part>>)
                        .collect();
                    let (outputs, _) =
                        workers.step(&mut round, &replica).map_err(|error| TrainError::Device(error.to_string()))?;
                    outputs.into_iter().map(|output| output.output).collect()
                }
            };
            outputs.sort_by_key(|output| output.item.first);
            let (gradients, losses) = outputs.into_iter().map(|output| (output.grads, output.item.values)).unzip();
            take(gradients, losses);
        }
        Ok(())
    }
}
