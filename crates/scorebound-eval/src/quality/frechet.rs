//! The Fréchet distance between Gaussians.

use nalgebra::DMatrix;

/// `‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½)`, for sets of one vector in each column.
///
/// With `Σ = RᵀR`, the root's trace is the sum of the singular values of `R₁R₂ᵀ`. So no root of a matrix is taken, which
/// for a set of fewer vectors than features would be singular.
pub fn distance(samples: &DMatrix<f64>, reference: &DMatrix<f64>) -> f64 {
    let [first, second] = [samples, reference].map(|set| {
        let (mean, mut centred) = (set.column_mean(), set.clone());
        centred.column_iter_mut().for_each(|mut vector| vector -= &mean);
        (mean, centred.transpose().qr().r() / (set.ncols() as f64 - 1.0).sqrt())
    });
    let root = (&first.1 * second.1.transpose()).singular_values().sum();
    ((first.0 - second.0).norm_squared() + first.1.norm_squared() + second.1.norm_squared() - 2.0 * root).max(0.0)
}
