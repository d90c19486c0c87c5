//! The evenly spaced values that rounded numbers, counts and dates lie on.

use serde::{Deserialize, Serialize};

/// With fewer values, a common divisor may be chance.
const TELLING: usize = 30;
/// A value is on the grid if it is within this share of a step.
const SLACK: f64 = 0.03;

/// The values `origin + k·step` for whole k.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Grid {
    origin: f64,
    step: f64,
    /// The digits after the decimal point, if the values are rounded to some.
    pub decimals: Option<i32>,
}

impl Grid {
    /// The coarsest grid that holds these values, which are in rising order, if there is one.
    pub fn find(sorted: &[f64]) -> Option<Self> {
        let decimal = Self::decimal(sorted);
        let rescaled = Self::rescaled(sorted)
            .filter(|it| decimal.is_none_or(|decimal| it.step > 30.0 * decimal.step && decimal.decimals > Some(0)));
        rescaled.map(|grid| Self { decimals: decimal.and_then(|it| it.decimals), ..grid }).or(decimal)
    }

    fn decimal(values: &[f64]) -> Option<Self> {
        let are_single = values.iter().all(|&value| f64::from(value as f32) == value);
        let is_whole = |scaled: f64| {
            let rounding = if are_single && scaled.abs() < 1e5 { 2e-7 } else { 1e-15 };
            scaled.abs() < 1e12 && (scaled - scaled.round()).abs() <= rounding * scaled.abs()
        };
        let decimals = (0..=9).find(|&decimals| values.iter().all(|value| is_whole(value * 10f64.powi(decimals))))?;
        let (unit, first) = (10f64.powi(decimals), values.first()?);
        let whole = |value: &f64| (value * unit).round() as i64;
        let divisor =
            values.iter().fold(0, |divisor, value| common_divisor(divisor, (whole(value) - whole(first)).abs()));
        let step = if values.len() >= TELLING || divisor % 60 == 0 { divisor.max(1) } else { 1 };
        Some(Self { origin: whole(first) as f64 / unit, step: step as f64 / unit, decimals: Some(decimals) })
    }

    /// The grid of counts that were divided or standardised. Its step is the least distance between two values.
    fn rescaled(sorted: &[f64]) -> Option<Self> {
        let gaps = Vec::from_iter(sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0.0));
        let mut grid = Self { origin: *sorted.first()?, step: gaps.iter().copied().reduce(f64::min)?, decimals: None };
        // The small gaps give the step more digits, and then the whole range does.
        let small = gaps.iter().filter(|gap| **gap < 8.5 * grid.step);
        grid.step = small.clone().sum::<f64>() / small.map(|gap| (gap / grid.step).round()).sum::<f64>();
        grid.step = gaps.iter().sum::<f64>() / gaps.iter().map(|gap| (gap / grid.step).round()).sum::<f64>();
        let is_telling = sorted.len() >= TELLING && gaps.len() >= 3 && gaps.len() * 10 < sorted.len() * 9;
        Some(grid).filter(|grid| is_telling && sorted.iter().all(|&value| grid.holds(value)))
    }

    /// The distance between neighbours.
    pub fn step(self) -> f64 {
        self.step
    }

    pub fn nearest(self, value: f64) -> f64 {
        let value = self.origin + ((value - self.origin) / self.step).round() * self.step;
        self.decimals.map_or(value, |decimals| (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals))
    }

    pub fn holds(self, value: f64) -> bool {
        (self.nearest(value) - value).abs() < SLACK * self.step
    }
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
