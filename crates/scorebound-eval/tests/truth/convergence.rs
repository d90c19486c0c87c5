//! The order of each scheme, from halving its step.

use scorebound_diffusion::solver::{OdeDensity, OdeSolver, Scheme, Solver};
use scorebound_diffusion::{Mixture, Noise};
use scorebound_eval::Estimate;

use crate::models::*;

#[track_caller]
fn assert_order(errors: [f64; 2], range: std::ops::Range<f64>, what: &str) {
    let order = (errors[0] / errors[1]).log2();
    println!("{what}: errors {errors:?}, order {order:.2}");
    assert!(range.contains(&order), "{what}: errors {errors:?} are of order {order}");
}

#[test]
fn the_bias_of_r0_is_of_second_order_and_eulers_of_first() {
    let (model, keys) = (image_spectrum(1.0), keys(96));
    let bias = |scheme, steps| {
        let samples = Solver::new(&model, Noise::new(3), &keys).reverse_sde(scheme, steps).unwrap();
        Estimate::of(samples.points().iter().zip(samples.log_density()).map(|(x, r0)| r0 - model.log_density(x, 10.0)))
            .mean
    };
    assert_order([64, 128].map(|steps| bias(Scheme::Euler, steps)), 0.85..1.25, "euler");
    assert_order([20, 40].map(|steps| bias(Scheme::SecondOrder, steps)), 1.7..3.2, "second-order");
}

#[test]
fn the_law_of_the_samples_is_of_second_order_and_eulers_of_first() {
    let (model, keys) = (gaussian(0.0, &[0.05; 4000], 1.0), keys(250));
    let error = |scheme, steps| {
        let points = Solver::new(&model, Noise::new(3), &keys).reverse_sde(scheme, steps).unwrap().points();
        rms(points.concat()).powi(2) / 0.050_043 - 1.0
    };
    assert_order([32, 64].map(|steps| error(Scheme::Euler, steps)), 0.8..1.3, "euler's variance");
    assert_order([24, 48].map(|steps| error(Scheme::SecondOrder, steps)), 1.7..2.6, "second-order's variance");
}

fn solved(model: &Mixture, points: &[Vec<f64>], accuracy: f64, max_calls: usize) -> Vec<OdeDensity> {
    let by = OdeSolver::Adaptive { accuracy, max_calls, steps: 2, adds_probes: false };
    Solver::new(model, Noise::new(0), &keys(points.len() as u64)).ode_densities(points, by).unwrap()
}

#[test]
fn the_odes_likelihood_is_of_at_least_second_order() {
    let (model, keys) = (plane(), keys(8));
    let points: Vec<_> = keys.iter().map(|&key| model.draw(Noise::new(1), key)).collect();
    let solver = Solver::new(&model, Noise::new(0), &keys);
    let truth = Vec::from_iter(solved(&model, &points, 1e-8, 100_000).iter().map(|it| it.value));
    let error = |steps| {
        rms(solver.ode_log_likelihood(&points, steps).unwrap().iter().zip(&truth).map(|(value, truth)| value - truth))
    };
    assert_order([128, 256].map(error), 1.9..f64::INFINITY, "Adams–Bashforth");
    for (x, truth) in points.iter().zip(truth) {
        // What is left is the prior's own error.
        assert_near(truth, model.log_density(x, 10.0), 0.02, "the ODE's limit");
    }
}

#[test]
fn the_adaptive_solver_meets_its_accuracy_for_each_sample_alone() {
    let (model, keys) = (plane(), keys(6));
    let points: Vec<_> = keys.iter().map(|&key| model.draw(Noise::new(1), key)).collect();
    let fine = Solver::new(&model, Noise::new(0), &keys).ode_log_likelihood(&points, 16_384).unwrap();
    for accuracy in [1e-2, 1e-3, 1e-5] {
        let all = solved(&model, &points, accuracy, 2000);
        for (density, fine) in all.iter().zip(&fine) {
            assert!(density.step_error <= accuracy && !density.is_out_of_calls, "{}", density.step_error);
            assert_near(density.value, *fine, density.step_error, "the adaptive solver");
        }
        assert_eq!(solved(&model, &points[4..5], accuracy, 2000)[0].value, all[4].value);
    }
    for calls in [1, 8, 30] {
        for (density, fine) in solved(&model, &points, 1e-8, calls).iter().zip(&fine) {
            assert!(density.is_out_of_calls && density.path.len() <= calls.max(2));
            assert_near(density.value, *fine, density.step_error, "a solver that is short of calls");
        }
    }
}
