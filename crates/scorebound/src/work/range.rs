//! The range of λ that a job's densities are of. Where nobody has set an end, it goes as far as the density still moves.

use std::fmt;

use scorebound_diffusion::solver::{End, Solver};
use scorebound_diffusion::{Condition, Noise, Predictor};
use scorebound_eval::{Estimators, EvalError};

use super::conditions::Conditions;
use crate::error::Result;
use crate::model::Kind;

/// The values in all samples that look for the ends, and the most samples.
const PILOT_VALUES: usize = 4096;
const MOST_PILOTS: usize = 64;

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

    /// That of a model of this kind as a job uses it, with the `open` ends moved out for an `accuracy` in nats.
    pub fn settled(
        kind: &Kind,
        model: &dyn Predictor,
        conditions: &Conditions,
        open: [bool; 2],
        accuracy: f64,
    ) -> Result<Self> {
        let own = model.signature().process;
        let [noisy, clean] = if let Kind::Mixture(mixture) = kind {
            let (all, own) = (mixture.settled(accuracy), [own.lambda_min(), own.lambda_max()]);
            let all = [all.lambda_min(), all.lambda_max()];
            [0, 1].map(|at| End { log_snr: if open[at] { all[at] } else { own[at] }, is_settled: open[at] })
        } else {
            pilots(model, conditions)?.settled_ends(open, accuracy).map_err(EvalError::Model)?
        };
        Ok(Self {
            lambda_min: noisy.log_snr,
            lambda_max: clean.log_snr,
            is_chosen: [noisy.is_settled, clean.is_settled],
        })
    }
}

/// A few of the model's own samples. They are the same under every seed, so that the range is too.
fn pilots<'a>(model: &'a dyn Predictor, conditions: &Conditions) -> Result<Solver<'a>> {
    let dim = model.signature().dim();
    conditions.check()?;
    let keys = Vec::from_iter(0..(PILOT_VALUES / dim).clamp(2, MOST_PILOTS) as u64);
    let listed = match conditions.takes.classes().filter(|_| conditions.are_drawn) {
        Some(classes) => (0..classes.names.len() as u32).map(Condition::Class).collect(),
        None => conditions.listed.clone(),
    };
    let in_turn = listed.into_iter().cycle().chain(std::iter::repeat(Condition::None)).take(keys.len());
    let solver = Solver::new(model, Noise::new(0), &keys).given(in_turn);
    Ok(solver.with_probes(Estimators::new(dim, None).other_probes()))
}
