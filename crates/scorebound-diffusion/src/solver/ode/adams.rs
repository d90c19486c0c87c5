//! Adams's methods of any order on uneven steps, in Newton's divided differences (Shampine and Gordon, 1975).
//!
//! A method is exact where the slope is a polynomial in time, so the choice of time matters as much as the order.

use crate::noise_variance;

/// The most nodes in a prediction.
pub const MOST_ORDER: usize = 7;
/// Gauss and Legendre's five nodes and weights on [0, 1]. They are exact to rounding for any step here, where a
/// closed form would cancel.
pub const GAUSS: [(f64, f64); 5] = [
    (0.046_910_077_030_668, 0.118_463_442_528_094_55),
    (0.230_765_344_947_158_45, 0.239_314_335_249_683_25),
    (0.5, 0.284_444_444_444_444_45),
    (0.769_234_655_052_841_6, 0.239_314_335_249_683_25),
    (0.953_089_922_969_332, 0.118_463_442_528_094_55),
];

/// A λ with its `σ = √v`.
#[derive(Clone, Copy)]
pub struct Time {
    pub log_snr: f64,
    pub sigma: f64,
}

impl Time {
    pub fn at(log_snr: f64) -> Self {
        Self { log_snr, sigma: noise_variance(log_snr).sqrt() }
    }
}

/// A time and a state in which to write the ODE.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    /// λ and `u`. It suits the levels of noise at which the density changes shape.
    Log,
    /// `σ/(1 + σ)` and `u/(1 + σ)`, as in a rectified flow. Toward both ends the path is straight in these.
    Flow,
}

impl Clock {
    /// `u` over the state.
    pub fn scale(self, time: Time) -> f64 {
        match self {
            Self::Log => 1.0,
            Self::Flow => 1.0 + time.sigma,
        }
    }

    /// The time from one λ to another.
    pub fn between(self, from: Time, to: Time) -> f64 {
        match self {
            Self::Log => to.log_snr - from.log_snr,
            Self::Flow => (to.sigma - from.sigma) / ((1.0 + to.sigma) * (1.0 + from.sigma)),
        }
    }

    /// Appends the slope of each value of the state, and last that of the state's log-density.
    pub fn push_slopes(self, time: Time, u: &[f64], noise: &[f64], gain: f64, slopes: &mut Vec<f64>) {
        let scale = self.scale(time);
        match self {
            // The factor −½σ of the state's slope is in the weights, which integrate it exactly.
            Self::Log => slopes.extend(noise.iter().copied().chain([0.5 * gain])),
            Self::Flow => {
                slopes.extend(noise.iter().zip(u).map(|(noise, u)| scale * noise - u));
                slopes.push(scale * (u.len() as f64 - scale * gain / time.sigma));
            }
        }
    }
}

/// The slopes at the latest nodes, as their polynomial in one clock.
pub struct History {
    pub clock: Clock,
    /// The nodes, the latest first.
    times: Vec<Time>,
    /// The divided differences over the latest node, the latest two, and so on, one after the other.
    differences: Vec<f64>,
    /// The values in each: D + 1.
    width: usize,
    /// The norm of each one's part for the state.
    norms: [f64; MOST_ORDER + 1],
}

/// The integral over one step of each polynomial of Newton's basis.
pub struct Weights {
    state: [f64; MOST_ORDER + 1],
    density: [f64; MOST_ORDER + 1],
    /// The time from each node to the step's end.
    reach: [f64; MOST_ORDER + 1],
}

impl History {
    pub fn new(clock: Clock) -> Self {
        Self { clock, times: Vec::new(), differences: Vec::new(), width: 0, norms: Default::default() }
    }

    /// The highest order whose error the nodes can tell.
    pub fn highest_order(&self) -> usize {
        self.times.len() - 1
    }

    /// This history with one more node.
    pub fn with_node(&self, time: Time, u: &[f64], noise: &[f64], gain: f64) -> Self {
        let (kept, width) = (&self.times[..self.times.len().min(MOST_ORDER)], u.len() + 1);
        let mut differences = Vec::with_capacity((kept.len() + 1) * width);
        self.clock.push_slopes(time, u, noise, gain, &mut differences);
        differences.resize((kept.len() + 1) * width, 0.0);
        for (order, (old, oldest)) in self.differences.chunks(width).zip(kept).enumerate() {
            let rate = self.clock.between(*oldest, time).recip();
            let (lower, higher) = differences[order * width..].split_at_mut(width);
            higher.iter_mut().zip(lower.iter().zip(old)).for_each(|(higher, (new, old))| *higher = (new - old) * rate);
        }
        let mut norms = [0.0; MOST_ORDER + 1];
        for (norm, values) in norms.iter_mut().zip(differences.chunks(width)) {
            *norm = values[..u.len()].iter().map(|value| value * value).sum::<f64>().sqrt();
        }
        Self { clock: self.clock, times: [&[time], kept].concat(), differences, width, norms }
    }

    fn difference(&self, order: usize) -> &[f64] {
        &self.differences[order * self.width..][..self.width]
    }

    /// The weights of a step from the latest node.
    pub fn weights(&self, to: Time) -> Weights {
        let (from, mut ago) = (self.times[0], [0.0; MOST_ORDER + 1]);
        ago.iter_mut().zip(&self.times).for_each(|(ago, time)| *ago = self.clock.between(*time, from));
        let step = self.clock.between(from, to);
        let (mut state, mut density) = ([0.0; MOST_ORDER + 1], [0.0; MOST_ORDER + 1]);
        for (share, weight) in GAUSS {
            let factor = match self.clock {
                Clock::Log => -0.5 * from.sigma * (-0.5 * share * step).exp(),
                Clock::Flow => 1.0,
            };
            let mut term = weight * step;
            for order in 0..self.times.len() {
                state[order] += factor * term;
                density[order] += term;
                term *= ago[order] + share * step;
            }
        }
        Weights { state, density, reach: ago.map(|ago| ago + step) }
    }

    /// Adds the terms of these orders to the state and to its log-density.
    pub fn integrate(&self, weights: &Weights, orders: std::ops::Range<usize>, state: &mut [f64], density: &mut f64) {
        for order in orders {
            let slopes = self.difference(order);
            state.iter_mut().zip(slopes).for_each(|(value, slope)| *value += weights.state[order] * slope);
            *density += weights.density[order] * slopes[state.len()];
        }
    }

    /// The error of a step of this order in nats, where a unit of the state is worth `sensitivity`. It is what the last
    /// node adds to the corrector. The slope is taken before the correction, so a tenth of that counts as well.
    pub fn error(&self, weights: &Weights, order: usize, sensitivity: f64) -> f64 {
        let factor = |integrals: &[f64]| {
            let (last, before) = (integrals[order], integrals[order - 1]);
            (last - weights.reach[order - 1] * before).abs().max(0.1 * last.abs())
        };
        let of_state = sensitivity * self.norms[order] * factor(&weights.state);
        let of_density = self.difference(order)[self.width - 1] * factor(&weights.density);
        (of_state * of_state + of_density * of_density).sqrt()
    }
}
