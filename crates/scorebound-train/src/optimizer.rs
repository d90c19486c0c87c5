//! The weights, AdamW's moments and the moving average, kept outside the network.

use std::collections::HashMap;

use burn::module::{ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{Device, Shape, Tensor};
use scorebound_backend::ops::{AdamW, Slot, squares, sum_onto};

use crate::{Settings, Trainable};

/// The values after which a bucket of gradients is closed, and summed over the devices: 64 MiB.
const BUCKET: usize = 1 << 24;

/// The flat gradient of each slot that has one.
pub type Gradient = Vec<Option<Tensor<1>>>;

/// Each parameter's slot and shape.
type Places = HashMap<ParamId, (usize, Shape)>;

pub struct Optimizer<N> {
    /// The network with placeholders for its parameters.
    frame: N,
    places: Places,
    pub slots: Vec<Slot>,
    pub device: Device,
}

impl<N: Trainable> Optimizer<N> {
    pub fn new(network: N, device: Device) -> Self {
        struct Strip(Places, Vec<Slot>);
        impl ModuleMapper for Strip {
            fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
                let value = parameter.val();
                self.0.entry(parameter.id).or_insert_with(|| {
                    self.1.push(Slot::new(value.clone().reshape([-1])));
                    (self.1.len() - 1, value.shape())
                });
                parameter.map(|value| Tensor::zeros([1; D], &value.device()))
            }
        }
        let mut strip = Strip(Places::new(), Vec::new());
        let frame = network.valid().fork(&device).map(&mut strip);
        Self { frame, places: strip.0, slots: strip.1, device }
    }

    pub fn frame(&self) -> N {
        self.frame.clone()
    }

    /// The network with its present weights, ready for a backward pass.
    pub fn learner(&self) -> N {
        self.fill(self.frame.clone().train(), |slot| slot.weights.clone(), true)
    }

    /// The network with the moving average of its weights.
    pub fn averaged(&self) -> N {
        self.fill(self.frame.clone(), |slot| slot.average.clone(), false)
    }

    fn fill(&self, frame: N, values: fn(&Slot) -> Tensor<1>, tracked: bool) -> N {
        struct Fill<'a>(&'a Places, Vec<Tensor<1>>, bool);
        impl ModuleMapper for Fill<'_> {
            fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
                let (slot, shape) = &self.0[&parameter.id];
                let value: Tensor<D> = self.1[*slot].clone().reshape(shape.dims::<D>());
                Param::initialized(parameter.id, if self.2 { value.autodiff().require_grad() } else { value })
            }
        }
        frame.map(&mut Fill(&self.places, self.slots.iter().map(values).collect(), tracked))
    }

    /// Adds the gradients of one round, in which each device took one part of the batch, to `sum`.
    pub fn accumulate(&self, sum: &mut Gradient, round: Vec<GradientsParams>) {
        let mut round: Vec<Gradient> = round.into_iter().map(|gradients| self.by_slot(gradients)).collect();
        let terms = if round.len() == 1 { round.remove(0) } else { self.sum_over_devices(&round) };
        sum.resize(self.slots.len(), None);
        for (sum, term) in sum.iter_mut().zip(terms) {
            *sum = sum.take().into_iter().chain(term.map(|term| term.to_device(&self.device))).reduce(Tensor::add);
        }
    }

    fn by_slot(&self, gradients: GradientsParams) -> Gradient {
        struct Take<'a>(&'a Places, GradientsParams, Gradient);
        impl ModuleVisitor for Take<'_> {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                if let Some(gradient) = self.1.remove::<D>(parameter.id) {
                    self.2[self.0[&parameter.id].0] = Some(gradient.reshape([-1]));
                }
            }
        }
        let mut take = Take(&self.places, gradients, vec![None; self.slots.len()]);
        self.frame.visit(&mut take);
        take.2
    }

    /// Neighbouring slots travel together, since each exchange between devices has a fixed cost.
    fn sum_over_devices(&self, round: &[Gradient]) -> Gradient {
        let len = |slot: usize| self.slots[slot].weights.dims()[0];
        let used = (0..self.slots.len()).filter(|&slot| round.iter().any(|gradient| gradient[slot].is_some()));
        let (mut used, mut sum) = (used.peekable(), vec![None; self.slots.len()]);
        while used.peek().is_some() {
            let (mut bucket, mut filled) = (Vec::new(), 0);
            while let Some(slot) = used.next_if(|_| filled < BUCKET) {
                bucket.push((slot, filled));
                filled += len(slot);
            }
            let flatten = |gradient: &Gradient| {
                let device = gradient.iter().flatten().next()?.device();
                let part = |slot: usize| gradient[slot].clone().unwrap_or_else(|| Tensor::zeros([len(slot)], &device));
                Some(Tensor::cat(bucket.iter().map(|&(slot, _)| part(slot)).collect(), 0))
            };
            let total = sum_onto(&self.device, round.iter().filter_map(flatten).collect());
            bucket.iter().for_each(|&(slot, start)| sum[slot] = Some(total.clone().narrow(0, start, len(slot))));
        }
        sum
    }

    /// The samples' `errors` and the gradient's norm, on the host. This is a step's one wait for the device.
    pub fn read(&self, errors: Vec<Tensor<1>>, gradient: &Gradient) -> (Vec<f64>, f64) {
        let samples: usize = errors.iter().map(|errors| errors.dims()[0]).sum();
        let errors = errors.into_iter().map(|errors| errors.to_device(&self.device));
        let all = errors.chain([squares(gradient.iter().flatten().cloned().collect())]);
        let mut values: Vec<f64> = scorebound_backend::read(Tensor::cat(all.collect(), 0)).iter().collect();
        let norm = values.drain(samples..).sum::<f64>().sqrt();
        (values, norm)
    }

    /// Takes a step, counted from 1, with a gradient of this global norm.
    pub fn step(&mut self, settings: &Settings, step: u64, gradient: Gradient, norm: f64) {
        let mut update = AdamW::new(step, settings.rate_at(step));
        update.betas = settings.betas;
        update.weight_decay = settings.weight_decay;
        update.gradient_scale = (settings.clip_norm / norm).min(1.0);
        update.average_decay = settings.ema_decay.min((1 + step) as f64 / (10 + step) as f64);
        let updated = std::mem::take(&mut self.slots).into_iter().zip(gradient);
        self.slots = updated
            .map(|(slot, gradient)| gradient.into_iter().fold(slot, |slot, gradient| update.apply(slot, gradient)))
            .collect();
    }
}
