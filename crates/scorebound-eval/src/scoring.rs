//! Scoring items: from their values to points, and from the points' estimates to a row.

use rand::RngExt;
use scorebound_data::{Item, Transform};
use scorebound_diffusion::Condition;
use scorebound_diffusion::solver::{Beyond, Filtered, Solver};
use serde::{Deserialize, Serialize};

use crate::bin_noise::{self, Draws};
use crate::error::all_finite;
use crate::likelihood::PathBound;
use crate::ode::Solved;
use crate::settings::check_count;
use crate::uncertainty::Uncertain;
use crate::{Dequantization, ElboKind, Estimate, EvalError, Evaluator, LikelihoodRow, Solve, Status, elbo, ode, paths};

/// One of the two measures of likelihood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Only {
    /// The ELBO, which takes no gradient.
    Elbo,
    /// The ODE's log-likelihood.
    Ode,
}

/// How each item is scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scoring {
    /// How levels become points; [`Dequantization::None`] for continuous data.
    pub dequantize: Dequantization,
    /// Points in each bin, combined into the importance-weighted bound.
    pub importance_draws: usize,
    /// Independent scores of each item, which give it a standard error.
    pub repeats: usize,
    /// Further scores that serve only that error, and leave the value as it is.
    #[serde(skip)]
    pub spare_repeats: usize,
    /// Also run the forward tracker ω, in the ODE's number of steps.
    #[serde(default)]
    pub forward: bool,
    /// Estimate only this measure, and leave the other NaN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Only>,
}

impl Scoring {
    /// One score of one point, which for quantised data is uniform in its bin.
    pub fn new(transform: &Transform) -> Self {
        let dequantize = if transform.bin_width().is_some() { Dequantization::Uniform } else { Dequantization::None };
        Self { dequantize, importance_draws: 1, repeats: 1, spare_repeats: 0, forward: false, only: None }
    }

    fn check(&self, transform: &Transform, elbo: ElboKind) -> Result<(), EvalError> {
        check_count("repeats", self.repeats)?;
        check_count("importance draws", self.importance_draws)?;
        check_count("repeats × importance draws", self.repeats * self.importance_draws)?;
        let is_dequantised = self.dequantize != Dequantization::None;
        if transform.bin_width().is_none() && (is_dequantised || elbo == ElboKind::Discrete) {
            Err(EvalError::Settings(
                "dequantisation and the discrete ELBO are for quantised data, and this is continuous".into(),
            ))
        } else if elbo == ElboKind::Discrete && matches!(transform, Transform::NormalizedLevels { .. }) {
            Err(EvalError::Settings("the discrete ELBO needs levels that are not normalised by a mean and std".into()))
        } else if self.importance_draws > 1 && !is_dequantised {
            Err(EvalError::Settings("importance draws are points in a level's bin, so they need dequantisation".into()))
        } else {
            Ok(())
        }
    }
}

/// An item, and the index that gives it its condition.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    pub index: u64,
    pub item: &'a Item,
}

/// Items that are counted from 0.
pub fn counted(items: &[Item]) -> Vec<Indexed<'_>> {
    (0..).zip(items).map(|(index, item)| Indexed { index, item }).collect()
}

/// A point to evaluate: one draw of one repeat of one item.
pub struct Point {
    /// Shared by the draws of a repeat, so that their estimates differ as little as they can by chance.
    pub key: u64,
    pub x: Vec<f64>,
    /// Added to `log p(x)`.
    pub correction: f64,
    pub condition: Condition,
    /// For a row of a table, its baseline, and the standard error of the correction.
    pub of_table: Option<[f64; 2]>,
}

/// One item's score under one estimator.
#[derive(Clone, Copy)]
pub struct Score {
    /// With the standard error over its repeats.
    pub estimate: Estimate,
    /// The same value, with the error that the estimator itself finds.
    pub uncertain: Uncertain,
    /// The worst among its points.
    pub status: Option<Status>,
    pub beyond: Beyond,
}

