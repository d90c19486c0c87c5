//! The weights, AdamW's moments and the moving average, kept outside the network.

use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use scorebound_backend::ops::{AdamW, Slot};
use scorebound_backend::share_out;

use crate::buckets::{BUCKET, Gradient, Layout};
use crate::parameters::Parameter;
use crate::{Method, Settings, Trainable, muon};

pub struct Optimizer<N> {
    /// The network with placeholders for its parameters.
    frame: N,
    /// The same in training mode.
    pub training_frame: N,
    pub layout: Arc<Layout>,
    /// One for each bucket.
    pub slots: Vec<Slot>,
    pub device: Device,
}

/// A slot's tensors, in the order of a checkpoint's roles.
pub fn roles(slot: &mut Slot) -> [&mut Tensor<1>; 4] {
    [&mut slot.weights, &mut slot.first_moment, &mut slot.second_moment, &mut slot.average]
}

impl<N: Trainable> Optimizer<N> {
    pub fn new(network: N, parameters: Vec<Parameter>, device: Device) -> Self {
        let size = if scorebound_backend::is_gpu(&device) { BUCKET } else { 0 };
        Self::with_buckets(network, parameters, device, size)
    }

    fn with_buckets(network: N, parameters: Vec<Parameter>, device: Device, size: usize) -> Self {
        let layout = Layout::of(parameters, size);
        let (frame, values) = layout.strip(network.valid().fork(&device));
        let slots = layout.pack(values, &device).into_iter().map(Slot::new).collect();
        // Without `no_grad`, burn would track each placeholder for the whole run, though no step uses them.
        let training_frame = frame.clone().no_grad().train();
        Self { frame, training_frame, layout: Arc::new(layout), slots, device }
    }

    /// The buckets of the present weights.
    pub fn weights(&self) -> Vec<Tensor<1>> {
        self.slots.iter().map(|slot| slot.weights.clone()).collect()
    }

    /// The network with the moving average of its weights.
    pub fn averaged(&self) -> N {
        self.averaged_in(&self.slots)
    }

    /// The network with the moving average that these slots hold.
    pub fn averaged_in(&self, slots: &[Slot]) -> N {
        let buckets: Vec<_> = slots.iter().map(|slot| slot.average.clone()).collect();
        self.layout.fill(self.frame.clone(), &buckets, false)
    }

    /// Adds the gradients of one round, in which each device took one part of the batch, to `sum`.
    pub fn accumulate(&self, sum: Option<Gradient>, round: Vec<Gradient>) -> Gradient {
        let add = |mut terms: Vec<Gradient>| match terms.len() {
            1 if terms[0].buckets[0].device() == self.device => terms.remove(0),
            _ => Gradient::sum(&self.device, terms),
        };
        add(sum.into_iter().chain([add(round)]).collect())
    }

