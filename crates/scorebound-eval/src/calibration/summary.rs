//! Tests of whether ranks are uniform, and the verdict that they give together.

use std::collections::BTreeMap;

use scorebound_data::schema::normal;
use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, ChiSquared, ContinuousCDF, DiscreteCDF};

use super::RankRow;
use crate::{Estimate, Interval};

/// The levels of the credible regions whose coverage is given.
const LEVELS: [f64; 6] = [0.5, 0.68, 0.8, 0.9, 0.95, 0.99];
/// The bins of a histogram.
const BINS: usize = 10;
/// A model is miscalibrated if the p-value is below this.
pub const SIGNIFICANCE: f64 = 0.02;
/// With fewer pairs, finding no fault says too little.
pub const FEWEST_PAIRS: usize = 50;
/// The shares of the significance that go to the width and the shape of the density's ranks. The values' ranks have the rest.
const DENSITY_SHARES: [f64; 2] = [0.4, 0.1];

/// What ranks say of a posterior.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum CalibrationVerdict {
    /// No fault was found.
    Calibrated,
    /// No fault was found, but in too few pairs to tell.
    Undecided,
    /// The truths lie further out than the samples.
    TooNarrow,
    /// They lie further in.
    TooWide,
    /// They lie to one side.
    Biased,
    /// The ranks are uneven in another way.
    Misshapen,
}

/// The ranks of one value, or of the density.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankHistogram {
    /// The value's name, or `density`.
    pub name: String,
    /// How many ranks fall into each of ten equal bins.
    pub counts: Vec<usize>,
    /// The range that holds 95% of such counts if the model is right.
    pub band: Interval,
    /// The p-value of its worst test, corrected for all the tests of all histograms.
    pub p_value: f64,
    /// The clearest fault that its tests found.
    pub verdict: CalibrationVerdict,
}

/// Whether a model's credible regions hold the truth as often as they claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The number of pairs.
    pub samples: usize,
    /// For each level, the share of truths that the region of highest density holds (Hermans et al., 2022).
    pub coverage: BTreeMap<String, Estimate>,
    /// For each level, the range that holds 95% of those shares if the model is right.
    pub coverage_bands: BTreeMap<String, Interval>,
    /// The histogram of the density's ranks, and then that of each value's (Talts et al., 2018).
    pub histograms: Vec<RankHistogram>,
    /// How likely ranks as uneven as these are, if the model is right.
    pub p_value: f64,
    /// The clearest fault that a histogram shows.
    pub verdict: CalibrationVerdict,
    /// The truths' log-density under their own conditions, in nats.
    pub log_posterior: Estimate,
    /// An upper estimate of their log-density under the prior, if the pairs have conditions of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_prior: Option<Estimate>,
    /// The first minus the second: a lower bound on what the model learns from a condition (van den Oord et al., 2018).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub information: Option<Estimate>,
}

impl Calibration {
    /// The summary of these rows, whose values have these names.
    pub fn of(rows: &[RankRow], names: &[String]) -> Self {
        let of_density = Vec::from_iter(rows.iter().map(|row| row.density_rank));
        let of_value = |at: usize| Vec::from_iter(rows.iter().filter_map(|row| *row.ranks.get(at)?));
        let values = Vec::from_iter(names.iter().zip((0..).map(of_value)).filter(|(_, ranks)| !ranks.is_empty()));
        let share = (1.0 - DENSITY_SHARES.iter().sum::<f64>()) / (3 * values.len()) as f64;
        // −2·log(1 − rank) is χ² with two degrees of freedom, and for a Gaussian grows with the truth's squared distance.
        let spread = of_density.iter().map(|rank| -2.0 * (-rank).ln_1p()).sum();
        let tests = [width(spread, 2 * rows.len()), shape(&of_density)];
        let mut histograms = vec![RankHistogram::of("density", &of_density, tests.into_iter().zip(DENSITY_SHARES))];
        for (name, ranks) in values {
            let scores = Vec::from_iter(ranks.iter().map(|&rank| normal::quantile(rank)));
            let shift = scores.iter().sum::<f64>() / (scores.len() as f64).sqrt();
            let bias = (2.0 * normal::below(-shift.abs()), CalibrationVerdict::Biased);
            let tests = [bias, width(scores.iter().map(|it| it * it).sum(), scores.len()), shape(&ranks)];
            histograms.push(RankHistogram::of(name, &ranks, tests.map(|test| (test, share))));
        }
        let (p_value, verdict) = worst(histograms.iter().map(|it| (it.p_value, it.verdict)).collect());
        let coverage = |level: f64| Estimate::of(of_density.iter().map(|rank| f64::from(*rank < level)));
        let share_band = |level: f64| {
            let Interval { low, high } = band(rows.len(), level);
            Interval { low: low / rows.len() as f64, high: high / rows.len() as f64 }
        };
        let known = || rows.iter().filter_map(|row| Some((row.log_posterior?, row)));
        let systematic = Estimate::of(known().map(|(_, row)| row.solve.systematic_error)).mean;
        Self {
            samples: rows.len(),
            coverage: LEVELS.map(|level| (level.to_string(), coverage(level).of_items(rows.len()))).into(),
            coverage_bands: LEVELS.map(|level| (level.to_string(), share_band(level))).into(),
            p_value,
            verdict,
            log_posterior: Estimate::of(known().map(|(value, _)| value)).widened(systematic),
            log_prior: Estimate::of_all(known().map(|(_, row)| row.log_prior)),
            information: Estimate::of_all(known().map(|(value, row)| Some(value - row.log_prior?))),
            histograms,
        }
    }
}

