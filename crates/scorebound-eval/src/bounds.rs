//! The bounds on a model's own samples (eq. 14, 15):
//!
//! ```text
//! R = E[r₀ − ELBO]      R^L = E[ELBO − log p_ODE] ≤ KL(p_SDE ‖ p_ODE) ≤ R^U = E[r₀ − log p_ODE]
//! ```

use scorebound_diffusion::solver::Scheme;
use serde::{Deserialize, Serialize};

use crate::closing::{self, Gap, PathsRow, Stage};
use crate::critic::{self, CriticRow, Features};
use crate::error::all_finite;
use crate::estimate::{correlation, null_as_nan};
use crate::ode::Solved;
use crate::sampling::kept_path;
use crate::uncertainty::Uncertain;
use crate::{Beyond, ElboKind, Estimate, EvalError, Evaluator, Exact, Interval, OdeSolver, Solve, elbo, ode};

/// The three log-densities of one sample from the reverse SDE, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoundsRow {
    /// The sample's index, which addresses its noise.
    pub index: u64,
    /// r₀.
    pub r0: f64,
    /// The ELBO.
    pub elbo: f64,
    /// The ODE's log-likelihood.
    pub log_p_ode: f64,
    /// Half the width of a 95% interval for the ELBO's noise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elbo_error: Option<f64>,
    /// The same for the ODE's steps, its probes, and the ends of the range that were chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_ode_error: Option<f64>,
    /// How the ODE's solver fared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
    /// How far the density would still move past the ends of the range that are fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<Beyond>,
    /// `r₀ − log p_ODE` less its value at half the steps, for the first four samples and every fourth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_error: Option<f64>,
    /// What extrapolation to infinitely many steps adds to it: a third of that, if the SDE's scheme is of second order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_correction: Option<f64>,
    /// What its forward paths give, if any were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<PathsRow>,
    /// What the critic sees of it, and of a sample of the ODE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub critic: Option<CriticRow>,
    /// The density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<f64>,
    /// `[λ, r]` along the path, for the first few samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<[f64; 2]>,
}

/// Means over samples, in nats. The differences are paired, so their errors are far smaller than
/// those of their terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// The number of samples.
    pub samples: usize,
    /// r₀, which on average lies above the SDE's log-density.
    pub r0: Estimate,
    /// The ELBO, which lies below it.
    pub elbo: Estimate,
    /// The ODE's log-likelihood.
    pub log_p_ode: Estimate,
    /// R, which bounds the bias of both r₀ and the ELBO.
    pub bias_bound: Estimate,
    /// R^L.
    pub kl_lower: Estimate,
    /// R^U, with the mean step correction.
    pub kl_upper: Estimate,
    /// The critic's lower bound on `KL(SDE ‖ ODE)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_lower_critic: Option<Estimate>,
    /// How often the critic ranks a sample of the SDE above one of the ODE: its AUC, which has no unit. Chance gives 0.5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub told_apart: Option<Estimate>,
    /// `log p_ODE − ELBO` on the ODE's samples, an upper bound on `KL(ODE ‖ SDE)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_reverse_upper: Option<Estimate>,
    /// The lower bound from all forward paths, if any were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_lower_tight: Option<Estimate>,
    /// The upper bound from all forward paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_upper_tight: Option<Estimate>,
    /// The fewest paths that carried the weight on the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_paths: Option<Estimate>,
    /// The bounds from 1, 4, 16 paths and so on, and last from all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closing: Vec<Stage>,
    /// Where in λ the upper bound arises.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gap_by_lambda: Vec<Gap>,
    /// The uncorrected R^U less its value at half the steps on the same Brownian path.
    pub step_error: Estimate,
    /// The correlation of r₀ with the ODE's log-likelihood.
    #[serde(deserialize_with = "null_as_nan")]
    pub correlation: f64,
    /// The log-density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<Estimate>,
    /// The closed forms, if the model is a single Gaussian.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exact: Option<Exact>,
}

