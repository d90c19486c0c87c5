//! Eight numbers that are computed with at once. Within [`with_simd`](scorebound_backend::with_simd), the compiler turns
//! each operation into vector instructions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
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

    /// The exponential of numbers that are at most 0, to twelve digits. Those below −300 count as −300.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let power = self.max(Self::all(-300.0));
        let rounded = power * LOG2_E + ROUNDING;
        let rest = power - (rounded - ROUNDING) * LN_2;
        let mut series = Self::all(1.0);
        for term in [10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
            series = series * rest * (1.0 / term) + 1.0;
        }
        series * each!(at => f64::from_bits(rounded.0[at].to_bits().wrapping_add(1023) << 52))
    }

    /// The logarithm of positive numbers, to twelve decimals.
    #[inline(always)]
    pub fn ln(self) -> Self {
        // Each number is a power of two times a rest between 1/√2 and √2.
        let exponent = |value: f64| value.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
        let rest = self * each!(at => f64::from_bits(2046u64.wrapping_sub(exponent(self.0[at])) << 52));
        let twos = each!(at => f64::from_bits(ROUNDING.to_bits() + exponent(self.0[at]))) - (ROUNDING + 1023.0);
        let (ratio, mut series) = ((rest - 1.0) / (rest + 1.0), Self::all(0.0));
        for term in [15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
            series = series * (ratio * ratio) + 2.0 / term;
        }
        series * ratio + twos * LN_2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_and_the_logarithm_are_the_standard_ones() {
        for power in (0..30_000).map(|step| f64::from(step) * -0.01) {
            assert!((Lanes::all(power).exp().0[3] / power.exp() - 1.0).abs() < 1e-12, "{power}");
            assert!([2.0, -2.0].iter().all(|it| (Lanes::all((it * power).exp()).ln().0[3] - it * power).abs() < 1e-12));
        }
    }
}
