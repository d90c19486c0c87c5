//! The divergence of ε̂ in `u`: by formula, by D input gradients, or by Hutchinson's estimator.

use burn::tensor::Tensor;

use super::Batch;
use crate::noise_variance;
use crate::rows::dot;

/// A function that gives ε̂ and `√v·div ε̂` at each node of `grid` in turn. Each has its own probes.
pub fn along(batch: &Batch, grid: &[f64]) -> impl FnMut(&Tensor<2>) -> [Tensor<2>; 2] {
    let (mut nodes, mut directions) = (grid.iter(), directions(batch, grid.len()));
    move |u| {
        let log_snr = *nodes.next().expect("the grid has a node left");
        let [noise, divergence] = estimate(batch, u.clone(), &vec![log_snr; batch.keys.len()], &mut directions);
        [noise, divergence * noise_variance(log_snr).sqrt()]
    }
}

/// ε̂, and its divergence as `[batch, 1]`. Every call uses the same probes.
pub fn with_fixed_probes(batch: &Batch, u: Tensor<2>, log_snr: &[f64]) -> [Tensor<2>; 2] {
    estimate(batch, u, log_snr, &mut directions(batch, 1))
}

/// The probes of this many nodes, or for each the axes.
fn directions(batch: &Batch, nodes: usize) -> impl Iterator<Item = Tensor<2>> {
    let dim = batch.model.dim();
    let count = batch.probes.unwrap_or(dim);
    batch.in_blocks(nodes * count, move |at| {
        let (draw, index) = (at / count * batch.stride, at % count);
        match batch.probes {
            Some(_) => batch.noise.signs("probe", batch.keys, (draw * count + index) as u64, dim),
            None => (0..batch.keys.len() * dim).map(|at| f64::from(at % dim == index)).collect(),
        }
    })
}

fn estimate(
    batch: &Batch,
    u: Tensor<2>,
    log_snr: &[f64],
    directions: &mut impl Iterator<Item = Tensor<2>>,
) -> [Tensor<2>; 2] {
    if batch.probes.is_none()
        && let Some(exact) = batch.model.predict_noise_with_divergence(u.clone(), log_snr)
    {
        return exact;
    }
    let terms = directions.take(batch.probes.unwrap_or(batch.model.dim())).map(|direction| {
        let [noise, gradient] = batch.model.predict_noise_with_gradient(u.clone(), log_snr, direction.clone());
        (noise, dot(&gradient, &direction))
    });
    let (noise, sum) = terms.reduce(|(noise, sum), (_, term)| (noise, sum + term)).expect("there is a direction");
    [noise, sum / batch.probes.unwrap_or(1) as f64]
}
