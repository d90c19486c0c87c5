//! The probability flow ODE (eq. 6) on a fixed grid, in either direction:
//!
//! ```text
//! du/dλ = −½√v·ε̂          d log p(u)/dλ = ½√v·div ε̂
//! ```
//!
//! The path takes the polynomial through the last three ε̂ and integrates it exactly against `√v`.
//! The density takes the trapezoid rule, with other probes at each node so that their noise
//! cancels.

use std::collections::VecDeque;

use burn::tensor::Tensor;

use super::divergence::{self, Node};
use super::{Solver, Trajectory};
use crate::rows::dot;
use crate::{Differentiated, PredictError, noise_variance};

const ORDER: usize = 3;
/// The most that guidance multiplies the score by, as ε̂ tends to 0.
const LARGEST_GAIN: f64 = 10.0;

/// With a `guidance` other than 0, see [`Dynamics::Guided`](super::Dynamics::Guided).
pub fn solve(solver: &Solver, start: Trajectory, grid: &[f64], guidance: f64) -> Result<Trajectory, PredictError> {
    let mut at_next_node = divergence::along(solver, grid);
    let mut evaluate = |u: &Tensor<2>| -> Result<Node, PredictError> {
        let Differentiated { noise, derivative: divergence } = at_next_node(u)?;
        if guidance == 0.0 {
            return Ok(Node { noise, rate: divergence * 0.5 });
        }
        let energy = dot(&noise, &noise);
        let excess = energy.clone().clamp_min(1e-20).recip() * (guidance * (2.0 * solver.dim() as f64).sqrt());
        let excess = excess.clamp(-1.0, LARGEST_GAIN - 1.0);
        Ok(Node { noise: noise * (excess.clone() + 1.0), rate: (divergence + excess * energy) * 0.5 })
    };
    let mut u = start.u.clone();
    let Node { noise, mut rate } = evaluate(&u)?;
    let mut history = VecDeque::from([noise]);
    let mut changes = Vec::new();
    for next in 1..grid.len() {
        let nodes = &grid[next - history.len()..next];
        let terms = history.iter().enumerate().map(|(index, noise)| noise.clone() * weight(nodes, index, grid[next]));
        u = u + terms.reduce(Tensor::add).expect("the history is not empty");

        let Node { noise, rate: next_rate } = evaluate(&u)?;
        changes.push((rate + next_rate.clone()) * (0.5 * (grid[next] - grid[next - 1])));
        rate = next_rate;
        history.push_back(noise);
        if history.len() > ORDER {
            history.pop_front();
        }
    }
    Ok(start.extend(grid, u, changes))
}

/// `−½∫√v·ℓ dλ` from the last of `nodes` to `end`, where `ℓ` is Lagrange's polynomial of node
/// `index`. Five-point Gauss–Legendre quadrature is exact to rounding for any useful step, where
/// the closed form would cancel.
fn weight(nodes: &[f64], index: usize, end: f64) -> f64 {
    const GAUSS: [(f64, f64); 5] = [
        (-0.906_179_845_938_664, 0.236_926_885_056_189_1),
        (-0.538_469_310_105_683_1, 0.478_628_670_499_366_5),
        (0.0, 0.568_888_888_888_888_9),
        (0.538_469_310_105_683_1, 0.478_628_670_499_366_5),
        (0.906_179_845_938_664, 0.236_926_885_056_189_1),
    ];
    let half = 0.5 * (end - nodes[nodes.len() - 1]);
    let term = |(position, weight): (f64, f64)| {
        let log_snr = end - half * (1.0 - position);
        let others = nodes.iter().enumerate().filter(|(other, _)| *other != index);
        let lagrange: f64 = others.map(|(_, node)| (log_snr - node) / (nodes[index] - node)).product();
        weight * noise_variance(log_snr).sqrt() * lagrange
    };
    -0.5 * half * GAUSS.map(term).iter().sum::<f64>()
}