impl Evaluator<'_> {
    /// The rows of these items, each given with its index. An item's noise is keyed by its
    /// values, so its row does not depend on what else is scored.
    pub fn likelihood_rows(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        scoring: &Scoring,
    ) -> Result<Vec<LikelihoodRow>, EvalError> {
        let items: Vec<Indexed> = items.iter().map(|(index, item)| Indexed { index: *index, item }).collect();
        scoring.check(transform, self.estimators.elbo)?;
        check_items(self, items.iter().map(|indexed| indexed.item))?;
        let [has_elbo, has_ode] = [Only::Ode, Only::Elbo].map(|other| scoring.only != Some(other));
        has_ode.then(|| self.check_gradient()).transpose()?;
        let elbo = has_elbo.then(|| elbos(self, &items, transform, scoring)).transpose()?.unwrap_or_default();
        let ode = has_ode.then(|| ode_scores(self, &items, transform, scoring)).transpose()?.unwrap_or_default();
        let track = || {
            let steps = self.estimators.ode_steps();
            let tracked = |solver: &Solver, points: &[Vec<f64>]| Ok(solver.forward_log_likelihood(points, steps)?);
            estimates(self, &items, transform, scoring, tracked).map(|passes| combined(&passes, scoring, |it| *it))
        };
        let known = |score: Option<&Score>| score.map(|it| it.estimate).filter(|it| it.mean.is_finite());
        let forward = scoring.forward.then(track).transpose()?;
        let on_paths = self.estimators.paths.map(|count| sde_scores(self, &items, transform, scoring, count));
        let on_paths = on_paths.transpose()?.unwrap_or_default();
        let of_table = |&item: &Indexed| point(self, item, 0, 0, transform, scoring).of_table;
        let of_table: Vec<_> = items.iter().filter(|_| self.table.is_some()).filter_map(of_table).collect();
        let error = |row: usize, score: Option<&Score>| {
            let (uncertain, of_draws) = (score?.uncertain, of_table.get(row).map_or(0.0, |[_, stderr]| *stderr));
            Uncertain { noise: uncertain.noise.hypot(of_draws / (scoring.repeats as f64).sqrt()), ..uncertain }.error()
        };
        let row = |(row, &Indexed { index, item }): (usize, &Indexed)| LikelihoodRow {
            baseline: of_table.get(row).map(|[baseline, _]| *baseline),
            index,
            name: item.name.clone(),
            key: item.key(),
            label: self.label(item),
            log_p_forward: forward.as_ref().map(|forward| forward[row]),
            log_p_sde: on_paths.get(row).and_then(|(closing, _)| Some(closing.last()?.log_p_sde)),
            effective_paths: on_paths.get(row).map(|(_, effective)| *effective),
            closing: on_paths.get(row).map(|(closing, _)| closing.clone()).unwrap_or_default(),
            elbo: known(elbo.get(row)).unwrap_or(Estimate::of([])),
            elbo_error: error(row, elbo.get(row)),
            log_p_ode: known(ode.get(row)).unwrap_or(Estimate::of([])),
            log_p_ode_error: error(row, ode.get(row)),
            solve: ode.get(row).map(|it| Solve { systematic_error: it.uncertain.systematic, status: it.status }),
            beyond: ode.get(row).or(elbo.get(row)).map(|score| score.beyond),
            log_p_true: self
                .true_log_density(index, &item.values, self.process().lambda_max())
                .filter(|_| *transform == Transform::Identity),
        };
        let rows = items.iter().enumerate().map(row).collect();
        let rows = all_finite(rows, |row: &LikelihoodRow| {
            (![has_elbo.then_some(row.elbo), row.log_p_forward, row.log_p_sde]
                .iter()
                .flatten()
                .all(|score| score.mean.is_finite()))
            .then(|| format!("item {} ({})", row.index, row.name))
        })?;
        if self.support.is_none() {
            return Ok(rows);
        }
        let (indices, values): (Vec<_>, Vec<_>) = items.iter().map(|it| (it.index, it.item.values.clone())).unzip();
        Ok(rows.into_iter().zip(self.cuts(&values, &indices)?).map(|(row, cut)| row.within(cut)).collect())
    }

    /// The mean ELBO of these items alone, which needs no gradient: a cheap measure during training.
    pub fn mean_elbo(&self, items: &[Item], transform: &Transform, scoring: &Scoring) -> Result<Estimate, EvalError> {
        Ok(Estimate::of(elbos(self, &counted(items), transform, scoring)?.iter().map(|elbo| elbo.estimate.mean)))
    }

    /// The same of a table's rows, if the evaluator has the conditions of these points.
    pub fn mean_elbo_of_points(&self, points: &[scorebound_table::Point]) -> Result<Estimate, EvalError> {
        let items = Vec::from_iter(points.iter().map(|point| Item::new(String::new(), point.x.clone())));
        let elbos = elbos(self, &counted(&items), &Transform::Identity, &Scoring::new(&Transform::Identity))?;
        Ok(Estimate::of(elbos.iter().zip(points).map(|(elbo, point)| elbo.estimate.mean + point.offset)))
    }
}

