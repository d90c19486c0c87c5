//! The likelihood of data under Gaussians, whose mass in a bin is known.

use std::f64::consts::{LN_2, SQRT_2};

use scorebound_data::{Item, Transform};
use scorebound_diffusion::{Mixture, Process, Scaling};
use scorebound_eval::{Dequantization, ElboKind, Estimate, Estimators, Evaluator, Likelihood, LikelihoodRow, Scoring};

use crate::models::*;

fn score(evaluator: &Evaluator, values: &[f64], transform: &Transform, change: impl Fn(&mut Scoring)) -> LikelihoodRow {
    let mut scoring = Scoring::new(transform);
    change(&mut scoring);
    evaluator.likelihood_rows(&[(0, Item::new("item".into(), values.into()))], transform, &scoring).unwrap().remove(0)
}

#[test]
fn dequantised_scores_bound_a_bins_mass_and_importance_draws_close_the_gap() {
    // Level 3 of 5 is the bin from 0.25 to 0.75.
    let (model, transform) = (gaussian(0.0, &[0.1], 1.0), Transform::Levels { levels: 5 });
    let evaluator = evaluator(&model, 256, 0);
    let above = |x: f64| 0.5 * libm::erfc(x / (0.1f64.sqrt() * SQRT_2));
    let log_mass = (above(0.25) - above(0.75)).ln();
    let mean_log_density = -0.5 * ((std::f64::consts::TAU * 0.1).ln() + (0.25 + 0.25 / 12.0) / 0.1);

    let plain = score(&evaluator, &[3.0], &transform, |scoring| scoring.repeats = 2000);
    assert_covers(plain.log_p_ode, mean_log_density, "uniform, ODE");
    assert_covers(plain.elbo, mean_log_density, "uniform, ELBO");
    let bits = Likelihood::of(std::slice::from_ref(&plain), 1, transform.bin_width()).bits_per_dim_ode.unwrap();
    assert_covers(bits, 1.0 - mean_log_density / LN_2, "bits");
    assert!(bits.mean - 4.0 * bits.stderr > -log_mass / LN_2);

    let tight = score(&evaluator, &[3.0], &transform, |scoring| (scoring.repeats, scoring.importance_draws) = (40, 64));
    assert_covers(tight.log_p_ode.affine(1.0, 0.5f64.ln()), log_mass, "importance-weighted");
    assert!(
        tight.elbo.mean + 0.5f64.ln() < log_mass + 3.0 * tight.elbo.stderr,
        "noise must not lift the bound: {}",
        tight.elbo
    );
}

/// A model of three levels that has learnt them exactly.
fn levels() -> Mixture {
    let peaks = mixture(
        "components = [{ weight = 1, mean = -1, variance = 1e-12 }, { weight = 5, mean = 0, variance = 1e-12 }, { weight = 2, mean = 1, variance = 1e-12 }]",
    );
    peaks.with_process(Process::new(Scaling::VariancePreserving, -12.0, 7.0).unwrap())
}

#[test]
fn the_discrete_elbo_and_the_truncated_normal_give_a_levels_probability() {
    let (model, transform) = (levels(), Transform::Levels { levels: 3 });
    let mut estimators = Estimators::new(1, Some(512));
    estimators.elbo = ElboKind::Discrete;
    let evaluator = Evaluator::new(&model, &[], estimators, 0).unwrap();
    for (level, probability) in [(0.0, 0.125f64), (1.0, 0.625), (2.0, 0.25)] {
        let row = score(&evaluator, &[level], &transform, |scoring| {
            (scoring.repeats, scoring.dequantize) = (400, Dequantization::TruncatedNormal)
        });
        assert_covers(row.elbo, probability.ln(), "discrete ELBO");
        assert_near(row.log_p_ode.mean, probability.ln(), 0.01, "truncated normal");
    }
}

#[test]
fn the_reconstruction_term_pays_for_levels_that_noise_confuses() {
    // At λ = 1 neighbouring levels overlap. The decoder's even prior is then exact only for even weights.
    let even = mixture(
        "lambda_min = -12\nlambda_max = 1\ncomponents = [{ mean = -1, variance = 1e-12 }, { mean = 1, variance = 1e-12 }]",
    );
    let mut estimators = Estimators::new(1, Some(128));
    estimators.elbo = ElboKind::Discrete;
    let row = score(
        &Evaluator::new(&even, &[], estimators, 0).unwrap(),
        &[1.0],
        &Transform::Levels { levels: 2 },
        |scoring| scoring.repeats = 4000,
    );
    assert_covers(row.elbo.affine(1.0, 2f64.ln()), 0.5f64.ln(), "discrete ELBO");
}

#[test]
fn standardised_data_has_its_density_in_its_own_units() {
    let transform = Transform::Standardize { mean: vec![100.0, -3.0], std: vec![20.0, 0.5], columns: Vec::new() };
    let model = gaussian(0.0, &[1.0, 1.0], 1.0);
    let truth = gaussian(0.0, &[400.0, 0.25], 1.0).log_density(&[10.0, 1.0], f64::INFINITY);
    assert_near(
        score(&evaluator(&model, 512, 0), &[110.0, -2.0], &transform, |_| ()).log_p_ode.mean,
        truth,
        1e-3,
        "density",
    );
}

#[test]
fn an_items_score_depends_only_on_its_values() {
    let (model, transform) = (Opaque(plane()), Transform::Levels { levels: 9 });
    let items: Vec<_> = (0..5).map(|index| (index, Item::new(index.to_string(), vec![index as f64, 2.0]))).collect();
    let mut scoring = Scoring::new(&transform);
    scoring.repeats = 2;
    let rows = evaluator(&model, 16, 0).with_batch_size(3).likelihood_rows(&items, &transform, &scoring).unwrap();
    let alone = score(&evaluator(&model, 16, 0), &[3.0, 2.0], &transform, |scoring| scoring.repeats = 2);
    assert_eq!((rows[3].elbo, rows[3].log_p_ode), (alone.elbo, alone.log_p_ode));
}

#[test]
fn the_forward_trackers_mean_is_the_elbo() {
    let model = gaussian(0.5, &FOUR, 0.85);
    let row = score(&evaluator(&model, 256, 0), &[0.6, 0.1, 1.0, -1.0], &Transform::Identity, |scoring| {
        (scoring.repeats, scoring.forward) = (1500, true)
    });
    let forward = row.log_p_forward.unwrap();
    assert_covers(Estimate { mean: forward.mean, stderr: forward.stderr.hypot(row.elbo.stderr) }, row.elbo.mean, "ω");
    assert!(row.log_p_true.unwrap() - forward.mean > 4.0 * forward.stderr);
}
