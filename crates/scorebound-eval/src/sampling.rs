//! Samples with their densities.

use std::collections::BTreeMap;

use scorebound_data::{Item, Transform};
use scorebound_diffusion::solver::{OdeDensity, Trajectory};
use scorebound_diffusion::{Condition, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::error::all_finite;
use crate::ode::Solved;
use crate::sampler::{self, check_thresholds, high_density, trajectories};
use crate::scoring::{check_items, dequantised};
use crate::{Beyond, Estimate, EvalError, Evaluator, Sampler, Scoring, Solve, ode};

/// Samples whose density path is kept, and about how many nodes of it.
const PATHS: u64 = 8;
const PATH_NODES: usize = 128;

/// What a sample is, among the variations of one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Variation {
    /// The item itself.
    Original,
    /// The end of the high-density ODE.
    HighDensity,
    /// `E[x₀ | x_t]`.
    Expectation,
    /// A draw from `p(x₀ | x_t)`.
    Ordinary,
}

/// One sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleRow {
    /// The index that addresses its noise, which the samples of several thresholds share.
    pub index: u64,
    /// The solver's last state, in `x`. Result files leave it to `samples.npy`.
    #[serde(skip)]
    pub x: Vec<f64>,
    /// For a table, the row that x and the sample's categories stand for. Result files leave it to `samples.npy` too.
    #[serde(skip)]
    pub cells: Vec<f64>,
    /// The density tracked along its path, in nats.
    pub log_density: f64,
    /// If that is the ODE's own density, half the width of a 95% interval for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_density_error: Option<f64>,
    /// How the ODE's solver then fared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
    /// How far the density would still move past the ends of the range that are fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<Beyond>,
    /// Its class, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// Its values of the given columns, if it has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "nulls_as_nan")]
    pub given: Vec<f64>,
    /// If the samples take several conditions in turn, the place of its own, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<u64>,
    /// The name of the row of given data that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_row: Option<String>,
    /// Its threshold, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// What it is, if it was made from an item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variation: Option<Variation>,
    /// The density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<f64>,
    /// `[λ, log-density]` along the path, for the first few samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<[f64; 2]>,
}

impl SampleRow {
    /// The sample `x` at this λ, with its density in `x`.
    fn new(evaluator: &Evaluator, index: u64, x: Vec<f64>, log_snr: f64, log_density: f64) -> Self {
        Self {
            index,
            log_density: log_density + evaluator.log_units(index, &x),
            log_density_error: None,
            solve: None,
            beyond: None,
            class: evaluator.class(index),
            given: given(evaluator, index),
            threshold: None,
            variation: None,
            log_p_true: evaluator.true_log_density(index, &x, log_snr),
            path: Vec::new(),
            condition: evaluator.condition_place(index),
            given_row: None,
            cells: evaluator.row_of(index, &x),
            x,
        }
    }

    /// The same with the ODE's density.
    fn solved(evaluator: &Evaluator, index: u64, x: Vec<f64>, solved: Solved) -> Self {
        Self {
            log_density_error: solved.density.error(),
            solve: solved.solve(),
            beyond: Some(solved.beyond),
            ..Self::new(evaluator, index, x, evaluator.process().lambda_max(), solved.density.value)
        }
    }
}

/// The samples of one threshold and variation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleGroup {
    /// Their threshold.
    pub threshold: Option<f64>,
    /// Their variation.
    pub variation: Option<Variation>,
    /// Their tracked log-density, in nats.
    pub log_density: Estimate,
}

/// Means over samples, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The number of samples.
    pub samples: usize,
    /// The tracked log-density. Samples that share their noise count as one in its error.
    pub log_density: Estimate,
    /// The log-density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<Estimate>,
    /// The same by threshold and variation, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<SampleGroup>,
}

impl Samples {
    /// The summary of these rows.
    pub fn of(rows: &[SampleRow]) -> Self {
        let mean = |value: fn(&SampleRow) -> Option<f64>| {
            let mut by_noise: BTreeMap<u64, Vec<_>> = BTreeMap::new();
            rows.iter().for_each(|row| by_noise.entry(row.index).or_default().push(value(row)));
            Estimate::of_all(by_noise.into_values().map(|values| Some(Estimate::of_all(values)?.mean)))
        };
        let systematic = mean(|row| Some(row.solve?.systematic_error)).map_or(0.0, |error| error.mean);
        let mut groups: Vec<SampleGroup> = Vec::new();
        for &SampleRow { threshold, variation, .. } in rows {
            if !groups.iter().any(|group| (group.threshold, group.variation) == (threshold, variation)) {
                let members = rows.iter().filter(|row| (row.threshold, row.variation) == (threshold, variation));
                groups.push(SampleGroup {
                    threshold,
                    variation,
                    log_density: Estimate::of(members.map(|row| row.log_density)),
                });
            }
        }
        Self {
            samples: rows.len(),
            log_density: mean(|row| Some(row.log_density)).unwrap_or(Estimate::of([])).widened(systematic),
            log_p_true: mean(|row| row.log_p_true),
            groups: if groups.len() > 1 { groups } else { Vec::new() },
        }
    }
}