impl Bounds {
    /// The summary of these rows.
    pub fn of(rows: &[BoundsRow], exact: Option<Exact>) -> Self {
        let mean = |value: fn(&BoundsRow) -> f64| Estimate::of(rows.iter().map(value));
        let systematic = mean(|row| row.solve.map_or(0.0, |solve| solve.systematic_error)).mean;
        // Even steps of the ODE are halved with the SDE's, so the step correction is of their error too.
        let is_corrected = rows.iter().all(|row| row.solve.is_none_or(|solve| solve.status.is_none()))
            && rows.iter().any(|row| row.step_correction.is_some());
        let upper = |density: &dyn Fn(usize) -> f64| {
            let values = rows.iter().enumerate().map(|(at, row)| (density(at) - row.log_p_ode, row.step_correction));
            Estimate::corrected(&Vec::from_iter(values)).widened(if is_corrected { 0.0 } else { systematic })
        };
        let paths: Vec<&PathsRow> =
            rows.iter().map(|row| row.paths.as_ref()).collect::<Option<_>>().unwrap_or_default();
        let fewest = |count: fn(&&PathsRow) -> usize| 0..paths.iter().map(count).min().unwrap_or(0);
        let stage = |stage: usize| Stage {
            paths: paths[0].stages[stage].paths,
            kl_lower: Estimate::of(rows.iter().zip(&paths).map(|(row, it)| it.stages[stage].lower - row.log_p_ode))
                .widened(systematic),
            kl_upper: upper(&|at| paths[at].stages[stage].upper),
        };
        let gap = |at: usize| Gap {
            lambda: paths[0].gaps[at].0,
            kl_upper: Estimate::of(paths.iter().map(|it| it.gaps[at].1)),
        };
        let closing: Vec<Stage> = fewest(|it| it.stages.len()).map(stage).collect();
        let pairs: Vec<_> =
            rows.iter().map(|row| Some((row.index, row.critic?))).collect::<Option<_>>().unwrap_or_default();
        let judged = (!pairs.is_empty()).then(|| critic::judge(&pairs));
        let of_ode = |value: fn(&CriticRow) -> f64| Estimate::of(pairs.iter().map(|(_, pair)| value(pair)));
        Self {
            samples: rows.len(),
            kl_lower_critic: judged.map(|[bound, _]| bound),
            told_apart: judged.map(|[_, area]| area),
            kl_reverse_upper: (!pairs.is_empty())
                .then(|| of_ode(|pair| -pair.ode.log_ratio).widened(of_ode(|pair| pair.systematic_error).mean)),
            kl_lower_tight: closing.last().map(|stage| stage.kl_lower),
            kl_upper_tight: closing.last().map(|stage| stage.kl_upper),
            effective_paths: Estimate::of_all(paths.iter().map(|it| Some(it.effective_paths))),
            closing,
            gap_by_lambda: fewest(|it| it.gaps.len()).map(gap).collect(),
            r0: mean(|row| row.r0),
            elbo: mean(|row| row.elbo),
            log_p_ode: Uncertain::mean(
                rows.iter().map(|row| Solve::uncertain(row.solve, row.log_p_ode, row.log_p_ode_error)),
            ),
            bias_bound: mean(|row| row.r0 - row.elbo),
            kl_lower: mean(|row| row.elbo - row.log_p_ode).widened(systematic),
            kl_upper: upper(&|at| rows[at].r0),
            step_error: Estimate::of(rows.iter().filter_map(|row| row.step_error)),
            correlation: correlation(rows.iter().map(|row| [row.r0, row.log_p_ode])),
            log_p_true: Estimate::of_all(rows.iter().map(|row| row.log_p_true)),
            exact,
        }
    }

    /// The best 95% interval for `KL(SDE ‖ ODE)` that these bounds of `rows` support, allowing for the choice of the best.
    /// Its ends cross if the bounds contradict each other.
    pub fn kl_interval(&self, rows: &[BoundsRow]) -> Option<Interval> {
        let ends = |bounds: &[Option<Estimate>], count| {
            let rivals = bounds.iter().flatten().count();
            Vec::from_iter(bounds.iter().flatten().filter_map(|bound| bound.interval_among(count, rivals)))
        };
        let lower = ends(&[Some(self.kl_lower), self.kl_lower_critic, self.kl_lower_tight], self.samples);
        let upper = ends(&[Some(self.kl_upper), self.kl_upper_tight], Self::count_for_upper(rows));
        Some(Interval {
            low: lower.iter().map(|it| it.low).reduce(f64::max)?.max(0.0),
            high: upper.iter().map(|it| it.high).reduce(f64::min)?,
        })
    }

    /// How many samples an upper bound's error is from. A step correction has much of it, and only some samples have one.
    pub fn count_for_upper(rows: &[BoundsRow]) -> usize {
        Some(rows.iter().filter(|row| row.step_correction.is_some()).count())
            .filter(|count| *count > 0)
            .unwrap_or(rows.len())
    }

    /// A warning, if the step error is significant and large beside R^U.
    pub fn warning(&self) -> Option<String> {
        let (error, bound) = (self.step_error, self.kl_upper);
        let is_large = error.mean.abs() > (0.25 * bound.mean.abs()).max(2.0 * error.stderr).max(bound.stderr);
        is_large.then(|| format!("The step error ({error} nats) is large beside R^U ({bound} nats): raise ‘steps’."))
    }
}

impl Evaluator<'_> {
    /// The closed forms of the bounds, if the model is a single Gaussian.
    pub fn exact(&self) -> Option<Exact> {
        Exact::of(self.closed_form()?, self.estimators.elbo)
    }

    /// The rows of the samples with these indices.
    pub fn bounds_rows(&self, indices: &[u64]) -> Result<Vec<BoundsRow>, EvalError> {
        self.check_gradient()?;
        let rows = self.in_batches(indices, |indices| bounds_batch(self, indices))?;
        all_finite(rows, |row| {
            let sum = row.r0 + row.elbo + row.log_p_ode + row.step_error.unwrap_or(0.0);
            let sum = row.paths.iter().fold(sum, |sum, paths| {
                sum + paths
                    .stages
                    .iter()
                    .map(|it| it.lower + it.upper)
                    .chain(paths.gaps.iter().map(|gap| gap.1))
                    .sum::<f64>()
            });
            let of_critic: f64 =
                row.critic.iter().flat_map(|pair| [pair.sde, pair.ode]).flat_map(Features::values).sum();
            let whose = if sum.is_finite() { "the ODE's " } else { "" };
            (!(sum + of_critic).is_finite()).then(|| format!("{whose}sample {}", row.index))
        })
    }
}

