//! A logistic regression that tells the SDE's samples from the ODE's.

use nalgebra::{Matrix4, Vector4};

use crate::Estimate;

/// The ridge penalty on each input's weight, and on the intercept. The first input is the one that theory names.
const PENALTIES: [f64; 4] = [0.5, 4.0, 4.0, 1e-6];
/// An input is cut off at this many of its standard deviations.
const FURTHEST: f64 = 4.0;
const NEWTON_STEPS: usize = 30;

pub type Inputs = [f64; 3];

pub struct Logistic {
    /// Each input's mean and standard deviation.
    scales: [[f64; 2]; 3],
    weights: Vector4<f64>,
}

impl Logistic {
    /// Each pair is a sample of the SDE and one of the ODE.
    pub fn fit(pairs: &[[Inputs; 2]]) -> Self {
        let scale = |at: usize| {
            let [sde, ode] = [0, 1].map(|side| Estimate::of(pairs.iter().map(|pair| pair[side][at])));
            [0.5 * (sde.mean + ode.mean), sde.stderr.hypot(ode.stderr) * (0.5 * pairs.len() as f64).sqrt()]
        };
        let mut fitted = Self { scales: [0, 1, 2].map(scale), weights: Vector4::zeros() };
        let cases = Vec::from_iter(
            pairs.iter().flat_map(|pair| pair.map(|it| fitted.standardised(it)).into_iter().zip([1.0, 0.0])),
        );
        let penalties = Matrix4::from_diagonal(&PENALTIES.into());
        for _ in 0..NEWTON_STEPS {
            let (mut slope, mut curvature) = (-penalties * fitted.weights, penalties);
            for (inputs, is_sde) in &cases {
                let chance = (1.0 + (-inputs.dot(&fitted.weights)).exp()).recip();
                slope += inputs * (is_sde - chance);
                curvature += inputs * inputs.transpose() * (chance * (1.0 - chance));
            }
            fitted.weights += curvature.cholesky().map_or_else(Vector4::zeros, |factor| factor.solve(&slope));
        }
        fitted
    }

    /// The log-odds that a sample is the SDE's.
    pub fn log_odds(&self, inputs: Inputs) -> f64 {
        self.standardised(inputs).dot(&self.weights)
    }

    /// The last is 1, for the intercept. An input without spread counts for nothing.
    fn standardised(&self, inputs: Inputs) -> Vector4<f64> {
        let input = |at: usize| match self.scales.get(at) {
            Some([mean, spread]) if spread.is_normal() => ((inputs[at] - mean) / spread).clamp(-FURTHEST, FURTHEST),
            Some(_) => 0.0,
            None => 1.0,
        };
        [0, 1, 2, 3].map(input).into()
    }
}