    /// The samples' `errors` and the gradient's norm, on the host. This is a step's one wait for the device.
    pub fn read(&self, errors: Vec<Tensor<1>>, gradient: &Gradient) -> (Vec<f64>, f64) {
        let samples: usize = errors.iter().map(|errors| errors.dims()[0]).sum();
        let errors = errors.into_iter().map(|errors| errors.to_device(&self.device));
        let all = errors.chain(gradient.squares());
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
        let reached = self.layout.places.iter().zip(&gradient.reaches).filter(|(_, reaches)| **reaches);
        let matrices = reached.filter(|_| settings.optimizer == Method::Muon).filter_map(|(place, _)| {
            let slot = &self.slots[place.bucket];
            let before =
                [&slot.weights, &slot.average, &gradient.buckets[place.bucket]].map(|bucket| place.view(bucket));
            Some((place, muon::matrix(&place.label.shape)?, before))
        });
        let matrices = Vec::from_iter(matrices);
        // A parameter without a gradient neither decays nor drifts, so its part of a bucket is put back.
        let unreached = self.layout.places.iter().zip(gradient.reaches).filter(|(_, reaches)| !reaches);
        let kept: Vec<_> = unreached.map(|(place, _)| (place, self.slots[place.bucket].clone())).collect();
        let updated = std::mem::take(&mut self.slots).into_iter().zip(gradient.buckets);
        self.slots = share_out(&self.device, updated.collect(), |(slot, gradient)| update.apply(slot, gradient));
        // AdamW's first moment is Muon's momentum, so only the weights and their average are replaced.
        let (slots, beta) = (&self.slots, update.betas[0]);
        let stepped = share_out(&self.device, matrices, |(place, shape, [weights, average, gradient])| {
            let ahead = place.view(&slots[place.bucket].first_moment)
                + gradient * (update.gradient_scale * (1.0 - beta) / beta.max(1e-6));
            let direction = muon::direction(ahead.reshape(shape)).reshape([-1]);
            let weights =
                weights * (1.0 - update.learning_rate * update.weight_decay) - direction * update.learning_rate;
            (place, average * update.average_decay + weights.clone() * (1.0 - update.average_decay), weights)
        });
        for (place, average, weights) in stepped {
            let slot = &mut self.slots[place.bucket];
            for (bucket, values) in [(&mut slot.weights, weights), (&mut slot.average, average)] {
                bucket.inplace(|all| {
                    if all.dims() == values.dims() { values } else { all.slice_assign(place.range.clone(), values) }
                });
            }
        }
        for (place, mut before) in kept {
            for (now, before) in roles(&mut self.slots[place.bucket]).into_iter().zip(roles(&mut before)) {
                now.inplace(|now| now.slice_assign(place.range.clone(), place.view(before)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::module::{Module, Param};
    use scorebound_diffusion::{Dropout, Process};

    use super::*;
    use crate::checkpoint::{Checkpoints, State};
    use crate::importance::Importance;

    #[derive(Module, Debug)]
    struct Three {
        first: Param<Tensor<2>>,
        unused: Param<Tensor<1>>,
        second: Param<Tensor<2>>,
    }

    impl Trainable for Three {
        fn predict_noise(&self, u: Tensor<2>, _: &[f64], _: &mut Dropout) -> Tensor<2> {
            u.matmul(self.first.val()).tanh().matmul(self.second.val())
        }
    }

    fn ramp<const D: usize>(shape: [usize; D]) -> Tensor<D> {
        let values = (0..shape.iter().product::<usize>()).map(|index| (index as f32).sin()).collect();
        scorebound_backend::ops::upload(values, shape, &Device::flex())
    }

    fn optimizer(size: usize) -> Optimizer<Three> {
        let [first, second] = [[3, 50], [50, 3]].map(|shape| Param::from_tensor(ramp(shape)));
        let network = Three { first, unused: Param::from_tensor(ramp([7])), second };
        Optimizer::with_buckets(network.clone(), crate::parameters::list(&network), Device::flex(), size)
    }

    fn train(optimizer: &mut Optimizer<Three>, steps: std::ops::Range<u64>) -> [Vec<f32>; 3] {
        let settings = Settings { weight_decay: 0.5, warmup_steps: 0, learning_rate: 0.01, ..Settings::default() };
        for step in steps {
            let network = optimizer.layout.fill(optimizer.training_frame.clone(), &optimizer.weights(), true);
            let loss = network.predict_noise(ramp([4, 3]), &[], &mut Dropout::off()).square().sum();
            let part = optimizer.layout.flatten(&network, loss.backward(), &optimizer.device);
            let gradient = optimizer.accumulate(Some(part.clone()), vec![part.clone(), part]);
            optimizer.step(&settings, step, gradient, 1.0);
        }
        let Three { first, unused, second } = optimizer.averaged();
        [first.val().flatten(0, 1), unused.val(), second.val().flatten(0, 1)]
            .map(|values| values.try_into_vec_as().unwrap())
    }

    #[test]
    fn muon_steps_along_nesterovs_momentum_and_leaves_narrow_matrices_to_adamw() {
        let normals = |seed, shape: [usize; 2]| {
            let values = scorebound_diffusion::Noise::new(seed).normal("values", &[0], 0, shape[0] * shape[1]);
            scorebound_backend::ops::upload(
                values.iter().map(|value| 0.1 * *value as f32).collect(),
                shape,
                &Device::flex(),
            )
        };
        let [first, second] = [[40, 30], [30, 3]].map(|shape| Param::from_tensor(normals(0, shape)));
        let start = Three { first, unused: Param::from_tensor(ramp([7])), second };
        let gradients = [1, 2].map(|seed| [normals(seed, [40, 30]), normals(seed, [30, 3])]);
        let usual =
            Settings { warmup_steps: 0, learning_rate: 0.01, weight_decay: 0.5, ema_decay: 0.0, ..Settings::default() };
        let trained = |method, size| {
            let mut optimizer =
                Optimizer::with_buckets(start.clone(), crate::parameters::list(&start), Device::flex(), size);
            for (step, [wide, narrow]) in (1..).zip(gradients.clone()) {
                let network = optimizer.layout.fill(optimizer.training_frame.clone(), &optimizer.weights(), true);
                let loss = (network.first.val() * wide).sum() + (network.second.val() * narrow).sum();
                let gradient = optimizer.layout.flatten(&network, loss.backward(), &optimizer.device);
                optimizer.step(&Settings { optimizer: method, ..usual.clone() }, step, gradient, 1.0);
            }
            optimizer.averaged()
        };
        let (mut expected, mut momentum) = (start.first.val(), start.first.val().zeros_like());
        for (step, [gradient, _]) in (1..).zip(gradients.clone()) {
            momentum = momentum * 0.9 + gradient.clone();
            let rate = usual.rate_at(step);
            expected = expected * (1.0 - 0.5 * rate) - muon::direction(momentum.clone() * 0.9 + gradient) * rate;
        }
        let apart = |a: Tensor<2>, b: Tensor<2>| {
            scorebound_diffusion::rows::read((a - b).abs()).into_iter().fold(0.0, f64::max)
        };
        for size in [0, BUCKET] {
            let [muon, adamw] = [Method::Muon, Method::AdamW].map(|method| trained(method, size));
            assert!(
                apart(muon.first.val(), expected.clone()) < 1e-5 && apart(adamw.first.val(), expected.clone()) > 1e-3
            );
            assert_eq!(apart(muon.second.val(), adamw.second.val()), 0.0);
        }
    }

    #[test]
    fn a_parameter_in_two_fields_gets_the_gradients_of_both() {
        let tied = Param::from_tensor(ramp([3, 3]));
        let network = Three { first: tied.clone(), unused: Param::from_tensor(ramp([7])), second: tied };
        let optimizer = Optimizer::new(network.clone(), crate::parameters::list(&network), Device::flex());
        let network = optimizer.layout.fill(optimizer.training_frame.clone(), &optimizer.weights(), true);
        let loss = (network.first.val() * 2.0 + network.second.val() * 3.0).sum();
        let gradient = optimizer.layout.flatten(&network, loss.backward(), &optimizer.device);
        assert_eq!(gradient.buckets[0].clone().try_into_vec_as::<f32>().unwrap(), [5.0; 9]);
    }

    #[test]
    fn shared_buckets_train_and_resume_as_single_ones_do() {
        let expected = train(&mut optimizer(0), 1..5);
        assert_eq!(expected[1], ramp([7]).try_into_vec_as::<f32>().unwrap());
        assert_ne!(expected[0], ramp([150]).try_into_vec_as::<f32>().unwrap());
        for (size, buckets, resumed_size) in [(0, 3, BUCKET), (200, 2, 0), (BUCKET, 1, 200)] {
            let (mut first, mut resumed) = (optimizer(size), optimizer(resumed_size));
            assert_eq!(first.slots.len(), buckets);
            train(&mut first, 1..3);
            let (folder, importance) = (tempfile::tempdir().unwrap(), Importance::new(Process::default()));
            let state = State { step: 2, importance, losses: Default::default(), skipped: 0, data: String::new() };
            let run = crate::RunLock::acquire(folder.path()).unwrap();
            crate::checkpoint::save(run.folder(), &state, &first.layout, &first.slots, 1).unwrap();
            Checkpoints::of(folder.path()).restore(&resumed.layout, &mut resumed.slots, |_| {}).unwrap();
            assert_eq!(train(&mut resumed, 3..5), expected);
        }
    }
}
