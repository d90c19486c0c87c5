//! What lowers the estimators' noise on large samples leaves their means alone.

use burn::tensor::Tensor;
use scorebound_data::{Item, Transform};
use scorebound_diffusion::solver::{Scheme, Solver};
use scorebound_diffusion::{Differentiated, Mixture, Noise, PredictError, Predictor, Query, Signature, rows};
use scorebound_eval::{Estimate, Estimators, Evaluator, OdeSolver, Scoring};

use crate::models::*;

/// A mixture whose samples have any shape.
struct Shaped(Mixture, Vec<usize>);

impl Predictor for Shaped {
    fn signature(&self) -> Signature {
        let mut signature = self.0.signature();
        signature.shape = self.1.clone();
        signature
    }

    fn identify(&self) -> String {
        self.0.identify()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        self.0.predict(query)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        self.0.predict_with_gradient(query, direction)
    }
}

/// Images of 3 × 10 × 10 whose neighbours are correlated along each axis.
fn smooth_images() -> Mixture {
    let covariance = |a: i32, b: i32| {
        let apart = |step: i32, side: i32| (a / step % side - b / step % side).abs();
        0.25 * 0.9f64.powi(apart(100, 3)) * 0.7f64.powi(apart(10, 10) + apart(1, 10))
    };
    let rows: Vec<Vec<f64>> = (0..300).map(|a| (0..300).map(|b| covariance(a, b)).collect()).collect();
    mixture(&format!("components = [{{ mean = 0, covariance = {rows:?} }}]"))
}

fn elbo(model: &dyn Predictor, x: &[f64], draws: usize, repeats: usize, batch_size: usize) -> Estimate {
    let (mut estimators, mut scoring) = (Estimators::new(x.len(), None), Scoring::new(&Transform::Identity));
    (estimators.ode, estimators.elbo_draws, scoring.repeats) = (OdeSolver::AdamsBashforth { steps: 2 }, draws, repeats);
    let evaluator = Evaluator::new(model, &[], estimators, 0).unwrap().with_batch_size(batch_size);
    evaluator.likelihood_rows(&[(0, Item::new("item".into(), x.into()))], &Transform::Identity, &scoring).unwrap()[0]
        .elbo
}

#[test]
fn an_images_lags_lower_the_noise_and_keep_the_mean() {
    let model = smooth_images();
    let x = model.draw(Noise::new(1), 0);
    let [flat, image] = [vec![300], vec![3, 10, 10]].map(|shape| Shaped(model.clone(), shape));
    let [without, with] = [&flat, &image].map(|model| elbo(model, &x, 48, 400, 64));
    assert_covers(without, model.log_density(&x, 10.0), "as a vector");
    assert_covers(with, model.log_density(&x, 10.0), "as an image");
    assert!(with.stderr < 0.85 * without.stderr, "{with} against {without}");
    assert_near(elbo(&image, &x, 48, 5, 2).mean, elbo(&image, &x, 48, 5, 5).mean, 1e-9, "another batch size");
}

#[test]
fn nodes_follow_the_noise_and_keep_the_mean() {
    // The noise lies where v is between the two variances: at one end of the range, then at the other.
    for variances in [[1e-4, 3e-3], [2.0, 60.0]] {
        let model = gaussian(0.0, &variances.repeat(256), 1.0);
        let x = vec![0.0; 512];
        // 30 draws are too few to spare any, so they are even.
        let [even, placed] = [30, 32].map(|draws| elbo(&model, &x, draws, 600, 64));
        assert_covers(placed, model.log_density(&x, 10.0), "placed nodes");
        assert!(32.0 * placed.stderr.powi(2) < 0.8 * 30.0 * even.stderr.powi(2), "{placed} against {even}");
    }
}

/// The variance of r₀ about the truth, at 128 steps.
fn noise_of_r0(model: &Mixture) -> f64 {
    let samples = Solver::new(model, Noise::new(0), &keys(256)).reverse_sde(Scheme::SecondOrder, 128).unwrap();
    let points = samples.points();
    let errors = points.iter().zip(samples.log_density()).map(|(x, r0)| r0 - model.log_density(x, 10.0));
    Estimate::of(errors).stderr.powi(2) * 256.0
}

