//! The network as burn-train sees it, on one device or several.

use std::fmt;
use std::sync::Arc;

use burn::data::dataloader::{DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::module::{Devices, Module, ModuleMapper, ModuleVisitor};
use burn::optim::GradientsParams;
use burn::tensor::{Device, ExecutionError, Tensor};
use burn::train::metric::{Adaptor, LossInput};
use burn::train::train::MultiDevicesTrainStep;
use burn::train::{InferenceStep, ItemLazy, TrainOutput, TrainStep};

use crate::buckets::{Gradient, Layout};
use crate::objective::Part;
use crate::optimizer::Optimizer;
use crate::{TrainError, Trainable};

/// A network whose weights are still in their buckets, so that they reach another device in a few transfers.
#[derive(Clone, Debug)]
pub struct Replica<N> {
    frame: N,
    layout: Arc<Layout>,
    weights: Vec<Tensor<1>>,
}

impl<N: Trainable> Replica<N> {
    pub fn of(optimizer: &Optimizer<N>) -> Self {
        Self { weights: optimizer.weights(), ..Self::empty(optimizer) }
    }

    /// For burn-train's learner, which is never stepped, and must not hold on to the first weights.
    pub fn empty(optimizer: &Optimizer<N>) -> Self {
        Self { frame: optimizer.frame.clone(), layout: optimizer.layout.clone(), weights: Vec::new() }
    }
}

/// burn-train only moves a replica. Its parameters are the optimizer's business.
impl<N: Module> Module for Replica<N> {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.frame.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        self.to_device(device)
    }

    fn to_device(self, device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let weights = self.weights.into_iter().map(|bucket| bucket.to_device(&device)).collect();
        Self { weights, ..self }
    }

    fn train(self) -> Self {
        self
    }

    fn valid(&self) -> Self {
        self.clone()
    }

    fn materialize(self) -> Self {
        self
    }

    fn visit<V: ModuleVisitor>(&self, _: &mut V) {}

    fn map<M: ModuleMapper>(self, _: &mut M) -> Self {
        self
    }
}

impl<N> fmt::Display for Replica<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<N>())
    }
}

/// Consecutive losses, the number of the first, and the gradient that they gave.
pub struct Losses {
    pub first: u64,
    pub values: Tensor<1>,
    pub gradient: Option<Gradient>,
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
        let (first, device) = (part.keys[0], self.weights[0].device());
        let mut network = self.layout.fill(self.frame.clone().train(), &self.weights, true);
        // A network may hold tensors that are not parameters.
        if self.frame.devices().iter().any(|other| *other != device) {
            network = network.fork(&device.clone().autodiff());
        }
        let (gradients, values) = part.differentiate(&network);
        let gradient = Some(self.layout.flatten(&network, gradients, &device));
        TrainOutput { grads: GradientsParams::new(), item: Losses { first, values, gradient } }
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
        replica: Replica<N>,
        parts: Vec<Part>,
        mut take: impl FnMut(Vec<Gradient>, Vec<Tensor<1>>),
    ) -> Result<(), TrainError> {
        let mut parts = parts.into_iter();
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
            let (gradients, losses) =
                outputs.into_iter().filter_map(|output| Some((output.item.gradient?, output.item.values))).unzip();
            take(gradients, losses);
        }
        Ok(())
    }
}
