//! The distances between sets of vectors, on Gaussians.

use scorebound_diffusion::Noise;
use scorebound_eval::{Estimate, Quality};

const DIM: usize = 4;

/// Vectors from N(shift·1, spread²·I).
fn drawn(seed: u64, count: usize, shift: f64, spread: f64) -> Vec<Vec<f64>> {
    let values = Noise::new(seed).normal("vectors", &[0], 0, count * DIM);
    values.chunks(DIM).map(|vector| vector.iter().map(|value| shift + spread * value).collect()).collect()
}

/// The mean over seeds, and the mean stated error as a multiple of the real one.
fn over_seeds(found: &[Estimate]) -> (Estimate, f64) {
    let mean = Estimate::of(found.iter().map(|it| it.mean));
    let stated = Estimate::of(found.iter().map(|it| it.stderr.powi(2))).mean.sqrt();
    (mean, stated / (mean.stderr * (found.len() as f64).sqrt()))
}

#[test]
fn the_kernel_distance_is_unbiased_and_the_errors_are_honest() {
    for spread in [1.0f64, 0.6] {
        let found =
            Vec::from_iter((0..300).map(|seed| {
                Quality::of(&drawn(2 * seed, 100, 0.0, spread), &drawn(2 * seed + 1, 150, 0.0, 1.0)).unwrap()
            }));
        // Of centred Gaussians only the kernel's square term tells: 3‖Σ₁ − Σ₂‖²/d².
        let truth = 3.0 * (spread.powi(2) - 1.0).powi(2) / DIM as f64;
        let (distance, ratio) = over_seeds(&Vec::from_iter(found.iter().map(|it| it.kernel_distance)));
        let (_, of_recall) = over_seeds(&Vec::from_iter(found.iter().map(|it| it.recall)));
        let covered =
            found.iter().filter(|it| (it.kernel_distance.mean - truth).abs() < 2.0 * it.kernel_distance.stderr).count();
        println!(
            "spread {spread}: {distance} for {truth}, errors × {ratio:.2} and {of_recall:.2}, {covered} of 300 covered"
        );
        assert!((distance.mean - truth).abs() < 3.0 * distance.stderr && covered >= 270);
        assert!((0.9..1.7).contains(&ratio) && (0.9..1.7).contains(&of_recall));
    }
}

#[test]
fn the_frechet_distance_is_exact_for_a_moved_and_scaled_set_even_of_few_vectors() {
    for (count, dim) in [(200, DIM), (10, 5 * DIM)] {
        let values = drawn(0, count * dim / DIM, 0.0, 1.0).concat();
        let set = Vec::from_iter(values.chunks(dim).map(<[f64]>::to_vec));
        let moved =
            Vec::from_iter(set.iter().map(|vector| Vec::from_iter(vector.iter().map(|value| 0.5 + 3.0 * value))));
        let columns = (0..dim).map(|at| Estimate::of(set.iter().map(|vector| vector[at])));
        let truth: f64 = columns.map(|it| (0.5 + 2.0 * it.mean).powi(2) + 4.0 * it.stderr.powi(2) * count as f64).sum();
        assert!((Quality::of(&moved, &set).unwrap().frechet_distance / truth - 1.0).abs() < 1e-10);
    }
}

#[test]
fn narrow_samples_are_precise_and_recall_little() {
    let found = Quality::of(&drawn(0, 300, 0.0, 0.2), &drawn(1, 300, 0.0, 1.0)).unwrap();
    assert!(found.precision.mean > 0.99 && found.recall.mean < 0.1, "{found:?}");
    let apart = Quality::of(&drawn(0, 300, 20.0, 1.0), &drawn(1, 300, 0.0, 1.0)).unwrap();
    assert_eq!([apart.precision.mean, apart.recall.mean], [0.0; 2]);
    assert!(apart.precision.stderr > 1.0 / 300.0);
    assert!(Quality::of(&drawn(0, 9, 0.0, 1.0), &drawn(1, 300, 0.0, 1.0)).is_err());
    assert!(Quality::of(&drawn(0, 20, f64::NAN, 1.0), &drawn(1, 300, 0.0, 1.0)).is_err());
}
