//! The divergence of ε̂ in `u`: by formula, by D input gradients, or by Hutchinson's estimator.

use burn::tensor::Tensor;

use super::Batch;
use crate::noise_variance;
use crate::rows::dot;

/// ε̂ and `√v·div ε̂` at one node of a fixed grid, which has its own probes.
pub fn at_node(batch: &Batch, u: &Tensor<2>, grid: &[f64], node: usize) -> [Tensor<2>; 2] {
    let [noise, divergence] = with_noise(batch, u.clone(), &vec![grid[node]; batch.keys.len()], node * batch.stride);
    [noise, divergence * noise_variance(grid[node]).sqrt()]
}

/// ε̂, and its divergence as `[batch, 1]`. Calls with the same `draw` use the same probes.
pub fn with_noise(batch: &Batch, u: Tensor<2>, log_snr: &[f64], draw: usize) -> [Tensor<2>; 2] {
    let (model, dim) = (batch.model, batch.model.dim());
    if batch.probes.is_none()
        && let Some(exact) = model.predict_noise_with_divergence(u.clone(), log_snr)
    {
        return exact;
    }
    let along = |index: usize| {
        let direction = batch.upload(match batch.probes {
            Some(probes) => batch.noise.signs("probe", batch.keys, (draw * probes + index) as u64, dim),
            None => (0..log_snr.len() * dim).map(|at| f64::from(at % dim == index)).collect(),
        });
        let [noise, gradient] = model.predict_noise_with_gradient(u.clone(), log_snr, direction.clone());
        (noise, dot(&gradient, &direction))
    };
    let (noise, first) = along(0);
    let sum = (1..batch.probes.unwrap_or(dim)).fold(first, |sum, index| sum + along(index).1);
    [noise, sum / batch.probes.unwrap_or(1) as f64]
}
