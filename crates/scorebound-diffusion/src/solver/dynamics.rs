//! The equations that a batch can follow from noise toward data.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use super::trajectory::Watch;
use super::{Solver, Trajectory, chain, euler, ode, second_order};
use crate::PredictError;
use crate::schedule::{Grid, Integrator};

/// How the reverse SDE and the density along it, r₀ (eq. 7), are discretised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheme {
    /// An exponential multistep method whose bias falls with the square of the step.
    SecondOrder,
    /// Euler–Maruyama in `x`, as in the paper. Its bias grows like D times the step.
    Euler,
}

/// An equation of motion, each with the density that is tracked along it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Dynamics {
    /// The reverse SDE, with r₀ (eq. 7).
    Sde(Scheme),
    /// The family of eq. 38 with this β ≥ 0: 0 is the ODE and ½ the usual SDE.
    Stochastic(f64),
    /// The probability flow ODE (eq. 6).
    Ode,
    /// That ODE with its score multiplied by `η = 1 + strength·√(2D)/‖ε̂‖²`, which adds
    /// `strength·√(D/2)` to the log-density in each unit of λ. η is kept within 0 to 10.
    Guided(f64),
    /// The high-density ODE (eq. 18 and 22).
    HighDensity,
}

impl Solver<'_> {
    /// Samples the reverse SDE in even steps of λ. The tracked density is r₀ (eq. 7).
    pub fn reverse_sde(&self, scheme: Scheme, steps: usize) -> Result<Trajectory, PredictError> {
        self.advance(self.prior(), Dynamics::Sde(scheme), self.process().lambda_max(), steps)
    }

    /// [`Self::reverse_sde`] to second order, which shows `observe` each node's number, `u` and ε̂.
    pub fn observed_reverse_sde(
        &self,
        steps: usize,
        mut observe: impl FnMut(usize, &Tensor<2>, &Tensor<2>) -> Result<(), PredictError>,
    ) -> Result<Trajectory, PredictError> {
        let watch: Watch = &mut |node, u, noise| observe(node, u, noise.expect("this scheme takes ε̂ at every node"));
        self.watched_sde(self.prior(), Scheme::SecondOrder, &self.process().grid(steps), watch)
    }

    /// Samples with one of Strasman et al.'s samplers, on a schedule's grid.
    pub fn scheduled(&self, grid: &Grid, integrator: Integrator) -> Result<Trajectory, PredictError> {
        chain::solve(self, grid, integrator)
    }

    /// Follows `dynamics` from `start` to the λ `until`, if that lies ahead, in the steps that
    /// divide the model's whole range into `steps`.
    ///
    /// From the prior these are the first of the even steps, so paths to different ends share their
    /// noise. Later starts have no history to extrapolate from, so their first step is split in three.
    pub fn advance(
        &self,
        start: Trajectory,
        dynamics: Dynamics,
        until: f64,
        steps: usize,
    ) -> Result<Trajectory, PredictError> {
        let (from, even) = (start.log_snr(), self.process().grid(steps));
        let length = even[1] - even[0];
        if until - from < 1e-6 * length {
            return Ok(start);
        }
        let mut grid: Vec<f64> = if from == even[0] {
            [from].into_iter().chain(even[1..].iter().copied().filter(|node| *node < until - 0.01 * length)).collect()
        } else {
            let count = ((until - from) / length).ceil();
            let shares = [0.0, 0.25, 0.5].into_iter().chain((1..count as u32).map(f64::from));
            shares.map(|share| from + (until - from) * share / count).collect()
        };
        grid.push(until);
        let unwatched: Watch = &mut |_, _, _| Ok(());
        match dynamics {
            Dynamics::Sde(scheme) => self.watched_sde(start, scheme, &grid, unwatched),
            Dynamics::Stochastic(beta) => second_order::solve(self, start, &grid, 0.5 + beta, beta, unwatched),
            Dynamics::Ode => ode::guided(self, start, &grid, 0.0),
            Dynamics::Guided(strength) => ode::guided(self, start, &grid, strength),
            Dynamics::HighDensity => second_order::solve(self, start, &grid, 1.0, 0.0, unwatched),
        }
    }

    pub(super) fn watched_sde(
        &self,
        start: Trajectory,
        scheme: Scheme,
        grid: &[f64],
        watch: Watch,
    ) -> Result<Trajectory, PredictError> {
        match scheme {
            Scheme::SecondOrder => second_order::solve(self, start, grid, 1.0, 0.5, watch),
            Scheme::Euler => euler::solve(self, start, grid, watch),
        }
    }
}
