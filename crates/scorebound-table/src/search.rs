//! Chooses the mixtures of a table by cross-validation, and averages several fits of each.

use rayon::prelude::*;
use scorebound_diffusion::Noise;

use crate::MOST_NUMBERS;
use crate::coded::{Coded, Variables};
use crate::em::{self, Shape};
use crate::mixture::Mixture;
use crate::sums::{log_sum_exp, stack};

const SIZES: [usize; 12] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96];
const SCALES: [f64; 4] = [0.75, 1.0, 1.7, 5.0];
const FOLDS: usize = 5;
/// The most rows of one fit.
const MOST_ROWS: usize = 16_000;
/// The search scores about this many rows that a fit has not seen, so a large table needs only one fold.
const SCORED: usize = 1500;
/// About the most multiplications in one step of a fit.
const MOST_WORK: usize = 400_000_000;
/// The average has about this many components at most.
const MOST_COMPONENTS: usize = 96;

/// Which mixtures to average.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Each with its weight.
    shapes: Vec<(Shape, f64)>,
    scales: Vec<[f64; 2]>,
    /// The most fits of each shape.
    fits: usize,
}

struct Trial {
    shape: Shape,
    /// Each held-out row's log-likelihood at each scale.
    logs: Vec<Vec<f64>>,
    scale_weights: Vec<f64>,
    score: f64,
}

fn covered(variables: &Variables) -> usize {
    if variables.numbers.len() > MOST_NUMBERS { 0 } else { variables.numbers.len() }
}

/// At most [`MOST_ROWS`] of the rows, in a random order.
fn some(rows: &[Coded], noise: Noise) -> Vec<&Coded> {
    let chosen = rand::seq::index::sample(&mut noise.stream("rows", 0, 0), rows.len(), rows.len().min(MOST_ROWS));
    chosen.into_iter().map(|at| &rows[at]).collect()
}

impl Plan {
    /// Tries ever larger mixtures until they stop gaining, or `is_stopped`.
    pub fn search(rows: &[Coded], variables: &Variables, noise: Noise, is_stopped: &(dyn Fn() -> bool + Sync)) -> Self {
        let (rows, dim) = (some(rows, noise), covered(variables));
        let (size, loose) = (dim as f64, dim as f64 + 2.0);
        if rows.len() < 2 * FOLDS {
            let shape = Shape { components: 1, tying: loose, shrinking: 2.0 * loose };
            return Self { shapes: vec![(shape, 1.0)], scales: vec![[0.7, 1.5], [0.3, 5.0]], fits: 1 };
        }
        let run = |shapes: Vec<Shape>| -> Vec<Trial> {
            shapes.into_par_iter().map(|shape| Trial::run(shape, &rows, variables, noise)).collect()
        };
        let best = |trials: &[Trial]| {
            trials
                .iter()
                .max_by(|a, b| a.score.total_cmp(&b.score))
                .map(|it| (it.shape, it.score))
                .expect("one was tried")
        };
        let shrinkings = [1e-4, 0.1, 0.5, 2.0, 8.0].map(|share| share * size);
        let mut trials = run(shrinkings.map(|shrinking| Shape { components: 1, tying: loose, shrinking }).into());
        let (mut misses, work) = (0, rows.len() * (dim * dim + 10 * variables.count() + 20));
        for components in SIZES.into_iter().take_while(|count| count * 8 <= rows.len() && count * work <= MOST_WORK) {
            let (shape, score) = best(&trials);
            let tyings = [0.5, 4.0].map(|times| times * loose);
            trials.extend(run(tyings.map(|tying| Shape { components, tying, ..shape }).into()));
            if components == 3 && rows.len() < 100 * dim {
                let stronger = |times: f64| Shape {
                    components,
                    tying: 4.0 * loose,
                    shrinking: times * shape.shrinking.max(0.2 * size),
                };
                trials.extend(run(vec![stronger(3.0), stronger(10.0)]));
            }
            misses = if best(&trials).1 > score + 0.004 { 0 } else { misses + 1 };
            if misses == 3 || misses == 2 && components > 4 || is_stopped() {
                break;
            }
        }
        Self::of(trials)
    }

