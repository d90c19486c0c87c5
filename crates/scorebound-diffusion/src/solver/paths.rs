//! The log importance weight of a path between a point and the prior. Over the forward paths from a point, the mean of
//! `e^w` is the SDE's density there, and the mean of `w` is the ELBO. With the score `s = −ε̂/√v`,
//!
//! ```text
//! w = log p_T(u_T) − ∫ ⟨s, ∘du⟩ − ½ ∫ (‖s‖² + div s) dv
//! ```
//!
//! This is eq. 11 in Stratonovich's form. A step from node a to node b counts
//!
//! ```text
//! ½⟨s_a + s_b, Δu⟩ + ½Δv·⟨s_a, s_b⟩ + the trapezoid rule in λ for the divergence
//! ```
//!
//! For any Gaussian's true score the first two terms are exact on every path, so the weights differ by little but the
//! model's error. They serve to choose among paths, and a slower estimate without bias weighs the chosen ones.

use std::ops::Range;

use burn::tensor::Tensor;
use rand::RngExt;

use super::{Scheme, Solver, Trajectory, divergence, ode};
use crate::rows::{self, dot};
use crate::{PredictError, noise_variance};

/// The λ at which the reverse SDE's density is compared with the ODE's.
const MARKS: usize = 8;

/// The steps of a forward path, in the stretches after which paths are compared: sixteen, of at least four steps.
pub fn stretches(steps: usize) -> impl Iterator<Item = Range<usize>> {
    let length = steps.div_ceil(16).max(4);
    (0..steps).step_by(length).map(move |first| first..steps.min(first + length))
}

/// One stretch of one path, taken toward the noise.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub end: Vec<f64>,
    /// The change of `log p(u)`.
    pub change: f64,
}

/// Samples of the reverse SDE, with what their paths show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traced {
    /// The samples, with r₀.
    pub samples: Trajectory,
    /// Some λ, from noisy to clean, each with every sample's r there less the ODE's log-density.
    pub gaps: Vec<(f64, Vec<f64>)>,
    /// Each stretch of each one's own path, which has these steps.
    pub(super) own: Vec<Vec<Stretch>>,
    pub(super) steps: usize,
}

#[derive(Clone)]
struct Node {
    u: Tensor<2>,
    log_snr: f64,
    score: Tensor<2>,
    /// `√v·div ε̂`.
    rate: Tensor<2>,
}

/// Adds up the change of `log p(u)` along a path, in either direction.
struct Tracker<'a, I> {
    solver: &'a Solver<'a>,
    probes: I,
    last: Option<Node>,
    changes: Vec<Tensor<2>>,
}

impl<I: Iterator<Item = Tensor<2>>> Tracker<'_, I> {
    fn visit(&mut self, u: &Tensor<2>, log_snr: f64) -> Result<(), PredictError> {
        let answer = divergence::estimate(self.solver, u.clone(), &vec![log_snr; u.dims()[0]], &mut self.probes)?;
        let root = noise_variance(log_snr).sqrt();
        let b = Node { u: u.clone(), log_snr, score: answer.noise / -root, rate: answer.derivative * root };
        if let Some(a) = self.last.replace(b.clone()) {
            let along = dot(&(a.score.clone() + b.score.clone()), &(b.u - a.u));
            let across = dot(&a.score, &b.score) * (noise_variance(b.log_snr) - noise_variance(a.log_snr));
            self.changes.push((along + across) * 0.5 + (a.rate + b.rate) * (0.25 * (b.log_snr - a.log_snr)));
        }
        Ok(())
    }
}

