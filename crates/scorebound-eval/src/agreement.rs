//! Checks that two ways of calling a model compute the same function.

use scorebound_diffusion::solver::Batch;
use scorebound_diffusion::{Noise, ScoreModel, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::EvalError;

/// `f32` kernels that only sum in another order differ by about 1e-6; TF32 differs by about 1e-3.
const LARGE: f64 = 1e-4;
/// More than TF32 explains, and less than any dropout.
const NOT_THE_SAME: f64 = 1e-2;

/// How far a model on one device is from the same model on another, on one batch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The relative RMS difference of ε̂.
    pub noise: f64,
    /// That of its input gradient.
    pub gradient: f64,
}

impl Agreement {
    /// Compares `model` with `reference` at four noise levels.
    pub fn between(model: &dyn ScoreModel, reference: &dyn ScoreModel) -> Self {
        let ([noise, gradient], expected) = (probe(model, 4, true), probe(reference, 4, true));
        Self { noise: difference(&noise, &expected[0]), gradient: difference(&gradient, &expected[1]) }
    }

    /// A warning, if the difference is more than rounding explains.
    pub fn warning(&self) -> Option<String> {
        let rounding = self.noise <= LARGE && self.gradient <= LARGE;
        (!rounding).then(|| {
            format!(
                "This device differs from the CPU by {:.1e} in the noise prediction and {:.1e} in its gradient, as reduced \
                 precision (TF32) would. Compare a few samples with --backend cpu before relying on small differences.",
                self.noise, self.gradient
            )
        })
    }
}

/// burn's own dropout fires only under autodiff, which would corrupt just the ODE's likelihood.
pub fn check_deterministic(model: &dyn ScoreModel) -> Result<(), EvalError> {
    let difference = difference(&probe(model, 2, true)[0], &probe(model, 2, false)[0]);
    if difference > NOT_THE_SAME { Err(EvalError::NotDeterministic(difference)) } else { Ok(()) }
}

/// ε̂ at `count` fixed points, and its gradient if asked.
fn probe(model: &dyn ScoreModel, count: u64, with_gradient: bool) -> [Vec<f64>; 2] {
    let keys: Vec<u64> = (0..count).collect();
    let batch = Batch::new(model, Noise::new(0), &keys);
    let log_snr = &model.process().grid(keys.len() + 1)[1..=keys.len()];
    let u =
        rows::scale(batch.normal("check", 0), log_snr.iter().map(|&log_snr| (0.25 + noise_variance(log_snr)).sqrt()));
    if with_gradient {
        model.predict_noise_with_gradient(u, log_snr, batch.normal("check", 1)).map(rows::read)
    } else {
        [rows::read(model.predict_noise(u, log_snr)), Vec::new()]
    }
}

fn difference(values: &[f64], reference: &[f64]) -> f64 {
    let error: f64 = values.iter().zip(reference).map(|(value, reference)| (value - reference).powi(2)).sum();
    (error / reference.iter().map(|value| value * value).sum::<f64>().max(f64::MIN_POSITIVE)).sqrt()
}
