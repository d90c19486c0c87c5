//! The ODE on a grid that all samples share. The state stays on the model's device, and each node has fresh probes.
//!
//! A step takes the polynomial through the last three ε̂ and integrates it exactly against σ. Once the ε̂ at its end is
//! known, the cubic through all four tells what it missed.

use std::collections::VecDeque;

use burn::tensor::Tensor;

use super::adams::GAUSS;
use super::ends::Local;
use super::walk::{Knot, Walk};
use crate::rows::{self, dot};
use crate::solver::{Solver, Trajectory, divergence, noise_of_sum};
use crate::{Differentiated, PredictError, noise_variance};

const ORDER: usize = 3;
/// The most that guidance multiplies the score by, as ε̂ tends to 0.
const LARGEST_GAIN: f64 = 10.0;
/// The first step has no history, so a corrected path splits it at these shares. They need no divergence.
const START: [f64; 3] = [0.125, 0.25, 0.5];

/// What becomes of the part that a step missed.
#[derive(Clone, Copy, PartialEq)]
pub enum Missed {
    /// It is only measured, and the density takes the trapezoid rule: a method of second order.
    Measured,
    /// It is added to the path, and the density takes cubics: fourth order.
    Corrected,
}

/// A batch on its way.
struct Path {
    u: Tensor<2>,
    /// The latest nodes' λ and ε̂.
    history: VecDeque<(f64, Tensor<2>)>,
}

impl Path {
    /// What the polynomial through the history adds to `u` between two λ.
    fn integral(&self, from: f64, to: f64) -> Tensor<2> {
        let nodes = Vec::from_iter(self.history.iter().map(|(log_snr, _)| *log_snr));
        let terms =
            self.history.iter().enumerate().map(|(at, (_, noise))| noise.clone() * weight(&nodes, at, from, to));
        terms.reduce(Tensor::add).expect("the history is not empty")
    }

    fn log_snr(&self) -> f64 {
        self.history[self.history.len() - 1].0
    }

    /// Steps to this λ, and gives the shift.
    fn step(&mut self, to: f64) -> Tensor<2> {
        self.history.drain(..self.history.len().saturating_sub(ORDER));
        let shift = self.integral(self.log_snr(), to);
        self.u = self.u.clone() + shift.clone();
        shift
    }
}

/// `−½∫σ·ℓ dλ`, where `ℓ` is Lagrange's polynomial of node `index`.
fn weight(nodes: &[f64], index: usize, from: f64, to: f64) -> f64 {
    let term = |(share, weight): (f64, f64)| {
        let log_snr = from + share * (to - from);
        weight * noise_variance(log_snr).sqrt() * lagrange(nodes, index, log_snr)
    };
    -0.5 * (to - from) * GAUSS.map(term).iter().sum::<f64>()
}

fn lagrange(nodes: &[f64], index: usize, at: f64) -> f64 {
    let others = nodes.iter().enumerate().filter(|(other, _)| *other != index);
    others.map(|(_, node)| (at - node) / (nodes[index] - node)).product()
}

/// Continues `start` over `grid`. With a `guidance` other than 0, see [`Dynamics::Guided`](crate::solver::Dynamics).
pub fn guided(solver: &Solver, start: Trajectory, grid: &[f64], guidance: f64) -> Result<Trajectory, PredictError> {
    let mut at_next_node = divergence::along(solver, grid);
    let mut path = Path { u: start.u(), history: VecDeque::new() };
    let mut gains = Vec::new();
    for &log_snr in grid {
        if !gains.is_empty() {
            path.step(log_snr);
        }
        let Differentiated { mut noise, derivative: mut gain } = at_next_node(&path.u)?;
        if guidance != 0.0 {
            let energy = dot(&noise, &noise);
            let excess = energy.clone().clamp_min(1e-20).recip() * (guidance * (2.0 * solver.dim() as f64).sqrt());
            let excess = excess.clamp(-1.0, LARGEST_GAIN - 1.0);
            (noise, gain) = (noise * (excess.clone() + 1.0), gain + excess * energy);
        }
        path.history.push_back((log_snr, noise));
        gains.push(gain);
    }
    let steps = gains.windows(2).zip(grid.windows(2));
    let changes = steps.map(|(gains, ends)| (gains[0].clone() + gains[1].clone()) * (0.25 * (ends[1] - ends[0])));
    Ok(start.extend(grid, path.u, changes.collect()))
}

/// Where the points `u` are after `grid`, to fourth order. It takes no gradient.
pub fn carried(solver: &Solver, u: Tensor<2>, grid: &[f64]) -> Result<Tensor<2>, PredictError> {
    let mut path = Path { history: [(grid[0], solver.predict_at(&u, grid[0])?)].into(), u };
    for &log_snr in START.map(|share| grid[0] + share * (grid[1] - grid[0])).iter().chain(&grid[1..]) {
        let (from, shift) = (path.log_snr(), path.step(log_snr));
        path.history.push_back((log_snr, solver.predict_at(&path.u, log_snr)?));
        path.u = path.u.clone() + (path.integral(from, log_snr) - shift);
    }
    Ok(path.u)
}