pub fn ode_scores(
    evaluator: &Evaluator,
    items: &[Indexed],
    transform: &Transform,
    scoring: &Scoring,
) -> Result<Vec<Score>, EvalError> {
    let solve = |solver: &Solver, points: &[Vec<f64>]| ode::log_likelihood(evaluator, solver, points);
    let is_random = evaluator.estimators.probes.is_some()
        || scoring.dequantize != Dequantization::None
        || evaluator.table.is_some();
    if is_random || scoring.repeats + scoring.spare_repeats == 1 {
        return score(evaluator, items, transform, scoring, solve);
    }
    // Repeats would all agree.
    let once = score(evaluator, items, transform, &Scoring { repeats: 1, spare_repeats: 0, ..*scoring }, solve)?;
    let estimate = |score: Score| Estimate { stderr: 0.0, ..score.estimate }.widened(score.uncertain.systematic);
    Ok(once.into_iter().map(|score| Score { estimate: estimate(score), ..score }).collect())
}

/// Each item's bounds on the SDE's log-likelihood, and its effective number of paths.
fn sde_scores(
    evaluator: &Evaluator,
    items: &[Indexed],
    transform: &Transform,
    scoring: &Scoring,
    count: usize,
) -> Result<Vec<(Vec<PathBound>, f64)>, EvalError> {
    let estimates = estimates(evaluator, items, transform, scoring, |solver, points| {
        paths::lower(evaluator, solver, points, count)
    })?;
    let stages = paths::stages(count);
    let bounds = Vec::from_iter((0..stages.len()).map(|at| combined(&estimates, scoring, |bounds| bounds[at].lower)));
    let of_item = |(item, points): (usize, &[(Vec<Filtered>, f64)])| {
        let closing = stages.iter().zip(&bounds).map(|(&paths, bounds)| PathBound { paths, log_p_sde: bounds[item] });
        (
            closing.collect(),
            Estimate::of(points.iter().map(|(bounds, _)| bounds[stages.len() - 1].effective_paths)).mean,
        )
    };
    Ok(estimates[0].chunks(estimates[0].len() / items.len()).enumerate().map(of_item).collect())
}

/// The first point in `x` that stands for an item.
pub fn dequantised(evaluator: &Evaluator, item: &Item, transform: &Transform, scoring: &Scoring) -> Vec<f64> {
    point(evaluator, Indexed { index: 0, item }, 0, 0, transform, scoring).x
}

pub fn check_items<'a>(evaluator: &Evaluator, items: impl IntoIterator<Item = &'a Item>) -> Result<(), EvalError> {
    let mut items = items.into_iter().peekable();
    let is_empty = items.peek().is_none();
    let width = evaluator.table.as_ref().map_or(evaluator.dim(), |table| table.schema().modelled());
    match items.find(|item| item.values.len() != width) {
        Some(item) => Err(EvalError::Settings(format!(
            "item {} has {} values and the model takes {width}",
            item.name,
            item.values.len()
        ))),
        None if is_empty => Err(EvalError::Settings("there are no items".into())),
        None => Ok(()),
    }
}

