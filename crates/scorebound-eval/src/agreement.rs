//! How far a model on one device is from the same model on another.

use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{Condition, Noise, PredictError, Predictor, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::determinism::difference;
use crate::{EvalError, Evaluator};

/// `f32` kernels that only sum in another order differ by about 2e-5 at λ = 13; TF32 differs by about 1e-3.
const LARGE: f64 = 1e-4;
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
    /// The model's batch repeats the few rows of the reference's, and each is compared.
    fn at(
        model: &dyn Predictor,
        reference: &dyn Predictor,
        condition: &Condition,
        size: usize,
    ) -> Result<Self, PredictError> {
        let (mut worst, dim) =
            (Self { noise: 0.0, gradient: 0.0, batch_size: Some(size) }, reference.signature().dim());
        let largest = |actual: &[f64], expected: &[f64]| {
            let pairs = actual.chunks(dim).zip(expected.chunks(dim).cycle());
            // JSON has no NaN, so the largest number stands for it.
            pairs.map(|(row, expected)| difference(row, expected, dim as f64).min(f64::MAX)).fold(0.0, f64::max)
        };
        for log_snr in model.signature().process.grid(2) {
            let actual = on_levels(model, condition, size, log_snr)?;
            let expected = on_levels(reference, condition, LEVELS.len(), log_snr)?;
            worst.noise = worst.noise.max(largest(&actual.noise, &expected.noise));
            worst.gradient = worst.gradient.max(largest(&actual.gradient, &expected.gradient));
        }
        Ok(worst)
    }

    /// A warning, if the difference is more than rounding explains.
    pub fn warning(&self) -> Option<String> {
        let rounding = self.noise <= LARGE && self.gradient <= LARGE;
        (!rounding).then(|| {
            format!(
                "This run differs from f32 on the CPU by {:.1e} in the noise prediction and {:.1e} in its gradient, as reduced \
                 precision would. Compare a few samples with ‘backend’ cpu before relying on small differences.",
                self.noise, self.gradient
            )
        })
    }
}

impl Evaluator<'_> {
    /// Compares the model with `reference`, on a batch as large as those in which `samples` would be
    /// evaluated. These calls are not counted.
    pub fn agreement(&self, reference: &dyn Predictor, samples: usize) -> Result<Agreement, EvalError> {
        let compare = |size| Agreement::at(self.model.uncounted(), reference, self.condition(0), size);
        Ok(self.fitting(samples.max(1), compare)?.1?)
    }
}

struct Answer {
    noise: Vec<f64>,
    gradient: Vec<f64>,
}

/// ε̂ and its gradient in `u/√v`, for `size` rows that take the levels in turn.
fn on_levels(model: &dyn Predictor, condition: &Condition, size: usize, log_snr: f64) -> Result<Answer, PredictError> {
    let keys = Vec::from_iter((0..size).map(|row| (row % LEVELS.len()) as u64));
    let solver = Solver::new(model, Noise::new(0), &keys).given(vec![condition.clone(); size]);
    let (dim, deviation) = (solver.dim(), noise_variance(log_snr).sqrt());
    // Formed on the host, so that both devices are given the same bits.
    let noise = Noise::new(0).normal("check", &keys, 0, dim);
    let u = noise.iter().enumerate().map(|(at, z)| LEVELS[at / dim % LEVELS.len()] + deviation * z).collect();
    let direction = solver.normal("check", 1) * deviation;
    let answer = solver.predict_with_gradient(solver.upload(u), &vec![log_snr; size], direction)?;
    Ok(Answer { noise: rows::read(answer.noise), gradient: rows::read(answer.derivative) })
}
