//! Each sample chooses the length, the order and the clock of its own steps. A step predicts, evaluates the ODE once
//! with the exact divergence, and corrects. The state is in `f64` on the host, where the steps are chosen.

use super::adams::{Clock, History, MOST_ORDER, Time};
use super::ends::Local;
use super::walk::{Knot, Walk};
use crate::solver::Solver;
use crate::{PredictError, rows};

/// Steps are the rungs of a ladder, four to a doubling, so that rounding seldom changes a choice.
const RUNGS: i32 = 4;
const FIRST_RUNG: i32 = -3 * RUNGS;
const LOWEST_RUNG: i32 = -30 * RUNGS;
/// The longest step in λ, and the longest by the logarithmic clock.
const LONGEST: f64 = 4.0;
const LONGEST_IN_LOG: f64 = 2.0;
/// How much smaller its error must be for the next order to be taken.
const ORDER_BIAS: f64 = 1.5;
/// A step is taken again if its error is this many times the tolerance.
const REJECTED: f64 = 4.0;
/// The factor on the root of the summed squares of the steps' errors, in the stated error.
const MARGIN: f64 = 2.0;
/// Toward the data, the errors of a path are all along the score and of one sign, so they count this many times.
const TOWARD_DATA: f64 = 3.0;
/// A step with an error of this many nats may have left the path altogether.
const ROUGH: f64 = 0.1;
/// The least share of its tolerance that is left to a sample whose error nears the accuracy.
const THRIFT: f64 = 0.03;
/// A path is given up after this many answers that are not finite.
const MOST_FAILURES: usize = 8;

/// One sample's limits: its whole error and each step's, in nats, and its evaluations of the ODE.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub accuracy: f64,
    pub tolerance: f64,
    pub calls: usize,
}

#[derive(Clone, Copy)]
struct Step {
    /// Which of the histories it follows.
    history: usize,
    order: usize,
    rung: i32,
    to: Time,
    /// Whether it is as short as the calls allow, so that it stands whatever its error.
    is_forced: bool,
}

/// The errors of steps partly cancel. The share that comes from taking the slope before the correction does not.
#[derive(Clone, Copy, Default)]
struct Errors {
    squares: f64,
    lasting: f64,
}

impl Errors {
    fn add(&mut self, error: f64, lasting_share: f64) {
        self.squares += error * error;
        self.lasting += lasting_share * error;
    }

    fn total(self) -> f64 {
        MARGIN * self.squares.sqrt() + self.lasting
    }
}

struct Sample {
    row: usize,
    allowance: Allowance,
    /// The least error that a step can be held to, for each unit of `‖ε̂‖²`.
    resolution: f64,
    end: f64,
    histories: [History; 2],
    step: Step,
    failures: usize,
    keeps_knots: bool,
    /// The steps' errors so far, and the least that they could be.
    errors: [Errors; 2],
    walk: Walk,
}

/// Follows the points `u` from the first λ of `ends` to the second.
pub fn walks(
    solver: &Solver,
    u: &[f64],
    [start, end]: [f64; 2],
    allowances: &[Allowance],
) -> Result<Vec<Walk>, PredictError> {
    let begin = |(row, (u, &allowance)): (usize, (&[f64], &Allowance))| Sample {
        row,
        allowance,
        resolution: (solver.epsilon() / 8.0).max(1e-10),
        end,
        histories: [Clock::Log, Clock::Flow].map(History::new),
        step: Step { history: 0, order: 0, rung: FIRST_RUNG, to: Time::at(start), is_forced: true },
        failures: 0,
        keeps_knots: solver.keeps_knots,
        errors: Default::default(),
        walk: Walk { u: u.to_vec(), ..Walk::default() },
    };
    let dim = solver.dim();
    let mut active = Vec::from_iter(u.chunks(dim).zip(allowances).enumerate().map(begin));
    let mut walks = vec![Walk::default(); active.len()];
    while !active.is_empty() {
        let rows = solver.select(&Vec::from_iter(active.iter().map(|sample| sample.row)));
        let points = Vec::from_iter(active.iter().flat_map(Sample::predicted));
        let log_snr = Vec::from_iter(active.iter().map(|sample| sample.step.to.log_snr));
        let answer = rows.divergence(rows.upload(points.clone()), &log_snr)?;
        let (noise, divergence) = (rows::read(answer.noise), rows::read(answer.derivative));
        let mut answers = points.chunks(dim).zip(noise.chunks(dim)).zip(divergence);
        active.retain_mut(|sample| {
            let ((u, noise), divergence) = answers.next().expect("each sample has an answer");
            let goes_on = sample.take(u, noise, divergence);
            if !goes_on {
                [sample.walk.step_error, sample.walk.floor] = sample.errors.map(Errors::total);
                walks[sample.row] = std::mem::take(&mut sample.walk);
            }
            goes_on
        });
    }
    Ok(walks)
}

