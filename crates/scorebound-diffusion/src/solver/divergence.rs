//! The divergence of ε̂ in `u`: by formula, by D input gradients, or by Hutchinson's estimator.

use burn::tensor::Tensor;

use super::{LARGE, Solver, probes};
use crate::rows::dot;
use crate::{Differentiated, PredictError, noise_variance};

/// What a solver knows at one node of its grid.
pub struct Node {
    /// ε̂.
    pub noise: Tensor<2>,
    /// How fast the log-density changes, as `[batch, 1]`.
    pub rate: Tensor<2>,
}

/// A function that gives ε̂ and `√v·div ε̂` at each node of `grid` in turn. Each has its own probes.
/// For large samples they are [balanced](probes), so the path must not depend on what they give.
pub fn along(solver: &Solver, grid: &[f64]) -> impl FnMut(&Tensor<2>) -> Result<Differentiated, PredictError> {
    let colours = probes::colours(&solver.signature().shape);
    let probe = move |number| match solver.dim() {
        LARGE.. => probes::balanced(solver.noise, &solver.keys, &colours, number),
        _ => independent(solver, number),
    };
    let (mut nodes, mut directions) = (grid.iter(), numbered(solver, grid.len(), |node| node, probe));
    move |u| {
        let log_snr = *nodes.next().expect("the grid has a node left");
        let answer = estimate(solver, u.clone(), &vec![log_snr; solver.keys.len()], &mut directions)?;
        Ok(Differentiated { derivative: answer.derivative * noise_variance(log_snr).sqrt(), ..answer })
    }
}

/// The independent probes of this many nodes, or for each the axes. `number` says which probes the next node has.
pub fn directions(solver: &Solver, nodes: usize, number: impl Fn(usize) -> usize) -> impl Iterator<Item = Tensor<2>> {
    numbered(solver, nodes, number, |number| independent(solver, number))
}

fn independent(solver: &Solver, number: usize) -> Vec<f64> {
    solver.noise.signs("probe", &solver.keys, number as u64, solver.dim())
}

fn numbered(
    solver: &Solver,
    nodes: usize,
    number: impl Fn(usize) -> usize,
    probe: impl Fn(usize) -> Vec<f64>,
) -> impl Iterator<Item = Tensor<2>> {
    let dim = solver.dim();
    let count = solver.probes.unwrap_or(dim);
    solver.in_blocks(nodes * count, move |at| {
        let (draw, index) = (number(at / count) * solver.stride, at % count);
        match solver.probes {
            Some(_) => probe(draw * count + index),
            None => (0..solver.keys.len() * dim).map(|at| f64::from(at % dim == index)).collect(),
        }
    })
}

/// ε̂ and its divergence, by the next of the `directions`.
pub fn estimate(
    solver: &Solver,
    u: Tensor<2>,
    log_snr: &[f64],
    directions: &mut impl Iterator<Item = Tensor<2>>,
) -> Result<Differentiated, PredictError> {
    if solver.probes.is_none()
        && let Some(exact) = solver.predict_with_divergence(u.clone(), log_snr)?
    {
        return Ok(exact);
    }
    if solver.probes.is_none() && solver.dim() < LARGE && solver.keys.len() * solver.dim() <= solver.room {
        return tiled(solver, u, log_snr);
    }
    let mut terms = directions.take(solver.probes.unwrap_or(solver.dim())).map(|direction| {
        let answer = solver.predict_with_gradient(u.clone(), log_snr, direction.clone())?;
        Ok::<_, PredictError>(Differentiated { derivative: dot(&answer.derivative, &direction), ..answer })
    });
    let first = terms.next().expect("there is a direction")?;
    let sum = terms.try_fold(first.derivative, |sum, term| term.map(|term| sum + term.derivative))?;
    Ok(Differentiated { noise: first.noise, derivative: sum / solver.probes.unwrap_or(1) as f64 })
}

/// The exact divergence from one call, in which each sample has a row for each axis.
fn tiled(solver: &Solver, u: Tensor<2>, log_snr: &[f64]) -> Result<Differentiated, PredictError> {
    let [rows, dim] = u.dims();
    let axes = solver.upload((0..dim * rows * dim).map(|at| f64::from(at % dim == at / (rows * dim))).collect());
    let copies = solver.select(&Vec::from_iter(0..rows).repeat(dim));
    let answer = copies.predict_with_gradient(Tensor::cat(vec![u; dim], 0), &log_snr.repeat(dim), axes.clone())?;
    let derivative = dot(&answer.derivative, &axes).reshape([dim, rows]).sum_dim(0).reshape([rows, 1]);
    Ok(Differentiated { noise: answer.noise.narrow(0, 0, rows), derivative })
}

impl Solver<'_> {
    /// ε̂, and its divergence in `u` as `[batch, 1]`: exact, or by this solver's probes.
    pub fn divergence(&self, u: Tensor<2>, log_snr: &[f64]) -> Result<Differentiated, PredictError> {
        estimate(self, u, log_snr, &mut directions(self, 1, |node| node))
    }
}
