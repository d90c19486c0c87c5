//! The critic's bound is a bound, and a useful one.

use scorebound_diffusion::Mixture;
use scorebound_eval::{Bounds, Estimate, Estimators, Evaluator};

use crate::models::*;

fn with_critic(model: &Mixture, steps: Option<usize>, seed: u64) -> Evaluator<'_> {
    let mut estimators = Estimators::new(model.dim(), steps);
    estimators.critic = true;
    Evaluator::new(model, &[], estimators, seed).unwrap().with_rows_per_thread(16)
}

fn spread(dim: usize, scale: f64) -> Mixture {
    gaussian(0.0, &Vec::from_iter((0..dim).map(|at| 0.01 * 100f64.powf(at as f64 / dim as f64))), scale)
}

/// Checks that at most 5% of the seeds exceed the true KL by two standard errors, and gives the mean bound and that KL.
fn assert_is_a_bound(model: &Mixture, steps: Option<usize>, samples: u64, seeds: u64) -> (Estimate, f64) {
    let all = Vec::from_iter((0..seeds).map(|seed| with_critic(model, steps, seed).bounds(samples).unwrap()));
    let (kl, bound) = (all[0].exact.unwrap().kl, |bounds: &Bounds| bounds.kl_lower_critic.unwrap());
    let too_high = all.iter().map(bound).filter(|it| it.mean - 2.0 * it.stderr > kl).count() as u64;
    let mean = Estimate::of(all.iter().map(|it| bound(it).mean));
    let area = Estimate::of(all.iter().map(|it| it.told_apart.unwrap().mean));
    let (dim, scale) = (model.dim(), model.score_scale());
    println!("D = {dim}, score × {scale}: {mean} for {kl:.3}, too high in {too_high} of {seeds} seeds; AUC {area}");
    assert!(20 * too_high <= seeds && mean.mean < kl + 3.0 * mean.stderr);
    (mean, kl)
}

#[test]
fn an_exact_score_seldom_gets_a_positive_bound() {
    assert_is_a_bound(&spread(6, 1.0), Some(64), 128, 40);
    assert_is_a_bound(&spread(64, 1.0), Some(64), 64, 20);
}

#[test]
fn a_scaled_score_gets_most_of_its_kl_and_seldom_more() {
    for (model, samples) in [(spread(6, 0.9), 256), (spread(64, 0.98), 128)] {
        let (mean, kl) = assert_is_a_bound(&model, Some(64), samples, 20);
        assert!(mean.mean > 0.5 * kl);
    }
}

#[test]
#[ignore = "it takes minutes"]
fn the_bound_is_a_bound_at_the_defaults() {
    for scale in [1.0, 0.9] {
        assert_is_a_bound(&spread(6, scale), None, 1024, 40);
    }
    for scale in [1.0, 0.98] {
        assert_is_a_bound(&spread(64, scale), None, 256, 40);
    }
    for scale in [1.0, 0.995] {
        assert_is_a_bound(&image_spectrum(scale), None, 32, 40);
    }
}

#[test]
fn the_reverse_bound_lies_above_the_reverse_kl_and_vanishes_for_an_exact_score() {
    let exact = with_critic(&spread(6, 1.0), None, 0).bounds(512).unwrap();
    assert_covers(exact.kl_reverse_upper.unwrap(), 0.0, "an exact score");
    assert_covers(exact.told_apart.unwrap(), 0.5, "its AUC");

    // With the score scaled by s, the ODE's variance is v_T·(w₀/w_T)^s, and the SDE's follows from its entropy.
    let model = gaussian(0.0, &[1.0], 0.9);
    let bounds = with_critic(&model, None, 0).bounds(4096).unwrap();
    let (prior, least) = (10f64.exp(), (-10f64).exp());
    let of_ode = prior * ((1.0 + least) / (1.0 + prior)).powf(0.9);
    let of_sde = (-2.0 * bounds.exact.unwrap().log_p_sde - 1.0).exp() / std::f64::consts::TAU;
    let (reverse, bound) = (0.5 * (of_ode / of_sde - 1.0 - (of_ode / of_sde).ln()), bounds.kl_reverse_upper.unwrap());
    assert!(bound.mean + 3.0 * bound.stderr > reverse && bound.mean < 1.5 * reverse, "{bound} for {reverse}");
}

#[test]
fn the_critic_changes_no_other_value_and_at_most_doubles_the_calls() {
    for (model, steps) in [(spread(4, 0.9), None), (spread(64, 0.9), Some(128)), (spread(600, 0.9), None)] {
        let plain = Evaluator::new(&model, &[], Estimators::new(model.dim(), steps), 0).unwrap();
        let judged = with_critic(&model, steps, 0);
        let mut rows = judged.bounds_rows(&keys(16)).unwrap();
        assert!(rows.iter_mut().all(|row| row.critic.take().is_some()));
        assert_eq!(rows, plain.bounds_rows(&keys(16)).unwrap());
        assert!(judged.take_calls().network_calls <= 2 * plain.take_calls().network_calls);
    }
}
