//! The bounds on Gaussians whose score is scaled. The expected values were computed separately in NumPy.

use burn::tensor::{Device, Tensor};
use scorebound_diffusion::solver::{Scheme, Solver};
use scorebound_diffusion::{Mixture, Noise, Process, ScoreModel};
use scorebound_eval::{Bounds, ElboKind, Estimate, Estimators, EvalError, Evaluator, Exact};

use crate::models::*;

/// The score's scale; r₀, log p_SDE, log p_ODE, the pointwise and the smoothed ELBO; R, R^L, KL and R^U.
type Case = (f64, [f64; 5], [f64; 4]);

const SMALL: [Case; 3] = [
    (
        1.0,
        [-2.917453, -2.917453, -2.917453, -2.917453, -2.919877],
        [1.752717e-8, -3.040235e-12, 8.761054e-9, 1.752413e-8],
    ),
    (0.9, [-3.139046, -3.363599, -4.014974, -3.549899, -3.551844], [0.4108522, 0.4650755, 0.6513754, 0.8759277]),
    (1.1, [-2.391693, -2.552814, -3.980467, -2.741711, -2.744663], [0.3500175, 1.238756, 1.427653, 1.588773]),
];
const LARGE: [Case; 3] = [
    (1.0, [5843.54, 5843.54, 5843.539, 5843.539, 5576.32], [6.409068e-5, -5.23808e-7, 3.161005e-5, 6.356687e-5]),
    (0.9, [5774.288, 5500.805, 4445.644, 5276.889, 5060.455], [497.3998, 831.2451, 1055.162, 1328.645]),
    (1.1, [6314.692, 6123.584, 2955.843, 5897.673, 5574.323], [417.0192, 2941.831, 3167.742, 3358.85]),
];

fn all_cases() -> impl Iterator<Item = (Mixture, Case)> {
    SMALL
        .map(|case| (gaussian(0.0, &FOUR, case.0), case))
        .into_iter()
        .chain(LARGE.map(|case| (image_spectrum(case.0), case)))
}

#[test]
fn closed_forms_are_the_reference_values() {
    for (model, (_, densities, differences)) in all_cases() {
        let [exact, smoothed] = [ElboKind::Pointwise, ElboKind::Smoothed].map(|kind| Exact::of(&model, kind).unwrap());
        let values = [
            exact.r0,
            exact.log_p_sde,
            exact.log_p_ode,
            exact.elbo,
            smoothed.elbo,
            exact.bias_bound,
            exact.kl_lower,
            exact.kl,
            exact.kl_upper,
        ];
        for (value, truth) in values.into_iter().zip(densities.into_iter().chain(differences)) {
            assert_near(value, truth, 2e-6 * (truth.abs() + model.dim() as f64), "closed form");
        }
    }
}

#[test]
fn every_estimate_covers_its_closed_form() {
    for (model, (scale, [r0, _, log_p_ode, elbo, smoothed], [bias, lower, kl, upper])) in all_cases() {
        let (samples, steps) = if model.dim() == 4 { (1000, 512) } else { (16, 256) };
        let bounds = evaluator(&model, steps, 1).bounds(samples).unwrap();
        let Bounds { bias_bound, kl_lower, kl_upper, .. } = bounds;
        let pairs = [
            (bounds.r0, r0),
            (bounds.log_p_ode, log_p_ode),
            (bounds.elbo, elbo),
            (bias_bound, bias),
            (kl_lower, lower),
            (kl_upper, upper),
        ];
        for (place, (estimate, truth)) in pairs.into_iter().enumerate() {
            assert_covers(estimate, truth, &format!("estimate {place}, D = {}, scale {scale}", model.dim()));
        }
        assert!(kl_lower.mean - 4.0 * kl_lower.stderr <= kl && kl <= kl_upper.mean + 4.0 * kl_upper.stderr);
        assert!(scale == 1.0 || kl_lower.mean < kl && kl < kl_upper.mean, "{kl_lower} ≤ {kl} ≤ {kl_upper}");

        let mut estimators = Estimators::new(model.dim(), Some(steps / 2));
        estimators.elbo = ElboKind::Smoothed;
        assert_covers(
            Evaluator::new(&model, &[], estimators, 2).unwrap().bounds(samples).unwrap().elbo,
            smoothed,
            "smoothed ELBO",
        );
    }
}

#[test]
fn two_standard_errors_cover_the_truth_in_nineteen_of_twenty_runs() {
    let (model, (_, [r0, _, log_p_ode, elbo, _], [bias, lower, _, upper])) = (gaussian(0.0, &FOUR, 0.9), SMALL[1]);
    let mut covered = [0; 6];
    for seed in 0..200 {
        let bounds = evaluator(&model, 256, seed).bounds(64).unwrap();
        let pairs = [
            (bounds.r0, r0),
            (bounds.log_p_ode, log_p_ode),
            (bounds.elbo, elbo),
            (bounds.bias_bound, bias),
            (bounds.kl_lower, lower),
            (bounds.kl_upper, upper),
        ];
        for (count, (estimate, truth)) in covered.iter_mut().zip(pairs) {
            *count += u32::from((estimate.mean - truth).abs() <= 2.0 * estimate.stderr);
        }
    }
    println!("covered, of 200: {covered:?}");
    // 190 are expected, with a standard deviation of 3.
    assert!(covered.iter().all(|count| (180..=198).contains(count)), "{covered:?}");
}

