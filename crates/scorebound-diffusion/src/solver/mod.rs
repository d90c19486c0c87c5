//! Solvers that move a batch of samples along λ and track their log-density.
//!
//! The state stays on the model's device. Each step leaves its change of the log-density there
//! too, and the changes are read once and summed in `f64`: totals reach 10⁴ nats, and the bounds
//! are differences of about ten.

mod adams_bashforth;
mod chain;
mod divergence;
mod dormand_prince;
mod draws;
mod dynamics;
mod euler;
mod forward;
mod martingale;
mod second_order;
mod trajectory;

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::schedule::{Grid, Integrator};
use crate::{Noise, Process, ScoreModel, log_normal, noise_variance, rows};
pub use dormand_prince::TooManyCalls;
pub use dynamics::Dynamics;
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

    /// The same samples with noise that is independent of this batch's and of any other `index`.
    pub fn forked(self, index: u64) -> Self {
        Self { noise: self.noise.fork(index), ..self }
    }

    /// The model.
    pub fn model(&self) -> &'a dyn ScoreModel {
        self.model
    }

    /// Values, one sample after the other, as a tensor for the model.
    pub fn upload(&self, values: Vec<f64>) -> Tensor<2> {
        let dim = self.model.dim();
        let shape = [values.len() / dim, dim];
        rows::upload(values, shape, &self.model.device(), self.model.dtype())
    }

    /// Samples from the prior, with their density.
    pub fn prior(&self) -> Trajectory {
        self.gaussian(self.process.lambda_min(), noise_variance(self.process.lambda_min()))
    }

    /// Samples the reverse SDE in even steps of λ. The tracked density is r₀ (eq. 7).
    pub fn reverse_sde(&self, scheme: Scheme, steps: usize) -> Trajectory {
        self.advance(self.prior(), Dynamics::Sde(scheme), self.process.lambda_max(), steps)
    }

    /// Samples with one of Strasman et al.'s samplers, on a schedule's grid.
    pub fn scheduled(&self, grid: &Grid, integrator: Integrator) -> Trajectory {
        chain::solve(self, grid, integrator)
    }

    /// Points `x` at `λ_max` with noise added down to this λ, and the ODE's log-density there.
    pub fn noised(&self, points: &[Vec<f64>], log_snr: f64, steps: usize) -> Trajectory {
        let spread = (noise_variance(log_snr) - noise_variance(self.process.lambda_max())).sqrt();
        let u = self.upload(self.to_u(points)) + self.normal("noised", 0) * spread;
        Trajectory::start(self, log_snr, u.clone(), self.ode_log_density(u, log_snr, steps))
    }

    /// The ODE's log-density of `u` at any λ, in the steps that divide the whole range into `steps`.
    pub fn ode_log_density(&self, u: Tensor<2>, log_snr: f64, steps: usize) -> Vec<f64> {
        let [lambda_min, lambda_max] = [self.process.lambda_min(), self.process.lambda_max()];
        let steps = (steps as f64 * (log_snr - lambda_min) / (lambda_max - lambda_min)).ceil().max(1.0);
        let grid: Vec<f64> =
            (0..=steps as u32).map(|step| log_snr + (lambda_min - log_snr) * f64::from(step) / steps).collect();
        self.traced_back(u, &grid, |start| adams_bashforth::solve(self, start, &grid, 0.0))
    }

    /// The ODE's log-likelihood (eq. 6) of points `x` at `λ_max`, in even steps of λ.
    pub fn ode_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Vec<f64> {
        self.likelihood_by(points, steps, |start, grid| adams_bashforth::solve(self, start, grid, 0.0))
    }

    /// `log p_T(x_T) − ω_T` (eq. 11) along one forward path from each point. Its mean is the ELBO, and
    /// for an exact score it is the log-density on every path.
    pub fn forward_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Vec<f64> {
        self.likelihood_by(points, steps, |start, grid| forward::solve(self, start, grid))
    }

    /// [`Self::ode_log_likelihood`] by Dormand and Prince's adaptive method. Each sample takes its
    /// own steps, and may use `most_calls` evaluations of the ODE.
    pub fn adaptive_ode_log_likelihood(
        &self,
        points: &[Vec<f64>],
        tolerance: f64,
        most_calls: usize,
    ) -> Result<Vec<f64>, TooManyCalls> {
        let ends = dormand_prince::solve(self, &self.to_u(points), tolerance, most_calls)?;
        Ok(ends.iter().map(|(u, change)| self.in_x(self.log_prior(u) - change)).collect())
    }

    fn to_u(self, points: &[Vec<f64>]) -> Vec<f64> {
        assert_eq!(points.len(), self.keys.len(), "there is one point for each key");
        let alpha = self.process.alpha(self.process.lambda_max());
        points.iter().flatten().map(|x| x / alpha).collect()
    }

    fn likelihood_by(
        &self,
        points: &[Vec<f64>],
        steps: usize,
        solve: impl Fn(Trajectory, &[f64]) -> Trajectory,
    ) -> Vec<f64> {
        let grid: Vec<f64> = self.process.grid(steps).into_iter().rev().collect();
        let in_u = self.traced_back(self.upload(self.to_u(points)), &grid, |start| solve(start, &grid));
        in_u.into_iter().map(|log_density| self.in_x(log_density)).collect()
    }

    /// `log p(u)` at the start of `grid`: the prior's where `solve` ends, less the change on the way.
    fn traced_back(&self, u: Tensor<2>, grid: &[f64], solve: impl Fn(Trajectory) -> Trajectory) -> Vec<f64> {
        let end = solve(Trajectory::start(self, grid[0], u, vec![0.0; self.keys.len()]));
        rows::read(end.u.clone())
            .chunks(self.model.dim())
            .zip(end.last_in_u())
            .map(|(u, change)| self.log_prior(u) - change)
            .collect()
    }

    /// A log-density of `u` at `λ_max` as one of `x`.
    fn in_x(&self, log_density: f64) -> f64 {
        log_density - self.model.dim() as f64 * self.process.log_alpha(self.process.lambda_max())
    }

    fn log_prior(&self, u: &[f64]) -> f64 {
        log_normal(u, noise_variance(self.process.lambda_min()))
    }

    /// Samples from `N(0, variance·I)` in `u`.
    fn gaussian(&self, log_snr: f64, variance: f64) -> Trajectory {
        let mut u = self.noise.normal("prior", self.keys, 0, self.model.dim());
        u.iter_mut().for_each(|u| *u *= variance.sqrt());
        let log_density = u.chunks(self.model.dim()).map(|u| log_normal(u, variance)).collect();
        Trajectory::start(self, log_snr, self.upload(u), log_density)
    }

    fn predict_noise(&self, u: &Tensor<2>, log_snr: f64) -> Tensor<2> {
        self.model.predict_noise(u.clone(), &vec![log_snr; self.keys.len()])
    }
}
