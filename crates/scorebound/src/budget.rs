//! The settings that choose the estimators and their budgets.

use scorebound_diffusion::solver::Scheme;
use scorebound_eval::{ElboKind, Estimators, OdeSolver};
use scorebound_report::About;

use crate::error::{Result, check_count, only_with, refusal};

/// The most steps, draws or repeats.
pub const MOST_STEPS: u64 = 1 << 20;
/// The most forward paths from one point.
pub const MOST_PATHS: u64 = 1 << 14;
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

#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub steps: Option<usize>,
    pub scheme: Option<Scheme>,
    pub probes: Option<usize>,
    pub protocol: Option<Protocol>,
    pub elbo: Option<ElboKind>,
    pub elbo_draws: Option<usize>,
    pub ode_steps: Option<usize>,
    pub ode_solver: Option<OdeMethod>,
    pub accuracy: Option<f64>,
    pub tolerance: Option<f64>,
    pub max_calls: Option<usize>,
    pub paths: Option<usize>,
}

impl Budget {
    pub fn resolve(&self, about: &About) -> Result<Estimators> {
        let (dim, is_paper) = (about.dim, self.protocol == Some(Protocol::Paper));
        let steps = self.steps.unwrap_or(Estimators::over(dim, about.model.process).steps);
        let mut estimators = if is_paper { Estimators::paper(self.steps) } else { Estimators::new(dim, Some(steps)) };
        let has_steps = is_paper || self.steps.or(self.ode_steps).is_some();
        let has_goal = self.accuracy.or(self.tolerance).is_some() || self.max_calls.is_some();
        if self.ode_solver.map_or(has_goal || !has_steps, |solver| solver != OdeMethod::AdamsBashforth) {
            only_with("‘ode_solver’ adams-bashforth, which has no ‘accuracy’", "ode_steps", self.ode_steps.is_some())?;
            let with_probes = self.probes.filter(|probes| *probes > 0).map(|_| Estimators::accuracy_with_probes(dim));
            estimators = estimators.with_accuracy(dim, self.accuracy(dim)?.or(with_probes), self.max_calls);
            if let OdeSolver::Adaptive { adds_probes, .. } = &mut estimators.ode {
                *adds_probes = self.accuracy.is_some() && self.probes.is_none();
            }
        } else {
            only_with("‘ode_solver’ adaptive", "accuracy", self.accuracy.is_some())?;
            only_with("‘ode_solver’ adaptive", "tolerance", self.tolerance.is_some())?;
            only_with("‘ode_solver’ adaptive", "max_calls", self.max_calls.is_some())?;
            estimators.ode = self.ode_steps.map_or(estimators.ode, |steps| OdeSolver::AdamsBashforth { steps });
        }
        if let Some(probes) = self.probes {
            (estimators.probes, estimators.path_probes) = ((probes > 0).then_some(probes), None);
        }
        estimators.scheme = self.scheme.unwrap_or(estimators.scheme);
        estimators.elbo = self.elbo.unwrap_or(estimators.elbo);
        estimators.elbo_draws = self.elbo_draws.unwrap_or(estimators.elbo_draws);
        check_count("paths", self.paths.map(|paths| paths as u64), MOST_PATHS)?;
        estimators.paths = self.paths;
        Ok(estimators)
    }

    /// The accuracy that was asked for, in nats.
    fn accuracy(&self, dim: usize) -> Result<Option<f64>> {
        match (self.accuracy, self.tolerance) {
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

/// The network calls of one point's estimates.
pub struct Cost {
    pub ode: u64,
    /// The forward tracker.
    pub forward: u64,
    pub elbo: u64,
    /// The forward paths, with those that are weighed again.
    pub paths: u64,
    /// A sample's own path, the ODE from its marks, and the paths of the upper bound.
    pub own_path: u64,
}

impl Cost {
    /// The cost, if it is known in advance.
    pub fn of(estimators: &Estimators, gradients_for_exact: usize) -> Option<Self> {
        let nodes = estimators.ode_steps() as u64 + 1;
        let ode = match (estimators.ode, estimators.probes) {
            (OdeSolver::AdamsBashforth { .. }, probes) => nodes * probes.unwrap_or(gradients_for_exact) as u64,
            // Few samples need more than the first try, which splits its first step.
            (OdeSolver::Adaptive { adds_probes: false, .. }, Some(probes)) => nodes * probes as u64 + 3,
            (OdeSolver::Adaptive { .. }, _) => return None,
        };
        let pair = if estimators.elbo == ElboKind::Pointwise { 2 } else { 1 };
        let divergence = estimators.other_probes().unwrap_or(gradients_for_exact) as u64;
        let (half, count) =
            ((estimators.steps as u64).min(MOST_STEPS).div_ceil(2), estimators.paths.unwrap_or(0) as u64);
        let stretches = half.div_ceil(half.div_ceil(16).max(4)).max(1);
        let path = (half + stretches) * divergence + 2 * (stretches - 1);
        let stages =
            (0..16).map(|power| 1 << (2 * power)).filter(|stage| *stage < count).chain([count]).filter(|_| count > 0);
        Some(Self {
            paths: stages.clone().map(|stage| stage * path + if stage < 16 { 2 } else { 4 } * half * divergence).sum(),
            own_path: stages
                .map(|stage| if stage > 1 { stage * path } else { (half * 11 / 2 + 25) * divergence })
                .sum(),
            ode,
            forward: nodes * divergence,
            elbo: pair * estimators.elbo_draws as u64,
        })
    }
}
