//! Solvers that move a batch of samples along λ and track their log-density.
//!
//! The state stays on the model's device. Each step leaves its change of the log-density there
//! too, and the changes are read once and summed in `f64`: totals reach 10⁴ nats, and the bounds
//! are differences of about ten.

mod adams_bashforth;
mod divergence;
mod dormand_prince;
mod euler;
mod second_order;
mod trajectory;

use std::f64::consts::TAU;

use burn::tensor::{Tensor, TensorData};
use serde::{Deserialize, Serialize};

use crate::{Noise, Process, ScoreModel, noise_variance, rows};
pub use dormand_prince::TooManyCalls;
pub use trajectory::Trajectory;

/// How the reverse SDE and the density along it, r₀ (eq. 7), are discretised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheme {
    /// An exponential multistep method whose bias falls with the square of the step.
    SecondOrder,
    /// Euler–Maruyama in `x`, as in the paper. Its bias grows like D times the step.
    Euler,
}

/// Some samples of one model. Each has a key, which addresses its random numbers.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    model: &'a dyn ScoreModel,
    process: Process,
    noise: Noise,
    keys: &'a [u64],
    probes: Option<usize>,
    /// How many steps of the underlying noise one step of a solver spans.
    stride: usize,
}

impl<'a> Batch<'a> {
    /// One sample for each key, with exact divergences.
    pub fn new(model: &'a dyn ScoreModel, noise: Noise, keys: &'a [u64]) -> Self {
        Self { model, process: model.process(), noise, keys, probes: None, stride: 1 }
    }

    /// Estimates divergences with this many of Hutchinson's probes. With `None` they are exact,
    /// which costs D input gradients unless the model has a formula.
    pub fn with_probes(self, probes: Option<usize>) -> Self {
        Self { probes, ..self }
    }

    /// A batch whose solvers, at half the steps, follow the Brownian path and use the probes that
    /// this one's do at the full number.
    pub fn coarsened(self) -> Self {
        Self { stride: 2 * self.stride, ..self }
    }

    /// The model.
    pub fn model(&self) -> &'a dyn ScoreModel {
        self.model
    }

    /// One number from [0, 1) for each sample.
    pub fn uniform(&self, purpose: &str) -> Vec<f64> {
        self.keys.iter().map(|&key| self.noise.uniform(purpose, key, 0)).collect()
    }

    /// Standard normal noise for each sample, on the model's device.
    pub fn normal(&self, purpose: &str, step: usize) -> Tensor<2> {
        self.upload(self.noise.normal(purpose, self.keys, step as u64, self.model.dim()))
    }

    /// Values, one sample after the other, as a tensor for the model.
    pub fn upload(&self, values: Vec<f64>) -> Tensor<2> {
        let dim = self.model.dim();
        let shape = [values.len() / dim, dim];
        Tensor::from_data(TensorData::new(values, shape), (&self.model.device(), self.model.dtype()))
    }

    /// Samples the reverse SDE in even steps of λ. The tracked density is r₀ (eq. 7).
    pub fn reverse_sde(&self, scheme: Scheme, steps: usize) -> Trajectory {
        let grid = self.process.grid(steps);
        match scheme {
            Scheme::SecondOrder => second_order::solve(self, self.prior(), &grid),
            Scheme::Euler => euler::solve(self, self.prior(), &grid),
        }
    }

    /// Samples the probability flow ODE in even steps of λ, with its log-density (eq. 6).
    pub fn reverse_ode(&self, steps: usize) -> Trajectory {
        adams_bashforth::solve(self, self.prior(), &self.process.grid(steps))
    }

    /// The ODE's log-likelihood (eq. 6) of points `x` at `λ_max`, in even steps of λ.
    pub fn ode_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Vec<f64> {
        let mut grid = self.process.grid(steps);
        grid.reverse();
        let start = Trajectory::start(self, self.process.lambda_max(), self.upload(self.to_u(points)), vec![0.0; points.len()]);
        let end = adams_bashforth::solve(self, start, &grid);
        let (u, changes) = (rows::read(end.u.clone()), end.last_in_u());
        u.chunks(self.model.dim()).zip(changes).map(|(u, change)| self.likelihood_from(u, change)).collect()
    }

    /// [`Self::ode_log_likelihood`] by Dormand and Prince's adaptive method. Each sample takes its
    /// own steps, and may use `most_calls` evaluations of the ODE.
    pub fn adaptive_ode_log_likelihood(&self, points: &[Vec<f64>], tolerance: f64, most_calls: usize) -> Result<Vec<f64>, TooManyCalls> {
        let ends = dormand_prince::solve(self, &self.to_u(points), tolerance, most_calls)?;
        Ok(ends.iter().map(|(u, change)| self.likelihood_from(u, *change)).collect())
    }

    fn to_u(self, points: &[Vec<f64>]) -> Vec<f64> {
        assert_eq!(points.len(), self.keys.len(), "there is one point for each key");
        let alpha = self.process.alpha(self.process.lambda_max());
        points.iter().flatten().map(|x| x / alpha).collect()
    }

    /// `log p(x)` at `λ_max`, from where its path ends and how `log p(u)` changed on the way.
    fn likelihood_from(&self, end: &[f64], change: f64) -> f64 {
        self.log_prior(end) - change - end.len() as f64 * self.process.log_alpha(self.process.lambda_max())
    }

    /// `log N(u; 0, v_T·I)`.
    fn log_prior(&self, u: &[f64]) -> f64 {
        let variance = noise_variance(self.process.lambda_min());
        -0.5 * u.iter().map(|u| u * u / variance + (TAU * variance).ln()).sum::<f64>()
    }

    fn prior(&self) -> Trajectory {
        let (lambda_min, dim) = (self.process.lambda_min(), self.model.dim());
        let mut u = self.noise.normal("prior", self.keys, 0, dim);
        u.iter_mut().for_each(|u| *u *= noise_variance(lambda_min).sqrt());
        let log_density = u.chunks(dim).map(|u| self.log_prior(u)).collect();
        Trajectory::start(self, lambda_min, self.upload(u), log_density)
    }

    /// The Brownian increment of a step, scaled to unit variance.
    fn increment(&self, step: usize) -> Tensor<2> {
        let parts = (0..self.stride).map(|part| self.normal("brownian", step * self.stride + part));
        parts.reduce(Tensor::add).expect("the stride is positive") / (self.stride as f64).sqrt()
    }

    fn predict_noise(&self, u: &Tensor<2>, log_snr: f64) -> Tensor<2> {
        self.model.predict_noise(u.clone(), &vec![log_snr; self.keys.len()])
    }
}
