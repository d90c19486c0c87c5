//! The gradient `g = ∇ log p_ODE(u)`. With `J = ∂ε̂/∂u`, it starts as the prior's score and obeys
//!
//! ```text
//! dg/dλ = ½σ·(Jᵀg + ∇ tr J)
//! ```
//!
//! `∇(zᵀJz)` is the derivative of `Jᵀz` along z, so a central difference of two input gradients gives it. The path `u(λ)`
//! is interpolated from the density's own. Solving for it again would lose a point that lies between two modes.

use super::adams::{Clock, Time};
use super::walk::Knot;
use crate::solver::Solver;
use crate::{PredictError, noise_variance, rows};

/// The stages of Dormand and Prince's (1980) method: each one's share of the step, and its weights on the earlier slopes.
/// The last stage is the step's end.
const STAGES: [(f64, &[f64]); 6] = [
    (0.2, &[0.2]),
    (0.3, &[0.075, 0.225]),
    (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];
/// The weights of a step's error.
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339_200.0, 22.0 / 525.0, -1.0 / 40.0];
/// A step spans from one to this many of the density's steps. With probes it spans fewer, since each step draws its own.
const MOST_KNOTS: usize = 5;
const MOST_PROBED_KNOTS: usize = 2;
/// The longest step in λ.
const LONGEST: f64 = 4.0;
/// One step may leave this share of the accuracy.
const STEP_SHARE: f64 = 0.08;

/// One point's gradient on its way from the noisy end.
struct Sample<'a> {
    row: usize,
    knots: &'a [Knot],
    /// At each knot, a distance within which the density changes little.
    widths: Vec<f64>,
    log_snr: f64,
    /// `(1 + σ)·g`, which comes to rest at both ends.
    state: Vec<f64>,
    step: f64,
    /// The steps that were taken, which number the probes.
    taken: usize,
    /// Those of the stages so far.
    slopes: Vec<Vec<f64>>,
}

/// Where a stage asks the model.
struct Stage {
    time: Time,
    u: Vec<f64>,
    state: Vec<f64>,
    width: f64,
}

/// The gradient in `u` at the clean end of each path, whose knots are listed from the noisy end. The `accuracy` is of the
/// change in log-density over one width of the density, in nats.
pub fn gradients(solver: &Solver, paths: &[&[Knot]], accuracy: f64) -> Result<Vec<Vec<f64>>, PredictError> {
    // The differences' rounding grows as their step shrinks, and their truncation as it grows.
    let shift = (accuracy.sqrt() / 3.0).clamp(4.0 * solver.epsilon().cbrt(), 0.05);
    let tolerance = STEP_SHARE * accuracy.max(10.0 * solver.epsilon() / shift);
    let most_knots = if solver.probes.is_some() { MOST_PROBED_KNOTS } else { MOST_KNOTS };
    let mut done = vec![vec![f64::NAN; solver.dim()]; paths.len()];
    let whole = paths.iter().enumerate().filter(|(_, knots)| knots.len() > 1);
    let mut active = Vec::from_iter(whole.map(|(row, knots)| Sample::new(row, knots)));
    while !active.is_empty() {
        let stages = Vec::from_iter(active.iter().map(Sample::stage));
        let mut answers = slopes(solver, &active, &stages, shift)?.into_iter().zip(stages);
        active.retain_mut(|sample| {
            let (slope, stage) = answers.next().expect("each sample has an answer");
            let is_finite = slope.iter().all(|value| value.is_finite());
            sample.take(slope, stage, tolerance, most_knots);
            let has_ended = sample.log_snr == sample.end();
            if has_ended {
                let scale = Clock::Flow.scale(Time::at(sample.log_snr));
                done[sample.row] = sample.state.iter().map(|value| value / scale).collect();
            }
            is_finite && !has_ended
        });
    }
    Ok(done)
}

