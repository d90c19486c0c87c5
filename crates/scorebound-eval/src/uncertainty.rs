//! The error of one point's log-density, and of a mean of such values.

use serde::{Deserialize, Serialize};

use crate::Estimate;

/// Half the width of a 95% interval, in standard errors.
pub const HALF_WIDTH: f64 = 1.96;

/// Whether the ODE's solver met its accuracy for a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It did.
    Ok,
    /// The point is so far from the model's data that its density still moves at an end of the range of λ.
    BeyondRange,
    /// The point used up its calls first.
    OutOfCalls,
    /// Its path left the range of a float, so it has no value.
    NotFinite,
    /// It lies outside the support to which the model is cut, so its density is 0.
    OutsideSupport,
}

/// A value with its error in two parts, all in nats.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncertain {
    pub value: f64,
    /// Half the width of a 95% interval for the noise of probes or draws, which averages out over points.
    pub noise: f64,
    /// A bound on the rest, which does not.
    pub systematic: f64,
}

impl Uncertain {
    /// From a row, whose errors are absent in older results.
    pub fn stored(value: f64, error: Option<f64>, systematic: Option<f64>) -> Self {
        let systematic = systematic.unwrap_or(0.0);
        Self { value, noise: (error.unwrap_or(0.0) - systematic).max(0.0), systematic }
    }

    /// Half the width of a 95% interval for all of it. A result file holds only finite numbers.
    pub fn error(self) -> Option<f64> {
        Some((self.noise + self.systematic).min(f64::MAX)).filter(|_| self.value.is_finite())
    }

    /// The mean of some values. Their spread holds their noise, unless they are of copies of one item, which share it.
    pub fn mean(values: impl IntoIterator<Item = Self>) -> Estimate {
        let values = Vec::from_iter(values);
        let (count, plain) = (values.len() as f64, Estimate::of(values.iter().map(|it| it.value)));
        let are_copies = values.len() > 1 && values.iter().all(|it| it.value == values[0].value);
        let stderr = if are_copies { values[0].noise / HALF_WIDTH } else { plain.stderr };
        Estimate { stderr, ..plain }.widened(values.iter().map(|it| it.systematic).sum::<f64>() / count)
    }
}

impl Estimate {
    /// With a standard error whose 95% interval also holds a systematic error of this size.
    pub(crate) fn widened(self, systematic: f64) -> Self {
        Self { stderr: self.stderr.hypot(systematic / HALF_WIDTH), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_averages_out_of_a_mean_and_a_systematic_error_does_not() {
        let reach = |spread: f64, noise, systematic| {
            let value = |at: u32| 3.0 + if at.is_multiple_of(2) { spread } else { -spread };
            let mean = Uncertain::mean((0..10_000).map(|at| Uncertain { value: value(at), noise, systematic }));
            mean.interval(10_000).map(|interval| interval.high - 3.0)
        };
        assert!((reach(0.5, 1.0, 0.0).unwrap() - 0.0098).abs() < 1e-5);
        assert!((reach(0.5, 0.0, 1.0).unwrap() - 1.0).abs() < 1e-3);
        assert!((reach(0.0, 1.0, 0.0).unwrap() - 1.0).abs() < 1e-3);
        assert_eq!(reach(0.0, 0.0, 0.0), None);
    }
}
