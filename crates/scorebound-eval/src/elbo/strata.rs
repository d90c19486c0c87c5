//! Random nodes for an integral over λ, one in each of an even number of strata.
//!
//! Strata come in pairs of equal width. A sample has one random offset, which is mirrored in the
//! second of each pair. Each node is uniform in its stratum, so the integral is unbiased, and the
//! integrand's slope cancels within a pair. On images that slope is hundreds of nats, and with
//! independent offsets it would be the largest noise in the bounds.

use scorebound_diffusion::solver::Batch;

/// The share of the nodes that is spread evenly, so that no stratum is wide enough for the
/// integrand's curvature to matter.
const EVEN_SHARE: f64 = 1.0 / 3.0;

pub struct Strata {
    /// For each sample, the λ between its pairs, with both ends.
    edges: Vec<Vec<f64>>,
    offsets: Vec<f64>,
}

impl Strata {
    pub fn even(batch: &Batch, count: usize) -> Self {
        let offsets = batch.uniform("strata");
        Self { edges: vec![batch.model().process().grid(count / 2); offsets.len()], offsets }
    }

    /// Neyman's allocation: nodes as dense as the integrand's standard deviation. `deviations` has
    /// each sample's, up to a factor, in equal cells of λ.
    pub fn following(batch: &Batch, count: usize, deviations: &[Vec<f64>]) -> Self {
        let process = batch.model().process();
        let edges = |deviations: &Vec<f64>| {
            let (cells, total) = (process.grid(deviations.len()), deviations.iter().sum::<f64>());
            let even = (deviations.len() as f64).recip();
            let share = |cell: usize| match total.is_normal() {
                true => EVEN_SHARE * even + (1.0 - EVEN_SHARE) * deviations[cell] / total,
                false => even,
            };
            let (mut cell, mut below) = (0, 0.0);
            let quantile = |pair: usize| {
                let wanted = 2.0 * pair as f64 / count as f64;
                while below + share(cell) < wanted {
                    (cell, below) = (cell + 1, below + share(cell));
                }
                cells[cell] + (cells[cell + 1] - cells[cell]) * (wanted - below) / share(cell)
            };
            (0..count / 2).map(quantile).chain([process.lambda_max()]).collect()
        };
        Self { edges: deviations.iter().map(edges).collect(), offsets: batch.uniform("strata") }
    }

    /// Each sample's λ in one stratum, counted from the noisy end.
    pub fn nodes(&self, stratum: usize) -> Vec<f64> {
        let node = |(edges, offset): (&Vec<f64>, &f64)| {
            let [low, high] = [edges[stratum / 2], edges[stratum / 2 + 1]];
            let inset = 0.5 * (high - low) * offset;
            if stratum.is_multiple_of(2) { low + inset } else { high - inset }
        };
        self.edges.iter().zip(&self.offsets).map(node).collect()
    }

    /// Each sample's integral, from its integrand at each node.
    pub fn integrals(&self, integrands: Vec<Vec<f64>>) -> impl Iterator<Item = f64> {
        self.edges.iter().zip(integrands).map(|(edges, values)| {
            edges
                .windows(2)
                .zip(values.chunks(2))
                .map(|(ends, pair)| 0.5 * (ends[1] - ends[0]) * (pair[0] + pair[1]))
                .sum()
        })
    }
}