#[test]
fn on_an_image_spectrum_the_default_is_accurate_and_euler_is_biased() {
    let model = image_spectrum(1.0);
    let bounds = evaluator(&model, 128, 0).bounds(32).unwrap();
    println!("R^U at 128 steps: {}; R: {}", bounds.kl_upper, bounds.bias_bound);
    assert!(bounds.kl_upper.mean.abs() < 15.0, "{}", bounds.kl_upper);

    let keys = keys(32);
    let samples = Solver::new(&model, Noise::new(0), &keys).reverse_sde(Scheme::Euler, 1024).unwrap();
    let bias =
        Estimate::of(samples.points().iter().zip(samples.log_density()).map(|(x, r0)| r0 - model.log_density(x, 10.0)));
    println!("Euler's bias at 1,024 steps: {bias}");
    assert_covers(bias, 171.0, "Euler's bias");
}

/// R^U and its uncorrected value for an exact score, whose truth is 0.
fn upper_bounds_at_image_size(steps: usize, samples: u64) -> [Estimate; 2] {
    let (model, mut estimators) = (image_spectrum(1.0), Estimators::new(3072, Some(steps)));
    estimators.elbo_draws = 2;
    let rows = Evaluator::new(&model, &[], estimators, 0).unwrap().bounds_rows(&keys(samples)).unwrap();
    let bounds = [Bounds::of(&rows, None).kl_upper, Estimate::of(rows.iter().map(|row| row.r0 - row.log_p_ode))];
    println!("R^U at {steps} steps: {}, and uncorrected {}", bounds[0], bounds[1]);
    bounds
}

/// The expected values follow from the solvers' linear recursions on a Gaussian, computed in NumPy.
#[test]
fn extrapolation_removes_nine_tenths_of_the_step_error_at_half_the_usual_steps() {
    let [corrected, plain] = upper_bounds_at_image_size(64, 512);
    assert_covers(corrected, -2.20, "R^U");
    assert_covers(plain, -21.50, "the uncorrected R^U");
    assert!(corrected.stderr < 2.5);
}

#[test]
#[ignore = "it takes minutes"]
fn the_usual_steps_leave_under_half_a_nat() {
    let [corrected, _] = upper_bounds_at_image_size(128, 4096);
    assert!(corrected.mean.abs() < 0.5 && corrected.stderr < 0.4);
}

#[test]
fn a_large_step_error_is_warned_of() {
    let model = image_spectrum(1.0);
    let mut estimators = Estimators::new(model.dim(), Some(64));
    estimators.scheme = Scheme::Euler;
    let bounds = Evaluator::new(&model, &[], estimators, 0).unwrap().bounds(4).unwrap();
    assert!(bounds.step_error.mean < -1000.0 && bounds.warning().unwrap().contains("step error"));
    assert!(evaluator(&gaussian(0.0, &FOUR, 0.9), 256, 0).bounds(200).unwrap().warning().is_none());
}

#[test]
fn rows_do_not_depend_on_their_batch() {
    let model = Opaque(plane());
    let whole = evaluator(&model, 32, 5).bounds_rows(&keys(11)).unwrap();
    assert_eq!(evaluator(&model, 32, 5).with_batch_size(3).bounds_rows(&keys(11)).unwrap(), whole);
    assert_eq!(evaluator(&model, 32, 5).bounds_rows(&[9, 4]).unwrap(), [whole[9].clone(), whole[4].clone()]);
    assert_ne!(evaluator(&model, 32, 6).bounds_rows(&[0]).unwrap()[0], whole[0]);
}

#[test]
fn input_gradients_and_probes_give_the_divergence_of_the_formula() {
    let (model, keys) = (plane(), keys(400));
    let (opaque, points) = (Opaque(model.clone()), vec![vec![0.3, -0.2]; 400]);
    let by_formula = Solver::new(&model, Noise::new(0), &[0]).ode_log_likelihood(&points[..1], 64).unwrap()[0];
    let solver = Solver::new(&opaque, Noise::new(0), &keys);
    assert_near(solver.ode_log_likelihood(&points, 64).unwrap()[0], by_formula, 1e-4, "D input gradients");
    assert_covers(
        Estimate::of(solver.with_probes(Some(2)).ode_log_likelihood(&points, 64).unwrap()),
        by_formula,
        "Hutchinson",
    );
}

/// A model that is broken in one of two ways.
enum Broken {
    DropoutUnderAutodiff,
    Overflow,
}

impl ScoreModel for Broken {
    fn shape(&self) -> Vec<usize> {
        vec![1]
    }

    fn process(&self) -> Process {
        Process::default()
    }

    fn fingerprint(&self) -> String {
        "broken".into()
    }

    fn device(&self) -> Device {
        Device::flex()
    }

    fn predict_noise(&self, u: Tensor<2>, _: &[f64]) -> Tensor<2> {
        match self {
            Self::DropoutUnderAutodiff => u.clone() * if u.is_autodiff() { 1.1 } else { 1.0 },
            // Only samples that stray above 250 blow up.
            Self::Overflow => (u.clone() * 0.0).mask_fill(u.greater_scalar(250.0), f32::INFINITY),
        }
    }
}

#[test]
fn broken_models_are_reported() {
    assert!(matches!(
        Evaluator::new(&Broken::DropoutUnderAutodiff, &[], Estimators::new(1, None), 0),
        Err(EvalError::NotDeterministic(_))
    ));
    let evaluator = evaluator(&Broken::Overflow, 16, 0);
    let failing: Vec<String> = (0..24)
        .filter(|&index| evaluator.bounds_rows(&[index]).is_err())
        .map(|index| format!("sample {index}"))
        .collect();
    assert!(!failing.is_empty() && failing.len() < 24);
    assert!(matches!(evaluator.bounds(24), Err(EvalError::NotFinite(names)) if names == failing));
}
