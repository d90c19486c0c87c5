//! Means with their standard errors.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The mean of independent values, and its standard error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The mean.
    #[serde(deserialize_with = "null_as_nan")]
    pub mean: f64,
    /// The standard error of the mean. One value has none: NaN, which JSON holds as null.
    #[serde(deserialize_with = "null_as_nan")]
    pub stderr: f64,
}

/// The ends of a 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interval {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

pub fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

impl Estimate {
    /// The estimate from these values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, stderr: (squares / (count * (count - 1.0))).sqrt() }
    }

    /// [`Self::of`], if there are values and none is missing.
    pub(crate) fn of_all(values: impl IntoIterator<Item = Option<f64>>) -> Option<Self> {
        values.into_iter().collect::<Option<Vec<f64>>>().filter(|values| !values.is_empty()).map(Self::of)
    }

    /// The median, among which NaN counts as the lowest value. Its standard error is from the
    /// distance between the ranks that bound a 95% interval (McKean and Schrader, 1984).
    pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().map(|value| value.max(f64::NEG_INFINITY)).collect();
        values.sort_by(f64::total_cmp);
        let Some(last) = values.len().checked_sub(1).filter(|last| *last > 0) else { return Self::of(values) };
        let root = (values.len() as f64).sqrt();
        let low = (0.5 * (last as f64 - 1.96 * root)).round() as usize;
        let deviations = 2.0 * (last - 2 * low) as f64 / root;
        Self {
            mean: 0.5 * (values[last / 2] + values[last.div_ceil(2)]),
            stderr: (values[last - low] - values[low]) / deviations,
        }
    }

    /// Student's 95% interval, for an estimate from `count` values. One value has none, and nor have values that all agree.
    pub fn interval(self, count: usize) -> Option<Interval> {
        self.interval_among(count, 1)
    }

    /// [`Self::interval`], widened by Bonferroni's rule for choosing the best of this many `rivals`.
    pub(crate) fn interval_among(self, count: usize, rivals: usize) -> Option<Interval> {
        let level = 1.0 - 0.025 / rivals as f64;
        let reach = self.stderr * StudentsT::new(0.0, 1.0, count.min(10_000) as f64 - 1.0).ok()?.inverse_cdf(level);
        ((self.mean + reach).is_finite() && reach > 0.0)
            .then_some(Interval { low: self.mean - reach, high: self.mean + reach })
    }

    /// Wilson's 95% interval, for a share of `count` items. Student's would vanish where all of them agree.
    pub fn interval_of_share(self, count: usize) -> Option<Interval> {
        let spread = 1.96f64.powi(2) / count as f64;
        let reach = (spread * (self.mean * (1.0 - self.mean) + 0.25 * spread)).sqrt();
        let [low, high] =
            [-reach, reach].map(|reach| ((self.mean + 0.5 * spread + reach) / (1.0 + spread)).clamp(0.0, 1.0));
        reach.is_finite().then_some(Interval { low, high })
    }

    /// As a share of `count` items. One of 0 or 1 is not certain, so its error is at least Agresti and Coull's.
    pub fn of_items(self, count: usize) -> Self {
        let padded = count as f64 + 4.0;
        let centre = (self.mean * count as f64 + 2.0) / padded;
        Self { stderr: self.stderr.max((centre * (1.0 - centre) / padded).sqrt()), ..self }
    }

    /// The mean of all values plus that of the corrections, which only some of them have.
    pub(crate) fn corrected(values: &[(f64, Option<f64>)]) -> Self {
        let plain = Self::of(values.iter().map(|(value, _)| *value));
        let (count, some) = (values.len() as f64, values.iter().filter(|value| value.1.is_some()).count() as f64);
        if some == 0.0 {
            return plain;
        }
        // The sum is of two independent groups: the values alone, and those that carry all the corrections.
        let carried =
            Self::of(values.iter().filter_map(|&(value, correction)| Some(value + correction? * count / some)));
        let variance =
            (plain.stderr.powi(2) * count * (count - some) + (carried.stderr * some).powi(2)) / count.powi(2);
        Self {
            mean: plain.mean + values.iter().filter_map(|value| value.1).sum::<f64>() / some,
            stderr: variance.sqrt(),
        }
    }

    /// The estimate of `factor·value + offset`.
    pub fn affine(self, factor: f64, offset: f64) -> Self {
        Self { mean: factor * self.mean + offset, stderr: factor.abs() * self.stderr }
    }
}

