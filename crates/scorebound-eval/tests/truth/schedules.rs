//! The schedule bounds against closed forms, against each other, and against real sampler runs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use scorebound_data::{Item, Transform};
use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_diffusion::{Mixture, Noise, Predictor};
use scorebound_eval::{Estimate, Sampler, ScheduleBound, Target};

use crate::models::*;

/// Whether the target is heteroscedastic; a; and e1, e3, e1_exact, e3_exact, kl_exact and path_bound
/// at 500 steps, computed separately in NumPy.
const REFERENCE: [(bool, f64, [f64; 6]); 10] = [
    (false, -5.0, [2.8748e-06, 6.0, 2.4094e-06, 0.098237, 0.0012114, 0.049121]),
    (false, 0.0, [0.0012882, 6.0, 0.0010796, 0.051375, 0.00036002, 0.026767]),
    (false, 2.0, [0.029018, 6.0, 0.024324, 0.036385, 0.00027447, 0.042516]),
    (false, 5.0, [0.57722, 6.0, 0.48496, 0.031098, 0.0063191, 0.5005]),
    (false, 8.0, [2.2584, 6.0, 1.9112, 0.038883, 0.084109, 1.9306]),
    (true, -5.0, [1.0249e-05, 356.84, 2.4094e-06, 7.2328, 0.12935, 3.6164]),
    (true, 0.0, [0.0045924, 356.84, 0.0010797, 3.5049, 0.028994, 1.7535]),
    (true, 2.0, [0.10345, 356.84, 0.024331, 2.1832, 0.010892, 1.1159]),
    (true, 5.0, [2.0578, 356.84, 0.48796, 1.1833, 0.0041476, 1.0796]),
    (true, 8.0, [8.0513, 356.84, 1.9593, 0.98833, 0.0187, 2.4535]),
];

fn target(is_heteroscedastic: bool) -> Mixture {
    gaussian(1.0, &if is_heteroscedastic { [[1.0; 5].as_slice(), &[0.01; 45]].concat() } else { vec![0.5; 50] }, 1.0)
}

fn schedule(text: &str) -> Schedule {
    text.parse().unwrap()
}

fn bound(model: &dyn Predictor, data: &Mixture, schedule: &Schedule, steps: usize) -> ScheduleBound {
    evaluator(model, steps, 0).schedule_bound(schedule, Target::Mixture { data, samples: 4000 }).unwrap()
}

fn items(data: &Mixture, seed: u64, count: u64) -> Vec<Item> {
    (0..count).map(|key| Item::new(key.to_string(), data.draw(Noise::new(seed), key))).collect()
}

const KINDS: [&str; 6] = [
    "kind = 'exponential'\na = 2\nstationary_variance = 2.5\nhorizon = 1.5",
    "kind = 'cosine'\nstationary_variance = 0.7\nbeta_max = 40",
    "kind = 'constant'\nbeta = 2\nstationary_variance = 0.5\nhorizon = 2",
    "kind = 've'\nsigma_min = 0.1\nsigma_max = 20",
    "kind = 'table'\nbeta = [0.5, 1, 8, 20]",
    "kind = 'grid'\nlambda = [-6, -3, -1, 0, 1, 3, inf]",
];

