//! The range of λ that a job's densities are of. Where nobody has set an end, it goes as far as the density still moves.

use scorebound_diffusion::solver::{End, Solver};
use scorebound_diffusion::{Condition, Noise, Predictor};
use scorebound_eval::{Estimators, EvalError};

use super::conditions::Conditions;
use crate::error::Result;
use crate::model::Kind;
use crate::range::Range;

/// The values in all samples that look for the ends, and the most samples.
const PILOT_VALUES: usize = 4096;
const MOST_PILOTS: usize = 64;

impl Range {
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
