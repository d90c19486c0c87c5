//! The Gaussian that a network for tables starts from.
//!
//! With its covariance `C`, and `S = (C + v)^(−½)` at noise variance `v`, the prediction at the centred `u` is
//!
//! ```text
//! ε̂ = √v·S²·u + √C·S·F(4·S·u, λ)
//! ```
//!
//! The roots are the symmetric ones, so F sees something near the table's own columns. Their structure is learnt
//! faster than that of the principal axes.
//!
//! With `F = 0` that is the Gaussian's own. `F` is bounded, so the tails stay Gaussian.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use nalgebra::{DMatrix, DVector};
use scorebound_backend::ops;
use scorebound_diffusion::{noise_variance, rows};

use crate::ModelError;
use crate::weights::{Source, Start};

/// With more columns the covariance is diagonal.
const MOST_ROTATED: usize = 1024;
/// F's target is nearly zero at most λ. With inputs of unit size it learns to ignore them, and misses fine structure.
const GAIN: f64 = 4.0;
const FOLDS: usize = 5;
/// The least variance, as a share of the mean one. Collinear columns have none of their own.
const FLOOR: f64 = 1e-8;

/// A Gaussian fitted to rows.
pub struct Fit {
    mean: DVector<f64>,
    /// One in each column.
    axes: Option<DMatrix<f64>>,
    variances: DVector<f64>,
}

impl Fit {
    /// The covariance is shrunk towards a multiple of the identity and scaled, by the amounts that
    /// give rows that are left out in turn the highest likelihood.
    pub fn to(rows: &[Vec<f64>]) -> Self {
        let folds: Vec<(Self, DVector<f64>)> = (0..FOLDS)
            .filter(|_| rows.len() >= FOLDS)
            .map(|fold| {
                let part = |is_left_out: bool| {
                    matrix(
                        rows.iter().enumerate().filter(|(at, _)| (at % FOLDS == fold) == is_left_out).map(|row| row.1),
                    )
                };
                let fit = Self::plain(part(false));
                let spread = fit.spread(part(true));
                (fit, spread)
            })
            .collect();
        let cost = |&(shrinkage, scale): &(f64, f64)| -> f64 {
            let of_fold = |(fit, spread): &(Self, DVector<f64>)| {
                fit.shrunk(shrinkage, scale).zip_map(spread, |variance, spread| variance.ln() + spread / variance).sum()
            };
            folds.iter().map(of_fold).sum()
        };
        let shrinkages = (0..=32).map(|step| 10f64.powf(-f64::from(step) / 4.0));
        let candidates = shrinkages.flat_map(|shrinkage| (0..16).map(move |step| (shrinkage, 1.03f64.powi(step))));
        let (shrinkage, scale) = candidates.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there are candidates");
        let fit = Self::plain(matrix(rows.iter()));
        Self { variances: fit.shrunk(shrinkage, scale), ..fit }
    }

    /// `points` has one in each column.
    fn plain(points: DMatrix<f64>) -> Self {
        let mut fit = Self { mean: points.column_mean(), axes: None, variances: DVector::zeros(0) };
        if points.nrows() <= MOST_ROTATED {
            let centred = fit.centred(points.clone());
            fit.axes = Some((&centred * centred.transpose()).symmetric_eigen().eigenvectors);
        }
        Self { variances: fit.spread(points), ..fit }
    }

    fn centred(&self, mut points: DMatrix<f64>) -> DMatrix<f64> {
        points.column_iter_mut().for_each(|mut point| point -= &self.mean);
        points
    }

    /// The mean square of the points along each axis.
    fn spread(&self, points: DMatrix<f64>) -> DVector<f64> {
        let along = self.axes.iter().fold(self.centred(points), |centred, axes| axes.transpose() * centred);
        along.map(|value| value * value).column_mean()
    }

    fn shrunk(&self, shrinkage: f64, scale: f64) -> DVector<f64> {
        let mean = self.variances.mean().max(FLOOR);
        self.variances.map(|variance| scale * ((1.0 - shrinkage) * variance + shrinkage.max(FLOOR) * mean))
    }
}

fn matrix<'a>(rows: impl Iterator<Item = &'a Vec<f64>>) -> DMatrix<f64> {
    DMatrix::from_columns(&rows.map(|row| DVector::from_column_slice(row)).collect::<Vec<_>>())
}

/// Its parameters get no gradient, so training leaves them as they are.
#[derive(Module, Debug)]
pub struct Gaussian {
    mean: Param<Tensor<1>>,
    axes: Option<Param<Tensor<2>>>,
    variances: Param<Tensor<1>>,
}

impl Gaussian {
    /// Fresh weights are those of `fit`, or of the standard normal.
    pub fn new(source: &mut Source, dim: usize, fit: Option<&Fit>) -> Result<Self, ModelError> {
        let identity = (dim <= MOST_ROTATED).then(|| DMatrix::identity(dim, dim));
        let standard = Fit { mean: DVector::zeros(dim), axes: identity, variances: DVector::repeat(dim, 1.0) };
        let Fit { mean, axes, variances } = fit.unwrap_or(&standard);
        let axes = axes.as_ref().map(|axes| source.take("gaussian.axes".into(), [dim; 2], Start::At(axes.as_slice())));
        Ok(Self {
            axes: axes.transpose()?,
            mean: source.take("gaussian.mean".into(), [dim], Start::At(mean.as_slice()))?,
            variances: source.take("gaussian.variances".into(), [dim], Start::At(variances.as_slice()))?,
        })
    }

