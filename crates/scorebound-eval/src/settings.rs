//! Which estimators are used, and their budgets.

use scorebound_diffusion::Process;
use scorebound_diffusion::solver::{OdeSolver, Scheme};
use serde::{Deserialize, Serialize};

use crate::EvalError;

/// The default accuracy of the ODE in nats, where its divergence is exact.
pub const USUAL_ACCURACY: f64 = 0.01;
/// Up to this dimension the ODE's divergence is exact, at one input gradient for each.
pub const EXACT_ODE: usize = 64;
/// Up to this dimension all divergences are exact, those of forward paths and of even steps too.
const ALL_EXACT: usize = 8;
/// With probes, the default accuracy for each dimension. Their noise is several times as large.
const ACCURACY_PER_DIM: f64 = 1e-3;
/// The finest default accuracy with probes.
const PROBED_ACCURACY: f64 = 0.1;
/// The evaluations of the ODE that one sample may use by default.
const USUAL_CALLS: usize = 2000;
/// The default steps serve a range of λ up to this long, and grow with a longer one.
const USUAL_RANGE: f64 = 26.0;
/// The most steps, draws, probes or repeats of any kind.
const MOST: usize = 1 << 20;

/// A lower bound on the SDE's log-density.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ElboKind {
    /// Proposition 3 from the point itself; exact for an exact score.
    Pointwise,
    /// The paper's eq. 66, which adds the noise of `λ_max` to the point.
    Smoothed,
    /// The bound of Kingma et al. (2021) on quantised data, with its reconstruction term.
    Discrete,
}

/// The estimators and their budgets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimators {
    /// The scheme of the SDE and r₀.
    pub scheme: Scheme,
    /// Its steps. This and every other count of steps is rounded up to an even number.
    pub steps: usize,
    /// The ODE's solver.
    pub ode: OdeSolver,
    /// Hutchinson's probes at each node of the ODE, or `None` for the exact divergence.
    pub probes: Option<usize>,
    /// The probes of all else, such as forward paths, if they are not the ODE's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_probes: Option<usize>,
    /// The kind of ELBO.
    pub elbo: ElboKind,
    /// Its values of λ. The pointwise ELBO calls the network twice at each.
    pub elbo_draws: usize,
    /// Forward paths from each point, for tighter bounds on the SDE's density. Each takes half the steps, with gradients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<usize>,
    /// Whether the bounds draw from the ODE too, for a critic that tells the two samplers apart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub critic: bool,
}

impl Estimators {
    /// The defaults for samples of `dim` values. With `steps`, all budgets follow those, the ODE's too. Without, the ODE
    /// meets an accuracy, and the steps are more for small models, where the spread of r₀ matters more than its bias.
    pub fn new(dim: usize, steps: Option<usize>) -> Self {
        match steps {
            Some(steps) => Self {
                scheme: Scheme::SecondOrder,
                steps,
                ode: OdeSolver::AdamsBashforth { steps: steps.div_ceil(2) },
                probes: (dim > ALL_EXACT).then_some(1),
                path_probes: None,
                elbo: ElboKind::Pointwise,
                elbo_draws: steps.div_ceil(8).saturating_mul(3),
                paths: None,
                critic: false,
            },
            None => Self::over(dim, Process::default()),
        }
    }

    /// The defaults for this range of λ.
    pub fn over(dim: usize, range: Process) -> Self {
        let steps = match dim {
            ..=16 => 512.0,
            17..512 => 256.0,
            _ => 128.0,
        };
        let stretch = ((range.lambda_max() - range.lambda_min()) / USUAL_RANGE).max(1.0);
        Self::new(dim, Some(((steps * stretch) as usize).next_multiple_of(32))).with_accuracy(dim, None, None)
    }

    /// The same with an ODE that meets an accuracy in nats, within `max_calls` evaluations for each sample. An accuracy
    /// that is given holds for the probes' noise too.
    pub fn with_accuracy(self, dim: usize, accuracy: Option<f64>, max_calls: Option<usize>) -> Self {
        let probes = (dim > EXACT_ODE).then_some(1);
        let ode = OdeSolver::Adaptive {
            accuracy: accuracy.unwrap_or(Self::usual_accuracy(dim)),
            max_calls: max_calls.unwrap_or(USUAL_CALLS),
            steps: self.steps.div_ceil(2),
            adds_probes: accuracy.is_some(),
        };
        Self { ode, probes, path_probes: self.other_probes().filter(|_| probes.is_none()), ..self }
    }

    /// Refuses an accuracy that cannot be asked for.
    pub fn check_accuracy(nats: f64) -> Result<(), EvalError> {
        if (1e-9..=1e9).contains(&nats) {
            return Ok(());
        }
        Err(EvalError::Settings(format!("the ‘accuracy’ must be 1e-9 to 1e9 nats, not {nats}")))
    }

    /// The ODE's default accuracy for samples of `dim` values, in nats.
    pub fn usual_accuracy(dim: usize) -> f64 {
        if dim > EXACT_ODE { Self::accuracy_with_probes(dim) } else { USUAL_ACCURACY }
    }

    /// The same where the divergence is by probes.
    pub fn accuracy_with_probes(dim: usize) -> f64 {
        (ACCURACY_PER_DIM * dim as f64).max(PROBED_ACCURACY)
    }

    /// The probes of all but the ODE's likelihood and the ODE's samples.
    pub fn other_probes(&self) -> Option<usize> {
        self.path_probes.or(self.probes)
    }

    /// The ODE's even steps, or those that it starts from if it takes probes.
    pub fn ode_steps(&self) -> usize {
        let (OdeSolver::AdamsBashforth { steps } | OdeSolver::Adaptive { steps, .. }) = self.ode;
        steps
    }

    /// The paper's: Euler's scheme, the smoothed ELBO, one probe, and 1,024 of everything unless
    /// `steps` says otherwise.
    pub fn paper(steps: Option<usize>) -> Self {
        let steps = steps.unwrap_or(1024);
        Self {
            scheme: Scheme::Euler,
            steps,
            ode: OdeSolver::AdamsBashforth { steps },
            probes: Some(1),
            path_probes: None,
            elbo: ElboKind::Smoothed,
            elbo_draws: steps,
            paths: None,
            critic: false,
        }
    }

    /// These settings with even counts, or why they cannot be used.
    pub(crate) fn resolved(mut self) -> Result<Self, EvalError> {
        let even = |name, count: &mut usize| check_count(name, *count).map(|()| *count += *count % 2);
        even("steps", &mut self.steps)?;
        even("ELBO draws", &mut self.elbo_draws)?;
        check_count("probes", self.probes.unwrap_or(1))?;
        check_count("probes", self.path_probes.unwrap_or(1))?;
        check_count("paths", self.paths.unwrap_or(1))?;
        match &mut self.ode {
            OdeSolver::AdamsBashforth { steps } => even("ODE steps", steps)?,
            OdeSolver::Adaptive { accuracy, max_calls, steps, .. } => {
                even("ODE steps", steps)?;
                check_count("calls", *max_calls)?;
                Self::check_accuracy(*accuracy)?;
            }
        }
        Ok(self)
    }
}

pub fn check_count(name: &str, count: usize) -> Result<(), EvalError> {
    match count {
        1..=MOST => Ok(()),
        _ => Err(EvalError::Settings(format!("the number of {name} must be 1 to {MOST}, not {count}"))),
    }
}
