//! Values on evenly spaced levels, as pixels are.

use super::coding::{Code, Coding, Span};
use crate::depth::MOST_LEVELS;
use crate::table::Spelling;

/// Levels 0, 1, 2, … that are spread evenly from `lowest` to 1 in the model's x.
#[derive(Clone, Copy)]
pub(crate) struct Pixels {
    pub levels: u32,
    pub lowest: f64,
}

impl Pixels {
    fn top(self) -> f64 {
        f64::from(self.levels) - 1.0
    }

    /// The distance in x between neighbouring levels.
    pub fn width(self) -> f64 {
        (1.0 - self.lowest) / self.top()
    }

    /// The middle of a level's bin.
    pub fn centre(self, level: f64) -> f64 {
        (1.0 - self.lowest) * level / self.top() + self.lowest
    }
}

impl Coding for Pixels {
    fn encode(&self, level: f64) -> Code {
        let [low, high] = [-0.5, 0.5].map(|side| self.centre(level) + side * self.width());
        Code::Span(Span { low, high })
    }

    /// The level is neither rounded nor clipped.
    fn decode(&self, code: Code) -> f64 {
        let Code::Span(Span { low, high }) = code else { return f64::NAN };
        (0.5 * (low + high) - self.lowest) * self.top() / (1.0 - self.lowest)
    }

    fn log_share(&self, _: f64) -> f64 {
        -f64::from(self.levels).ln()
    }

    fn describe(&self, _: &Spelling) -> String {
        format!("{} levels", self.levels)
    }

    fn is_valid(&self) -> bool {
        (2..=MOST_LEVELS).contains(&self.levels) && self.lowest < 1.0
    }
}
