//! The ODE above the dimensions of the exact divergence: its bias, its probes, and which items take more.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::{Mixture, Noise};
use scorebound_eval::{Estimate, Estimators, Evaluator, LikelihoodRow, Only, Scoring, Status};

use crate::models::*;

fn draws(model: &Mixture, count: u64) -> Vec<(u64, Item)> {
    (0..count).map(|at| (at, Item::new(at.to_string(), model.draw(Noise::new(1), at)))).collect()
}

fn ode_rows(evaluator: &Evaluator, items: &[(u64, Item)]) -> Vec<LikelihoodRow> {
    let mut scoring = Scoring::new(&Transform::Identity);
    scoring.only = Some(Only::Ode);
    evaluator.likelihood_rows(items, &Transform::Identity, &scoring).unwrap()
}

fn miss(row: &LikelihoodRow) -> f64 {
    row.log_p_ode.mean - row.log_p_true.unwrap()
}

/// A Gaussian in which each value is correlated with its neighbours, so that probes are noisy.
fn correlated(dim: i32) -> Mixture {
    let covariance = Vec::from_iter((0..dim).map(|i| Vec::from_iter((0..dim).map(|j| 0.8f64.powi((i - j).abs())))));
    mixture(&format!("lambda_min = -20\ncomponents = [{{ mean = 0, covariance = {covariance:?} }}]"))
}

#[test]
fn an_image_like_gaussian_has_little_bias_in_about_64_calls() {
    let model = image_spectrum(1.0);
    let evaluator = Evaluator::new(&model, &[], Estimators::new(3072, None), 0).unwrap();
    let rows = ode_rows(&evaluator, &draws(&model, 16));
    let bias = Estimate::of(rows.iter().map(miss));
    println!("a bias of {bias} nats");
    assert_near(bias.mean, 0.0, 0.2, "the bias");
    assert!(rows.iter().all(|row| miss(row).abs() <= row.log_p_ode_error.unwrap()));
    assert!(evaluator.take_calls().network_calls <= 16 * 71);
}

#[test]
fn the_error_holds_the_noise_of_probes_and_is_not_far_wider() {
    let model = correlated(80);
    let rows = ode_rows(&Evaluator::new(&model, &[], Estimators::new(80, None), 0).unwrap(), &draws(&model, 200));
    let covered = rows.iter().filter(|row| miss(row).abs() <= row.log_p_ode_error.unwrap()).count();
    let (noise, stated) = (rms(rows.iter().map(miss)), rms(rows.iter().map(|row| row.log_p_ode_error.unwrap())));
    assert!(covered >= 190 && noise > 0.3 && stated < 3.5 * noise, "{covered} {noise} {stated}");
}

#[test]
fn a_given_accuracy_holds_for_the_probes_too() {
    let model = correlated(80);
    for accuracy in [2.0, 0.01] {
        let estimators = Estimators::new(80, None).with_accuracy(80, Some(accuracy), None);
        for row in ode_rows(&Evaluator::new(&model, &[], estimators, 0).unwrap(), &draws(&model, 4)) {
            assert!(row.log_p_ode_error.unwrap() <= accuracy && miss(&row).abs() <= accuracy, "{row:?}");
        }
    }
}

#[test]
fn only_the_item_that_needs_more_steps_takes_them() {
    let model = mixture("dim = 100\nlambda_min = -20\ncomponents = [{ mean = 0, variance = 0.01 }]");
    let evaluator = Evaluator::new(&model, &[], Estimators::new(100, None), 0).unwrap();
    let items = [draws(&model, 1).remove(0), (1, Item::new("far".into(), vec![5.0; 100]))];
    let alone = items.each_ref().map(|item| (ode_rows(&evaluator, std::slice::from_ref(item)), evaluator.take_calls()));
    assert!(alone[1].1.network_calls > 2 * alone[0].1.network_calls, "{alone:?}");
    let both = ode_rows(&evaluator, &items);
    assert_eq!(evaluator.take_calls(), alone[0].1 + alone[1].1);
    for (row, (alone, _)) in both.iter().zip(&alone) {
        assert_near(row.log_p_ode.mean, alone[0].log_p_ode.mean, 1e-9, "in a batch");
    }
    assert_eq!(both[0].solve.unwrap().status, Some(Status::Ok));
}
