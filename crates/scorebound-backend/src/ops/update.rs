//! AdamW (Loshchilov and Hutter, 2019) and the moving average of the weights, as one operation.

use burn::tensor::Tensor;

use super::bridge::{self, Floats};
use super::engine::Engine;
use crate::kernels::elementwise::{self, UpdateFactors};

/// All that training keeps of one parameter, flattened and outside autodiff.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Slot {
    /// The weights being trained.
    pub weights: Tensor<1>,
    /// The moving mean of the gradient.
    pub first_moment: Tensor<1>,
    /// The moving mean of its square.
    pub second_moment: Tensor<1>,
    /// The moving mean of the weights.
    pub average: Tensor<1>,
}

impl Slot {
    /// The state before the first step.
    pub fn new(weights: Tensor<1>) -> Self {
        Self {
            first_moment: weights.zeros_like(),
            second_moment: weights.zeros_like(),
            average: weights.clone(),
            weights,
        }
    }
}

/// The settings of one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AdamW {
    /// The number of this step, from 1.
    pub step: u64,
    /// The learning rate.
    pub learning_rate: f64,
    /// The decays of the two moments.
    pub betas: [f64; 2],
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// The decoupled weight decay.
    pub weight_decay: f64,
    /// Multiplies the gradient first, to clip it.
    pub gradient_scale: f64,
    /// The decay of the weights' moving average.
    pub average_decay: f64,
}

impl AdamW {
    /// A step with PyTorch's defaults for Adam, no weight decay and no averaging.
    pub fn new(step: u64, learning_rate: f64) -> Self {
        Self {
            step,
            learning_rate,
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay: 0.0,
            gradient_scale: 1.0,
            average_decay: 0.0,
        }
    }

    /// The slot after this step.
    pub fn apply(&self, slot: Slot, gradient: Tensor<1>) -> Slot {
        self.apply_on(Engine::of(&gradient), slot, gradient)
    }

    pub(super) fn apply_on(&self, engine: Option<Engine>, slot: Slot, gradient: Tensor<1>) -> Slot {
        assert_eq!(slot.weights.dims(), gradient.dims(), "the gradient does not fit the weights");
        let bias = self.betas.map(|beta| 1.0 - beta.powf(self.step as f64));
        let by = UpdateFactors {
            gradient: self.gradient_scale as f32,
            moment_rates: self.betas.map(|beta| (1.0 - beta) as f32),
            step: (self.learning_rate / bias[0]) as f32,
            second_correction: bias[1].recip() as f32,
            epsilon: self.epsilon as f32,
            retained: (1.0 - self.learning_rate * self.weight_decay) as f32,
            average_rate: (1.0 - self.average_decay) as f32,
        };

        let Some(engine) = engine else {
            let toward = |old: Tensor<1>, new: Tensor<1>, rate: f32| old.clone() + (new - old) * rate;
            let gradient = gradient * by.gradient;
            let first_moment = toward(slot.first_moment, gradient.clone(), by.moment_rates[0]);
            let second_moment = toward(slot.second_moment, gradient.square(), by.moment_rates[1]);
            let direction = first_moment.clone() / ((second_moment.clone() * by.second_correction).sqrt() + by.epsilon);
            let weights = slot.weights * by.retained - direction * by.step;
            let average = toward(slot.average, weights.clone(), by.average_rate);
            return Slot { weights, first_moment, second_moment, average };
        };
        let state = [slot.weights, slot.first_moment, slot.second_moment, slot.average];
        let shape = gradient.dims();
        let [weights, first_moment, second_moment, average] = match engine {
            Engine::Cpu(set) => {
                let mut state = state.map(bridge::values::<Floats, 1>);
                let slices = state.each_mut().map(|values| &mut **values);
                elementwise::update(set, by, &bridge::values::<Floats, 1>(gradient), slices);
                state.map(|values| bridge::tensor(values, shape))
            }
            #[cfg(feature = "gpu")]
            Engine::Gpu(_) => {
                let state = crate::gpu::update(by, &bridge::values(gradient), state.map(bridge::values));
                state.map(|values| bridge::tensor(values, shape))
            }
        };
        Slot { weights, first_moment, second_moment, average }
    }
}
