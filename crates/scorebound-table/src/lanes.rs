//! Eight numbers that are computed with at once. Within [`with_simd`](scorebound_backend::with_simd), the compiler turns
//! each operation into vector instructions.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, AddAssign, Div, Mul, Sub};

pub const WIDTH: usize = 8;
/// Adding this to a small number rounds it, and leaves it in the lowest bits.
const ROUNDING: f64 = 1.5 * (1u64 << 52) as f64;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; WIDTH]);

macro_rules! each {
    ($at:ident => $value:expr) => {{
        let mut all = [0.0; WIDTH];
        for ($at, lane) in all.iter_mut().enumerate() {
            *lane = $value;
        }
        Lanes(all)
    }};
}

macro_rules! operators {
    ($($name:ident $method:ident $sign:tt),*) => {$(
        impl $name for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(at => self.0[at] $sign other.0[at])
            }
        }

        impl $name<f64> for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                each!(at => self.0[at] $sign other)
            }
        }
    )*};
}
operators!(Add add +, Sub sub -, Mul mul *, Div div /);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Lanes {
    #[inline(always)]
    pub fn all(value: f64) -> Self {
        Self([value; WIDTH])
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        each!(at => if self.0[at] > other.0[at] { self.0[at] } else { other.0[at] })
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }

    #[inline(always)]
    pub fn largest(self) -> f64 {
        self.0.into_iter().fold(f64::MIN, f64::max)
    }

    #[inline(always)]
    pub fn any_above(self, limit: f64) -> bool {
        self.0.iter().fold(false, |found, value| found | (*value > limit))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        each!(at => self.0[at].sqrt())
    }

    /// The exponential of numbers that are at most 0, to twelve digits. Those below −300 count as −300.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let power = self.max(Self::all(-300.0));
        let rounded = power * LOG2_E + ROUNDING;
        let rest = power - (rounded - ROUNDING) * LN_2;
        // Taylor's series in Estrin's order, whose terms do not wait for each other.
        let square = rest * rest;
        let fourth = square * square;
        let low = rest + 1.0 + square * (rest * (1.0 / 6.0) + 0.5);
        let middle = rest * (1.0 / 120.0) + 1.0 / 24.0 + square * (rest * (1.0 / 5_040.0) + 1.0 / 720.0);
        let high = rest * (1.0 / 362_880.0) + 1.0 / 40_320.0 + square * (1.0 / 3_628_800.0);
        let series = low + fourth * (middle + fourth * high);
        series * each!(at => f64::from_bits(rounded.0[at].to_bits().wrapping_add(1023) << 52))
    }

    /// Positive numbers as `e^log · rest`, with a rest from 1 to 2. That is far quicker than their logarithm.
    #[inline(always)]
    pub fn log_and_rest(self) -> (Self, Self) {
        let twos = each!(at => f64::from_bits(ROUNDING.to_bits() + (self.0[at].to_bits() >> 52))) - (ROUNDING + 1023.0);
        (twos * LN_2, each!(at => f64::from_bits(self.0[at].to_bits() & ((1 << 52) - 1) | 1f64.to_bits())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_and_the_logarithm_are_the_standard_ones() {
        for power in (0..30_000).map(|step| f64::from(step) * -0.01) {
            assert!((Lanes::all(power).exp().0[3] / power.exp() - 1.0).abs() < 1e-12, "{power}");
            for (log, rest) in [2.0, -2.0].map(|factor| Lanes::all((factor * power).exp()).log_and_rest()) {
                assert!((1.0..2.0).contains(&rest.0[3]), "{power}");
                assert!(((log.0[3] + rest.0[3].ln()).abs() + 2.0 * power).abs() < 1e-12, "{power}");
            }
        }
    }
}
