//! Classifying and finding outliers, against closed forms.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::{Condition, Mixture, Noise, Predictor};
use scorebound_eval::{Classification, Classifier, Estimate, Estimators, Evaluator, Oddness, Reference};

const CLASSES: &str = include_str!("../../../../datasets/three-classes.toml");

fn draws(mixture: &Mixture, seed: u64, count: u64) -> Vec<(u64, Item)> {
    let item = |index| {
        let mut item = Item::new(format!("{index}"), mixture.draw(Noise::new(seed), index));
        item.label = mixture.label(Noise::new(seed), index).map(String::from);
        (index, item)
    };
    (0..count).map(item).collect()
}

fn evaluator(model: &Mixture, steps: usize) -> Evaluator<'_> {
    Evaluator::new(model, &[], Estimators::new(model.signature().dim(), Some(steps)), 0).unwrap()
}

#[test]
fn an_exact_score_classifies_by_bayes_rule() {
    let model: Mixture = CLASSES.parse().unwrap();
    let (items, evaluator, classifier) = (draws(&model, 1, 2000), evaluator(&model, 8), Classifier::new(2));
    let rows = evaluator.class_rows(&items, &Transform::Identity, &classifier).unwrap();
    let calls = evaluator.take_calls().network_calls;
    let (mut errors, mut bayes) = (Vec::new(), Vec::new());
    for ((_, item), row) in items.iter().zip(&rows) {
        let joint = |class: usize| {
            let own = model.closed_form(&Condition::Class(class as u32)).unwrap();
            [0.5, 0.3, 0.2][class] * (own.log_density(&item.values, 10.0) - model.log_density(&item.values, 10.0)).exp()
        };
        errors.extend((0..3).map(|class| (row.log_probabilities[class].exp() - joint(class)).abs()));
        bayes.push(f64::from((0..3).all(|class| joint(class) <= joint(row.label.unwrap() as usize))));
    }
    let (summary, bayes) = (Classification::of(&rows, vec![String::new(); 3]), Estimate::of(bayes));
    let (accuracy, error) = (summary.accuracy.unwrap(), Estimate::of(errors.iter().copied()).mean);
    println!("accuracy {accuracy}, Bayes' {bayes}; probabilities off by {error}; {} calls an item", calls / 2000);
    assert!((accuracy.mean - bayes.mean).abs() <= 0.004 && summary.calibration_error.unwrap() < 0.02);
    assert!(error < 0.005 && errors.iter().all(|error| *error < 0.15));
    assert!(calls < 2000 * 3 * 2 * 512 / 2, "classes that are out of doubt take no more calls");
    let alone = evaluator.with_batch_size(7).class_rows(&items[5..8], &Transform::Identity, &classifier).unwrap();
    assert_eq!(alone, rows[5..8]);
}

/// Two Gaussians of a quarter of the data's variance have four times its log-odds.
#[test]
fn calibration_finds_the_temperature_of_an_overconfident_model() {
    let of_variance = |variance: f64| {
        let component = |label: i32| format!("{{ label = {label}, mean = {label}, variance = {variance} }}");
        format!("kind = 'gaussian-mixture'\ncomponents = [{}, {}]", component(-1), component(1))
            .parse::<Mixture>()
            .unwrap()
    };
    let (model, truth) = (of_variance(0.25), of_variance(1.0));
    let (evaluator, plain) = (evaluator(&model, 8), Classifier::new(1));
    let fitted = evaluator.calibrate(&draws(&truth, 1, 512), &Transform::Identity, &plain).unwrap();
    let [before, after] = [plain, fitted].map(|classifier| {
        let rows = evaluator.class_rows(&draws(&truth, 2, 1000), &Transform::Identity, &classifier).unwrap();
        Classification::of(&rows, vec![String::new(); 2]).calibration_error.unwrap()
    });
    assert!(before > 0.09 && after < 0.04, "{before} {after} {fitted:?}");
}

#[test]
fn the_dimension_on_a_plane_is_that_of_the_plane() {
    let text =
        "kind = 'gaussian-mixture'\ncomponents = [{ mean = 0, variance = [1, 2, 1, 1e-12, 1e-12, 1e-12, 1e-12] }]";
    let model: Mixture = text.parse().unwrap();
    let profiles =
        evaluator(&model, 8).profiles(&draws(&model, 1, 8), &Transform::Identity, Oddness::Dimension).unwrap();
    let reference = Reference::fit(profiles.clone(), Oddness::Dimension).unwrap();
    assert!(profiles.into_iter().all(|profile| (reference.judge(profile).dimension - 3.0).abs() < 0.01));
}

#[test]
fn ordinary_items_have_uniform_p_values_and_others_small_ones() {
    let gaussian = |variance: f64| {
        format!("kind = 'gaussian-mixture'\ndim = 24\ncomponents = [{{ mean = 0, variance = {variance} }}]")
            .parse::<Mixture>()
            .unwrap()
    };
    let model = gaussian(1.0);
    let evaluator = evaluator(&model, 32);
    for score in [Oddness::Profile, Oddness::Likelihood] {
        let profiles = |of: &Mixture, seed, count| {
            evaluator.profiles(&draws(of, seed, count), &Transform::Identity, score).unwrap()
        };
        let reference = Reference::fit(profiles(&model, 1, 1200), score).unwrap();
        let share = |of: &Mixture, seed, level: f64| {
            Estimate::of(profiles(of, seed, 600).into_iter().map(|it| f64::from(reference.judge(it).p_value <= level)))
                .mean
        };
        // Seed 1 gives items of the reference itself.
        for (seed, level) in [(2, 0.05), (2, 0.5), (1, 0.05), (1, 0.5)] {
            let found = share(&model, seed, level);
            assert!((found - level).abs() < 3.0 * (level * (1.0 - level) / 300.0).sqrt(), "{score:?} {level} {found}");
        }
        assert!(share(&gaussian(4.0), 3, 0.05) > 0.95);
        // Items that are too simple are the likeliest of all.
        let simple = share(&gaussian(0.1), 3, 0.05);
        assert!(if score == Oddness::Profile { simple > 0.95 } else { simple == 0.0 }, "{score:?} {simple}");
    }
}