pub fn elbos(
    evaluator: &Evaluator,
    items: &[Indexed],
    transform: &Transform,
    scoring: &Scoring,
) -> Result<Vec<Score>, EvalError> {
    let (kind, draws) = (evaluator.estimators.elbo, evaluator.estimators.elbo_draws);
    scoring.check(transform, kind)?;
    check_items(evaluator, items.iter().map(|indexed| indexed.item))?;
    let levels = transform.levels().filter(|_| kind == ElboKind::Discrete);
    let levels = levels.map(|levels| transform.apply(&Vec::from_iter((0..levels).map(f64::from))));
    let on_levels = Scoring { dequantize: Dequantization::None, importance_draws: 1, ..*scoring };
    score(evaluator, items, transform, if levels.is_some() { &on_levels } else { scoring }, |solver, points| {
        let elbos = match (&levels, kind) {
            (Some(levels), _) => elbo::discrete(solver, points, levels, draws),
            (_, ElboKind::Smoothed) => elbo::smoothed(solver, points, draws),
            _ => elbo::pointwise(solver, points, draws),
        };
        let beyond = |clean| evaluator.past_fixed_ends(Beyond { noisy: 0.0, clean });
        Ok(elbos?.iter().map(|elbo| Solved { density: elbo.bound, status: None, beyond: beyond(elbo.blur) }).collect())
    })
}

/// Each item's score under one estimator of `log p(x)`.
fn score(
    evaluator: &Evaluator,
    items: &[Indexed],
    transform: &Transform,
    scoring: &Scoring,
    estimator: impl Fn(&Solver, &[Vec<f64>]) -> Result<Vec<Solved>, EvalError> + Sync,
) -> Result<Vec<Score>, EvalError> {
    let passes = estimates(evaluator, items, transform, scoring, estimator)?;
    let of_item = |(estimate, points): (Estimate, &[(Solved, f64)])| {
        // The draws of a repeat share their noise, and spare repeats do not enter the value.
        let points = &points[..scoring.repeats * scoring.importance_draws];
        let mean = |value: fn(&Solved) -> f64| {
            (points.iter().map(|(point, _)| value(point)).sum::<f64>() / points.len() as f64).min(f64::MAX)
        };
        let noise = (mean(|it| it.density.noise.powi(2)) / (scoring.repeats * passes.len()) as f64).sqrt();
        let systematic = mean(|it| it.density.systematic);
        Score {
            estimate: estimate.widened(systematic),
            uncertain: Uncertain { value: estimate.mean, noise, systematic },
            status: points.iter().filter_map(|(point, _)| point.status).max(),
            beyond: Beyond { noisy: mean(|it| it.beyond.noisy), clean: mean(|it| it.beyond.clean) },
        }
    };
    let estimates = combined(&passes, scoring, |point| point.density.value);
    Ok(estimates.into_iter().zip(passes[0].chunks(passes[0].len() / items.len())).map(of_item).collect())
}

/// What an estimator gives for each point of each item, with the point's correction: once, or for importance draws twice.
fn estimates<T: Send>(
    evaluator: &Evaluator,
    items: &[Indexed],
    transform: &Transform,
    scoring: &Scoring,
    estimator: impl Fn(&Solver, &[Vec<f64>]) -> Result<Vec<T>, EvalError> + Sync,
) -> Result<Vec<Vec<(T, f64)>>, EvalError> {
    let (draws, repeats) = (scoring.importance_draws, scoring.repeats + scoring.spare_repeats);
    let per_item = repeats * draws;
    let places: Vec<usize> = (0..items.len() * per_item).collect();
    // Importance weights need each point's own density.
    let removes_luck =
        scoring.dequantize == Dequantization::Uniform && draws == 1 && evaluator.dim() >= bin_noise::LEAST_DIM;
    let of_pass = |pass: u64| {
        evaluator.in_batches(&places, |places| {
            let draw = |&place: &usize| {
                point(evaluator, items[place / per_item], place % per_item / draws, place % draws, transform, scoring)
            };
            let mut points: Vec<Point> = places.iter().map(draw).collect();
            let keys: Vec<u64> = points.iter().map(|point| point.key ^ pass).collect();
            let xs: Vec<Vec<f64>> = points.iter().map(|point| point.x.clone()).collect();
            let solver = evaluator.keyed_solver(&keys, places.iter().map(|place| items[place / per_item].index));
            let solver = solver.given(points.iter().map(|point| point.condition.clone()));
            let values = estimator(&solver, &xs)?;
            if removes_luck {
                let with_second = |(&place, scored): (&usize, Vec<f64>)| {
                    let item = items[place / per_item];
                    let second = point(evaluator, item, place % per_item, 1, transform, scoring).x;
                    Draws { levels: transform.apply(&item.item.values), scored, second }
                };
                let pairs = Vec::from_iter(places.iter().zip(xs).map(with_second));
                let luck = bin_noise::luck(&solver, &pairs, &transform.bin_widths())?;
                points.iter_mut().zip(luck).for_each(|(point, luck)| point.correction -= luck);
            }
            Ok(values.into_iter().zip(&points).map(|(value, point)| (value, point.correction)).collect())
        })
    };
    (0..draws.min(2) as u64).map(of_pass).collect()
}

