//! Devices that round, run out of memory or fail.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use burn::tensor::{DType, Device, Tensor};
use scorebound_backend::DeviceFailure;
use scorebound_diffusion::{Predictor, Process, ScoreModel};
use scorebound_eval::EvalError;

use crate::models::{FirstSamples, Opaque, evaluator, keys, mixture};

/// A model whose input passes through a faulty device first.
struct Faulty<Fault>(Opaque, Fault);

impl<Fault: Fn(Tensor<2>) -> Tensor<2> + Send + Sync> ScoreModel for Faulty<Fault> {
    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    fn process(&self) -> Process {
        self.0.process()
    }

    fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    fn device(&self) -> Device {
        self.0.device()
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        self.0.predict_noise(self.1(u), log_snr)
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        self.0.predict_noise_with_gradient(self.1(u), log_snr, direction)
    }
}

/// Data with almost no noise of its own, as in an image's flat parts.
fn sharp() -> Opaque {
    let components = "{ mean = 0.6, variance = [1e-7, 1e-7, 1e-7] }, { mean = -1, variance = 1e-7 }";
    Opaque(mixture(&format!("lambda_max = 13\ncomponents = [{components}]")))
}

fn failing_above(rows: usize, failure: DeviceFailure) -> impl ScoreModel {
    Faulty(sharp(), move |u: Tensor<2>| if u.dims()[0] > rows { failure.clone().raise() } else { u })
}

#[test]
fn out_of_memory_halves_the_batch_and_changes_no_result() {
    let (roomy, cramped) = (sharp(), failing_above(5, DeviceFailure::OutOfMemory));
    let [roomy, cramped] = [&roomy as &dyn Predictor, &cramped].map(|model| evaluator(model, 8, 0));
    assert_eq!(cramped.bounds_rows(&keys(18)).unwrap(), roomy.bounds_rows(&keys(18)).unwrap());
    assert_eq!((cramped.batch_size(), cramped.take_calls()), (4, roomy.take_calls()));
}

#[test]
fn an_exact_divergence_is_one_call_where_the_batch_has_room() {
    let largest = AtomicUsize::new(0);
    let watched = Faulty(sharp(), |u: Tensor<2>| {
        largest.fetch_max(u.dims()[0], Relaxed);
        u
    });
    let rows = |room| evaluator(&watched, 8, 0).with_batch_size(room).bounds_rows(&keys(4)).unwrap();
    let in_turn = rows(11);
    assert_eq!(largest.load(Relaxed), 4);
    assert_eq!((rows(12), largest.load(Relaxed)), (in_turn, 12));
}

#[test]
fn other_failures_are_errors_that_name_their_cause() {
    let lost = failing_above(2, DeviceFailure::Lost("it fell off the bus".into()));
    let error = evaluator(&lost, 8, 0).bounds(4).unwrap_err();
    assert!(matches!(error, EvalError::Device(_)) && error.to_string().contains("fell off the bus"), "{error}");

    let full = failing_above(0, DeviceFailure::OutOfMemory);
    let error =
        scorebound_eval::Evaluator::new(&full, &[], scorebound_eval::Estimators::new(3, None), 0).err().unwrap();
    assert!(error.to_string().contains("out of memory"), "{error}");
}

#[test]
fn agreement_sees_rounding_at_the_clean_end_and_at_the_runs_batch_size() {
    let exact = sharp();
    assert_eq!(evaluator(&exact, 8, 0).agreement(&exact, 2).unwrap().noise, 0.0);
    // f16 has TF32's eleven bits. A large batch takes another kernel, as on a tuned GPU.
    let rounding =
        Faulty(sharp(), |u: Tensor<2>| if u.dims()[0] > 16 { u.cast(DType::F16).cast(DType::F32) } else { u });
    let at = |samples| evaluator(&rounding, 8, 0).with_batch_size(40).agreement(&exact, samples).unwrap();
    assert_eq!((at(16).noise, at(16).warning()), (0.0, None));
    // Values near −1 move by up to 2⁻¹¹, where the noise is e^(−6.5).
    let agreement = at(1000);
    assert!((0.01..0.33).contains(&agreement.noise) && agreement.warning().is_some(), "{agreement:?}");
    assert_eq!(agreement.batch_size, Some(40));

    let broken = Faulty(sharp(), |u: Tensor<2>| u * f64::NAN);
    assert_eq!(evaluator(&exact, 8, 0).agreement(&broken, 2).unwrap().noise, f64::MAX);
}
