//! Densities of given points: a solver follows them to the prior, and the change is taken off.

use burn::tensor::Tensor;

use super::{Solver, Trajectory, forward, ode};
use crate::{PredictError, log_normal, noise_variance, rows};

impl Solver<'_> {
    /// Points `x` at `λ_max` with noise added down to this λ, and the ODE's log-density there.
    pub fn noised(&self, points: &[Vec<f64>], log_snr: f64, steps: usize) -> Result<Trajectory, PredictError> {
        let spread = (noise_variance(log_snr) - noise_variance(self.process().lambda_max())).sqrt();
        let u = self.upload(self.to_u(points)) + self.normal("noised", 0) * spread;
        Ok(Trajectory::start(self.process(), log_snr, u.clone(), self.ode_log_density(u, log_snr, steps)?))
    }

    /// The ODE's log-density of `u` at any λ, in the steps that divide the whole range into `steps`.
    pub fn ode_log_density(&self, u: Tensor<2>, log_snr: f64, steps: usize) -> Result<Vec<f64>, PredictError> {
        let (lambda_min, lambda_max) = (self.process().lambda_min(), self.process().lambda_max());
        let steps = (steps as f64 * (log_snr - lambda_min) / (lambda_max - lambda_min)).ceil().max(1.0);
        let grid: Vec<f64> =
            (0..=steps as u32).map(|step| log_snr + (lambda_min - log_snr) * f64::from(step) / steps).collect();
        Ok(self.traced_back(ode::guided(self, self.unknown(u, grid[0]), &grid, 0.0)?))
    }

    /// The ODE's log-likelihood (eq. 6) of points `x` at `λ_max`, in even steps of λ.
    /// [`Self::ode_densities`] gives its error too.
    pub fn ode_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Result<Vec<f64>, PredictError> {
        self.likelihood_by(points, steps, |start, grid| ode::guided(self, start, grid, 0.0))
    }

    /// `log p_T(x_T) − ω_T` (eq. 11) along one forward path from each point. Its mean is the ELBO, and
    /// for an exact score it is the log-density on every path.
    pub fn forward_log_likelihood(&self, points: &[Vec<f64>], steps: usize) -> Result<Vec<f64>, PredictError> {
        self.likelihood_by(points, steps, |start, grid| forward::solve(self, start, grid))
    }

    pub(super) fn to_u(&self, points: &[Vec<f64>]) -> Vec<f64> {
        assert_eq!(points.len(), self.keys.len(), "there is one point for each key");
        let alpha = self.process().alpha(self.process().lambda_max());
        points.iter().flatten().map(|x| x / alpha).collect()
    }

    fn likelihood_by(
        &self,
        points: &[Vec<f64>],
        steps: usize,
        solve: impl Fn(Trajectory, &[f64]) -> Result<Trajectory, PredictError>,
    ) -> Result<Vec<f64>, PredictError> {
        let grid: Vec<f64> = self.process().grid(steps).into_iter().rev().collect();
        let end = solve(self.unknown(self.upload(self.to_u(points)), grid[0]), &grid)?;
        Ok(self.traced_back(end).into_iter().map(|log_density| self.in_x(log_density)).collect())
    }

    /// A start whose density is counted from 0.
    pub(super) fn unknown(&self, u: Tensor<2>, log_snr: f64) -> Trajectory {
        Trajectory::start(self.process(), log_snr, u, vec![0.0; self.keys.len()])
    }

    /// `log p(u)` at an unknown start: the prior's at the end, less the change on the way.
    pub(super) fn traced_back(&self, end: Trajectory) -> Vec<f64> {
        rows::read(end.u())
            .chunks(self.dim())
            .zip(end.last_in_u())
            .map(|(u, change)| self.log_prior(u) - change)
            .collect()
    }

    /// A log-density of `u` at `λ_max` as one of `x`.
    pub(super) fn in_x(&self, log_density: f64) -> f64 {
        log_density - self.dim() as f64 * self.process().log_alpha(self.process().lambda_max())
    }

    pub(super) fn log_prior(&self, u: &[f64]) -> f64 {
        log_normal(u, noise_variance(self.process().lambda_min()))
    }
}