fn length(rung: i32) -> f64 {
    (f64::from(rung) / f64::from(RUNGS)).exp2()
}

impl Sample {
    /// The point at which to evaluate the ODE next.
    fn predicted(&self) -> Vec<f64> {
        if self.walk.nodes.is_empty() { self.walk.u.clone() } else { self.stepped(None).0 }
    }

    /// `u` and the change of `log p(u)` after the step: predicted, or corrected by a history that includes its end.
    fn stepped(&self, corrector: Option<&History>) -> (Vec<f64>, f64) {
        let (history, node) = (&self.histories[self.step.history], self.node());
        let [before, after] = [Time::at(node.log_snr), self.step.to].map(|time| history.clock.scale(time));
        let (weights, order) = (history.weights(self.step.to), self.step.order);
        let mut state = Vec::from_iter(self.walk.u.iter().map(|u| u / before));
        let mut change = node.change - state.len() as f64 * (after / before).ln();
        history.integrate(&weights, 0..order, &mut state, &mut change);
        corrector.inspect(|corrector| corrector.integrate(&weights, order..order + 1, &mut state, &mut change));
        state.iter_mut().for_each(|value| *value *= after);
        (state, change)
    }

    fn node(&self) -> Local {
        self.walk.nodes[self.walk.nodes.len() - 1]
    }

    /// The nats that a unit of `u` is worth: the norm of the score. That is 0 at a mode, so the curvature counts too.
    fn sensitivity(&self, node: &Local) -> f64 {
        let margin = if self.end > self.walk.nodes[0].log_snr { TOWARD_DATA } else { 1.0 };
        margin * (node.energy + node.gain.abs().min(1.0)).sqrt() / Time::at(node.log_snr).sigma
    }

    /// The error that the next step may leave. It shrinks as the accuracy is used up. Once half of the calls are gone it
    /// grows tenfold with each 24th of them, so that the path gets to its end.
    fn tolerance(&self) -> f64 {
        let overdrawn = (self.walk.calls as f64 / self.allowance.calls as f64 - 0.5).max(0.0);
        let left = (1.0 - self.errors[0].total() / self.allowance.accuracy).max(THRIFT);
        (self.allowance.tolerance * left * 10f64.powf(24.0 * overdrawn)).max(self.resolution * self.node().energy)
    }

