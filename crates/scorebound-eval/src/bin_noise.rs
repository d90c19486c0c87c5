//! A control variate for the chance of where in its bin a point was drawn.
//!
//! Let `v` be a value's place in its bin, from −1 to 1. At a level that is far more common than its neighbours, such as
//! a black background, the log-density bends down toward both edges. Most of a point's luck is then `c·Σ P(v)` over the
//! values at that level, where `P(v) = (3v² − 1)/2` has a mean of 0. Integration by parts gives the best `c` from the
//! slope of the log-density:
//!
//! ```text
//! c = 5·E[log p · P(v)] = 2.5·E[∂log p/∂v · (v − v³)]
//! ```
//!
//! The slope is the model's score at a second point in the same bin. That point is independent of the first, so the
//! control variate has a mean of exactly 0, however wrong the score is.

use std::collections::BTreeMap;

use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, rows};

use crate::Estimate;

/// With fewer values, one point cannot tell `c`.
pub const LEAST_DIM: usize = 256;
/// Levels that have fewer values share one `c`.
const LEAST_GROUP: usize = 16;
/// A `c` within this many standard errors of 0 counts as 0.
const DOUBT: f64 = 2.0;

/// An item's levels in `x`, and two independent points that are uniform in their bins.
pub struct Draws {
    pub levels: Vec<f64>,
    pub scored: Vec<f64>,
    pub second: Vec<f64>,
}

/// How many nats each scored point's log-density owes to chance. `widths` has the bins' width for each block of values.
pub fn luck(solver: &Solver, draws: &[Draws], widths: &[f64]) -> Result<Vec<f64>, PredictError> {
    let (process, dim) = (solver.process(), solver.dim());
    let (alpha, sigma) = (process.alpha(process.lambda_max()), process.sigma(process.lambda_max()));
    let u = solver.upload(draws.iter().flat_map(|it| &it.second).map(|x| x / alpha).collect());
    let noise = rows::read(solver.predict_at(&u, process.lambda_max())?);
    let of_item = |(draws, noise): (&Draws, &[f64])| {
        let half_width = |at: usize| 0.5 * widths[at * widths.len() / dim];
        let place = |point: &[f64], at: usize| (point[at] - draws.levels[at]) / half_width(at);
        let of_group = |group: Vec<usize>| {
            let bend = Estimate::of(group.iter().map(|&at| {
                let (v, slope) = (place(&draws.second, at), -noise[at] / sigma * half_width(at));
                2.5 * slope * (v - v * v * v)
            }));
            let trust = (1.0 - (DOUBT * bend.stderr / bend.mean).powi(2)).max(0.0);
            trust * bend.mean * group.iter().map(|&at| 1.5 * place(&draws.scored, at).powi(2) - 0.5).sum::<f64>()
        };
        groups(&draws.levels).map(of_group).sum()
    };
    Ok(draws.iter().zip(noise.chunks(dim)).map(of_item).collect())
}

/// The places of the values at each common level, and those of all other values.
fn groups(levels: &[f64]) -> impl Iterator<Item = Vec<usize>> {
    let mut places = BTreeMap::<u64, Vec<usize>>::new();
    levels.iter().enumerate().for_each(|(at, level)| places.entry(level.to_bits()).or_default().push(at));
    let (common, rare): (Vec<_>, Vec<_>) = places.into_values().partition(|group| group.len() >= LEAST_GROUP);
    common.into_iter().chain([rare.concat()]).filter(|group| group.len() >= LEAST_GROUP)
}
