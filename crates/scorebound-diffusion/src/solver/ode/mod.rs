//! The density of the probability flow ODE (eq. 6) with its error, in either direction:
//!
//! ```text
//! du/dλ = −½σ·ε̂          d log p(u)/dλ = ½σ·div ε̂          σ = √v
//! ```
//!
//! A point that a step displaces by `m` changes the log-density by the product of `m` with the score, `−ε̂/σ`. So the
//! errors of the path and of the density's sum are both in nats, and one accuracy governs them.

mod adams;
mod adaptive;
mod ends;
mod gradient;
mod grid;
mod pilot;
mod refine;
mod walk;

use burn::tensor::DType;

pub use ends::Beyond;
use ends::Local;
pub(super) use grid::guided;
pub use pilot::End;
pub use refine::OdeSolver;
use walk::Walk;

use super::Solver;
use crate::{PredictError, noise_variance, rows};

/// A point, and its log-density under the ODE. All errors are in nats.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OdeDensity {
    /// The point, in `x` at `λ_max`.
    pub x: Vec<f64>,
    /// The point of the prior that the ODE takes to `x`, over the prior's standard deviation. For the ODE's own samples it
    /// is standard normal.
    pub latent: Vec<f64>,
    /// `log p(x)`, which is NaN if the path left the range of a float.
    pub value: f64,
    /// A bound on the error from the steps and from rounding. It does not average out over points.
    pub step_error: f64,
    /// Half the width of a 95% interval for the probes' noise, which does.
    pub probe_error: f64,
    /// How far the value would still move if the range of λ went on.
    pub beyond: Beyond,
    /// Whether the calls ran out before the accuracy was met.
    pub is_out_of_calls: bool,
    /// `[λ, log p(x)]` at each node, from the noisy end.
    pub path: Vec<[f64; 2]>,
    /// The gradient of `value` in `x`, from [`Solver::ode_gradients`].
    pub gradient: Option<Vec<f64>>,
}

impl Solver<'_> {
    /// The ODE's log-density at each of these points `x`, which it follows to the prior.
    pub fn ode_densities(&self, points: &[Vec<f64>], by: OdeSolver) -> Result<Vec<OdeDensity>, PredictError> {
        Ok(self.walks_to_prior(points, by)?.into_iter().map(|(density, _)| density).collect())
    }

    /// [`Self::ode_densities`] with their gradients. These take probes only if the densities do, with no accuracy for those.
    pub fn ode_gradients(&self, points: &[Vec<f64>], by: OdeSolver) -> Result<Vec<OdeDensity>, PredictError> {
        let mut keeping = self.clone();
        keeping.keeps_knots = true;
        let mut found = keeping.walks_to_prior(points, by)?;
        let (accuracy, probes) = match by {
            OdeSolver::Adaptive { accuracy, adds_probes, .. } => (accuracy, self.probes.filter(|_| !adds_probes)),
            OdeSolver::AdamsBashforth { .. } => (0.0, self.probes),
        };
        found.iter_mut().filter(|(density, _)| density.value.is_nan()).for_each(|(_, walk)| walk.knots.clear());
        let paths = Vec::from_iter(found.iter().map(|(_, walk)| &walk.knots[..]));
        let gradients = gradient::gradients(&self.clone().with_probes(probes), &paths, accuracy)?;
        let alpha = self.process().alpha(self.process().lambda_max());
        let with_gradient = |((density, _), in_u): ((OdeDensity, Walk), Vec<f64>)| OdeDensity {
            gradient: Some(in_u.iter().map(|slope| slope / alpha).collect()),
            ..density
        };
        Ok(found.into_iter().zip(gradients).map(with_gradient).collect())
    }

    /// Each point's density, and its walk as listed from the noisy end.
    fn walks_to_prior(&self, points: &[Vec<f64>], by: OdeSolver) -> Result<Vec<(OdeDensity, Walk)>, PredictError> {
        let ends = [self.process().lambda_max(), self.process().lambda_min()];
        let density = |(mut walk, x): (Walk, &Vec<f64>)| {
            let at_start = self.log_prior(&walk.u) - walk.change();
            walk.nodes.reverse();
            walk.knots.reverse();
            (self.density(x.clone(), &walk.u, at_start, &walk), walk)
        };
        Ok(refine::walks(self, &self.to_u(points), ends, by)?.into_iter().zip(points).map(density).collect())
    }

    /// Samples of the ODE, each with its log-density.
    pub fn ode_samples(&self, by: OdeSolver) -> Result<Vec<OdeDensity>, PredictError> {
        let (process, prior) = (self.process(), self.prior());
        let (ends, alpha) = ([process.lambda_min(), process.lambda_max()], process.alpha(process.lambda_max()));
        let (starts, log_priors) = (rows::read(prior.u()), prior.last_in_u());
        let sample = |((walk, start), at_start): ((&Walk, &[f64]), f64)| {
            self.density(walk.u.iter().map(|u| alpha * u).collect(), start, at_start, walk)
        };
        let walks = refine::walks(self, &starts, ends, by)?;
        Ok(walks.iter().zip(starts.chunks(self.dim())).zip(log_priors).map(sample).collect())
    }

    /// Samples `x` of the ODE in even steps, without their density and so without gradients.
    pub fn ode_points(&self, steps: usize) -> Result<Vec<Vec<f64>>, PredictError> {
        let (process, dim) = (self.process(), self.dim());
        let (u, alpha) =
            (grid::carried(self, self.prior().u(), &process.grid(steps))?, process.alpha(process.lambda_max()));
        Ok(rows::read(u).chunks(dim).map(|u| u.iter().map(|u| alpha * u).collect()).collect())
    }

    /// The result of a walk whose nodes are listed from the noisy end. `at_start` is `log p(u)` where it began.
    fn density(&self, x: Vec<f64>, noisy_end: &[f64], at_start: f64, walk: &Walk) -> OdeDensity {
        let (process, dim) = (self.process(), self.dim() as f64);
        let in_x = |node: &Local| [node.log_snr, at_start + node.change - dim * process.log_alpha(node.log_snr)];
        let path = Vec::from_iter(walk.nodes.iter().map(in_x));
        let value = Some(path[path.len() - 1][1]).filter(|value| value.is_finite()).unwrap_or(f64::NAN);
        let spread = noise_variance(process.lambda_min()).sqrt();
        OdeDensity {
            x,
            latent: noisy_end.iter().map(|u| u / spread).collect(),
            value,
            step_error: walk.step_error + self.rounding_error(value),
            probe_error: walk.probe_error,
            beyond: Beyond::of(&walk.nodes, process, self.dim()),
            is_out_of_calls: walk.is_out_of_calls,
            path,
            gradient: None,
        }
    }

    /// What the model's type of float leaves uncertain of a log-density of this size, in nats.
    pub fn rounding_error(&self, log_density: f64) -> f64 {
        4.0 * self.epsilon() * (log_density.abs() + self.dim() as f64)
    }

    fn epsilon(&self) -> f64 {
        let is_double = self.signature().dtype == DType::F64 && !self.signature().rounds_to_f32;
        if is_double { f64::EPSILON } else { f32::EPSILON.into() }
    }
}
