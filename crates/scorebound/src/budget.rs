//! The flags that choose the estimators and their budgets.

use anyhow::Result;
use scorebound_diffusion::solver::Scheme;
use scorebound_eval::{ElboKind, Estimators, OdeSolver};

use crate::context::{count, one_of};
use crate::failure::only_with;

pub const MOST_STEPS: u64 = 1 << 20;

/// What sampling needs.
#[derive(clap::Args)]
#[command(next_help_heading = "Solvers")]
pub struct Steps {
    /// The sampler's steps, which the other budgets follow [default: 512, 256 or 128, by dimension]
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    pub steps: Option<usize>,
    /// The SDE's scheme [default: second-order]
    #[arg(long, value_parser = one_of(&[("second-order", Scheme::SecondOrder), ("euler", Scheme::Euler)]))]
    pub scheme: Option<Scheme>,
    /// Hutchinson's probes for each divergence, or 0 for the exact one [default: exact up to D = 8, else 1]
    #[arg(long, value_name = "N")]
    probes: Option<usize>,
}

impl Steps {
    pub fn resolve(&self, dim: usize) -> Estimators {
        self.applied_to(Estimators::new(dim, self.steps))
    }

    fn applied_to(&self, mut estimators: Estimators) -> Estimators {
        estimators.scheme = self.scheme.unwrap_or(estimators.scheme);
        estimators.probes = self.probes.map_or(estimators.probes, |probes| (probes > 0).then_some(probes));
        estimators
    }
}

/// What `eval` needs.
#[derive(clap::Args)]
pub struct Budget {
    #[command(flatten)]
    steps: Steps,
    /// `paper` takes the paper's estimators: Euler's scheme, the smoothed ELBO, and 1,024 of everything
    #[arg(long, default_value = "default", value_parser = one_of(&[("default", false), ("paper", true)]), action = clap::ArgAction::Set)]
    protocol: bool,
    /// The kind of ELBO; discrete is for quantised data [default: pointwise]
    #[arg(long, value_parser = one_of(&[("pointwise", ElboKind::Pointwise), ("smoothed", ElboKind::Smoothed), ("discrete", ElboKind::Discrete)]))]
    elbo: Option<ElboKind>,
    /// Values of λ in each ELBO [default: 3/8 of the steps]
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    elbo_draws: Option<usize>,
    /// The ODE's steps on its even grid [default: half the steps]
    #[arg(long, value_name = "N", value_parser = count::<usize>(MOST_STEPS))]
    ode_steps: Option<usize>,
    /// The ODE's solver; dormand-prince chooses each sample's steps [default: adams-bashforth]
    #[arg(long, value_parser = one_of(&[("adams-bashforth", false), ("dormand-prince", true)]))]
    ode_solver: Option<bool>,
    /// The adaptive solver's tolerance; it implies that solver [default: 1e-5]
    #[arg(long, allow_hyphen_values = true)]
    tolerance: Option<f64>,
    /// The most evaluations that it may use for one sample [default: 2000]
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,
}

impl Budget {
    pub fn resolve(&self, dim: usize) -> Result<Estimators> {
        let mut estimators = if self.protocol {
            self.steps.applied_to(Estimators::paper(self.steps.steps))
        } else {
            self.steps.resolve(dim)
        };
        estimators.elbo = self.elbo.unwrap_or(estimators.elbo);
        estimators.elbo_draws = self.elbo_draws.unwrap_or(estimators.elbo_draws);
        if self.ode_solver.unwrap_or(self.tolerance.is_some()) {
            only_with("--ode-solver adams-bashforth", &[("--ode-steps", self.ode_steps.is_some())])?;
            estimators.ode = OdeSolver::DormandPrince {
                tolerance: self.tolerance.unwrap_or(1e-5),
                max_calls: self.max_calls.unwrap_or(2000),
            };
        } else {
            only_with(
                "--ode-solver dormand-prince",
                &[("--tolerance", self.tolerance.is_some()), ("--max-calls", self.max_calls.is_some())],
            )?;
            estimators.ode = self.ode_steps.map_or(estimators.ode, |steps| OdeSolver::AdamsBashforth { steps });
        }
        Ok(estimators)
    }
}

/// The network calls of one ODE likelihood and of one ELBO, if they are known in advance.
pub fn calls(estimators: &Estimators, gradients_for_exact: usize) -> Option<[u64; 2]> {
    let OdeSolver::AdamsBashforth { steps } = estimators.ode else { return None };
    let pair = if estimators.elbo == ElboKind::Pointwise { 2 } else { 1 };
    Some(
        [(steps + 1) * estimators.probes.unwrap_or(gradients_for_exact), pair * estimators.elbo_draws]
            .map(|calls| calls as u64),
    )
}