/// A p-value, and the fault that a low one shows.
type Test = (f64, CalibrationVerdict);

/// The lowest p-value, and the clearest fault. Every fault makes ranks uneven, so one that has a name goes before that.
fn worst(mut tests: Vec<Test>) -> Test {
    tests.sort_by(|a, b| a.0.total_cmp(&b.0));
    let named =
        tests.iter().find(|(p_value, fault)| *p_value < SIGNIFICANCE && *fault != CalibrationVerdict::Misshapen);
    (tests[0].0, named.unwrap_or(&tests[0]).1)
}

impl RankHistogram {
    /// Each test comes with its share of the significance, for Bonferroni's rule.
    fn of(name: &str, ranks: &[f64], tests: impl IntoIterator<Item = (Test, f64)>) -> Self {
        let corrected = tests.into_iter().map(|((p_value, fault), share)| ((p_value / share).min(1.0), fault));
        let (p_value, fault) = worst(corrected.collect());
        let verdict = match ranks.len() {
            _ if p_value < SIGNIFICANCE => fault,
            FEWEST_PAIRS.. => CalibrationVerdict::Calibrated,
            _ => CalibrationVerdict::Undecided,
        };
        Self { name: name.into(), counts: counts(ranks), band: band(ranks.len(), 1.0 / BINS as f64), p_value, verdict }
    }
}

fn counts(ranks: &[f64]) -> Vec<usize> {
    let bin_of = |rank: f64| ((rank * BINS as f64) as usize).min(BINS - 1);
    (0..BINS).map(|bin| ranks.iter().filter(|&&rank| bin_of(rank) == bin).count()).collect()
}

/// The range that holds 95% of the counts of `trials` that each succeed with this `chance`.
pub fn band(trials: usize, chance: f64) -> Interval {
    let count = Binomial::new(chance, trials as u64).expect("a chance is from 0 to 1");
    let quantile = |level: f64| Vec::from_iter(0..=trials as u64).partition_point(|&it| count.cdf(it) < level) as f64;
    Interval { low: quantile(0.025), high: quantile(0.975) }
}

fn chi_squared(freedom: usize) -> ChiSquared {
    ChiSquared::new(freedom.max(1) as f64).expect("it has a degree of freedom")
}

/// The two-sided test of a `sum` that should be χ².
fn width(sum: f64, freedom: usize) -> Test {
    let [below, above] = [chi_squared(freedom).cdf(sum), chi_squared(freedom).sf(sum)];
    if above < below {
        (2.0 * above, CalibrationVerdict::TooNarrow)
    } else {
        (2.0 * below, CalibrationVerdict::TooWide)
    }
}

/// Pearson's test of the histogram, which needs five ranks in a bin.
fn shape(ranks: &[f64]) -> Test {
    let expected = ranks.len() as f64 / BINS as f64;
    let sum = counts(ranks).iter().map(|&count| (count as f64 - expected).powi(2) / expected).sum();
    (if expected < 5.0 { 1.0 } else { chi_squared(BINS - 1).sf(sum) }, CalibrationVerdict::Misshapen)
}

#[cfg(test)]
mod tests {
    use scorebound_diffusion::Noise;

    use super::*;
    use crate::Solve;

    /// The verdict on 300 truths from N(0, I), each ranked among 99 samples of a Gaussian with this mean and width.
    fn verdict(seed: u64, dim: usize, mean: f64, width: f64) -> CalibrationVerdict {
        let row = |index: u64| {
            let normals = Noise::new(seed).normal("pair", &[index], 0, 100 * dim);
            let (truth, samples) = normals.split_at(dim);
            let truth = Vec::from_iter(truth.iter().map(|value| (value - mean) / width));
            let rank = |number: usize, of: &dyn Fn(&[f64]) -> f64| {
                let lower = samples.chunks(dim).filter(|sample| of(sample) < of(&truth)).count();
                (lower as f64 + Noise::new(seed).uniform("tie", index, number as u64)) / 100.0
            };
            RankRow {
                index,
                name: String::new(),
                key: 0,
                log_posterior: None,
                log_prior: None,
                density_rank: rank(dim, &|x| x.iter().map(|it| it * it).sum()),
                ranks: (0..dim).map(|at| Some(rank(at, &|x| x[at]))).collect(),
                solve: Solve { systematic_error: 0.0, status: None },
            }
        };
        Calibration::of(&Vec::from_iter((0..300).map(row)), &vec![String::new(); dim]).verdict
    }

    #[test]
    fn a_right_posterior_passes_and_each_fault_is_named() {
        use CalibrationVerdict::*;
        for dim in [1, 2, 8] {
            for (mean, width, wanted) in
                [(0.0, 1.0, Calibrated), (0.0, 0.8, TooNarrow), (0.0, 1.3, TooWide), (0.35, 1.0, Biased)]
            {
                let right = (0..200).filter(|&seed| verdict(seed, dim, mean, width) == wanted).count();
                assert!(right >= 190, "{right} of 200 seeds are {wanted} at D = {dim}");
            }
        }
    }
}
