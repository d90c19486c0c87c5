//! The kernel distance, as a U-statistic.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::products::by_column;
use super::tree::vector;
use crate::Estimate;

/// For each vector of `own`, the kernel's sum over `other`, but for itself if the sets are one.
fn sums(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Vec<f64> {
    if 2 * (own.nrows() + 1).pow(2) < other.ncols() { by_moments(own, other) } else { by_pairs(own, other) }
}

/// The kernel is `⟨x̃, ỹ⟩³` with `x̃ = (x/√d, 1)`, so its sum over a set needs only the set's third moments. For many
/// vectors of few features, that takes time in proportion to their number.
fn by_moments(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Vec<f64> {
    let (width, scale) = (own.nrows() + 1, (own.nrows() as f64).sqrt());
    let extended = |set, place| Vec::from_iter(vector(set, place).iter().map(|value| value / scale).chain([1.0]));
    let others = Vec::from_iter((0..other.ncols()).map(|place| extended(other, place)));
    let moments_of = |pair: usize| {
        let mut moments = vec![0.0; width];
        for y in &others {
            moments.iter_mut().zip(y).for_each(|(moment, third)| *moment += y[pair / width] * y[pair % width] * third);
        }
        moments
    };
    let moments: Vec<_> = (0..width * width).into_par_iter().map(moments_of).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let sum = |place: usize| {
        let x = extended(own, place);
        let terms =
            moments.iter().enumerate().map(|(pair, moments)| x[pair / width] * x[pair % width] * dot(moments, &x));
        terms.sum::<f64>() - if std::ptr::eq(own, other) { dot(&x, &x).powi(3) } else { 0.0 }
    };
    (0..own.ncols()).into_par_iter().map(sum).collect()
}

fn by_pairs(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Vec<f64> {
    let kernel = |product: &f64| (product / own.nrows() as f64 + 1.0).powi(3);
    let others = |at: usize, place: usize| !std::ptr::eq(own, other) || place != at;
    by_column(own, other, |at, products| {
        products.iter().enumerate().filter(|it| others(at, it.0)).map(|it| kernel(it.1)).sum()
    })
}

/// The error is the jackknife's over both sets. Where the distance is near 0 that is too large, by up to √2.
pub fn distance(samples: &DMatrix<f64>, reference: &DMatrix<f64>) -> Estimate {
    let side = |own: &DMatrix<f64>, other: &DMatrix<f64>| {
        let (within, between, [count, others]) =
            (sums(own, own), sums(own, other), [own, other].map(|set| set.ncols() as f64));
        let mean = (within.iter().sum::<f64>() / (count - 1.0) - between.iter().sum::<f64>() / others) / count;
        // Up to a constant, each vector's pseudo-value.
        let influence =
            within.iter().zip(&between).map(|(within, between)| 2.0 * (within / (count - 2.0) - between / others));
        (mean, Estimate::of(influence).stderr)
    };
    let (first, second) = (side(samples, reference), side(reference, samples));
    Estimate { mean: first.0 + second.0, stderr: first.1.hypot(second.1) }
}

#[test]
fn moments_give_the_sums_over_pairs() {
    let set = |seed| DMatrix::from_vec(3, 50, scorebound_diffusion::Noise::new(seed).normal("set", &[0], 0, 150));
    let (first, second) = (set(0), set(1).add_scalar(0.5));
    for other in [&first, &second] {
        assert!(by_moments(&first, other).iter().zip(by_pairs(&first, other)).all(|(a, b)| (a - b).abs() < 1e-9));
    }
}
