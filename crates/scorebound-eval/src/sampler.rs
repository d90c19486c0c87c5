//! The ways to draw a sample.

use scorebound_diffusion::ScoreModel;
use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_diffusion::solver::{Batch, Dynamics, Trajectory};
use serde::{Deserialize, Serialize};

use crate::{EvalError, Evaluator};

/// The most of Karras et al.'s β; the steps would have to shrink with more.
const MOST_STOCHASTICITY: f64 = 10.0;

/// A way to draw samples. Each tracks a density.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sampler {
    /// The reverse SDE. The density is r₀ (eq. 7).
    Sde,
    /// The probability flow ODE, with its log-likelihood (eq. 6).
    Ode,
    /// The SDE family of eq. 38, with eq. 41.
    Stochastic {
        /// β: 0 is the ODE and ½ the usual SDE.
        stochasticity: f64,
    },
    /// The ODE with density guidance (Karczewski, Heinonen and Garg, 2025).
    Guided {
        /// Above ½ for likelier samples, below it for less likely ones. It is a strength: the
        /// log-density moves by `√(D/2)·Φ⁻¹(quantile)` in each guided unit of λ.
        quantile: f64,
        /// The range of λ that is guided.
        window: [f64; 2],
    },
    /// Algorithm 1: another sampler up to a threshold, then the high-density ODE with eq. 22.
    HighDensity {
        /// One sample is drawn for each of these λ, from the same noise.
        thresholds: Vec<f64>,
        /// The sampler before the threshold: any of those above.
        first: Box<Sampler>,
    },
    /// A sampler of Strasman et al., on even steps of a schedule's time.
    Scheduled {
        /// The sampler.
        integrator: Integrator,
        /// The schedule. For a network it is cut to the trained range of λ.
        schedule: Schedule,
    },
}

impl Evaluator<'_> {
    /// The ends of one path for each sample, or of one for each threshold.
    pub(crate) fn trajectories(
        &self,
        batch: &Batch,
        sampler: &Sampler,
    ) -> Result<Vec<(Option<f64>, Trajectory)>, EvalError> {
        match sampler {
            Sampler::HighDensity { thresholds, first } => {
                self.check_thresholds(thresholds)?;
                let at = |&threshold: &f64| {
                    Ok((Some(threshold), self.high_density(batch, self.up_to(batch, first, threshold)?)))
                };
                thresholds.iter().map(at).collect()
            }
            Sampler::Scheduled { integrator, schedule } => {
                Ok(vec![(None, batch.scheduled(&self.grid(schedule)?, *integrator))])
            }
            _ => Ok(vec![(None, self.up_to(batch, sampler, self.model.process().lambda_max())?)]),
        }
    }

    pub(crate) fn check_thresholds(&self, thresholds: &[f64]) -> Result<(), EvalError> {
        let [low, high] = [self.model.process().lambda_min(), self.model.process().lambda_max()];
        if !thresholds.is_empty() && thresholds.iter().all(|threshold| (low..=high).contains(threshold)) {
            return Ok(());
        }
        Err(EvalError::Settings(format!("a threshold must be a λ within the model's range, {low:.3} to {high:.3}")))
    }

    /// From the prior to the λ `until`.
    pub(crate) fn up_to(&self, batch: &Batch, sampler: &Sampler, until: f64) -> Result<Trajectory, EvalError> {
        let refuse = |why: &str| Err(EvalError::Settings(why.into()));
        let range = self.model.process();
        let phases = match *sampler {
            Sampler::Sde => vec![(Dynamics::Sde(self.estimators.scheme), until)],
            Sampler::Ode => vec![(Dynamics::Ode, until)],
            Sampler::Stochastic { stochasticity } if (0.0..=MOST_STOCHASTICITY).contains(&stochasticity) => {
                vec![(Dynamics::Stochastic(stochasticity), until)]
            }
            Sampler::Stochastic { .. } => return refuse("the stochasticity must be 0 to 10"),
            Sampler::Guided { quantile, window: [from, to] }
                if quantile > 0.0 && quantile < 1.0 && from.max(range.lambda_min()) < to.min(range.lambda_max()) =>
            {
                vec![
                    (Dynamics::Ode, from.min(until)),
                    (Dynamics::Guided(normal_quantile(quantile)), to.min(until)),
                    (Dynamics::Ode, until),
                ]
            }
            Sampler::Guided { .. } => {
                return refuse(
                    "guidance needs a quantile between 0 and 1, and a window of λ from low to high that meets the model's range",
                );
            }
            _ => return refuse("the first phase of high-density sampling is an SDE or an ODE"),
        };
        let phase = |start, (index, (dynamics, until))| {
            let batch = if index == 0 { *batch } else { batch.forked(u64::MAX - index) };
            batch.advance(start, dynamics, until, self.estimators.steps)
        };
        Ok((0..).zip(phases).fold(batch.prior(), phase))
    }

    /// The high-density ODE from `start` to the clean end.
    pub(crate) fn high_density(&self, batch: &Batch, start: Trajectory) -> Trajectory {
        batch.forked(0).advance(start, Dynamics::HighDensity, self.model.process().lambda_max(), self.estimators.steps)
    }

    /// One of any number of independent continuations by the reverse SDE.
    pub(crate) fn ordinary(&self, batch: &Batch, start: Trajectory, draw: u64) -> Trajectory {
        let (dynamics, end) = (Dynamics::Sde(self.estimators.scheme), self.model.process().lambda_max());
        batch.forked(1 + draw).advance(start, dynamics, end, self.estimators.steps)
    }
}

/// Φ⁻¹, by bisection.
fn normal_quantile(share: f64) -> f64 {
    let halve = |[low, high]: [f64; 2], _| {
        let middle = 0.5 * (low + high);
        if 0.5 * libm::erfc(-middle / std::f64::consts::SQRT_2) < share { [middle, high] } else { [low, middle] }
    };
    (0..60).fold([-40.0, 40.0], halve)[1]
}