impl Evaluator<'_> {
    /// The samples with these indices, in the estimators' number of steps. With several thresholds,
    /// each index has a row for each. With no indices it only checks the sampler.
    pub fn sample(&self, sampler: &Sampler, indices: &[u64]) -> Result<Vec<SampleRow>, EvalError> {
        sampler::check(self, sampler)?;
        if self.support.is_some() && matches!(sampler, Sampler::Sde | Sampler::Ode) {
            return self.inside_support(indices, |indices| self.uncut_samples(sampler, indices));
        }
        self.uncut_samples(sampler, indices)
    }

    fn uncut_samples(&self, sampler: &Sampler, indices: &[u64]) -> Result<Vec<SampleRow>, EvalError> {
        let rows = self.in_batches(indices, |indices| {
            let drawing = &self.for_samples(indices);
            if *sampler == Sampler::Ode {
                let row = |(sample, &index): (&OdeDensity, &u64)| SampleRow {
                    path: kept_path(index, drawing.log_units(index, &sample.x), || sample.path.clone()),
                    ..SampleRow::solved(drawing, index, sample.x.clone(), Solved::of(self, sample))
                };
                return Ok(ode::samples(drawing, &drawing.solver(indices))?.iter().zip(indices).map(row).collect());
            }
            let ends = trajectories(drawing, &drawing.solver(indices), sampler)?;
            let rows = ends
                .iter()
                .flat_map(|(threshold, end)| sample_rows(drawing, end, indices, *threshold).into_iter().enumerate());
            let mut rows: Vec<_> = rows.collect();
            rows.sort_by_key(|(place, _)| *place);
            Ok(rows.into_iter().map(|(_, row)| row).collect())
        })?;
        all_finite_samples(rows)
    }

    /// The paper's figure 1. For each threshold, noises the item to that λ and returns the item, the
    /// high-density sample, the expectation and `ordinary` ordinary samples.
    ///
    /// The item and the expectation get the ODE's log-likelihood. The others start from the ODE's
    /// density of the noisy point, and track theirs from there.
    pub fn variations(
        &self,
        item: &Item,
        transform: &Transform,
        thresholds: &[f64],
        ordinary: u64,
    ) -> Result<Vec<SampleRow>, EvalError> {
        check_thresholds(self, thresholds)?;
        check_items(self, [item])?;
        let (solver, steps) = (self.solver(&[0]), self.estimators.steps);
        let original = dequantised(self, item, transform, &Scoring::new(transform));
        let scored = |x: Vec<f64>, variation| {
            let solved = ode::log_likelihood(self, &solver, std::slice::from_ref(&x))?[0];
            Ok::<_, EvalError>(SampleRow { variation: Some(variation), ..SampleRow::solved(self, 0, x, solved) })
        };
        let itself = scored(original.clone(), Variation::Original)?;
        let mut rows = Vec::new();
        for &threshold in thresholds {
            let start = solver.noised(std::slice::from_ref(&original), threshold, steps)?;
            let denoised = start.u() - solver.predict(start.u(), &[threshold])? * noise_variance(threshold).sqrt();
            let expectation = rows::read(denoised * self.process().alpha(self.process().lambda_max()));
            let ended = |end: Trajectory, variation| SampleRow {
                variation: Some(variation),
                ..sample_rows(self, &end, &[0], None).swap_remove(0)
            };
            let mut line = vec![
                itself.clone(),
                ended(high_density(self, &solver, start.clone())?, Variation::HighDensity),
                scored(expectation, Variation::Expectation)?,
            ];
            for draw in 0..ordinary {
                line.push(ended(sampler::ordinary(self, &solver, start.clone(), draw)?, Variation::Ordinary));
            }
            rows.extend(line.into_iter().map(|row| SampleRow { threshold: Some(threshold), ..row }));
        }
        all_finite_samples(rows)
    }
}

pub fn sample_rows(evaluator: &Evaluator, end: &Trajectory, indices: &[u64], threshold: Option<f64>) -> Vec<SampleRow> {
    let blur = end.blur();
    let row = |(row, (x, log_density)): (usize, (Vec<f64>, f64))| SampleRow {
        threshold,
        beyond: blur.get(row).map(|&clean| evaluator.past_fixed_ends(Beyond { noisy: 0.0, clean })),
        path: kept_path(indices[row], evaluator.log_units(indices[row], &x), || end.path(row)),
        ..SampleRow::new(evaluator, indices[row], x, end.log_snr(), log_density)
    };
    end.points().into_iter().zip(end.log_density()).enumerate().map(row).collect()
}

fn nulls_as_nan<'a, D: serde::Deserializer<'a>>(stored: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::<Option<f64>>::deserialize(stored)?.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

fn given(evaluator: &Evaluator, index: u64) -> Vec<f64> {
    match (evaluator.asked(index), evaluator.signature.conditioning.given()) {
        (Condition::Cells(cells), Some(_)) => {
            cells.row[cells.modelled..].iter().map(|it| it.unwrap_or(f64::NAN)).collect()
        }
        (Condition::Vector(values), Some(_)) => values.to_vec(),
        _ => Vec::new(),
    }
}

/// A sample's path, thinned, if its `index` is among the first. `units` is added to each log-density.
pub fn kept_path(index: u64, units: f64, path: impl Fn() -> Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    let path = if index < PATHS { path() } else { Vec::new() };
    let stride = (path.len() / PATH_NODES).max(1);
    let kept = path
        .iter()
        .enumerate()
        .filter(|(node, [log_snr, _])| log_snr.is_finite() && (node % stride == 0 || node + 1 == path.len()));
    kept.map(|(_, [log_snr, value])| [*log_snr, value + units]).collect()
}

pub fn all_finite_samples(rows: Vec<SampleRow>) -> Result<Vec<SampleRow>, EvalError> {
    all_finite(rows, |row| {
        (!(row.log_density + row.x.iter().sum::<f64>()).is_finite()).then(|| format!("sample {}", row.index))
    })
}
