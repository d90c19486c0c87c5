//! The weights of forward paths, and the bounds that they close.

use scorebound_diffusion::solver::{Scheme, Solver};
use scorebound_diffusion::{Mixture, Noise, Predictor};
use scorebound_eval::{Bounds, Estimate, Estimators, Evaluator};

use crate::models::*;

const SIX: [f64; 6] = [0.01, 0.05, 0.1, 0.5, 1.0, 4.0];

fn with_paths(model: &dyn Predictor, steps: usize, paths: usize, probes: Option<usize>, seed: u64) -> Evaluator<'_> {
    let mut estimators = Estimators::new(model.signature().dim(), Some(steps));
    (estimators.paths, estimators.probes, estimators.elbo_draws) = (Some(paths), probes, 2);
    Evaluator::new(model, &[], estimators, seed).unwrap()
}

/// Neighbouring values are nearly equal, so the Jacobian is far from diagonal, and a probe is noisy.
fn correlated(dim: i32) -> Mixture {
    mixture(&format!("components = [{{ mean = 0, covariance = {:?} }}]", covariance(dim, 0.95)))
}

/// The Jacobian also differs between paths, so their probes' noise does not cancel.
fn two_correlated(dim: i32) -> Mixture {
    let [first, second] = [0.95, 0.85].map(|neighbours| covariance(dim, neighbours));
    mixture(&format!("components = [{{ mean = -1, covariance = {first:?} }}, {{ mean = 1, covariance = {second:?} }}]"))
}

fn covariance(dim: i32, neighbours: f64) -> Vec<Vec<f64>> {
    (0..dim).map(|row| (0..dim).map(|at| neighbours.powi((row - at).abs())).collect()).collect()
}

#[test]
fn all_paths_of_an_exact_gaussian_weigh_the_same() {
    let model = correlated(6);
    let solver = Solver::new(&model, Noise::new(0), &keys(8)).with_probes(Some(1));
    let traced = solver.traced_reverse_sde(Scheme::SecondOrder, 70).unwrap();
    let (points, r0) = (traced.samples.points(), traced.samples.log_density());
    assert_eq!(points, solver.reverse_sde(Scheme::SecondOrder, 70).unwrap().points());
    let (lower, upper) =
        (solver.sde_log_likelihood(&points, 9, 35, 5).unwrap(), solver.sde_upper_bound(&traced, 9, 5).unwrap());
    for row in 0..8 {
        assert_near(lower[row].effective_paths, 9.0, 1e-4, "the forward paths");
        assert_near(upper[row], r0[row], 2e-3, "the sample's own");
    }
}

#[test]
fn noise_in_the_weights_does_not_lift_the_lower_bound() {
    // At eight steps the weights differ by nothing but the errors of steps and probes.
    let bound = |paths: usize, count: usize| {
        let (model, points) = (plane(), vec![vec![0.3, -0.2]; count]);
        let solver = Solver::new(&model, Noise::new(0), &keys(count as u64)).with_probes(Some(1));
        let filtered = solver.sde_log_likelihood(&points, paths, 8, 4096).unwrap();
        let excess = Estimate::of(filtered.iter().map(|it| it.lower - model.log_density(&points[0], 10.0)));
        println!("{paths} paths: {excess}");
        (excess, Estimate::of(filtered.iter().map(|it| it.effective_paths)).mean)
    };
    let ((alone, _), (many, effective)) = (bound(1, 40_000), bound(32, 20_000));
    assert_covers(alone, 0.0, "one path");
    assert!(
        alone.stderr < 0.05 && many.stderr < 0.05 && many.mean < 2.0 * many.stderr && effective < 28.0,
        "{effective}"
    );
}

#[test]
fn with_an_exact_score_the_lower_bound_is_rarely_positive() {
    let is_positive = |bound: Estimate| bound.mean > 2.0 * bound.stderr;
    for (model, steps, paths, samples, seeds) in
        [(two_correlated(6), 64, 8, 16, 100), (two_correlated(64), 64, 8, 16, 40), (image_spectrum(1.0), 128, 4, 8, 20)]
    {
        let lower =
            |seed| with_paths(&model, steps, paths, Some(1), seed).bounds(samples).unwrap().kl_lower_tight.unwrap();
        let bounds = Vec::from_iter((0..seeds).map(lower));
        let positive = bounds.iter().filter(|bound| is_positive(**bound)).count() as u64;
        println!("D = {}: {positive} of {seeds}, mean {}", model.dim(), Estimate::of(bounds.iter().map(|it| it.mean)));
        assert!(20 * positive <= seeds);
    }
}

#[test]
fn sixty_four_paths_enclose_the_kl_in_a_fifth_of_the_width() {
    for scale in [0.77, 0.9, 1.25] {
        let model = gaussian(0.0, &SIX, scale);
        let bounds = with_paths(&model, 256, 64, None, 0).bounds(400).unwrap();
        let Bounds { exact: Some(exact), kl_lower_tight: Some(lower), kl_upper_tight: Some(upper), .. } = bounds else {
            panic!("{bounds:?}")
        };
        println!("R = {:.2}: {lower} ≤ {:.3} ≤ {upper}; {:?}", exact.bias_bound, exact.kl, bounds.effective_paths);
        assert!(lower.mean - 3.0 * lower.stderr < exact.kl && exact.kl < upper.mean + 3.0 * upper.stderr);
        assert!(upper.mean - lower.mean < exact.bias_bound / 5.0);

        assert_eq!(Vec::from_iter(bounds.closing.iter().map(|stage| stage.paths)), [1, 4, 16, 64]);
        assert_eq!(bounds.closing[0].kl_upper, bounds.kl_upper);
        assert_covers(bounds.closing[0].kl_lower, exact.kl_lower, "one path");
        assert!(
            bounds.closing.is_sorted_by(|a, b| a.kl_upper.mean - a.kl_lower.mean > b.kl_upper.mean - b.kl_lower.mean)
        );

        // The same model, stopped early, has a closed form too.
        for gap in &bounds.gap_by_lambda {
            let early = model.clone().with_process(model.process().narrowed(None, Some(gap.lambda)).unwrap());
            assert_covers(gap.kl_upper, evaluator(&early, 2, 0).exact().unwrap().kl_upper, "the gap so far");
        }
        assert_eq!(bounds.gap_by_lambda.len(), 8);
    }
}

#[test]
fn paths_change_no_other_value_and_do_not_depend_on_their_batch() {
    let model = Opaque(plane());
    let evaluator = || with_paths(&model, 16, 5, Some(1), 3);
    let mut whole = evaluator().bounds_rows(&keys(7)).unwrap();
    assert_eq!(evaluator().with_batch_size(3).bounds_rows(&keys(7)).unwrap(), whole);
    assert_eq!(evaluator().bounds_rows(&[6]).unwrap()[0], whole[6]);
    let mut without = evaluator().estimators().clone();
    without.paths = None;
    whole.iter_mut().for_each(|row| assert!(row.paths.take().is_some()));
    assert_eq!(Evaluator::new(&model, &[], without, 3).unwrap().bounds_rows(&keys(7)).unwrap(), whole);
}
