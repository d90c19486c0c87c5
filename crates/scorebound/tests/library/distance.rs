//! The distance between two models, against closed forms for Gaussians.

use scorebound::data::Transform;
use scorebound::diffusion::Mixture;
use scorebound::eval::Samplers;
use scorebound::{Distance, Estimate, Finished, Model, ModelDistance, Progress};

fn gaussian(means: &[f64], variances: &[f64], range: [f64; 2]) -> Model {
    let component = format!("components = [{{ mean = {means:?}, variance = {variances:?} }}]");
    let text =
        format!("kind = 'gaussian-mixture'\nlambda_min = {:?}\nlambda_max = {:?}\n{component}", range[0], range[1]);
    Model::new("Gaussian", text.parse::<Mixture>().unwrap())
}

/// The same Gaussian, as a model of `(data − shift)/scale` with these columns.
fn standardised(means: &[f64], variances: &[f64], shift: &[f64], scale: &[f64], columns: &[&str]) -> Model {
    let means = Vec::from_iter((0..means.len()).map(|at| (means[at] - shift[at]) / scale[at]));
    let variances = Vec::from_iter(variances.iter().zip(scale).map(|(variance, scale)| variance / (scale * scale)));
    let columns = columns.iter().map(|&name| name.into()).collect();
    gaussian(&means, &variances, RANGE).with_transform(Transform::Standardize {
        mean: shift.into(),
        std: scale.into(),
        columns,
    })
}

const RANGE: [f64; 2] = [-16.0, 14.0];
const A: [[f64; 2]; 2] = [[0.3, -1.0], [0.25, 2.0]];
const B: [[f64; 2]; 2] = [[0.0, -1.0], [0.5, 1.0]];

/// The KL along each axis.
fn kl(a: [&[f64]; 2], b: [&[f64]; 2]) -> Vec<f64> {
    let axis =
        |at: usize| 0.5 * ((a[1][at] + (a[0][at] - b[0][at]).powi(2)) / b[1][at] - 1.0 - (a[1][at] / b[1][at]).ln());
    (0..a[0].len()).map(axis).collect()
}

fn truth() -> Vec<f64> {
    kl([&A[0], &A[1]], [&B[0], &B[1]])
}

fn run(job: Distance, a: &Model, b: &Model) -> Finished<ModelDistance> {
    job.run(a, b, &Progress::new()).unwrap()
}

#[track_caller]
fn assert_covers(estimate: Option<Estimate>, truth: f64) {
    let estimate = estimate.unwrap();
    assert!(
        (estimate.mean - truth).abs() < 4.0 * estimate.stderr && estimate.stderr < 0.2 * truth,
        "{estimate} is not {truth}"
    );
}

#[test]
fn both_distances_are_the_kl_of_exact_scores_and_so_are_their_parts() {
    let found = run(Distance::new(), &gaussian(&A[0], &A[1], RANGE), &gaussian(&B[0], &B[1], RANGE));
    [found.kl_paths, found.kl_ode].into_iter().for_each(|kl| assert_covers(kl, truth().iter().sum()));
    found.by_cell.iter().zip(truth()).for_each(|(cell, truth)| assert_covers(Some(*cell), truth));
    // The part up to any λ is the KL of the Gaussians with that noise.
    let (bands, noise) = (&found.by_lambda[..9], (-found.by_lambda[8].lambda_max).exp());
    let noisy: f64 = kl([&A[0], &A[1].map(|it| it + noise)], [&B[0], &B[1].map(|it| it + noise)]).iter().sum();
    assert!((bands.iter().map(|band| band.kl_paths.mean).sum::<f64>() / noisy - 1.0).abs() < 0.1);
    assert!(found.warnings().is_empty() && found.by_cell.len() == 2);
}

#[test]
fn many_dimensions_have_their_kl_too() {
    let (means, variances) = ([0.0; 768], Vec::from_iter((0..768).map(|at| 1e-3 * 1.01f64.powi(at))));
    let wider = Vec::from_iter(variances.iter().map(|variance| 1.5 * variance));
    let found = run(Distance::new(), &gaussian(&means, &variances, RANGE), &gaussian(&means, &wider, RANGE));
    let truth = kl([&means, &variances], [&means, &wider]).iter().sum();
    [found.kl_paths, found.kl_ode].into_iter().for_each(|kl| assert_covers(kl, truth));
}

#[test]
fn other_units_orders_and_ranges_are_brought_together() {
    let a = standardised(&A[0], &A[1], &[0.0; 2], &[1.0; 2], &["x", "y"]);
    let swapped = B.map(|[x, y]| [y, x]);
    let alike = run(Distance::new(), &a, &standardised(&swapped[0], &swapped[1], &[2.0, -1.0], &[3.0; 2], &["y", "x"]));
    [alike.kl_paths, alike.kl_ode].into_iter().for_each(|kl| assert_covers(kl, truth().iter().sum()));
    assert_covers(Some(alike.by_cell[0]), truth()[0]);
    assert!(alike.file().about.notes.iter().any(|note| note.contains("the part that they share")));

    let uneven = standardised(&B[0], &B[1], &[2.0, -1.0], &[3.0, 0.5], &["x", "y"]);
    let of_odes = run(Distance::new(), &a, &uneven);
    assert_covers(of_odes.kl_ode, truth().iter().sum());
    assert!(of_odes.kl_paths.is_none() && of_odes.to_string().contains("no bound for the SDEs"));

    let refusal = |job: Distance, b: &Model| job.run(&a, b, &Progress::new()).unwrap_err().to_string();
    for (job, b, cause) in [
        (Distance::new().only(Samplers::Paths), uneven, "different noise"),
        (Distance::new(), standardised(&B[0], &B[1], &[0.0; 2], &[1.0; 2], &["x", "z"]), "different columns"),
        (Distance::new(), gaussian(&B[0], &B[1], RANGE).with_transform(Transform::Levels { levels: 4 }), "units"),
        (Distance::new(), gaussian(&B[0], &B[1], [15.0, 20.0]), "share no range"),
        (Distance::new(), gaussian(&[0.0], &[1.0], RANGE), "one shape"),
    ] {
        assert!(refusal(job, &b).contains(cause), "{cause}");
    }
}
