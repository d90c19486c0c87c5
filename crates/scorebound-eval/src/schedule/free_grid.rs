//! The best grid of a given number of steps, with no family to keep to.
//!
//! A node's cost involves only its neighbours, so each is moved in turn to its best place between
//! them. That alone would take N² sweeps to move all nodes far; solving for half the steps first,
//! and starting from that shape, takes a few.

use scorebound_diffusion::schedule::Step;

const SWEEPS: usize = 12;
/// Added to `v` before its logarithm is taken, so that clean data has a finite position.
const FLOOR: f64 = 1e-9;

/// A cost of a grid that is a sum over its steps.
pub trait Objective {
    /// The cost of starting from the prior at this `v`.
    fn start(&self, v: f64) -> f64;

    fn step(&self, step: &Step) -> f64;

    /// The cost of the grid with these `v`, from the noisy end.
    fn total(&self, precision: f64, variances: &[f64]) -> f64 {
        let steps = variances.windows(2).map(|ends| self.step(&Step::exponential(precision, ends[0], ends[1])));
        self.start(variances[0]) + steps.sum::<f64>()
    }
}

/// A grid with the length and the clean end of `variances` that costs no more, and starts at a `v`
/// of at most `largest`.
pub fn optimise(objective: &dyn Objective, precision: f64, variances: Vec<f64>, largest: f64) -> Vec<f64> {
    let steps = variances.len() - 1;
    let mut starts = vec![variances];
    if steps > 2 {
        let coarse = optimise(objective, precision, resampled(&starts[0], steps.div_ceil(2)), largest);
        starts.push(resampled(&coarse, steps));
    }
    let relaxed = starts.into_iter().map(|mut grid| {
        (0..SWEEPS).for_each(|_| sweep(objective, precision, &mut grid, largest));
        (objective.total(precision, &grid), grid)
    });
    relaxed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a start").1
}

/// The same shape in another number of steps.
fn resampled(variances: &[f64], steps: usize) -> Vec<f64> {
    let last = variances.len() - 1;
    let node = |node: usize| {
        let position = (node * last) as f64 / steps as f64;
        let (before, share) = (position as usize, position.fract());
        match variances[before..] {
            [high, low, ..] if before + 1 == last => high + share * (low - high),
            [high, low, ..] => high * (low / high).powf(share),
            _ => variances[last],
        }
    };
    (0..=steps).map(node).collect()
}

fn sweep(objective: &dyn Objective, precision: f64, grid: &mut [f64], largest: f64) {
    let position = |v: f64| (v + FLOOR).ln();
    for node in 0..grid.len() - 1 {
        let (before, after) = (node.checked_sub(1).map(|before| grid[before]), grid[node + 1]);
        let cost = |v: f64| {
            let arrival = before
                .map_or_else(|| objective.start(v), |before| objective.step(&Step::exponential(precision, before, v)));
            arrival + objective.step(&Step::exponential(precision, v, after))
        };
        let best = golden_section(|at| cost(at.exp() - FLOOR), position(after), position(before.unwrap_or(largest)))
            .exp()
            - FLOOR;
        if cost(best) < cost(grid[node]) {
            grid[node] = best;
        }
    }
}

/// Near a minimum of `cost` strictly between the ends.
fn golden_section(cost: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    const SHARE: f64 = 0.381_966_011_250_105;
    let mut best = low + SHARE * (high - low);
    let mut least = cost(best);
    for _ in 0..16 {
        let other = best + SHARE * if high - best > best - low { high - best } else { low - best };
        let (value, is_above) = (cost(other), other > best);
        let outer = if value < least { std::mem::replace(&mut best, other) } else { other };
        *if (value < least) == is_above { &mut low } else { &mut high } = outer;
        least = least.min(value);
    }
    best
}
