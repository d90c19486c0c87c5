//! A model in any parameterisation is the same model.

use burn::tensor::{DType, Tensor};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{
    Converted, Differentiated, Narrowed, Noise, PredictError, Prediction, Predictor, Process, Query, Scaling,
    Signature, noise_variance, rows,
};

use crate::models::{assert_near, gaussian};

const VARIANCES: [f64; 2] = [0.25, 4.0];
const LOG_SNR: [f64; 3] = [-6.0, 0.5, 7.0];

/// The textbook output of each kind for a Gaussian of mean zero, as a function of `x`, plus a `bend`.
struct Native {
    prediction: Prediction,
    process: Process,
    bend: f64,
}

impl Native {
    fn gains(&self, log_snr: &[f64]) -> Vec<f64> {
        let gain = |log_snr: f64, variance: f64| {
            let (alpha, sigma) = (self.process.alpha(log_snr), self.process.sigma(log_snr));
            let numerator = match self.prediction {
                Prediction::Noise => sigma,
                Prediction::Sample => alpha * variance,
                Prediction::Velocity => alpha * sigma * (1.0 - variance),
                _ => -1.0,
            };
            numerator / (alpha * alpha * variance + sigma * sigma)
        };
        log_snr.iter().flat_map(|&log_snr| VARIANCES.map(|variance| gain(log_snr, variance))).collect()
    }
}

impl Predictor for Native {
    fn signature(&self) -> Signature {
        let mut signature = Signature::new(vec![2], self.process, burn::tensor::Device::flex());
        signature.dtype = DType::F64;
        signature
    }

    fn identify(&self) -> String {
        "native".into()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        let x = query.points;
        Ok(x.clone() * rows::like(&x, self.gains(&query.log_snr)) + (x.clone().sum_dim(1) * x.cos()).sin() * self.bend)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let derivative = rows::like(&query.points, self.gains(&query.log_snr)).sum_dim(1);
        Ok(Some(Differentiated { noise: self.predict(query)?, derivative }).filter(|_| self.bend == 0.0))
    }
}

fn each_adapter(bend: f64, check: impl Fn(&dyn Predictor, &str)) {
    for scaling in [Scaling::VariancePreserving, Scaling::VarianceExploding] {
        for prediction in [Prediction::Noise, Prediction::Velocity, Prediction::Sample, Prediction::Score] {
            let process = Process::new(scaling, -10.0, 10.0).unwrap();
            let model = Converted::new(Native { prediction, process, bend }, prediction);
            check(&model, &format!("{prediction:?}, {scaling:?}"));
            check(
                &Narrowed::over(&model, process.narrowed(Some(-7.0), Some(8.0)).unwrap()),
                &format!("{prediction:?}, {scaling:?}, narrowed"),
            );
        }
    }
}

#[test]
fn every_parameterisation_gives_the_likelihood_of_the_closed_form() {
    each_adapter(0.0, |model, case| {
        let truth = gaussian(0.0, &VARIANCES, 1.0).with_process(model.signature().process);
        let points = [vec![0.3, -2.0], vec![-1.0, 0.1]];
        let ode =
            |model: &dyn Predictor| Solver::new(model, Noise::new(0), &[0, 1]).ode_log_likelihood(&points, 32).unwrap();
        ode(model).into_iter().zip(ode(&truth)).for_each(|(value, truth)| assert_near(value, truth, 1e-8, case));
    });
}

#[test]
fn every_adapters_gradient_is_its_finite_difference() {
    each_adapter(0.3, |model, case| {
        let solver = Solver::new(model, Noise::new(0), &[0, 1, 2]);
        let u = rows::scale(solver.normal("point", 0), LOG_SNR.map(|log_snr| (1.0 + noise_variance(log_snr)).sqrt()));
        let (direction, step) = (solver.normal("upstream", 0), solver.normal("step", 0));
        let answer = solver.predict_with_gradient(u.clone(), &LOG_SNR, direction.clone()).unwrap();
        let at =
            |share: f64| rows::dot(&solver.predict(u.clone() + step.clone() * share, &LOG_SNR).unwrap(), &direction);
        let slopes = rows::read((at(1e-6) - at(-1e-6)) / 2e-6);
        for (computed, slope) in rows::read(rows::dot(&answer.derivative, &step)).into_iter().zip(slopes) {
            assert_near(computed, slope, 1e-6 * (1.0 + slope.abs()), case);
        }
        assert_eq!(rows::read(rows::dot(&answer.noise, &direction)), rows::read(at(0.0)), "{case}");
    });
}
