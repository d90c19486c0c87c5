//! Gaussian mixtures: models, and data, whose density is known at every λ.

mod density;
mod file;

use burn::tensor::{DType, Device, Tensor};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::{Noise, Process, ScoreModel, noise_variance, rows};
pub use density::Derivatives;
use density::{Blurred, Local};
pub use file::MixtureError;

/// A mixture of Gaussians, parsed from TOML with [`str::parse`].
///
/// As a [`ScoreModel`] it gives the true score times `score_scale`, in `f64`: with a scale other
/// than 1 it is a model whose error is known.
#[derive(Clone, Debug)]
pub struct Mixture {
    components: Vec<Component>,
    process: Process,
    score_scale: f64,
    fingerprint: String,
}

#[derive(Clone, Debug, PartialEq)]
struct Component {
    weight: f64,
    mean: DVector<f64>,
    /// The variance along each principal axis.
    variances: DVector<f64>,
    /// The principal axes as columns, unless they are the coordinate axes.
    axes: Option<DMatrix<f64>>,
}

impl Component {
    fn onto_axes(&self, vector: DVector<f64>) -> DVector<f64> {
        self.axes.as_ref().map(|axes| axes.tr_mul(&vector)).unwrap_or(vector)
    }

    fn off_axes(&self, vector: DVector<f64>) -> DVector<f64> {
        self.axes.as_ref().map(|axes| axes * &vector).unwrap_or(vector)
    }
}

impl Mixture {
    /// The same mixture under another forward process.
    pub fn with_process(self, process: Process) -> Self {
        Self { process, ..self }
    }

    /// Whether the two have the same components.
    pub fn has_density_of(&self, other: &Self) -> bool {
        self.components == other.components
    }

    /// What multiplies the true score.
    pub fn score_scale(&self) -> f64 {
        self.score_scale
    }

    /// For a single Gaussian, `[mean, variance]` along each principal axis. Noise and prior are
    /// the same in all directions, so each axis is then a problem of its own.
    pub fn principal_axes(&self) -> Option<Vec<[f64; 2]>> {
        let [gaussian] = &self.components[..] else { return None };
        let means = gaussian.onto_axes(gaussian.mean.clone());
        Some(means.iter().zip(&gaussian.variances).map(|(&mean, &variance)| [mean, variance]).collect())
    }

    /// The true log-density of `x` at this λ, in nats.
    pub fn log_density(&self, x: &[f64], log_snr: f64) -> f64 {
        let u = DVector::from_column_slice(x) / self.process.alpha(log_snr);
        Blurred::new(self, log_snr).at(u.as_slice()).log_density - x.len() as f64 * self.process.log_alpha(log_snr)
    }

    /// What `read` makes of the true density around `u` at this λ, which may be ∞.
    pub fn around<T>(&self, u: &[f64], log_snr: f64, read: impl FnOnce(Derivatives) -> T) -> T {
        read(Derivatives(Blurred::new(self, log_snr).at(u)))
    }

    /// The mean of each component.
    pub fn means(&self) -> impl Iterator<Item = &[f64]> {
        self.components.iter().map(|component| component.mean.as_slice())
    }

    /// One clean draw.
    pub fn draw(&self, noise: Noise, sample: u64) -> Vec<f64> {
        let mut left = noise.uniform("choice", sample, 0);
        let chosen = self.components.iter().find(|component| {
            left -= component.weight;
            left < 0.0
        });
        let chosen = chosen.unwrap_or(&self.components[0]);
        let z = DVector::from_vec(noise.normal("draw", &[sample], 0, self.dim()));
        (chosen.off_axes(z.zip_map(&chosen.variances, |z, variance| z * variance.sqrt())) + &chosen.mean).data.into()
    }

    /// ε̂, and `width` more values for each row that `derivative` writes for the score. Both are
    /// scaled from the true score to ε̂.
    fn predict(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        width: usize,
        derivative: impl Fn(usize, &Local, &mut [f64]) + Sync,
    ) -> [Tensor<2>; 2] {
        let dim = self.dim();
        let mut noise = rows::read(u.clone());
        let mut extra = vec![0.0; log_snr.len() * width];
        let all = noise.par_chunks_mut(dim).zip(extra.par_chunks_mut(width)).zip(log_snr).enumerate();
        let all = all.with_min_len(4096 / (dim + 32) + 1);
        all.for_each_init(
            || None,
            |blurred: &mut Option<Blurred>, (row, ((u, extra), &log_snr))| {
                blurred.take_if(|blurred| blurred.log_snr != log_snr);
                let local = blurred.get_or_insert_with(|| Blurred::new(self, log_snr)).at(u);
                derivative(row, &local, extra);
                u.copy_from_slice(local.score.as_slice());
                let factor = -self.score_scale * noise_variance(log_snr).sqrt();
                u.iter_mut().chain(extra).for_each(|value| *value *= factor);
            },
        );
        [rows::like(&u, noise), rows::like(&u, extra)]
    }
}

impl ScoreModel for Mixture {
    fn shape(&self) -> Vec<usize> {
        vec![self.components[0].mean.len()]
    }

    fn process(&self) -> Process {
        self.process
    }

    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn device(&self) -> Device {
        Device::flex()
    }

    fn dtype(&self) -> DType {
        DType::F64
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        let [noise, _] = self.predict(u, log_snr, 1, |_, _, _| ());
        noise
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        let (directions, dim) = (rows::read(direction), self.dim());
        self.predict(u, log_snr, dim, |row, local, gradient| {
            let direction = DVector::from_column_slice(&directions[row * dim..][..dim]);
            gradient.copy_from_slice(local.hessian_times(&direction).as_slice());
        })
    }

    fn predict_noise_with_divergence(&self, u: Tensor<2>, log_snr: &[f64]) -> Option<[Tensor<2>; 2]> {
        Some(self.predict(u, log_snr, 1, |_, local, divergence| divergence[0] = local.laplacian()))
    }

    fn as_mixture(&self) -> Option<&Mixture> {
        Some(self)
    }
}
