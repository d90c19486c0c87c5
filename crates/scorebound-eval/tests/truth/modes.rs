//! Mode tracking against searches that share no code with it.

use burn::tensor::{Device, Tensor};
use scorebound_diffusion::{Mixture, Predictor, Process, Scaling, ScoreModel};
use scorebound_eval::Modes;

use crate::models::*;

fn track(model: &dyn Predictor, x: &[f64], log_snr: f64) -> Modes {
    evaluator(model, 64, 0).modes(x, log_snr).unwrap()
}

/// A network's density is its ODE's, which is the mixture's own only from a λ at which the prior is.
fn as_network(model: Mixture) -> Opaque {
    Opaque(model.with_process(Process::new(Scaling::VariancePreserving, -20.0, 10.0).unwrap()))
}

/// A network whose ε̂ is off by 0.02, which at λ = 10 tilts its score by 3.
struct Tilted(Opaque);

impl ScoreModel for Tilted {
    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    fn process(&self) -> Process {
        self.0.process()
    }

    fn fingerprint(&self) -> String {
        "tilted".into()
    }

    fn device(&self) -> Device {
        self.0.device()
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        self.0.predict_noise(u, log_snr) + if log_snr[0] > 5.0 { 0.02 } else { 0.0 }
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        [self.predict_noise(u.clone(), log_snr), self.0.predict_noise_with_gradient(u, log_snr, direction)[1].clone()]
    }
}

#[test]
fn neither_a_networks_error_at_little_noise_nor_a_distant_start_makes_a_jump() {
    let modes = track(&Tilted(Opaque(two_peaks())), &[0.5], 0.0);
    assert_same(&modes.global_mode.unwrap(), &grid_search(&two_peaks(), &[0.5], 0.0), 0.02);
    assert_eq!([modes.jumps.unwrap(), track(&two_peaks(), &[1000.0], -10.0).jumps.unwrap()], [[0.0; 0]; 2]);
}

/// The largest `p(x₀)·p(x_t | x₀)` on ever finer grids.
fn grid_search(model: &Mixture, noisy: &[f64], log_snr: f64) -> Vec<f64> {
    let [alpha, clean_alpha] = [log_snr, 10.0].map(|log_snr| model.process().alpha(log_snr));
    let value = |x: &Vec<f64>| {
        let distance: f64 = x.iter().zip(noisy).map(|(x, noisy)| (noisy / alpha - x / clean_alpha).powi(2)).sum();
        model.log_density(x, 10.0) - 0.5 * distance / ((-log_snr).exp() - (-10f64).exp())
    };
    [0.05, 2e-3, 1e-4].into_iter().fold(vec![0.0; noisy.len()], |centre, spacing| {
        let node = |index: u32| {
            centre
                .iter()
                .zip([index % 161, index / 161])
                .map(|(centre, at)| centre + spacing * (f64::from(at) - 80.0))
                .collect()
        };
        (0..161u32.pow(noisy.len() as u32))
            .map(node)
            .map(|x| (value(&x), x))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap()
            .1
    })
}

#[track_caller]
fn assert_same(point: &[f64], truth: &[f64], tolerance: f64) {
    assert_eq!(point.len(), truth.len());
    point.iter().zip(truth).for_each(|(value, truth)| assert_near(*value, *truth, tolerance, "coordinate"));
}

#[test]
fn the_mode_ode_ends_at_the_mode_in_one_and_two_dimensions() {
    let modes = track(&two_peaks(), &[0.4], -1.0);
    assert_same(&[modes.mode.unwrap()[0], modes.high_density[0]], &[1.45002, 1.39873], 2e-5);
    for (model, x, log_snr) in
        [(two_peaks(), vec![0.4], -1.0), (plane(), vec![-0.3, 0.2], -1.0), (plane(), vec![0.9, 0.3], 0.5)]
    {
        let truth = grid_search(&model, &x, log_snr);
        for modes in [track(&model, &x, log_snr), track(&as_network(model), &x, log_snr)] {
            assert_same(&modes.mode.unwrap(), &truth, 1e-3);
            assert_same(&modes.global_mode.unwrap(), &truth, 1e-3);
            assert_eq!(modes.jumps.unwrap(), [0.0; 0]);
            assert!(modes.high_density.iter().zip(&truth).any(|(end, truth)| (end - truth).abs() > 5e-3));
        }
    }
}

#[test]
fn for_a_gaussian_it_is_the_high_density_ode() {
    let dense =
        mixture("components = [{ mean = [1, 0, -1], covariance = [[1, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 0.3]] }]");
    for model in [dense, image_spectrum(1.0)] {
        let modes = track(&model, &vec![0.7; model.dim()], -2.0);
        assert_same(&modes.mode.unwrap(), &modes.high_density, 1e-9);
    }
}

#[test]
fn in_many_dimensions_the_end_is_a_stationary_point() {
    let model = mixture("dim = 40\ncomponents = [{ mean = 0.2, variance = 0.5 }, { mean = -0.1, variance = 0.55 }]");
    let x: Vec<f64> = (0..40).map(|axis| f64::from(axis).sin()).collect();
    let u: Vec<f64> = track(&model, &x, 0.0).mode.unwrap().iter().map(|x| x / model.process().alpha(10.0)).collect();
    let pull: Vec<f64> = u.iter().zip(&x).map(|(u, x)| (u - x * 2f64.sqrt()) / (1.0 - (-10f64).exp())).collect();
    assert_same(&model.around(&u, 10.0, |exact| exact.score()), &pull, 1e-5);
}

#[test]
fn appendix_js_jump_is_found() {
    let model = mixture(
        "components = [{ weight = 0.274, mean = -2.5, variance = 0.1 }, { weight = 0.274, mean = -1.5, variance = 0.1 }, { weight = 0.45, mean = 1, variance = 0.1 }]",
    );
    for modes in [track(&model, &[-2.5], -8.0), track(&as_network(model), &[-2.5], -8.0)] {
        let jumps = modes.jumps.unwrap();
        assert!(jumps.len() == 1 && (1.29..1.30).contains(&jumps[0]), "{jumps:?}");
        assert_same(&modes.global_mode.unwrap(), &[0.9954], 1e-3);
        assert!(modes.mode.is_none_or(|mode| mode[0] < -1.0), "the ODE stays on its branch");
    }
}

#[test]
fn a_mode_that_splits_is_reported() {
    // At 0, ∇² log p = 1/w² − 1/w with w = 0.1 + v, and A is singular once that is 1/(e² − v).
    let model = mixture("components = [{ mean = -1, variance = 0.1 }, { mean = 1, variance = 0.1 }]");
    let modes = track(&model, &[0.0], -2.0);
    let variance = (-modes.singular_at.unwrap()).exp();
    assert_near((0.1 + variance).powi(-2) - (0.1 + variance).recip(), (2f64.exp() - variance).recip(), 1e-5, "A");
    assert!(modes.mode.is_none() && modes.global_mode.unwrap()[0].abs() > 0.9);
}
