//! The order of each scheme, from halving its step.

use scorebound_diffusion::Noise;
use scorebound_diffusion::solver::{Batch, Scheme};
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
        let samples = Batch::new(&model, Noise::new(3), &keys).reverse_sde(scheme, steps);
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
        let points = Batch::new(&model, Noise::new(3), &keys).reverse_sde(scheme, steps).points();
        rms(points.concat()).powi(2) / 0.050_043 - 1.0
    };
    assert_order([32, 64].map(|steps| error(Scheme::Euler, steps)), 0.8..1.3, "euler's variance");
    assert_order([24, 48].map(|steps| error(Scheme::SecondOrder, steps)), 1.7..2.6, "second-order's variance");
}

#[test]
fn the_odes_likelihood_is_of_at_least_second_order() {
    let (model, keys) = (plane(), keys(8));
    let points: Vec<_> = keys.iter().map(|&key| model.draw(Noise::new(1), key)).collect();
    let batch = Batch::new(&model, Noise::new(0), &keys);
    let truth = batch.adaptive_ode_log_likelihood(&points, 1e-11, 100_000).unwrap();
    let error =
        |steps| rms(batch.ode_log_likelihood(&points, steps).iter().zip(&truth).map(|(value, truth)| value - truth));
    assert_order([128, 256].map(error), 1.9..f64::INFINITY, "Adams–Bashforth");
    for (x, truth) in points.iter().zip(truth) {
        // What is left is the prior's own error.
        assert_near(truth, model.log_density(x, 10.0), 0.02, "the ODE's limit");
    }
}

#[test]
fn the_adaptive_solver_meets_its_tolerance_for_each_sample_alone() {
    let (model, keys) = (plane(), keys(6));
    let points: Vec<_> = keys.iter().map(|&key| model.draw(Noise::new(1), key)).collect();
    let batch = Batch::new(&model, Noise::new(0), &keys);
    let fine = batch.ode_log_likelihood(&points, 8192);
    for tolerance in [1e-4, 1e-6] {
        let values = batch.adaptive_ode_log_likelihood(&points, tolerance, 2000).unwrap();
        values
            .iter()
            .zip(&fine)
            .for_each(|(value, fine)| assert_near(*value, *fine, 50.0 * tolerance, "Dormand–Prince"));
        assert_eq!(
            Batch::new(&model, Noise::new(0), &[4])
                .adaptive_ode_log_likelihood(&points[4..5], tolerance, 2000)
                .unwrap(),
            values[4..5]
        );
    }
    assert!(batch.adaptive_ode_log_likelihood(&points, 1e-8, 30).unwrap_err().calls <= 30);
}
