//! The kernel distance, as a U-statistic.

use nalgebra::DMatrix;

use super::products::by_column;
use crate::Estimate;

/// For each vector of `own`, the kernel's sum over `other`, but for itself if the sets are one.
fn sums(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Vec<f64> {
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