    /// ε̂ with `correction` as F.
    ///
    /// # Shapes
    ///
    /// - u and result: `[batch, D]`
    /// - log_snr: one for all rows, or one for each
    /// - are_whole: `[batch, 1]`. A row that has 0 here lacks some values, and starts from the standard normal instead.
    pub fn predict_noise(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        are_whole: Option<Tensor<2>>,
        correction: impl FnOnce(Tensor<2>) -> Tensor<2>,
    ) -> Tensor<2> {
        let mean = self.mean.val().without_autodiff();
        let (axes, zeros, [variances, noise]) = (self.axes(), mean.zeros_like(), self.variances(log_snr));
        let rotated = |points: Tensor<2>, axes: Tensor<2>| ops::linear(points, axes, zeros.clone(), None);
        let scale = (variances.clone() + noise.clone()).sqrt().recip();

        let to_axes = |points| axes.clone().into_iter().fold(points, rotated);
        let to_columns = |points| axes.clone().map(Tensor::transpose).into_iter().fold(points, rotated);
        let whitened = to_axes(u.clone() - mean.unsqueeze()) * scale.clone();
        let plain_scale = (noise.clone() + 1.0).sqrt().recip();
        let plain = are_whole.map(|are_whole| (u * plain_scale.clone(), are_whole));
        let either = |whole: Tensor<2>, of_plain: &dyn Fn(Tensor<2>) -> Tensor<2>| match plain.clone() {
            Some((plain, are_whole)) => whole * are_whole.clone() + of_plain(plain) * (1.0 - are_whole),
            None => whole,
        };
        let (correction, deviation) =
            (correction(either(to_columns(whitened.clone() * GAIN), &|plain| plain * GAIN)), noise.sqrt());
        let whole = to_columns((whitened * deviation.clone() + to_axes(correction.clone()) * variances.sqrt()) * scale);
        either(whole, &|plain| (plain * deviation.clone() + correction.clone()) * plain_scale.clone())
    }

    /// The divergence of ε̂ as `[batch, 1]`, from the `diagonal` of F's Jacobian along the [axes](Self::axes).
    pub fn divergence(&self, diagonal: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        let [variances, noise] = self.variances(log_snr);
        ((diagonal * (variances.clone().sqrt() * GAIN) + noise.clone().sqrt()) / (variances + noise)).sum_dim(1)
    }

    /// One in each column, unless they are the coordinates.
    pub fn axes(&self) -> Option<Tensor<2>> {
        self.axes.as_ref().map(|axes| axes.val().without_autodiff())
    }

    /// Those along the axes as a row, and those of the noise as a column.
    fn variances(&self, log_snr: &[f64]) -> [Tensor<2>; 2] {
        let variances = self.variances.val().without_autodiff().unsqueeze();
        let noise = rows::like(&variances, log_snr.iter().map(|&log_snr| noise_variance(log_snr)).collect());
        [variances, noise.transpose()]
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use scorebound_diffusion::{Dropout, Noise, Prediction, Process};

    use super::*;
    use crate::{Architecture, Blueprint, MlpConfig};

    /// Rows of `(a, 2a + b/10, 5 + c)` for standard normals a, b and c.
    fn correlated(count: u64) -> Vec<Vec<f64>> {
        let normals = Noise::new(0).normal("rows", &Vec::from_iter(0..count), 0, 3);
        normals.chunks(3).map(|z| vec![z[0], 2.0 * z[0] + 0.1 * z[1], 5.0 + z[2]]).collect()
    }

    #[test]
    fn an_untrained_network_is_the_gaussian_of_its_rows() {
        let mut config = MlpConfig::new(16, 1);
        config.gaussian = true;
        let blueprint = Blueprint::new(vec![3], Architecture::Mlp(config), Prediction::Velocity, Process::default());
        let network = blueprint.init_for(&correlated(40_000), 0, &Device::flex()).unwrap();
        let covariance = DMatrix::from_row_slice(3, 3, &[1.0, 2.0, 0.0, 2.0, 4.01, 0.0, 0.0, 0.0, 1.0]);
        let (offset, log_snr) = (DVector::from_column_slice(&[1.0, 1.0, -2.0]), [-3.0, 1.0, 9.0]);
        let u = ops::upload([1.0, 1.0, 3.0].repeat(3), [3, 3], &Device::flex());
        let predicted = rows::read(network.predict_noise(u, &log_snr, &mut Dropout::off()));
        for (predicted, log_snr) in predicted.chunks(3).zip(log_snr) {
            let variance = noise_variance(log_snr);
            let precision = (&covariance + DMatrix::identity(3, 3) * variance).try_inverse().unwrap();
            let expected = precision * &offset * variance.sqrt();
            let error = (DVector::from_column_slice(predicted) - &expected).norm();
            assert!(error < 0.03 * expected.norm(), "{predicted:?} {expected}");
        }
    }

    #[test]
    fn few_rows_are_shrunk_and_collinear_ones_floored() {
        let normals = Noise::new(1).normal("rows", &Vec::from_iter(0..10), 0, 20);
        let few = Fit::to(&normals.chunks(20).map(<[f64]>::to_vec).collect::<Vec<_>>());
        assert!(few.variances.min() > 0.5 && few.variances.max() < 3.0, "{}", few.variances);
        let twins = Fit::to(&correlated(200).iter().map(|row| vec![row[0]; 2]).collect::<Vec<_>>());
        assert!((1e-9..1e-6).contains(&twins.variances.min()), "{}", twins.variances);
    }
}