/// Whether the sample of this index is run again at half the steps, for the step error.
pub fn is_repeated(index: u64) -> bool {
    index < 4 || index.is_multiple_of(4)
}

fn bounds_batch(evaluator: &Evaluator, indices: &[u64]) -> Result<Vec<BoundsRow>, EvalError> {
    let evaluator = &evaluator.for_samples(indices);
    let (settings, solver) = (&evaluator.estimators, evaluator.solver(indices));
    let lower_bound = match settings.elbo {
        ElboKind::Pointwise => elbo::pointwise,
        ElboKind::Smoothed => elbo::smoothed,
        ElboKind::Discrete => {
            return Err(EvalError::Settings(
                "the discrete ELBO is of quantised data; a model's samples are continuous".into(),
            ));
        }
    };
    let (samples, paths) = match settings.paths {
        Some(count) => {
            let traced = solver.traced_reverse_sde(settings.scheme, settings.steps)?;
            let paths = closing::rows(evaluator, indices, &solver, &traced, count)?;
            (traced.samples, paths)
        }
        None => (solver.reverse_sde(settings.scheme, settings.steps)?, Vec::new()),
    };
    let (points, r0) = (samples.points(), samples.log_density());
    let units = Vec::from_iter(indices.iter().zip(&points).map(|(&index, x)| evaluator.log_units(index, x)));
    // Both samplers' samples are scored with the same noise, part of which then cancels.
    let score = |points: &[Vec<f64>]| {
        let (elbo, densities) =
            (lower_bound(&solver, points, settings.elbo_draws)?, ode::densities(evaluator, &solver, points)?);
        let features =
            elbo.iter().zip(&densities).map(|(elbo, it)| Features::new(elbo.bound.value - it.value, &it.latent));
        let (features, ode) =
            (Vec::from_iter(features), Vec::from_iter(densities.iter().map(|it| Solved::of(evaluator, it))));
        Ok::<_, EvalError>((elbo, ode, features))
    };
    let (elbo, ode, features) = score(&points)?;
    let of_ode = settings.critic.then(|| score(&solver.ode_points(settings.steps)?)).transpose()?;

    let repeated: Vec<u64> = indices.iter().copied().filter(|index| is_repeated(*index)).collect();
    let coarse = coarse_upper_bounds(evaluator, &repeated)?;
    let step_error = |row: usize| {
        Some(r0[row] - ode[row].density.value - coarse[repeated.iter().position(|&it| it == indices[row])?])
    };
    let row = |(row, &index): (usize, &u64)| BoundsRow {
        index,
        r0: r0[row] + units[row],
        elbo: elbo[row].bound.value + units[row],
        log_p_ode: ode[row].density.value + units[row],
        elbo_error: elbo[row].bound.error(),
        log_p_ode_error: ode[row].density.error(),
        solve: ode[row].solve(),
        beyond: Some(ode[row].beyond),
        step_error: step_error(row),
        step_correction: step_error(row).filter(|_| settings.scheme == Scheme::SecondOrder).map(|error| error / 3.0),
        paths: paths.get(row).cloned(),
        critic: of_ode.as_ref().map(|(_, solved, its_features)| CriticRow {
            sde: features[row],
            ode: its_features[row],
            systematic_error: solved[row].density.systematic,
            dim: solver.dim(),
        }),
        log_p_true: evaluator.true_log_density(index, &points[row], samples.log_snr()),
        path: kept_path(index, units[row], || samples.path(row)),
    };
    Ok(indices.iter().enumerate().map(row).collect())
}

/// `r₀ − log p_ODE` with steps twice as long. An ODE that meets an accuracy is solved as before.
fn coarse_upper_bounds(evaluator: &Evaluator, indices: &[u64]) -> Result<Vec<f64>, EvalError> {
    if indices.is_empty() {
        return Ok(Vec::new());
    }
    let (solver, settings) = (evaluator.solver(indices), &evaluator.estimators);
    let samples = solver.coarsened().reverse_sde(settings.scheme, settings.steps / 2)?;
    let log_p_ode = match settings.ode {
        OdeSolver::AdamsBashforth { steps } => {
            solver.coarsened().with_probes(settings.probes).ode_log_likelihood(&samples.points(), steps / 2)?
        }
        OdeSolver::Adaptive { .. } => {
            ode::log_likelihood(evaluator, &solver, &samples.points())?.iter().map(|it| it.density.value).collect()
        }
    };
    Ok(samples.log_density().iter().zip(log_p_ode).map(|(r0, log_p_ode)| r0 - log_p_ode).collect())
}
