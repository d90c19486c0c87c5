//! The bound on one schedule: by formula, by Monte Carlo, or by the chain's ELBO.

use std::collections::BTreeMap;

use scorebound_data::{Item, Transform};
use scorebound_diffusion::Mixture;
use scorebound_diffusion::schedule::{Curve, Grid, Schedule};
use serde::{Deserialize, Serialize};

use super::chain::{chain_elbos, clean_points};
use super::gaussian::Gaussian;
use super::monte_carlo::draw_terms;
use super::terms::Terms;
use crate::settings::check_count;
use crate::{Estimate, EvalError, Evaluator};

/// The data that a sampler should match.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Target<'a> {
    /// A mixture in the model's `x`, whose score is known.
    Mixture {
        /// The mixture.
        data: &'a Mixture,
        /// The draws from it, where there is no closed form.
        samples: u64,
    },
    /// Real data, whose score is not.
    Items {
        /// The items.
        items: &'a [Item],
        /// From their units to `x`.
        transform: &'a Transform,
    },
}

/// The error of the exponential integrator on one schedule, in nats per sample. A term is missing
/// where it is not defined or cannot be known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ScheduleBound {
    /// The theorem's mixing term.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e1: Option<f64>,
    /// Its approximation term, which is also the proof's (eq. 5).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e2: Option<f64>,
    /// Its discretisation term.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e3: Option<f64>,
    /// The sum of those three.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub theorem_bound: Option<f64>,
    /// The proof's mixing term (eq. 4).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e1_exact: Option<f64>,
    /// Its discretisation term (eq. 6).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e3_exact: Option<f64>,
    /// The path bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_bound: Option<f64>,
    /// Pinsker's bound on the total variation, from the path bound. It has no unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_variation: Option<f64>,
    /// The true KL, for Gaussian data and its own score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_exact: Option<f64>,
    /// The standard error of each term above that was estimated, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stderr: BTreeMap<String, Option<f64>>,
    /// For real data, the discrete-time ELBO of the sampler's chain. Its negative, less the data's
    /// entropy, bounds the KL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elbo: Option<Estimate>,
    /// The draws or items that were measured, where there is no closed form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<usize>,
}

impl ScheduleBound {
    /// The means of `draws`. One draw that `is_exact` has no error.
    fn of(draws: &[Terms], is_exact: bool, schedule: &Schedule, grid: &Grid) -> Self {
        let (precision, longest) = (grid.precision(), grid.longest_step());
        let signal = (1.0 + precision * grid.variances()[0]).recip();
        let e1 = |terms: &Terms| terms.divergence * signal;
        let e3 = |terms: &Terms| 2.0 * longest * (0.25 * longest * precision).max(1.0) * terms.fisher;
        let mut stderr = BTreeMap::new();
        let mut mean = |name: &str, is_defined: bool, term: &dyn Fn(&Terms) -> f64| {
            let estimate = is_defined.then(|| Estimate::of(draws.iter().map(term)))?;
            stderr.extend((!is_exact).then(|| (name.to_owned(), Some(estimate.stderr))));
            Some(estimate.mean)
        };
        let has_theorem = precision > 0.0 && schedule.satisfies_h1();
        let mut bound = Self {
            e1: mean("e1", precision > 0.0, &e1),
            e2: mean("e2", true, &|terms| terms.approximation),
            e3: mean("e3", has_theorem, &e3),
            theorem_bound: mean("theorem_bound", has_theorem, &|terms| e1(terms) + terms.approximation + e3(terms)),
            e1_exact: mean("e1_exact", true, &|terms| terms.mixing),
            e3_exact: mean("e3_exact", true, &|terms| terms.discretisation),
            path_bound: mean("path_bound", true, &|terms| terms.path),
            ..Self::default()
        };
        bound.total_variation = bound.path_bound.map(|path| (0.5 * path).sqrt().min(1.0));
        if let (Some(Some(error)), Some(variation)) = (stderr.get("path_bound").copied(), bound.total_variation) {
            stderr
                .insert("total_variation".into(), Some(if variation < 1.0 { error / (4.0 * variation) } else { 0.0 }));
        }
        Self { stderr, samples: (!is_exact).then_some(draws.len()), ..bound }
    }
}

impl Evaluator<'_> {
    /// The bounds on the exponential integrator's error, at the estimators' number of steps.
    pub fn schedule_bound(&self, schedule: &Schedule, target: Target) -> Result<ScheduleBound, EvalError> {
        Ok(measure(self, schedule, target)?.0)
    }
}

/// The bound, and each sample's share of what ranks schedules: the path bound or the negative ELBO.
pub fn measure(
    evaluator: &Evaluator,
    schedule: &Schedule,
    target: Target,
) -> Result<(ScheduleBound, Vec<f64>), EvalError> {
    let grid = evaluator.grid(schedule)?;
    let (bound, costs) = match target {
        Target::Items { items, transform } => {
            let points = clean_points(evaluator, items, transform)?;
            let elbos = chain_elbos(evaluator, &grid, &points)?;
            let elbo =
                Estimate::of(elbos.iter().zip(&points).map(|(elbo, point)| elbo + transform.log_jacobian_at(&point.x)));
            (
                ScheduleBound { elbo: Some(elbo), samples: Some(elbos.len()), ..ScheduleBound::default() },
                elbos.iter().map(|elbo| -elbo).collect::<Vec<_>>(),
            )
        }
        Target::Mixture { .. } if !schedule.satisfies_h1() && !matches!(schedule.curve, Curve::Grid { .. }) => {
            return Err(EvalError::Settings(
                "this β decreases, and the theorem needs one that never does (its hypothesis H1)".into(),
            ));
        }
        Target::Mixture { data, .. } if data.dim() != evaluator.dim() => {
            return Err(EvalError::Settings(format!(
                "the data has {} dimensions and the model {}",
                data.dim(),
                evaluator.dim()
            )));
        }
        Target::Mixture { data, .. } if let Some(gaussian) = closed_form(evaluator, data, grid.precision()) => {
            let terms = gaussian.terms(&grid);
            (
                ScheduleBound {
                    kl_exact: Some(gaussian.true_divergence(&grid)),
                    ..ScheduleBound::of(&[terms], true, schedule, &grid)
                },
                vec![terms.path],
            )
        }
        Target::Mixture { data, samples } => {
            check_count("samples", samples as usize)?;
            let draws = evaluator
                .in_batches(&(0..samples).collect::<Vec<_>>(), |keys| draw_terms(evaluator, data, &grid, keys))?;
            (ScheduleBound::of(&draws, false, schedule, &grid), draws.iter().map(|terms| terms.path).collect())
        }
    };
    match costs.iter().position(|cost| !cost.is_finite()) {
        Some(sample) => Err(EvalError::NotFinite(vec![format!("sample {sample}")])),
        None => Ok((bound, costs)),
    }
}

/// The closed forms, if the data is one Gaussian and the model is a multiple of its score.
pub fn closed_form(evaluator: &Evaluator, data: &Mixture, precision: f64) -> Option<Gaussian> {
    let model = evaluator.closed_form().filter(|model| model.has_density_of(data))?;
    Some(Gaussian { axes: data.principal_axes()?, scale: model.score_scale(), precision })
}
