//! The solvers for a model that takes no condition and cannot fail.

use burn::tensor::Tensor;

use super::{Dynamics, Scheme, Solver, Trajectory};
use crate::schedule::{Grid, Integrator};
use crate::{Narrowed, Noise, PredictError, ScoreModel};

/// A [`Solver`] for a [`ScoreModel`], with no errors to handle. It panics if the model's answer has
/// the wrong shape.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    model: &'a dyn ScoreModel,
    noise: Noise,
    keys: &'a [u64],
    probes: Option<usize>,
    stride: usize,
}

impl<'a> Batch<'a> {
    /// One sample for each key, with exact divergences.
    pub fn new(model: &'a dyn ScoreModel, noise: Noise, keys: &'a [u64]) -> Self {
        Self { model, noise, keys, probes: None, stride: 1 }
    }

    /// [`Solver::with_probes`].
    pub fn with_probes(self, probes: Option<usize>) -> Self {
        Self { probes, ..self }
    }

    /// [`Solver::coarsened`].
    pub fn coarsened(self) -> Self {
        Self { stride: 2 * self.stride, ..self }
    }

    /// [`Solver::forked`].
    pub fn forked(self, index: u64) -> Self {
        Self { noise: self.noise.fork(index), ..self }
    }

    /// The model.
    pub fn model(&self) -> &'a dyn ScoreModel {
        self.model
    }

    /// [`Solver::upload`].
    pub fn upload(&self, values: Vec<f64>) -> Tensor<2> {
        self.solve(|solver| Ok(solver.upload(values)))
    }

    /// [`Solver::uniform`].
    pub fn uniform(&self, purpose: &str) -> Vec<f64> {
        self.solve(|solver| Ok(solver.uniform(purpose)))
    }

    /// [`Solver::normal`].
    pub fn normal(&self, purpose: &str, step: usize) -> Tensor<2> {
        self.solve(|solver| Ok(solver.normal(purpose, step)))
    }

    /// [`Solver::normals`].
    pub fn normals(&self, purpose: &str, steps: usize) -> impl Iterator<Item = Tensor<2>> {
        (0..steps).map(move |step| self.normal(purpose, step))
    }

    /// [`Solver::prior`].
    pub fn prior(&self) -> Trajectory {
        self.solve(|solver| Ok(solver.prior()))
    }

    /// [`Solver::reverse_sde`].
    pub fn reverse_sde(&self, scheme: Scheme, steps: usize) -> Trajectory {
        self.solve(|solver| solver.reverse_sde(scheme, steps))
    }

    /// [`Solver::advance`].
    pub fn advance(&self, start: Trajectory, dynamics: Dynamics, until: f64, steps: usize) -> Trajectory {
        self.solve(|solver| solver.advance(start, dynamics, until, steps))
    }

    /// [`Solver::scheduled`].
    pub fn scheduled(&self, grid: &Grid, integrator: Integrator) -> Trajectory {
        self.solve(|solver| solver.scheduled(grid, integrator))
    }

    /// [`Solver::noised`].
    pub fn noised(&self, points: &[Vec<f64>], log_snr: f64, steps: usize) -> Trajectory {
        self.solve(|solver| solver.noised(points, log_snr, steps))
    }

    /// [`Solver::ode_log_density`].
    pub fn ode_log_density(&self, u: Tensor<2>, log_snr: f64, steps: usize) -> Vec<f64> {
        self.solve(|solver| solver.ode_log_density(u, log_snr, steps))
    }

    /// [`Solver::ode_log_likelihood`].
    pub fn ode_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Vec<f64> {
        self.solve(|solver| solver.ode_log_likelihood(points, steps))
    }

    /// [`Solver::forward_log_likelihood`].
    pub fn forward_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Vec<f64> {
        self.solve(|solver| solver.forward_log_likelihood(points, steps))
    }

    fn solve<T>(&self, work: impl FnOnce(&Solver) -> Result<T, PredictError>) -> T {
        let model = Narrowed::whole(self.model);
        let mut solver = Solver::new(&model, self.noise, self.keys).with_probes(self.probes);
        solver.stride = self.stride;
        work(&solver).unwrap_or_else(|error| panic!("{error}"))
    }
}
