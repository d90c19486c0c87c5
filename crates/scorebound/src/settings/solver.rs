//! The settings that choose the estimators and their budgets.

use scorebound_eval::{Estimators, OdeSolver};

use super::{Choice, Settings};
use crate::error::{Result, only_with, refusal};
use crate::results::About;

/// The most steps, draws or repeats.
pub const MOST_STEPS: u64 = 1 << 20;
/// The most forward paths from one point.
const MOST_PATHS: u64 = 1 << 14;
/// The most samples.
pub const MOST_SAMPLES: u64 = 1 << 26;

/// The ‘tolerance’ that stands for the default accuracy.
const USUAL_TOLERANCE: f64 = 1e-5;

/// A set of defaults for the estimators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Protocol {
    /// scorebound's own.
    Default,
    /// Those of Karczewski et al.: Euler's scheme, the smoothed ELBO, and 1,024 of everything.
    Paper,
}

/// A solver for the ODE's likelihood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum OdeMethod {
    /// Even steps in λ. This is the default once a number of steps is given.
    AdamsBashforth,
    /// Steps chosen for each sample, to meet an accuracy. This is the default otherwise.
    Adaptive,
    /// Another name of [`Self::Adaptive`].
    DormandPrince,
}

impl Choice for Protocol {}
impl Choice for OdeMethod {}
impl Choice for scorebound_diffusion::solver::Scheme {}
impl Choice for scorebound_eval::ElboKind {}

/// What sampling needs.
#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Solvers")]
pub struct Steps {
    /// The sampler's steps, which the other budgets follow. The default is 512, 256 or 128, by dimension, and more for a
    /// long range of λ. Once they are given, the ODE takes even steps unless ‘accuracy’ is given too.
    #[setting(most = MOST_STEPS)]
    pub steps: Option<usize>,
    /// The SDE's scheme. The default is second-order.
    pub scheme: Option<scorebound_diffusion::solver::Scheme>,
    /// Hutchinson's probes for each divergence, or 0 for the exact one. The default is exact up to D = 64, and 1 above.
    /// With ‘steps’, and for forward paths, it is exact up to D = 8. The paper's protocol always takes one probe.
    pub probes: Option<usize>,
    /// The error in nats that the ODE may leave in each log-density. The default is 0.01 up to D = 64. With probes it is
    /// D/1000 and at least 0.1, besides their noise.
    #[setting(value = "NATS")]
    pub accuracy: Option<f64>,
    /// The most evaluations of the ODE for one sample. The default is 2,000.
    pub max_calls: Option<usize>,
}

/// What the ELBO and the ODE's likelihood need too.
#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Solvers")]
pub struct Budget {
    #[setting(group)]
    pub sampler: crate::settings::Steps,
    /// `paper` takes the estimators of Karczewski et al.: Euler's scheme, the smoothed ELBO, and 1,024 of everything.
    pub protocol: Option<crate::Protocol>,
    /// The kind of ELBO. The default is pointwise, and discrete is for quantised data.
    pub elbo: Option<scorebound_eval::ElboKind>,
    /// The values of λ in each ELBO. The default is 3/8 of the steps.
    #[setting(most = MOST_STEPS)]
    pub elbo_draws: Option<usize>,
    /// Follow this many forward paths from each point. The bounds are then far tighter, and data gets the SDE's own
    /// likelihood. Try 16. For the bounds, each path costs about as much as three solves of the ODE.
    #[setting(value = "K", most = MOST_PATHS)]
    pub paths: Option<usize>,
    /// Solve the ODE in this many even steps, whatever their error.
    #[setting(most = MOST_STEPS)]
    pub ode_steps: Option<usize>,
    /// The ODE's solver. adams-bashforth takes even steps, and dormand-prince is another name of adaptive. The default is
    /// adaptive, unless steps are given.
    pub ode_solver: Option<crate::OdeMethod>,
    /// Scale the default accuracy: 1e-5 leaves it as it is, and 1e-6 is ten times as fine.
    pub tolerance: Option<f64>,
}

impl From<Steps> for Budget {
    fn from(sampler: Steps) -> Self {
        Self { sampler, ..Self::default() }
    }
}

impl Budget {
    pub fn resolve(&self, about: &About) -> Result<Estimators> {
        let (dim, is_paper) = (about.dim, self.protocol == Some(Protocol::Paper));
        let steps = self.sampler.steps.unwrap_or(Estimators::over(dim, about.model.process).steps);
        let mut estimators =
            if is_paper { Estimators::paper(self.sampler.steps) } else { Estimators::new(dim, Some(steps)) };
        let has_steps = is_paper || self.sampler.steps.or(self.ode_steps).is_some();
        let has_goal = self.sampler.accuracy.or(self.tolerance).is_some() || self.sampler.max_calls.is_some();
        if self.ode_solver.map_or(has_goal || !has_steps, |solver| solver != OdeMethod::AdamsBashforth) {
            only_with("‘ode_solver’ adams-bashforth, which has no ‘accuracy’", "ode_steps", self.ode_steps.is_some())?;
            let with_probes =
                self.sampler.probes.filter(|probes| *probes > 0).map(|_| Estimators::accuracy_with_probes(dim));
            estimators = estimators.with_accuracy(dim, self.accuracy(dim)?.or(with_probes), self.sampler.max_calls);
            if let OdeSolver::Adaptive { adds_probes, .. } = &mut estimators.ode {
                *adds_probes = self.sampler.accuracy.is_some() && self.sampler.probes.is_none();
            }
        } else {
            only_with("‘ode_solver’ adaptive", "accuracy", self.sampler.accuracy.is_some())?;
            only_with("‘ode_solver’ adaptive", "tolerance", self.tolerance.is_some())?;
            only_with("‘ode_solver’ adaptive", "max_calls", self.sampler.max_calls.is_some())?;
            estimators.ode = self.ode_steps.map_or(estimators.ode, |steps| OdeSolver::AdamsBashforth { steps });
        }
        if let Some(probes) = self.sampler.probes {
            (estimators.probes, estimators.path_probes) = ((probes > 0).then_some(probes), None);
        }
        estimators.scheme = self.sampler.scheme.unwrap_or(estimators.scheme);
        estimators.elbo = self.elbo.unwrap_or(estimators.elbo);
        estimators.elbo_draws = self.elbo_draws.unwrap_or(estimators.elbo_draws);
        estimators.paths = self.paths;
        Ok(estimators)
    }

    /// The accuracy that was asked for, in nats.
    fn accuracy(&self, dim: usize) -> Result<Option<f64>> {
        match (self.sampler.accuracy, self.tolerance) {
            (Some(_), Some(_)) => Err(refusal("‘accuracy’ and ‘tolerance’ set the same thing; give one")),
            (None, Some(tolerance)) if !(1e-12..=0.1).contains(&tolerance) => {
                Err(refusal(format!("the ‘tolerance’ must be 1e-12 to 0.1, not {tolerance}")))
            }
            (None, Some(tolerance)) => {
                Ok(Some((Estimators::usual_accuracy(dim) * tolerance / USUAL_TOLERANCE).max(1e-9)))
            }
            (nats, None) => {
                nats.map(Estimators::check_accuracy).transpose()?;
                Ok(nats)
            }
        }
    }

    /// The accuracy for which a range of λ is chosen. A loose one does not narrow it.
    pub fn accuracy_of_ends(&self, dim: usize) -> Result<f64> {
        Ok(self.accuracy(dim)?.into_iter().fold(Estimators::usual_accuracy(dim), f64::min))
    }
}