/// Follows the points `u` from the first λ of `ends` to the second, in even steps.
pub fn walks(
    solver: &Solver,
    u: &[f64],
    ends: [f64; 2],
    steps: usize,
    missed: Missed,
) -> Result<Vec<Walk>, PredictError> {
    let share = |step: usize| step as f64 / steps as f64;
    let grid = Vec::from_iter((0..=steps).map(|step| (1.0 - share(step)) * ends[0] + share(step) * ends[1]));
    let start = &START[..if missed == Missed::Corrected { START.len() } else { 0 }];
    let start = start.iter().map(|share| (grid[0] + share * (grid[1] - grid[0]), false));
    let nodes = [(grid[0], true)].into_iter().chain(start).chain(grid[1..].iter().map(|node| (*node, true)));

    let mut at_next_node = divergence::along(solver, &grid);
    let mut path = Path { u: solver.upload(u.to_vec()), history: VecDeque::new() };
    let (mut locals, mut misses, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for (log_snr, is_on_grid) in nodes {
        let step = (!path.history.is_empty()).then(|| (path.log_snr(), path.step(log_snr)));
        let unit = noise_variance(log_snr).sqrt().recip();
        let (noise, gain) = if is_on_grid {
            at_next_node(&path.u).map(|answer| (answer.noise, Some(answer.derivative)))?
        } else {
            (solver.predict_at(&path.u, log_snr)?, None)
        };
        let energy = dot(&noise, &noise);
        if let Some(gain) = gain {
            let scaled = path.u.clone() * unit;
            locals.extend([gain, energy.clone(), dot(&noise, &scaled), dot(&scaled, &scaled)]);
        }
        path.history.push_back((log_snr, noise.clone()));
        if let Some((from, shift)) = step {
            let miss = path.integral(from, log_snr) - shift;
            let scaled = miss.clone() * unit;
            misses.extend([dot(&noise, &scaled), (energy * dot(&scaled, &scaled)).sqrt()]);
            if missed == Missed::Corrected {
                path.u = path.u + miss;
            }
        }
        kept.extend((solver.keeps_knots && is_on_grid).then(|| [path.u.clone(), noise].map(rows::read)));
    }
    let (rules, calls) = (Rules::new(&grid), 1 + misses.len() / 2);
    let measures = rows::read_columns(locals).into_iter().zip(rows::read_columns(misses));
    let walk = |row: usize, u: &[f64], (locals, misses): (Vec<f64>, Vec<f64>)| {
        let local = |(at, &log_snr): (&[f64], &f64)| Local {
            log_snr,
            change: 0.0,
            gain: at[0],
            energy: at[1],
            overlap: at[2],
            size: at[3],
        };
        let mut nodes = Vec::from_iter(locals.chunks(4).zip(&grid).map(local));
        let of_density = rules.sum(&mut nodes, missed);
        let terms = Vec::from_iter(nodes.iter().map(|node| 0.5 * (grid[1] - grid[0]) * node.gain));
        let knot = |(values, node): (&[Vec<f64>; 2], &Local)| {
            let [u, noise] = values.each_ref().map(|all| all[row * u.len()..][..u.len()].to_vec());
            Knot { log_snr: node.log_snr, u, noise, gain: node.gain }
        };
        Walk {
            knots: kept.iter().zip(&nodes).map(knot).collect(),
            u: u.to_vec(),
            step_error: of_path(&misses, missed) + of_density,
            probe_error: solver.probes.map_or(0.0, |_| noise_of_sum(&grid, &terms)),
            nodes,
            calls,
            ..Walk::default()
        }
    };
    Ok(rows::read(path.u)
        .chunks(solver.dim())
        .zip(measures)
        .enumerate()
        .map(|(row, (u, measures))| walk(row, u, measures))
        .collect())
}

/// The error of a path in nats. For each step, `misses` has what it missed times the score, and the product of their
/// norms. The sum of the first would be all for an exact score. The second allows for a network, whose score is not its
/// ODE's, and which ripples in λ.
fn of_path(misses: &[f64], missed: Missed) -> f64 {
    let along = misses.chunks(2).map(|step| step[0]).sum::<f64>().abs();
    let across = misses.chunks(2).map(|step| step[1] * step[1]).sum::<f64>().sqrt();
    match missed {
        Missed::Measured => 2.0 * along + 0.5 * across,
        Missed::Corrected => 0.3 * along + 0.1 * across,
    }
}

/// For each step, the first of the four nodes nearest to it, and their weights in the integral of their cubic over it.
struct Rules(Vec<(usize, Vec<f64>)>);

impl Rules {
    fn new(grid: &[f64]) -> Self {
        let rule = |(step, ends): (usize, &[f64])| {
            let first = step.saturating_sub(1).min(grid.len().saturating_sub(4));
            let (nodes, length) = (&grid[first..grid.len().min(first + 4)], ends[1] - ends[0]);
            let weight =
                |at| GAUSS.map(|(share, weight)| weight * length * lagrange(nodes, at, ends[0] + share * length));
            (first, (0..nodes.len()).map(|at| weight(at).iter().sum()).collect())
        };
        Self(grid.windows(2).enumerate().map(rule).collect())
    }

    /// Fills in each node's change of the density, and gives the error of the last.
    fn sum(&self, nodes: &mut [Local], missed: Missed) -> f64 {
        let mut apart = 0.0;
        for (step, (first, weights)) in self.0.iter().enumerate() {
            let [from, to] = [nodes[step], nodes[step + 1]];
            let trapezoid = 0.25 * (from.gain + to.gain) * (to.log_snr - from.log_snr);
            let cubic: f64 = weights.iter().zip(&nodes[*first..]).map(|(weight, node)| 0.5 * weight * node.gain).sum();
            nodes[step + 1].change = from.change + if missed == Missed::Corrected { cubic } else { trapezoid };
            apart += trapezoid - cubic;
        }
        if missed == Missed::Corrected { 0.0 } else { 2.0 * f64::abs(apart) }
    }
}
