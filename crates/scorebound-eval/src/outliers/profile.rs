//! What is measured of each item.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, noise_variance};
use serde::{Deserialize, Serialize};

use crate::elbo::lagged;
use crate::error::all_finite;
use crate::losses::{Trial, losses};
use crate::scoring::{Indexed, Point, elbos, point};
use crate::{Beyond, EvalError, Evaluator, Scoring};

/// A profile's values of λ, in the middle of equal parts of the range, and its draws of noise at each.
const LEVELS: usize = 12;
const DRAWS: usize = 2;
/// The λ of the dimension, unless the range ends below it, and its probes where the divergence is not exact.
const DIMENSION_AT: f64 = 8.0;
const DIMENSION_PROBES: usize = 2;
/// Past this x, numbers that overflow are the fault of the item and not of the model.
const FAR_OUT: f64 = 1e6;

/// What makes an item odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Oddness {
    /// Its distance from the nearest ordinary items, in the loss, `‖ε̂‖²`, `div ε̂` and the smoothness of ε̂ at twelve λ.
    Profile,
    /// A low ELBO.
    Likelihood,
    /// A low local intrinsic dimension.
    Dimension,
}

/// One item, measured.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) index: u64,
    pub(super) name: String,
    pub(super) key: u64,
    pub(super) label: Option<String>,
    pub(super) elbo: f64,
    pub(super) elbo_error: Option<f64>,
    pub(super) beyond: Beyond,
    pub(super) dimension: f64,
    /// For [`Oddness::Profile`].
    pub(super) features: Vec<f64>,
    is_far_out: bool,
}

impl Profile {
    /// Whether the model's numbers for the item did not overflow.
    pub(super) fn is_finite(&self) -> bool {
        self.features.iter().chain([&self.elbo, &self.dimension]).all(|value| value.is_finite())
    }
}

impl Evaluator<'_> {
    /// What tells each item from ordinary ones by this score, for a [`Reference`](crate::Reference) to judge.
    pub fn profiles(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        score: Oddness,
    ) -> Result<Vec<Profile>, EvalError> {
        let (scoring, process) = (Scoring::new(transform), self.process());
        let elbos = elbos(
            self,
            &Vec::from_iter(items.iter().map(|(index, item)| Indexed { index: *index, item })),
            transform,
            &scoring,
        )?;
        let points =
            Vec::from_iter(items.iter().map(|(index, item)| {
                (*index, point(self, Indexed { index: *index, item }, 0, 0, transform, &scoring))
            }));
        let dimensions = self.in_batches(&points, |points| {
            let solver =
                self.keyed_solver(&Vec::from_iter(points.iter().map(|(_, it)| it.key)), points.iter().map(|it| it.0));
            let solver = solver.with_probes(self.estimators.other_probes().map(|_| DIMENSION_PROBES));
            // Kamkari et al. (2024). On a plane of d dimensions it is d.
            let local = at_points(&solver, points, DIMENSION_AT.clamp(process.lambda_min(), process.lambda_max()))?;
            // Far from the data the estimate can leave the range that a dimension has.
            Ok(local.iter().map(|it| (self.dim() as f64 - it[1] + it[0]).clamp(0.0, self.dim() as f64)).collect())
        })?;
        let mut features =
            if score == Oddness::Profile { features(self, &points)? } else { vec![Vec::new(); items.len()] };
        let profile = |(at, (index, item)): (usize, &(u64, Item))| Profile {
            index: *index,
            name: item.name.clone(),
            key: item.key(),
            label: self.label(item),
            elbo: elbos[at].estimate.mean,
            elbo_error: elbos[at].uncertain.error(),
            beyond: elbos[at].beyond,
            dimension: dimensions[at],
            is_far_out: points[at].1.x.iter().any(|value| value.abs() > FAR_OUT),
            features: std::mem::take(&mut features[at]),
        };
        all_finite(items.iter().enumerate().map(profile).collect(), |it| {
            (!it.is_finite() && !it.is_far_out).then(|| format!("item {} ({})", it.index, it.name))
        })
    }
}

/// `‖ε̂‖²`, `√v·div ε̂`, and ε̂'s inner product with itself one value on, at each clean point.
fn at_points(solver: &Solver, points: &[(u64, Point)], log_snr: f64) -> Result<Vec<Vec<f64>>, PredictError> {
    let u = solver.upload(points.iter().flat_map(|(_, point)| &point.x).copied().collect());
    let answer = solver.divergence(u, &vec![log_snr; points.len()])?;
    let neighbours = dot(&answer.noise, &lagged(&answer.noise, 1));
    Ok(rows::read_columns(vec![
        dot(&answer.noise, &answer.noise),
        answer.derivative * noise_variance(log_snr).sqrt(),
        neighbours,
    ]))
}

/// All items share their noise and probes, so that they differ by little but themselves.
fn features(evaluator: &Evaluator, points: &[(u64, Point)]) -> Result<Vec<Vec<f64>>, EvalError> {
    let mut features = vec![Vec::new(); points.len()];
    for (level, ends) in (0..).zip(evaluator.process().grid(LEVELS).windows(2)) {
        let log_snr = 0.5 * (ends[0] + ends[1]);
        let trial = |at: usize| {
            let (index, point) = &points[at / DRAWS];
            Trial {
                x: &point.x,
                log_snr,
                condition: evaluator.condition(*index).clone(),
                key: level,
                draw: (at % DRAWS) as u64,
            }
        };
        let losses = losses(evaluator, &Vec::from_iter((0..points.len() * DRAWS).map(trial)))?;
        let local = evaluator.in_batches(points, |points| {
            Ok(at_points(
                &evaluator.keyed_solver(&vec![level; points.len()], points.iter().map(|it| it.0)),
                points,
                log_snr,
            )?)
        })?;
        for ((features, losses), local) in features.iter_mut().zip(losses.chunks(DRAWS)).zip(local) {
            features.extend([
                (losses.iter().sum::<f64>() + 1e-30).ln(),
                (local[0] + 1e-30).ln(),
                local[1],
                local[2] / (local[0] + 1e-30),
            ]);
        }
    }
    Ok(features)
}