/// `mean ± stderr`, to two digits of the error.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mean, stderr } = *self;
        if !mean.is_finite() {
            f.pad("not finite")
        } else if mean.abs().max(stderr) >= 1e9 {
            let digits = if stderr > 0.0 { 1.0 + mean.abs().log10().floor() - stderr.log10().floor() } else { 4.0 };
            let error = if stderr.is_nan() { "?".into() } else { format!("{stderr:.1e}") };
            f.pad(&format!("{mean:.0$e} ± {error}", digits.clamp(1.0, 9.0) as usize))
        } else if stderr > 0.0 {
            let decimals = (1.0 - stderr.log10().floor()).clamp(0.0, 9.0) as usize;
            f.pad(&format!("{mean:.decimals$} ± {stderr:.decimals$}"))
        } else {
            f.pad(&format!("{mean:.4} ± {}", if stderr == 0.0 { "0" } else { "?" }))
        }
    }
}

/// `low to high`, to two digits of the half between them.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = [self.low, self.high].map(|end| self.round(end));
        f.pad(&format!("{low} to {high}"))
    }
}

impl Interval {
    /// A value in as many digits as the interval's ends are shown in.
    pub fn round(self, mean: f64) -> String {
        let shown = Estimate { mean, stderr: 0.5 * (self.high - self.low) }.to_string();
        shown.split(" ±").next().unwrap_or_default().into()
    }
}

/// Pearson's correlation.
pub fn correlation(pairs: impl Iterator<Item = [f64; 2]> + Clone) -> f64 {
    let means = [0, 1].map(|side| Estimate::of(pairs.clone().map(|pair| pair[side])).mean);
    let moment =
        |a: usize, b: usize| pairs.clone().map(|pair| (pair[a] - means[a]) * (pair[b] - means[b])).sum::<f64>();
    moment(0, 1) / (moment(0, 0) * moment(1, 1)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_of_a_normal_median_is_that_of_theory() {
        let median = Estimate::median(scorebound_diffusion::Noise::new(0).normal("values", &[0], 0, 100_000));
        let expected = (std::f64::consts::FRAC_PI_2 / 1e5).sqrt();
        assert!((median.stderr / expected - 1.0).abs() < 0.1 && median.mean.abs() < 3.0 * expected, "{median}");
    }

    #[test]
    fn small_cases_by_hand() {
        let estimate = Estimate::of([1.0, 2.0, 6.0]);
        assert_eq!(estimate.mean, 3.0);
        assert!((estimate.stderr - (7.0f64 / 3.0).sqrt()).abs() < 1e-12);
        assert_eq!(estimate.to_string(), "3.0 ± 1.5");
        assert_eq!(estimate.affine(-100.0, 1.0).to_string(), "-299 ± 153");
        assert_eq!(estimate.interval(3).unwrap().to_string(), "-3.6 to 9.6");
        assert!((Estimate { mean: 0.0, stderr: 1.0 }.interval(1 << 26).unwrap().high - 1.96).abs() < 1e-3);
        let all_right = Estimate::of([1.0; 20]).interval_of_share(20).unwrap();
        assert!((all_right.low - 0.8389).abs() < 1e-4 && all_right.high > 1.0 - 1e-12);
        assert_eq!(Estimate::of([2.0]).interval(1), None);
        assert_eq!(Estimate::of([2.0]).to_string(), "2.0000 ± ?");
        assert_eq!(Estimate { mean: -6.1234e31, stderr: 5.5e30 }.to_string(), "-6.12e31 ± 5.5e30");
        assert_eq!(Estimate::median([f64::NAN, 7.0, -1e30, 3.0, 4.0]).mean, 3.0);
        assert!((correlation([[1.0, 1.0], [2.0, 3.0], [3.0, 2.0]].into_iter()) - 0.5).abs() < 1e-12);
    }
}
