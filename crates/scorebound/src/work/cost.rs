//! The network calls that an estimate will take, for its progress bar.

use scorebound_eval::{ElboKind, Estimators, OdeSolver};

use crate::settings::MOST_STEPS;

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