/// The slope of each stage's state. The differences are over `shift` widths to either side.
fn slopes(solver: &Solver, samples: &[Sample], stages: &[Stage], shift: f64) -> Result<Vec<Vec<f64>>, PredictError> {
    let (dim, probes) = (solver.dim(), solver.probes.unwrap_or(solver.dim()));
    let probe = |sample: &Sample, index: usize| match solver.probes {
        Some(_) => solver.noise.signs("slope", &[solver.keys[sample.row]], (sample.taken * probes + index) as u64, dim),
        None => (0..dim).map(|axis| f64::from(axis == index)).collect(),
    };
    let decay = |stage: &Stage| -0.5 * stage.time.sigma / (1.0 + stage.time.sigma);
    let mut slopes = Vec::from_iter(stages.iter().map(|it| Vec::from_iter(it.state.iter().map(|y| decay(it) * y))));
    // Each stage has a row for Jᵀg, and two for each probe.
    let (each, share) = (1 + 2 * probes, 1.0 / solver.probes.unwrap_or(1) as f64);
    for places in Vec::from_iter(0..stages.len() * each).chunks(solver.room.max(1)) {
        let (mut points, mut directions, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (at, part) in places.iter().map(|place| (place / each, place % each)) {
            let Stage { time: Time { sigma, .. }, u, state, width } = &stages[at];
            if part == 0 {
                points.extend(u);
                directions.extend(state);
                weights.push(0.5 * sigma);
            } else {
                let (probe, offset) = (probe(&samples[at], (part - 1) / 2), shift * width * [1.0, -1.0][part % 2]);
                points.extend(u.iter().zip(&probe).map(|(u, z)| u + offset * z));
                directions.extend(probe);
                weights.push(0.25 * sigma * (1.0 + sigma) * share / offset);
            }
        }
        let asked = solver.select(&Vec::from_iter(places.iter().map(|place| samples[place / each].row)));
        let log_snr = Vec::from_iter(places.iter().map(|place| stages[place / each].time.log_snr));
        let answer = asked.predict_with_gradient(solver.upload(points), &log_snr, solver.upload(directions))?;
        for ((place, weight), answer) in places.iter().zip(weights).zip(rows::read(answer.derivative).chunks(dim)) {
            slopes[place / each].iter_mut().zip(answer).for_each(|(slope, value)| *slope += weight * value);
        }
    }
    Ok(slopes)
}

fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl<'a> Sample<'a> {
    fn new(row: usize, knots: &'a [Knot]) -> Self {
        // `gain/σ²` is the Laplacian of the log-density. It passes through 0, where the earlier width stands.
        let narrowest = |least: &mut f64, knot: &Knot| {
            *least = least.min((noise_variance(knot.log_snr) / knot.gain.abs()).sqrt());
            Some(*least)
        };
        let start = Time::at(knots[0].log_snr);
        Self {
            row,
            knots,
            widths: knots.iter().scan(start.sigma, narrowest).collect(),
            log_snr: start.log_snr,
            state: knots[0].u.iter().map(|u| -u * (1.0 + start.sigma) / start.sigma.powi(2)).collect(),
            step: knots[1].log_snr - start.log_snr,
            taken: 0,
            slopes: Vec::new(),
        }
    }

    fn end(&self) -> f64 {
        self.knots[self.knots.len() - 1].log_snr
    }

    /// The first of the two knots around this λ.
    fn knot_before(&self, log_snr: f64) -> usize {
        self.knots.partition_point(|knot| knot.log_snr <= log_snr).clamp(1, self.knots.len() - 1) - 1
    }

    /// The slopes so far, summed with these weights over the step.
    fn change(&self, weights: &[f64]) -> impl Iterator<Item = f64> {
        let sum = move |at: usize| self.slopes.iter().zip(weights).map(|(slope, it)| it * slope[at]).sum::<f64>();
        (0..self.state.len()).map(move |at| self.step * sum(at))
    }

    fn stage(&self) -> Stage {
        let (share, weights) = self.slopes.len().checked_sub(1).map_or((0.0, &[][..]), |stage| STAGES[stage]);
        let is_end = share == 1.0 && self.step >= self.end() - self.log_snr;
        let time = Time::at(if is_end { self.end() } else { self.log_snr + share * self.step });
        let before = self.knot_before(time.log_snr);
        Stage {
            time,
            u: interpolated(&self.knots[before], &self.knots[before + 1], time),
            state: self.state.iter().zip(self.change(weights)).map(|(value, change)| value + change).collect(),
            width: self.widths[before + 1],
        }
    }

    /// Takes the slope at a stage. After the last stage, the step is accepted or shortened.
    fn take(&mut self, slope: Vec<f64>, stage: Stage, tolerance: f64, most_knots: usize) {
        self.slopes.push(slope);
        if self.slopes.len() <= STAGES.len() {
            return;
        }
        let unit = stage.width / Clock::Flow.scale(stage.time);
        let excess =
            unit * norm(self.change(&ERROR)) / (tolerance * (unit * norm(stage.state.iter().copied())).max(1.0));
        let span = |sample: &Self, knots: usize| {
            let first = sample.knot_before(sample.log_snr);
            sample.knots[(first + knots).min(sample.knots.len() - 1)].log_snr - sample.knots[first].log_snr
        };
        if excess <= 1.0 || self.step <= span(self, 1) {
            (self.log_snr, self.state) = (stage.time.log_snr, stage.state);
            self.slopes.swap(0, STAGES.len());
            self.taken += 1;
        }
        self.slopes.truncate(1);
        let wanted = self.step * (0.9 * excess.powf(-0.2)).clamp(0.2, 4.0);
        self.step = wanted.min(span(self, most_knots)).min(LONGEST).max(span(self, 1)).min(self.end() - self.log_snr);
    }
}

/// `u` between two knots, by Hermite's cubic in the clock in which the path is straight toward both ends.
fn interpolated(from: &Knot, to: &Knot, time: Time) -> Vec<f64> {
    let (clock, [start, end]) = (Clock::Flow, [from, to].map(|knot| Time::at(knot.log_snr)));
    let length = clock.between(start, end);
    let done = clock.between(start, time) / length;
    let part = |knot: &Knot, at: Time, near: f64, reach: f64| {
        let (mut slopes, far) = (Vec::new(), 1.0 - near);
        clock.push_slopes(at, &knot.u, &knot.noise, 0.0, &mut slopes);
        let term =
            |(u, slope): (&f64, f64)| near * near * ((1.0 + 2.0 * far) * u / clock.scale(at) + far * reach * slope);
        Vec::from_iter(knot.u.iter().zip(slopes).map(term))
    };
    let parts = part(from, start, 1.0 - done, length).into_iter().zip(part(to, end, done, -length));
    parts.map(|(first, second)| clock.scale(time) * (first + second)).collect()
}
