//! A range of λ, and whether each end was given or chosen.

use std::fmt;

/// The range of λ over which a job would evaluate a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    /// The noisy end.
    pub lambda_min: f64,
    /// The clean end.
    pub lambda_max: f64,
    /// Whether the program chose each of them, so that it could also lie further out.
    pub is_chosen: [bool; 2],
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} to {:.2}", self.lambda_min, self.lambda_max)
    }
}

impl Range {
    /// The same noise in units whose λ is higher by `offset`.
    pub fn moved(self, offset: f64) -> Self {
        Self { lambda_min: self.lambda_min + offset, lambda_max: self.lambda_max + offset, ..self }
    }

    /// The same, cut to the ends of `own` that are fixed, which rounding may have taken it past.
    pub fn within(self, own: Self) -> Self {
        let lambda_min = if own.is_chosen[0] { self.lambda_min } else { self.lambda_min.max(own.lambda_min) };
        let lambda_max = if own.is_chosen[1] { self.lambda_max } else { self.lambda_max.min(own.lambda_max) };
        Self { lambda_min, lambda_max, ..self }
    }

    /// Whether it goes visibly further than `other` at either end.
    pub fn reaches_past(self, other: Self) -> bool {
        (other.lambda_min - self.lambda_min).max(self.lambda_max - other.lambda_max) > 0.01
    }

    /// The one range on which two models are compared, as `[lambda_min, lambda_max]`. Each end is the outer one if both
    /// were chosen, and otherwise the innermost of those that were not.
    pub fn shared_with(self, other: Self) -> [f64; 2] {
        let end = |at: usize, outward: f64, ends: [f64; 2]| {
            let [one, two] = ends.map(|end| outward * end);
            outward
                * match [self.is_chosen[at], other.is_chosen[at]] {
                    [true, true] => one.max(two),
                    [true, false] => two,
                    [false, true] => one,
                    [false, false] => one.min(two),
                }
        };
        [end(0, -1.0, [self.lambda_min, other.lambda_min]), end(1, 1.0, [self.lambda_max, other.lambda_max])]
    }
}
