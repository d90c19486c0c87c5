//! Importance weights `w = target(x)/p_ODE(x)` of the ODE's samples. Their mean is the target's integral, the evidence.

mod pareto;

use rand::seq::SliceRandom;
use scorebound_diffusion::Noise;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Estimate, EvalError, Solve};

/// With fewer effective samples, the evidence's standard error is itself too uncertain.
const FEWEST_EFFECTIVE: f64 = 50.0;
/// While no weight is more than this many times the mean, their tail does no harm.
const HARMLESS: f64 = 2.0;

/// One sample of a model, weighted toward a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WeightedRow {
    /// Its index.
    pub index: u64,
    /// The sample, as the target got it.
    pub x: Vec<f64>,
    /// The model's log-density, in nats.
    pub log_density: f64,
    /// The target's, which need not be normalised, and may be −∞.
    #[serde(deserialize_with = "null_as_impossible")]
    pub log_target: f64,
    /// Its weight. The weights sum to 1.
    pub weight: f64,
    /// How the ODE's solver fared.
    pub solve: Option<Solve>,
}

fn null_as_impossible<'de, D: Deserializer<'de>>(stored: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(stored)?.unwrap_or(f64::NEG_INFINITY))
}

impl WeightedRow {
    /// A sample whose weight [`Weighted::of`] has yet to set.
    pub fn new(sample: &crate::SampleRow, x: Vec<f64>, log_target: f64) -> Self {
        Self { index: sample.index, x, log_density: sample.log_density, log_target, weight: 0.0, solve: sample.solve }
    }
}

/// What the weights of a model's samples say of a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Weighted {
    /// The number of samples.
    pub samples: usize,
    /// The log of the target's integral, in nats.
    pub log_evidence: Estimate,
    /// `(Σw)²/Σw²`: about how many independent draws from the target the samples are worth.
    pub effective_samples: f64,
    /// The shape of the weights' tail. Above 0.7 their mean cannot be trusted. Too few weights have none.
    pub pareto_k: Option<f64>,
    /// The largest weight, as a share of all.
    pub largest_weight: f64,
    /// Places among the samples, drawn by their weights: as many unweighted draws from the target, with repeats.
    pub resampled: Vec<usize>,
}

impl Weighted {
    /// Sets the rows' weights, and sums them up. The `seed` is that of the resampling.
    pub fn of(rows: &mut [WeightedRow], seed: u64) -> Result<Self, EvalError> {
        if let Some(row) = rows.iter().find(|row| row.log_target.is_nan() || row.log_target == f64::INFINITY) {
            return Err(EvalError::Settings(format!(
                "the log-target is {} at sample {}, which starts {:.4?}; where the target is impossible it must be −∞",
                row.log_target,
                row.index,
                &row.x[..row.x.len().min(4)]
            )));
        }
        let log_weight = |row: &WeightedRow| row.log_target - row.log_density;
        let highest = rows.iter().map(log_weight).fold(f64::NEG_INFINITY, f64::max);
        if highest == f64::NEG_INFINITY {
            return Err(EvalError::Settings(format!(
                "the log-target is −∞ at all {} samples, so the model says nothing of it; check its units, or raise ‘samples’",
                rows.len()
            )));
        }
        let weights = Vec::from_iter(rows.iter().map(|row| (log_weight(row) - highest).exp()));
        let (mean, total) = (Estimate::of(weights.iter().copied()), weights.iter().sum::<f64>());
        rows.iter_mut().zip(&weights).for_each(|(row, weight)| row.weight = weight / total);
        let of_densities = rows.iter().filter_map(|row| Some(row.weight * row.solve?.systematic_error)).sum();
        let log_evidence = Estimate { mean: highest + mean.mean.ln(), stderr: mean.stderr / mean.mean };
        Ok(Self {
            samples: rows.len(),
            log_evidence: log_evidence.widened(of_densities),
            effective_samples: rows.iter().map(|row| row.weight.powi(2)).sum::<f64>().recip(),
            pareto_k: pareto::pareto_k(&weights),
            largest_weight: total.recip(),
            resampled: resampled(rows, Noise::new(seed)),
        })
    }

    /// Whether the weights have a tail whose k is above `limit`.
    fn has_tail_past(&self, limit: f64) -> bool {
        self.pareto_k.is_some_and(|k| k > limit) && self.largest_weight * self.samples as f64 > HARMLESS
    }

    /// Why the weights cannot be trusted, if they cannot.
    pub fn fault(&self) -> Option<String> {
        let limit = pareto::highest_k(self.samples);
        if let Some(k) = self.pareto_k.filter(|_| self.has_tail_past(limit)) {
            return Some(format!(
                "The weights cannot be trusted: Pareto's k is {k:.2}, which is above {limit:.2}. The target has mass where the model seldom goes, so the evidence is probably too low, by more than its error. Improve the model; more samples help only slowly."
            ));
        }
        (self.effective_samples < FEWEST_EFFECTIVE).then(|| {
            format!(
                "The weights cannot be trusted: they leave {:.0} effective samples, and an error bar needs about {FEWEST_EFFECTIVE}. Raise ‘samples’, or improve the model.",
                self.effective_samples
            )
        })
    }

    /// Whether the weights can be trusted although their variance may be infinite.
    pub fn is_heavy(&self) -> bool {
        self.fault().is_none() && self.has_tail_past(0.5)
    }
}

/// Systematic resampling, in a random order so that any part of the draws is a fair one.
fn resampled(rows: &[WeightedRow], noise: Noise) -> Vec<usize> {
    let (mut reached, mut places) = (noise.uniform("resample", 0, 0), Vec::with_capacity(rows.len()));
    for (at, row) in rows.iter().enumerate() {
        reached += row.weight * rows.len() as f64;
        places.resize((reached as usize).min(rows.len()), at);
    }
    places.shuffle(&mut noise.stream("resample", 1, 0));
    places
}
