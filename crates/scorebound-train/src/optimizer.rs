//! The weights, AdamW's moments and the moving average, kept outside the network.

use std::collections::HashMap;

use burn::module::{ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{Device, Shape, Tensor};
use scorebound_backend::ops::{AdamW, Slot, sum_onto};
use scorebound_diffusion::rows;

use crate::{Settings, Trainable};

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
        struct Add<'a>(&'a Places, &'a Device, &'a mut Gradient, Vec<GradientsParams>);
        impl ModuleVisitor for Add<'_> {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                let terms = self.3.iter_mut().filter_map(|part| part.remove::<D>(parameter.id));
                let terms: Vec<Tensor<1>> = terms.map(|term| term.reshape([-1])).collect();
                if !terms.is_empty() {
                    let sum = &mut self.2[self.0[&parameter.id].0];
                    *sum = Some(sum.take().into_iter().fold(sum_onto(self.1, terms), Tensor::add));
                }
            }
        }
        sum.resize(self.slots.len(), None);
        self.frame.visit(&mut Add(&self.places, &self.device, sum, round));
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

pub fn norm(gradient: &Gradient) -> f64 {
    let squares = gradient.iter().flatten().map(|part| {
        let row: Tensor<2> = part.clone().unsqueeze();
        rows::dot(&row, &row)
    });
    rows::read_columns(squares.collect())[0].iter().sum::<f64>().sqrt()
}