#[test]
fn terms_match_the_reference() {
    for (is_heteroscedastic, a, truths) in REFERENCE {
        let model = target(is_heteroscedastic);
        let bound = bound(&model, &model, &schedule(&format!("kind = 'exponential'\na = {a:?}")), 500);
        for (value, truth) in [bound.e1, bound.e3, bound.e1_exact, bound.e3_exact, bound.kl_exact, bound.path_bound]
            .into_iter()
            .zip(truths)
        {
            assert_near(value.unwrap(), truth, 0.005 * truth, &format!("a = {a}"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn true_kl_is_below_the_path_bound_is_below_the_theorem(
        mean in -2.0..2.0,
        [first, second, correlation] in [-4.0..1.5f64, -4.0..1.5f64, -0.9..0.9f64],
        scale in prop_oneof![Just(1.0), 0.8..1.2],
        [a, variance, horizon] in [-4.0..6.0, 0.4..3.0, 0.5..2.0],
        steps in 5..300usize,
    ) {
        let (first, second, cross) = (first.exp(), second.exp(), correlation * (0.5 * (first + second)).exp());
        let model = mixture(&format!("score_scale = {scale:?}\ncomponents = [{{ mean = {mean:?}, covariance = [[{first:?}, {cross:?}], [{cross:?}, {second:?}]] }}]"));
        let schedule = schedule(&format!("kind = 'exponential'\na = {a:?}\nstationary_variance = {variance:?}\nhorizon = {horizon:?}"));
        let bound = bound(&model, &model, &schedule, steps);
        let [kl, path, theorem] = [bound.kl_exact, bound.path_bound, bound.theorem_bound].map(Option::unwrap);
        prop_assert!(0.0 <= kl && kl <= path * 1.001 && path <= theorem * 1.001, "{kl}, {path}, {theorem}");
    }
}

#[test]
fn monte_carlo_agrees_with_the_closed_forms() {
    // Two equal components are the same Gaussian, but have no closed form.
    let component = "{ mean = [1, -0.5], variance = [0.2, 1.5] }";
    let [one, two] = [component.into(), format!("{component}, {component}")]
        .map(|components| mixture(&format!("score_scale = 0.9\ncomponents = [{components}]")));
    for schedule in KINDS.map(schedule) {
        let (exact, drawn) = (bound(&one, &one, &schedule, 25), bound(&two, &two, &schedule, 25));
        let [exact_json, drawn_json] = [&exact, &drawn].map(|bound| serde_json::json!(bound));
        assert!(exact.stderr.is_empty() && drawn.stderr.len() >= 5 && drawn.kl_exact.is_none());
        for (name, stderr) in drawn.stderr.iter().filter(|(name, _)| *name != "total_variation") {
            let estimate = Estimate { mean: drawn_json[name].as_f64().unwrap(), stderr: stderr.unwrap() };
            assert_covers(estimate, exact_json[name].as_f64().unwrap(), &format!("{name} of {schedule}"));
        }
    }
}

/// The mean and variance of a sampler on `N(1, 0.3)`, from the paper's own equations in `x`, for
/// the linear β with σ² = 2 and T = 1.5.
fn law(integrator: Integrator, steps: u32) -> [f64; 2] {
    let (stationary, horizon) = (2.0, 1.5);
    let integral = |time: f64| 0.1 * time + 19.9 * time * time / (2.0 * horizon);
    let (length, mut mean, mut variance) = (horizon / f64::from(steps), 0.0, stationary);
    for time in (1..=steps).rev().map(|step| f64::from(step) * length) {
        let alpha = (-integral(time) / (2.0 * stationary)).exp();
        let spread = alpha * alpha * 0.3 + stationary * (1.0 - alpha * alpha);
        let (kept, gain, added) = if integrator == Integrator::Exponential {
            let kept = ((integral(time - length) - integral(time)) / (2.0 * stationary)).exp();
            (kept, 2.0 * stationary * (1.0 - kept), stationary * (1.0 - kept * kept))
        } else {
            let step = (0.1 + 19.9 * time / horizon) * length;
            (1.0 - step / (2.0 * stationary), step, step)
        };
        let factor = kept + gain * (1.0 / stationary - 1.0 / spread);
        (mean, variance) = (factor * mean + gain * alpha / spread, factor * factor * variance + added);
    }
    [mean, variance]
}

#[test]
fn sampler_runs_have_the_closed_form_law() {
    let (model, schedule) =
        (gaussian(1.0, &[0.3], 1.0), schedule("kind = 'linear'\nstationary_variance = 2\nhorizon = 1.5"));
    for integrator in [Integrator::Exponential, Integrator::EulerMaruyama] {
        let [mean, variance] = law(integrator, 9);
        let rows = evaluator(&model, 9, 0)
            .sample(&Sampler::Scheduled { integrator, schedule: schedule.clone() }, &keys(40_000))
            .unwrap();
        assert_covers(Estimate::of(rows.iter().map(|row| row.x[0])), mean, "mean");
        assert_covers(Estimate::of(rows.iter().map(|row| (row.x[0] - mean).powi(2))), variance, "variance");
        assert!((variance - 0.3).abs() > 0.03, "nine steps are far from the data");
    }
    let [mean, variance] = law(Integrator::Exponential, 9);
    let kl = 0.5 * ((0.3 + (mean - 1.0).powi(2)) / variance - 1.0 - (0.3 / variance).ln());
    assert_near(bound(&model, &model, &schedule, 9).kl_exact.unwrap(), kl, 1e-12, "KL");
}

#[test]
fn the_density_of_a_scheduled_sampler_tends_to_the_true_one_from_above() {
    let model = plane();
    let excess = |steps| {
        let rows = evaluator(&model, steps, 0).sample(
            &Sampler::Scheduled { integrator: Integrator::Exponential, schedule: schedule("kind = 'linear'") },
            &keys(1000),
        );
        Estimate::of(rows.unwrap().iter().map(|row| row.log_density - row.log_p_true.unwrap()))
    };
    let (coarse, fine) = (excess(20), excess(2000));
    assert!(coarse.mean > 4.0 * coarse.stderr && fine.stderr < 0.2 * coarse.stderr, "{coarse} and {fine}");
    assert_covers(fine, 0.0, "excess");
}

#[test]
fn the_chains_elbo_lies_between_the_kl_and_the_path_bound() {
    let model = gaussian(1.0, &[0.1, 0.5, 2.0], 0.9);
    let items = items(&model, 0, 20_000);
    let log_density = Estimate::of(items.iter().map(|item| model.log_density(&item.values, f64::INFINITY))).mean;
    for (schedule, steps) in KINDS.map(schedule).iter().zip([20, 200, 50, 20, 200, 6]) {
        let elbo = evaluator(&model, steps, 0)
            .schedule_bound(schedule, Target::Items { items: &items, transform: &Transform::Identity })
            .unwrap()
            .elbo
            .unwrap();
        let (gap, exact) = (log_density - elbo.mean, bound(&model, &model, schedule, steps));
        let (kl, path) = (exact.kl_exact.unwrap(), exact.path_bound.unwrap());
        assert!(kl < gap && gap < path + 4.0 * elbo.stderr, "{schedule}: {kl}, {gap}, {path}");
        if steps == 200 {
            assert_near(gap, path, 0.1 * path + 4.0 * elbo.stderr, "many steps");
        }
    }
}

#[test]
fn tuning_cuts_the_true_kl_fivefold_and_the_free_grid_does_no_worse() {
    let model = target(true);
    let data = Target::Mixture { data: &model, samples: 1 };
    let tuning = evaluator(&model, 500, 0).tune_schedule(&schedule("kind = 'linear'"), data, data).unwrap();
    assert_near(tuning.a, 3.6, 0.11, "a");
    let [linear, _, tuned, free] = [0, 1, 2, 3].map(|which| tuning.comparison[which].bound.clone());
    println!("{:?}", [&linear, &tuned, &free].map(|bound| (bound.kl_exact, bound.path_bound)));
    assert!(linear.kl_exact.unwrap() >= 5.0 * tuned.kl_exact.unwrap());
    assert!(free.kl_exact <= tuned.kl_exact && free.path_bound <= tuned.path_bound);
    // The file that is written gives the same numbers.
    assert_eq!(bound(&model, &model, &schedule(&tuning.schedules[3].to_string()), 500), free);
}

#[test]
fn tuning_on_data_alone_lowers_the_true_kl() {
    let model = gaussian(0.5, &[0.003, 0.01, 0.05, 1.0], 1.0);
    let (network, [searched, held_out]) = (Opaque(model.clone()), [0, 1].map(|seed| items(&model, seed, 500)));
    let [searched, held_out] =
        [&searched, &held_out].map(|items| Target::Items { items, transform: &Transform::Identity });
    let tuning = evaluator(&network, 20, 0).tune_schedule(&schedule("kind = 'linear'"), searched, held_out).unwrap();
    let gains: Vec<Estimate> = tuning.comparison.iter().map(|schedule| schedule.gain).collect();
    assert!(gains[2].mean > 4.0 * gains[2].stderr && gains[3].mean > gains[2].mean, "{gains:?}");
    let kl = |which: usize| bound(&model, &model, &tuning.schedules[which], 20).kl_exact.unwrap();
    assert!(kl(2) < kl(0) && kl(3) < kl(2), "{}, {}, {}", kl(0), kl(2), kl(3));
    // The search's table prices a schedule as a direct estimate on the same items does.
    let direct = evaluator(&network, 20, 0).schedule_bound(&tuning.schedules[2], searched).unwrap().elbo.unwrap();
    let tabled = tuning.candidates.iter().find(|candidate| candidate.a == tuning.a).unwrap().bound.elbo.unwrap();
    assert_covers(tabled, direct.mean, "ELBO from the table");
}

#[test]
fn from_few_samples_a_free_grid_of_many_steps_still_lowers_the_path_bound() {
    let data = target(false);
    let (network, samples) = (Opaque(data.clone()), Target::Mixture { data: &data, samples: 32 });
    let tuning = evaluator(&network, 200, 0).tune_schedule(&schedule("kind = 'linear'"), samples, samples).unwrap();
    let [tuned, free] = [2, 3].map(|which| bound(&data, &data, &tuning.schedules[which], 200).path_bound.unwrap());
    assert!(free < tuned, "{free} and {tuned}");
}

#[test]
fn each_curves_integral_is_that_of_its_beta() {
    for schedule in KINDS.map(schedule) {
        let grid = schedule.grid(60_000, None).unwrap();
        let lengths = grid.steps(Integrator::Exponential).zip(grid.steps(Integrator::EulerMaruyama));
        for (exact, frozen) in lengths.step_by(997) {
            assert_near(frozen.variance / exact.variance, 1.0, 5e-3, &schedule.to_string());
        }
    }
    let ends = |a: i32| schedule(&format!("kind = 'exponential'\na = {a}")).ends().unwrap()[1];
    assert_near(ends(0), -10.05, 1e-3, "linear");
    assert_near(ends(-5), -16.2, 0.05, "a = −5");
}

#[test]
fn unusable_schedules_are_refused() {
    let texts = [
        ("kind = 'table'\nbeta = [1, 0, 2]", "positive"),
        ("kind = 'constant'\nbeta = -1", "positive"),
        ("kind = 'linear'\nhorizon = nan", "horizon"),
        ("kind = 'linear'\nbeta_mx = 3", "beta_mx"),
        ("kind = 'grid'\nlambda = [1, 0]", "above"),
        ("kind = 'grid'\nlambda = [-inf, 0]", "at most"),
        ("kind = 'linear'\nformat_version = 2", "upgrade"),
    ];
    for (text, cause) in texts {
        assert!(text.parse::<Schedule>().unwrap_err().to_string().contains(cause), "{text}");
    }
    let (model, falling) = (two_peaks(), schedule("kind = 'table'\nbeta = [9, 5]"));
    assert!(
        evaluator(&model, 9, 0)
            .schedule_bound(&falling, Target::Mixture { data: &model, samples: 2 })
            .unwrap_err()
            .to_string()
            .contains("H1")
    );
    assert!(
        evaluator(&model, 9, 0)
            .sample(&Sampler::Scheduled { integrator: Integrator::Exponential, schedule: falling }, &[0])
            .is_ok()
    );
}