impl Solver<'_> {
    /// Takes these steps of a forward path from each of the `starts`, with the noise of its number among `paths`.
    ///
    /// All paths of one key share their probes, so that most of the probes' noise cancels between them.
    pub(super) fn stretch(
        &self,
        starts: Vec<f64>,
        paths: &[u64],
        nodes: Range<usize>,
        steps: usize,
    ) -> Result<Vec<Stretch>, PredictError> {
        let first = nodes.start;
        let probes = divergence::directions(self, nodes.len() + 1, move |node| first + node);
        let (mut tracker, start) =
            (Tracker { solver: self, probes, last: None, changes: Vec::new() }, self.upload(starts));
        tracker.visit(&start, self.node(first, steps))?;
        let end = self.walk(start, paths, nodes, steps, |u, log_snr| tracker.visit(u, log_snr))?;
        Ok(self.stretches_to(end, rows::read_columns(tracker.changes).iter().map(|changes| changes.iter().sum())))
    }

    /// A guess of `log p(u)` at each of the `ends`, up to a constant for each of the `origins`: the score's integral along
    /// the line between them, by Gauss's two points. At the last node it is the prior's own.
    pub(super) fn potentials(
        &self,
        origins: Vec<f64>,
        ends: Vec<f64>,
        node: usize,
        steps: usize,
    ) -> Result<Vec<f64>, PredictError> {
        if node == steps {
            return Ok(ends.chunks(self.dim()).map(|u| self.log_prior(u)).collect());
        }
        let (origins, log_snr, reach) = (self.upload(origins), self.node(node, steps), 12f64.sqrt().recip());
        let line = self.upload(ends) - origins.clone();
        let noise_at = |share: f64| self.predict_at(&(origins.clone() + line.clone() * share), log_snr);
        let sum = noise_at(0.5 - reach)? + noise_at(0.5 + reach)?;
        Ok(rows::read(dot(&sum, &line) * (-0.5 / noise_variance(log_snr).sqrt())))
    }

    /// The weight of each point's path, whose noise in each stretch is that of its lineage. It has no bias given the
    /// path's nodes, and noise of its own for each `draw`.
    ///
    /// Between two nodes the path is a Brownian bridge. At the share `t` of the step's variance `h`, the integrand's
    /// mean is that of `⟨s, Δu⟩ + ½h·‖s‖² + h·(1 − t)·div s`. It is taken at a random point of the bridge, and at that
    /// point's mirror image about the step's middle.
    pub(super) fn unbiased_weights(
        &self,
        points: &[Vec<f64>],
        lineages: &[&[u64]],
        draw: u64,
        steps: usize,
    ) -> Result<Vec<f64>, PredictError> {
        let bridge = self.rekeyed("bridge", &vec![draw; points.len()]);
        let (mut probes, mut normals) =
            (divergence::directions(&bridge, 2 * steps, |node| node), bridge.normals("bridge", steps));
        let mut end = self.upload(points.concat());
        let (mut last, mut changes) = ((end.clone(), noise_variance(self.node(0, steps))), Vec::new());
        let mut visit = |u: &Tensor<2>, log_snr: f64| {
            let (from, variance) = std::mem::replace(&mut last, (u.clone(), noise_variance(log_snr)));
            let (stride, length) = (u.clone() - from.clone(), noise_variance(log_snr) - variance);
            let shares =
                Vec::from_iter(bridge.keys.iter().map(|&key| self.noise.uniform("share", key, changes.len() as u64)));
            let normal = normals.next().expect("there is one for each step");
            let aside = rows::scale(normal, shares.iter().map(|share| (length * share * (1.0 - share)).sqrt()));
            let mut integrand = |shares: Vec<f64>, aside: Tensor<2>| {
                let point = from.clone() + rows::scale(stride.clone(), shares.iter().copied()) + aside;
                let variances = Vec::from_iter(shares.iter().map(|share| variance + share * length));
                let log_snr = Vec::from_iter(variances.iter().map(|variance| -variance.ln()));
                let answer = divergence::estimate(self, point, &log_snr, &mut probes)?;
                let factors = || variances.iter().map(|variance| -variance.sqrt().recip());
                let score = rows::scale(answer.noise, factors());
                let weights = factors().zip(&shares).map(|(factor, share)| factor * length * (1.0 - share));
                let sum = dot(&score, &stride)
                    + dot(&score, &score) * (0.5 * length)
                    + rows::scale(answer.derivative, weights);
                Ok::<_, PredictError>(sum)
            };
            let mirrored = integrand(shares.iter().map(|share| 1.0 - share).collect(), -aside.clone())?;
            changes.push((integrand(shares, aside)? + mirrored) * 0.5);
            Ok(())
        };
        for (number, nodes) in stretches(steps).enumerate() {
            end = self.walk(
                end,
                &Vec::from_iter(lineages.iter().map(|lineage| lineage[number])),
                nodes,
                steps,
                &mut visit,
            )?;
        }
        let whole = self.stretches_to(end, rows::read_columns(changes).iter().map(|changes| changes.iter().sum()));
        Ok(whole.iter().map(|path| self.log_prior(&path.end) - path.change).collect())
    }

    /// [`Self::reverse_sde`] in an even number of steps, with its path through every second node.
    pub fn traced_reverse_sde(&self, scheme: Scheme, steps: usize) -> Result<Traced, PredictError> {
        let (start, grid, last) = (self.prior(), self.process().grid(steps / 2), steps / 2);
        let probes = divergence::directions(self, last + 1, move |node| last - node);
        let mut tracker = Tracker { solver: self, probes, last: None, changes: Vec::new() };
        tracker.visit(&start.u, grid[0])?;
        let (mut ends, mut marked) = (vec![start.u.clone()], Vec::new());
        let samples = self.watched_sde(start, scheme, &self.process().grid(steps), &mut |node, u, _| {
            if node == 0 {
                return Ok(());
            }
            let (node, is_even) = (node / 2, node % 2 == 0);
            marked.extend((is_even && node * MARKS / last > (node - 1) * MARKS / last).then(|| (node, u.clone())));
            ends.extend((is_even && stretches(last).any(|nodes| nodes.end == last - node)).then(|| u.clone()));
            if is_even { tracker.visit(u, grid[node]) } else { Ok(()) }
        })?;
        let changes = rows::read_columns(tracker.changes);
        let backward = |(nodes, end): (Range<usize>, Tensor<2>)| {
            self.stretches_to(
                end,
                changes.iter().map(|changes| -changes[last - nodes.end..last - nodes.start].iter().sum::<f64>()),
            )
        };
        let own = stretches(last).zip(ends.into_iter().rev()).map(backward).collect();
        let gap = |(node, u): (usize, Tensor<2>)| {
            // With no history to extrapolate from, the first step is split in three.
            let first = [0.0, 0.25, 0.5].map(|share| grid[node] + share * (grid[0] - grid[1]));
            let back = Vec::from_iter(first.into_iter().chain(grid[..node].iter().rev().copied()));
            let ode = self.traced_back(ode::guided(self, self.unknown(u, back[0]), &back, 0.0)?);
            Ok((grid[node], samples.in_u_at(2 * node).zip(ode).map(|(tracked, ode)| tracked - ode).collect()))
        };
        let gaps = marked.into_iter().map(gap).collect::<Result<_, PredictError>>()?;
        Ok(Traced { samples, gaps, own, steps: last })
    }

    /// The same rows with the noise of these numbers, one for each.
    fn rekeyed(&self, purpose: &str, numbers: &[u64]) -> Self {
        assert_eq!(numbers.len(), self.keys.len(), "there is one number for each key");
        let keys =
            self.keys.iter().zip(numbers).map(|(&key, &number)| self.noise.stream(purpose, key, number).random());
        let mut solver = self.clone();
        solver.keys = keys.collect();
        solver
    }

    /// The λ of a forward path's node.
    fn node(&self, node: usize, steps: usize) -> f64 {
        let (process, share) = (self.process(), node as f64 / steps as f64);
        (1.0 - share) * process.lambda_max() + share * process.lambda_min()
    }

    /// Takes these steps from `u`, visits the end of each, and returns the last.
    fn walk(
        &self,
        mut u: Tensor<2>,
        paths: &[u64],
        nodes: Range<usize>,
        steps: usize,
        mut visit: impl FnMut(&Tensor<2>, f64) -> Result<(), PredictError>,
    ) -> Result<Tensor<2>, PredictError> {
        let walker = self.rekeyed("path", paths).forked(nodes.start as u64);
        for (node, z) in nodes.clone().zip(walker.normals("brownian", nodes.len())) {
            let (from, to) = (self.node(node, steps), self.node(node + 1, steps));
            u = u + z * (noise_variance(to) - noise_variance(from)).sqrt();
            visit(&u, to)?;
        }
        Ok(u)
    }

    fn stretches_to(&self, ends: Tensor<2>, changes: impl Iterator<Item = f64>) -> Vec<Stretch> {
        rows::read(ends)
            .chunks(self.dim())
            .zip(changes)
            .map(|(end, change)| Stretch { end: end.into(), change })
            .collect()
    }
}