    fn of(mut trials: Vec<Trial>) -> Self {
        trials.sort_by(|a, b| b.score.total_cmp(&a.score));
        let (scale_weights, rows) = (trials[0].scale_weights.clone(), trials[0].logs.len());
        let mixed = |logs: &[f64]| log_sum_exp(logs.iter().zip(&scale_weights).map(|(log, weight)| log + weight.ln()));
        let logs = Vec::from_iter((0..rows).map(|row| trials.iter().map(|trial| mixed(&trial.logs[row])).collect()));
        let mut shapes = Vec::from_iter(trials.iter().map(|trial| trial.shape).zip(stack(&logs, 0.0).0));
        shapes.sort_by(|a, b| b.1.total_cmp(&a.1));
        shapes.truncate(1 + shapes[1..].iter().take(3).filter(|(_, weight)| *weight > 0.08).count());
        // The widest scale always stays, for rows that are unlike any that were seen.
        let is_kept = |&[weight, scale]: &[f64; 2]| weight > 0.03 || scale == SCALES[SCALES.len() - 1];
        let mut scales =
            Vec::from_iter(scale_weights.iter().zip(SCALES).map(|(&weight, scale)| [weight, scale]).filter(is_kept));
        let totals: [f64; 2] = [shapes.iter().map(|it| it.1).sum(), scales.iter().map(|it| it[0]).sum()];
        shapes.iter_mut().for_each(|it| it.1 /= totals[0]);
        scales.iter_mut().for_each(|it| it[0] /= totals[1]);
        Self { shapes, scales, fits: 5 }
    }

    /// The same plan with one fit of each shape.
    pub fn once(&self) -> Self {
        Self { fits: 1, ..self.clone() }
    }

    /// The average of several fits of each shape to these rows, each from its own start.
    pub fn fit(&self, rows: &[Coded], variables: &Variables, noise: Noise) -> Mixture {
        let dim = covered(variables);
        let room = MOST_COMPONENTS.min(60_000 / (dim * dim + 1)) as f64;
        let fits = self.shapes.iter().flat_map(|&(shape, weight)| {
            let count = if shape.components == 1 {
                1
            } else {
                ((room * weight) as usize / shape.components).clamp(1, self.fits)
            };
            std::iter::repeat_n((shape, weight / count as f64), count)
        });
        let fit = |(index, (shape, weight)): (usize, (Shape, f64))| {
            let noise = noise.fork(index as u64);
            let mut components = em::fit(&some(rows, noise), variables, dim, shape, &mut noise.stream("fit", 0, 0));
            let total = log_sum_exp(components.iter().map(|it| it.log_weight));
            components.iter_mut().for_each(|it| it.log_weight += weight.ln() - total);
            components
        };
        Mixture::new(Vec::from_iter(fits).into_par_iter().enumerate().flat_map_iter(fit).collect(), self.scales.clone())
    }
}

impl Trial {
    fn run(shape: Shape, rows: &[&Coded], variables: &Variables, noise: Noise) -> Self {
        let of_fold = |fold: usize| {
            let part = |is_out: bool| rows.iter().enumerate().filter(move |(at, _)| (at % FOLDS == fold) == is_out);
            let kept = Vec::from_iter(part(false).map(|(_, row)| *row));
            let components = em::fit(
                &kept,
                variables,
                covered(variables),
                shape,
                &mut noise.stream("trial", fold as u64, shape.components as u64),
            );
            let scaled = SCALES.map(|scale| Mixture::new(components.clone(), vec![[1.0, scale]]));
            let score = |(at, row): (usize, &&Coded)| {
                let row = row.jittered(&mut noise.stream("scored", at as u64, 0));
                Vec::from_iter(scaled.iter().map(|mixture| mixture.given(&row, &[]).log_evidence))
            };
            Vec::from_iter(part(true).take(SCORED).map(score))
        };
        let folds = (FOLDS * SCORED / rows.len() / 2).clamp(1, FOLDS);
        let logs: Vec<Vec<f64>> = (0..folds).into_par_iter().flat_map_iter(of_fold).collect();
        let (scale_weights, score) = stack(&logs, 0.5);
        Self { shape, logs, scale_weights, score }
    }
}