    /// Takes the model's answer at the predicted point, and says whether the path goes on.
    fn take(&mut self, u: &[f64], noise: &[f64], divergence: f64) -> bool {
        let Step { history, order, rung, to, is_forced } = self.step;
        let mut node = Local::new(to.log_snr, u, noise, divergence);
        let histories = self.histories.each_ref().map(|history| history.with_node(to, u, noise, node.gain));
        self.walk.calls += 1;
        if !(node.energy + node.gain + node.size).is_finite() {
            self.failures += 1;
            if is_forced || self.failures == MOST_FAILURES {
                self.walk.nodes.push(Local { change: f64::NAN, ..node });
                return false;
            }
            self.plan(rung - 2 * RUNGS);
            return true;
        }
        if !self.walk.nodes.is_empty() {
            let worth = self.sensitivity(&node) * histories[history].clock.scale(to);
            let error = histories[history].error(&self.histories[history].weights(to), order, worth);
            let excess = error / self.tolerance();
            if excess > REJECTED && !is_forced {
                let rungs = (f64::from(RUNGS) * excess.log2() / (order + 1) as f64).ceil() as i32;
                self.plan(rung - rungs.clamp(2, 3 * RUNGS));
                return true;
            }
            // The estimate of a step that is far too long can be far too low.
            let distrust = if excess > REJECTED || error > ROUGH { 10.0 } else { 1.0 };
            // The slope follows the point at a rate of up to about 1, and far faster on a ridge between two modes.
            let lasting_share = ((to.log_snr - self.node().log_snr).abs() * (-node.gain).max(1.0)).min(2.0);
            self.errors[0].add(distrust * error, lasting_share);
            self.errors[1].add(self.resolution * node.energy, lasting_share);
            (self.walk.u, node.change) = self.stepped(Some(&histories[history]));
        }
        self.histories = histories;
        self.walk.nodes.push(node);
        if self.keeps_knots {
            let (u, noise) = (self.walk.u.clone(), noise.into());
            self.walk.knots.push(Knot { log_snr: to.log_snr, u, noise, gain: node.gain });
        }
        let goes_on = to.log_snr != self.end;
        if goes_on {
            // A step may double, and while the first short steps are left behind it may double twice.
            let doublings = match self.walk.nodes.len() {
                1 => 0,
                _ if rung < FIRST_RUNG + RUNGS && self.walk.nodes.len() <= MOST_ORDER => 2,
                _ => 1,
            };
            self.plan(rung + doublings * RUNGS);
        }
        goes_on
    }

    /// Chooses the longest step, up to this rung, that should meet the tolerance.
    fn plan(&mut self, highest_rung: i32) {
        let (node, tolerance) = (self.node(), self.tolerance());
        let (left, sensitivity) = ((self.end - node.log_snr).abs(), self.sensitivity(&node));
        let calls_left = self.allowance.calls.saturating_sub(self.walk.calls).max(1);
        let is_short_of_calls = calls_left <= self.allowance.calls.div_ceil(4).max(8);
        let shortest = if is_short_of_calls { left / calls_left as f64 } else { 0.0 }.max(length(LOWEST_RUNG));
        let top = (f64::from(RUNGS) * left.min(self.longest_step()).log2()).ceil() as i32;
        for rung in (i32::MIN..=highest_rung.min(top)).rev() {
            let wanted = length(rung).max(shortest);
            // The last two steps share what is left, where a full one would leave a sliver.
            let step = if wanted >= left { left } else { wanted.min(0.5 * left) };
            let to =
                Time::at(if step == left { self.end } else { node.log_snr + step.copysign(self.end - node.log_snr) });
            let (error, history, order) = self.best_method(to, step, sensitivity);
            self.step = Step { history, order, rung, to, is_forced: wanted == shortest };
            if error <= tolerance || self.step.is_forced {
                return;
            }
        }
    }

    /// A longer step could skip a feature of the density. A path that is already mostly noise has few of those ahead.
    fn longest_step(&self) -> f64 {
        let node = self.node();
        if self.end < node.log_snr && node.below(self.walk.u.len()) < 1.0 { 2.0 * LONGEST } else { LONGEST }
    }

    /// The least error that the nodes so far foretell for a step, and the history and order that have it.
    fn best_method(&self, to: Time, step: f64, sensitivity: f64) -> (f64, usize, usize) {
        let (mut best, mut least) = ((0.0, 1, 1), f64::INFINITY);
        for (at, history) in self.histories.iter().enumerate() {
            if step > LONGEST_IN_LOG && history.clock == Clock::Log {
                continue;
            }
            let (weights, worth) = (history.weights(to), sensitivity * history.clock.scale(to));
            let mut bias = 1.0;
            for order in 1..=history.highest_order() {
                bias *= ORDER_BIAS;
                let error = history.error(&weights, order, worth);
                let biased = error * bias;
                if biased < least {
                    (best, least) = ((error, at, order), biased);
                }
            }
        }
        best
    }
}
