//! The evenly spaced values that rounded numbers, counts and dates lie on.

use serde::{Deserialize, Serialize};

/// With fewer values, a common divisor may be chance.
const TELLING: usize = 30;

/// The values `(origin + k·step)/10^decimals` for whole k.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Grid {
    pub decimals: i32,
    origin: i64,
    step: i64,
}

impl Grid {
    /// The coarsest grid that holds these values, if there is one.
    pub fn find(values: &[f64]) -> Option<Self> {
        let are_single = values.iter().all(|&value| f64::from(value as f32) == value);
        let is_whole = |scaled: f64| {
            let rounding = if are_single && scaled.abs() < 1e5 { 2e-7 } else { 1e-15 };
            scaled.abs() < 1e12 && (scaled - scaled.round()).abs() <= rounding * scaled.abs()
        };
        let decimals = (0..=9).find(|&decimals| values.iter().all(|value| is_whole(value * 10f64.powi(decimals))))?;
        let whole = |value: &f64| (value * 10f64.powi(decimals)).round() as i64;
        let origin = whole(values.first()?);
        let divisor = values.iter().fold(0, |divisor, value| common_divisor(divisor, (whole(value) - origin).abs()));
        Some(Self {
            decimals,
            origin,
            step: if values.len() >= TELLING || divisor % 60 == 0 { divisor.max(1) } else { 1 },
        })
    }

    /// The distance between neighbours.
    pub fn step(self) -> f64 {
        self.step as f64 / 10f64.powi(self.decimals)
    }

    pub fn nearest(self, value: f64) -> f64 {
        let (unit, origin, step) = (10f64.powi(self.decimals), self.origin as f64, self.step as f64);
        (origin + ((value * unit - origin) / step).round() * step) / unit
    }

    pub fn holds(self, value: f64) -> bool {
        (self.nearest(value) - value).abs() < 0.03 * self.step()
    }
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
