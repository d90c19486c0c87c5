//! Models with known answers, and the assertions that the tests share.

use burn::tensor::{DType, Device, Tensor};
use scorebound_diffusion::{Mixture, Predictor, Process, Query, ScoreModel};
use scorebound_eval::{Bounds, Estimate, Estimators, EvalError, Evaluator};

pub const FOUR: [f64; 4] = [0.01, 0.1, 1.0, 4.0];

pub fn gaussian(mean: f64, variances: &[f64], scale: f64) -> Mixture {
    mixture(&format!("score_scale = {scale:?}\ncomponents = [{{ mean = {mean:?}, variance = {variances:?} }}]"))
}

pub fn mixture(body: &str) -> Mixture {
    format!("kind = 'gaussian-mixture'\n{body}").parse().unwrap()
}

/// 3,072 variances that fall as those of natural images do.
pub fn image_spectrum(scale: f64) -> Mixture {
    let variances: Vec<f64> =
        include_str!("image-spectrum.txt").split_whitespace().map(|value| value.parse().unwrap()).collect();
    gaussian(0.0, &variances, scale)
}

pub fn two_peaks() -> Mixture {
    mixture("components = [{ weight = 0.3, mean = -1, variance = 0.2 }, { weight = 0.7, mean = 1.5, variance = 0.2 }]")
}

pub fn plane() -> Mixture {
    mixture(
        "components = [{ weight = 2, mean = [-1, -0.5], covariance = [[0.4, 0.15], [0.15, 0.3]] },
                       { weight = 1, mean = [1, 0.8], variance = [0.3, 0.5] }]",
    )
}

pub fn evaluator(model: &dyn Predictor, steps: usize, seed: u64) -> Evaluator<'_> {
    Evaluator::new(model, &[], Estimators::new(model.signature().dim(), Some(steps)), seed).unwrap()
}

pub trait FirstSamples {
    /// The bounds from the first `samples` samples.
    fn bounds(&self, samples: u64) -> Result<Bounds, EvalError>;
}

impl FirstSamples for Evaluator<'_> {
    fn bounds(&self, samples: u64) -> Result<Bounds, EvalError> {
        Ok(Bounds::of(&self.bounds_rows(&keys(samples))?, self.exact()))
    }
}

pub fn keys(count: u64) -> Vec<u64> {
    (0..count).collect()
}

#[track_caller]
pub fn assert_covers(estimate: Estimate, truth: f64, what: &str) {
    assert!((estimate.mean - truth).abs() <= 4.0 * estimate.stderr, "{what}: {estimate} is not {truth}");
}

#[track_caller]
pub fn assert_near(value: f64, truth: f64, tolerance: f64, what: &str) {
    assert!((value - truth).abs() <= tolerance, "{what}: {value} is not {truth} ± {tolerance}");
}

pub fn rms(values: impl IntoIterator<Item = f64>) -> f64 {
    Estimate::of(values.into_iter().map(|value| value * value)).mean.sqrt()
}

/// A mixture that passes for a network: `f32`, with no formulas to offer.
pub struct Opaque(pub Mixture);

impl ScoreModel for Opaque {
    fn shape(&self) -> Vec<usize> {
        self.0.signature().shape
    }

    fn process(&self) -> Process {
        self.0.process()
    }

    fn fingerprint(&self) -> String {
        self.0.identify()
    }

    fn device(&self) -> Device {
        self.0.signature().device
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        self.0.predict(Query::new(u.cast(DType::F64), log_snr.into())).unwrap().cast(DType::F32)
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        let answer = self.0.predict_with_gradient(Query::new(u.cast(DType::F64), log_snr.into()), direction).unwrap();
        [answer.noise, answer.derivative].map(|values| values.cast(DType::F32))
    }
}