/// Each item's score, from a `density` among the [`estimates`] of its points.
fn combined<T>(passes: &[Vec<(T, f64)>], scoring: &Scoring, density: impl Fn(&T) -> f64) -> Vec<Estimate> {
    let (draws, repeats) = (scoring.importance_draws, scoring.repeats + scoring.spare_repeats);
    let log_weights =
        |pass: usize| Vec::from_iter(passes[pass].iter().map(|(value, correction)| density(value) + correction));
    let mut scores = log_weights(0);
    if draws > 1 {
        let again = log_weights(1);
        let both = scores.chunks(draws).zip(again.chunks(draws));
        scores =
            both.map(|(first, second)| 0.5 * (log_mean_exp(first, second) + log_mean_exp(second, first))).collect();
    }
    let estimate = |scores: &[f64]| Estimate {
        mean: Estimate::of(scores[..scoring.repeats].iter().copied()).mean,
        stderr: Estimate::of(scores.iter().copied()).stderr * (repeats as f64 / scoring.repeats as f64).sqrt(),
    };
    scores.chunks(repeats).map(estimate).collect()
}

pub fn point(
    evaluator: &Evaluator,
    Indexed { index, item }: Indexed,
    repeat: usize,
    draw: usize,
    transform: &Transform,
    scoring: &Scoring,
) -> Point {
    let key = evaluator.noise.stream("item", item.key(), repeat as u64).random();
    let condition = evaluator.asked(index).clone();
    if let Some(table) = &evaluator.table {
        let point = table
            .points(vec![table.row(&item.values, &condition)], &[key], evaluator.noise.fork(draw as u64))
            .remove(0);
        let of_table = Some([point.baseline, point.stderr]);
        return Point { key, x: point.x, correction: point.offset, condition: point.condition, of_table };
    }
    let mut x = transform.apply(&item.values);
    let (widths, stream) = (transform.bin_widths(), &mut evaluator.noise.stream("bin", key, draw as u64));
    let correction = match x.len().checked_div(widths.len()) {
        Some(block) => (x.chunks_mut(block).zip(widths))
            .map(|(x, width)| scoring.dequantize.apply(x, width, evaluator.process(), stream))
            .sum(),
        None => transform.log_jacobian(x.len()),
    };
    Point { key, x, correction, condition, of_table: None }
}

/// A lower bound on `log mean exp(w)` from two independent, unbiased estimates of the `w`.
///
/// The plain formula would favour whichever draw's estimate was too high by chance, and so stop
/// being a bound. But `log mean exp(w) ≥ Σ πⱼ(wⱼ − log Kπⱼ)` for any weights π, with equality at
/// `softmax(w)`: one estimate chooses π and the other is averaged under it.
fn log_mean_exp(choosing: &[f64], averaged: &[f64]) -> f64 {
    let largest = choosing.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = choosing.iter().map(|value| (value - largest).exp()).sum();
    let term = |(choosing, averaged): (&f64, &f64)| {
        let log_share = choosing - largest - total.ln();
        log_share.exp() * (averaged - log_share)
    };
    choosing.iter().zip(averaged).map(term).sum::<f64>() - (choosing.len() as f64).ln()
}
