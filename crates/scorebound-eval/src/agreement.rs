//! Checks that two ways of calling a model compute the same function.

use scorebound_diffusion::solver::Batch;
use scorebound_diffusion::{Noise, ScoreModel, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::{EvalError, Evaluator};

/// `f32` kernels that only sum in another order differ by about 2e-5 at λ = 13; TF32 differs by about 1e-3.
const LARGE: f64 = 1e-4;
/// More than TF32 explains away from λ_max, and less than any dropout.
const NOT_THE_SAME: f64 = 1e-2;
/// The clean points of a comparison are flat: an image's black, and a grey. A network has to find faint
/// noise on them, as on real data, which is where rounding shows.
const LEVELS: [f64; 2] = [-1.0, 0.6];

/// How far a model on one device is from the same model on another, at the worst of both ends of
/// its range of λ and the middle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The RMS difference of ε̂, relative to its own RMS or to that of the noise, whichever is larger.
    pub noise: f64,
    /// That of its input gradient.
    pub gradient: f64,
    /// How many samples went through the model at once, since kernels are chosen by size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<usize>,
}

impl Agreement {
    /// Compares `model` with `reference` on the smallest batch.
    pub fn between(model: &dyn ScoreModel, reference: &dyn ScoreModel) -> Self {
        Self::at(model, reference, LEVELS.len())
    }

    /// The model's batch repeats the few rows of the reference's, and each is compared.
    fn at(model: &dyn ScoreModel, reference: &dyn ScoreModel, size: usize) -> Self {
        let mut worst = [0.0; 2];
        for log_snr in model.process().grid(2) {
            let (actual, expected) = (on_levels(model, size, log_snr), on_levels(reference, LEVELS.len(), log_snr));
            for (worst, (actual, expected)) in worst.iter_mut().zip(actual.iter().zip(&expected)) {
                let pairs = actual.chunks(model.dim()).zip(expected.chunks(model.dim()).cycle());
                // JSON has no NaN, so the largest number stands for it.
                let differences =
                    pairs.map(|(row, expected)| difference(row, expected, row.len() as f64).min(f64::MAX));
                *worst = differences.fold(*worst, f64::max);
            }
        }
        Self { noise: worst[0], gradient: worst[1], batch_size: Some(size) }
    }

    /// A warning, if the difference is more than rounding explains.
    pub fn warning(&self) -> Option<String> {
        let rounding = self.noise <= LARGE && self.gradient <= LARGE;
        (!rounding).then(|| {
            format!(
                "This run differs from f32 on the CPU by {:.1e} in the noise prediction and {:.1e} in its gradient, as reduced \
                 precision would. Compare a few samples with --backend cpu before relying on small differences.",
                self.noise, self.gradient
            )
        })
    }
}

impl Evaluator<'_> {
    /// Compares the model with `reference`, on a batch as large as those in which `samples` would be
    /// evaluated. These calls are not counted.
    pub fn agreement(&self, reference: &dyn ScoreModel, samples: usize) -> Result<Agreement, EvalError> {
        Ok(self.fitting(samples.max(1), |size| Agreement::at(self.model.uncounted(), reference, size))?.1)
    }
}

/// ε̂ and its gradient in `u/√v`, for `size` rows that take the levels in turn.
fn on_levels(model: &dyn ScoreModel, size: usize, log_snr: f64) -> [Vec<f64>; 2] {
    let (keys, dim) = (Vec::from_iter((0..size).map(|row| (row % LEVELS.len()) as u64)), model.dim());
    let (batch, deviation) = (Batch::new(model, Noise::new(0), &keys), noise_variance(log_snr).sqrt());
    // Formed on the host, so that both devices are given the same bits.
    let noise = Noise::new(0).normal("check", &keys, 0, dim);
    let u = noise.iter().enumerate().map(|(at, z)| LEVELS[at / dim % LEVELS.len()] + deviation * z).collect();
    let direction = batch.normal("check", 1) * deviation;
    model.predict_noise_with_gradient(batch.upload(u), &vec![log_snr; size], direction).map(rows::read)
}

/// burn's own dropout fires only under autodiff, which would corrupt just the ODE's likelihood.
pub fn check_deterministic(model: &dyn ScoreModel) -> Result<(), EvalError> {
    let batch = Batch::new(model, Noise::new(0), &[0, 1]);
    let log_snr = &model.process().grid(3)[1..3];
    let u =
        rows::scale(batch.normal("check", 0), log_snr.iter().map(|&log_snr| (0.25 + noise_variance(log_snr)).sqrt()));
    let [tracked, _] = model.predict_noise_with_gradient(u.clone(), log_snr, batch.normal("check", 1));
    let difference = difference(&rows::read(tracked), &rows::read(model.predict_noise(u, log_snr)), f64::MIN_POSITIVE);
    if difference > NOT_THE_SAME { Err(EvalError::NotDeterministic(difference)) } else { Ok(()) }
}

/// Relative to the norm of `reference`, whose square is taken to be at least `floor`.
fn difference(values: &[f64], reference: &[f64], floor: f64) -> f64 {
    let error: f64 = values.iter().zip(reference).map(|(value, reference)| (value - reference).powi(2)).sum();
    (error / reference.iter().map(|value| value * value).sum::<f64>().max(floor)).sqrt()
}
