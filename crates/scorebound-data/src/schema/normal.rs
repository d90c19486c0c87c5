//! The standard normal distribution.

use std::f64::consts::{SQRT_2, TAU};

/// Past this many standard deviations a tail's probability would underflow.
pub(super) const FARTHEST: f64 = 30.0;

/// The probability of a value below `z`.
pub fn below(z: f64) -> f64 {
    0.5 * libm::erfc(-z / SQRT_2)
}

/// The value that has this probability below it.
pub fn quantile(probability: f64) -> f64 {
    (-SQRT_2 * statrs::function::erf::erfc_inv(2.0 * probability.clamp(0.0, 1.0))).clamp(-FARTHEST, FARTHEST)
}

/// The log-density.
pub fn log_density(z: f64) -> f64 {
    -0.5 * (z * z + TAU.ln())
}

/// The probability between two values, which is accurate in either tail.
pub fn between(low: f64, high: f64) -> f64 {
    if low > 0.0 { below(-low) - below(-high) } else { below(high) - below(low) }
}
