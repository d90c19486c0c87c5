//! Classes and guidance, against closed forms.

use scorebound_diffusion::{Condition, Guided, Mixture};
use scorebound_eval::{Bounds, Estimate, Estimators, Evaluator, Sampler};

use crate::models::FirstSamples;

fn classes() -> Mixture {
    include_str!("../../../../datasets/three-classes.toml").parse().unwrap()
}

#[track_caller]
fn assert_near(estimate: Estimate, truth: f64) {
    assert!((estimate.mean - truth).abs() < 4.0 * estimate.stderr + 0.01, "{estimate} is not {truth}");
}

#[test]
fn a_class_is_the_mixture_of_its_own_components() {
    let alone: Mixture =
        "kind = 'gaussian-mixture'\ncomponents = [{ mean = [1.0, 0.0], variance = 0.3 }]".parse().unwrap();
    let (model, estimators) = (classes(), Estimators::new(2, Some(64)));
    let given = Evaluator::new(&model, &[Condition::Class(1)], estimators.clone(), 0).unwrap();
    assert_eq!(given.bounds(16).unwrap(), Evaluator::new(&alone, &[], estimators, 0).unwrap().bounds(16).unwrap());
}

#[test]
fn samples_draw_their_classes_by_frequency_in_any_batch() {
    let model = classes();
    let evaluator = Evaluator::new(&model, &[], Estimators::new(2, Some(128)), 3).unwrap().with_drawn_classes();
    let rows = evaluator.sample(&Sampler::Sde, &Vec::from_iter(0..1500)).unwrap();
    for (name, share, mean) in [("left", 0.5, -1.0), ("right", 0.3, 1.0), ("poles", 0.2, 0.0)] {
        let is_of = |row: &&scorebound_eval::SampleRow| row.class.as_deref() == Some(name);
        assert_near(Estimate::of(rows.iter().map(|row| f64::from(is_of(&row)))), share);
        assert_near(Estimate::of(rows.iter().filter(is_of).map(|row| row.x[0])), mean);
    }
    assert_eq!(evaluator.with_batch_size(3).sample(&Sampler::Sde, &[20, 21, 22, 23]).unwrap(), rows[20..24]);
}

/// With two classes of one mean, ε̂ under guidance is linear where the narrow one's weight is negligible: the SDE's and
/// the ODE's densities are then Gaussians, whose variances follow from two scalar equations.
#[test]
fn the_bounds_enclose_the_kl_of_a_guided_score() {
    let (narrow, wide, weight) = (0.25, 1.0, 2.5);
    let text = format!(
        "kind = 'gaussian-mixture'\ndim = 3\ncomponents = [{{ label = 'a', weight = 1e-12, mean = 0, variance = {narrow} }}, {{ label = 'b', weight = 1, mean = 0, variance = {wide} }}]"
    );
    let model = Guided::new(Box::new(text.parse::<Mixture>().unwrap()), weight);
    let (mut sde, mut ode, step) = (10f64.exp(), 10f64.exp(), 1e-4);
    for at in 0..200_000 {
        let noise = (10.0 - step * (f64::from(at) + 0.5)).exp();
        let pull = noise * (weight / (narrow + noise) + (1.0 - weight) / (wide + noise));
        sde += step * (noise - 2.0 * pull * sde);
        ode *= (-step * pull).exp();
    }
    let kl = 1.5 * (sde / ode - 1.0 - (sde / ode).ln());
    let mut estimators = Estimators::new(3, Some(256));
    estimators.paths = Some(16);
    let evaluator = Evaluator::new(&model, &[Condition::Class(0)], estimators, 0).unwrap();
    let bounds = Bounds::of(&evaluator.bounds_rows(&Vec::from_iter(0..600)).unwrap(), None);
    println!(
        "KL {kl}: {} to {}, {:?} to {:?}",
        bounds.kl_lower, bounds.kl_upper, bounds.kl_lower_tight, bounds.kl_upper_tight
    );
    assert!(kl > 0.5 && bounds.kl_lower.mean < kl && kl < bounds.kl_upper.mean);
    let [lower, upper] = [bounds.kl_lower_tight, bounds.kl_upper_tight].map(Option::unwrap);
    assert!(
        lower.mean - 3.0 * lower.stderr < kl && kl < upper.mean + 3.0 * upper.stderr && lower.mean > 3.0 * lower.stderr
    );
    assert_near(bounds.log_p_ode, -1.5 * ((std::f64::consts::TAU * ode).ln() + sde / ode));
}