#[test]
fn r0_has_little_noise_where_the_jacobian_is_diagonal() {
    // With √δ·⟨ε̂, z⟩, each value adds δ²·∫ j·(¾ − ½j)² dλ ≥ δ²·13/16 for a variance of 0.05, where j is J's diagonal: 10 in all.
    let white = noise_of_r0(&gaussian(0.0, &[0.05; 512], 1.0));
    // With J's mean alone, each of these adds ½δ·∫ ¼(j₁ − j₂)² dλ = ½δ·¼·4.9: 49 in all.
    let uneven = noise_of_r0(&gaussian(0.0, &[1e-3, 1.0].repeat(256), 1.0));
    assert!(white < 3.0 && uneven < 8.0, "{white} and {uneven}");
}

#[test]
fn balanced_probes_cancel_each_others_noise_and_keep_the_mean() {
    let (model, keys) = (smooth_images(), keys(200));
    let x = model.draw(Noise::new(1), 0);
    let exact = Solver::new(&model, Noise::new(0), &[0]).ode_log_likelihood(std::slice::from_ref(&x), 64).unwrap()[0];
    let image = Shaped(model, vec![3, 10, 10]);
    let solver = Solver::new(&image, Noise::new(0), &keys).with_probes(Some(1));
    let balanced = Estimate::of(solver.ode_log_likelihood(&vec![x.clone(); 200], 64).unwrap());
    assert_covers(balanced, exact, "balanced probes");

    // Independent probes have the variance Σ (½δ)²·2‖J off its diagonal‖² over the nodes, and here J does not depend on u.
    let (at, axes) =
        (solver.upload(x.repeat(300)), solver.upload((0..90_000).map(|at| f64::from(at % 301 == 0)).collect()));
    let at_node = |log_snr: f64| {
        let jacobian = rows::read(
            image.predict_with_gradient(Query::new(at.clone(), vec![log_snr; 300]), axes.clone()).unwrap().derivative,
        );
        let others: f64 = jacobian.iter().enumerate().filter(|(at, _)| at % 301 != 0).map(|(_, it)| it * it).sum();
        0.5 * (20.0f64 / 64.0).powi(2) * (-log_snr).exp() * others
    };
    let independent: f64 = image.0.process().grid(64).into_iter().map(at_node).sum();
    assert!(200.0 * balanced.stderr.powi(2) < 0.5 * independent, "{balanced} against a variance of {independent}");
}

#[test]
fn the_luck_of_a_points_place_in_its_bin_is_removed_and_the_mean_is_kept() {
    // 300 values are far narrower than their bin, as a black background is. The other 100 are wide, at many levels.
    let (transform, width) = (Transform::Levels { levels: 33 }, 1.0 / 16.0);
    let item = Item::new("item".into(), (0..400).map(|at| if at < 300 { 16.0 } else { f64::from(at % 16) }).collect());
    let x = transform.apply(&item.values);
    let model = gaussian(0.0, &[vec![2.5e-4; 300], vec![4.0; 100]].concat(), 1.0);
    // The log-density is quadratic, so two points at one standard deviation give its mean over the bin.
    let at = |sign: f64| model.log_density(&Vec::from_iter(x.iter().map(|x| x + sign * width / 12f64.sqrt())), 10.0);
    let truth = 0.5 * (at(1.0) + at(-1.0));
    let plain_variance = 300.0 * (0.5 * width * width / (2.5e-4 + (-10f64).exp())).powi(2) / 180.0;

    let score = |repeats: usize, batch_size: usize| {
        let (mut estimators, mut scoring) = (Estimators::new(400, None), Scoring::new(&transform));
        (estimators.ode, scoring.repeats) = (estimators.clone().with_accuracy(400, Some(0.05), None).ode, repeats);
        let evaluator = Evaluator::new(&model, &[], estimators, 0).unwrap().with_batch_size(batch_size);
        evaluator.likelihood_rows(&[(0, item.clone())], &transform, &scoring).unwrap().remove(0)
    };
    let row = score(200, 64);
    assert_covers(row.log_p_ode, truth, "the ODE");
    assert_covers(row.elbo, truth, "the ELBO");
    let variance = 200.0 * row.log_p_ode.stderr.powi(2);
    assert!(variance < 0.05 * plain_variance, "{variance} against {plain_variance}");
    assert_near(score(5, 2).log_p_ode.mean, score(5, 5).log_p_ode.mean, 1e-9, "another batch size");
}
