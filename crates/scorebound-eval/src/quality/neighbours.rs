//! Precision and recall, by balls that reach to each vector's nearest neighbours.

use nalgebra::DMatrix;

use super::products::by_distances;
use crate::Estimate;

/// The neighbour that a ball reaches to, as in Stein et al. (2023).
const NEIGHBOUR: usize = 5;
/// The balls are noisy too, so the error is a jackknife's, which leaves out one of this many parts of both sets in turn.
const PARTS: usize = 20;

/// The share of `own` that lies in a ball of `other`.
pub fn covered(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Estimate {
    let parts = PARTS.min(own.ncols()).min(other.ncols());
    // With each part left out, and last with none. A ball that is left out has no size.
    let radii = by_distances(other, other, |centre, distances| {
        let mut order = Vec::from_iter((0..distances.len()).filter(|&at| at != centre));
        order.sort_unstable_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        let radius =
            |part: usize| order.iter().filter(|&at| at % parts != part).nth(NEIGHBOUR - 1).map(|&at| distances[at]);
        Vec::from_iter((0..=parts).map(|part| radius(part).filter(|_| centre % parts != part).unwrap_or(-1.0)))
    });
    let largest = Vec::from_iter(radii.iter().map(|radii| radii.iter().copied().fold(0.0, f64::max)));
    let inside = by_distances(own, other, |_, distances| {
        let near = Vec::from_iter((0..distances.len()).filter(|&at| distances[at] <= largest[at]));
        Vec::from_iter((0..=parts).map(|part| near.iter().any(|&at| distances[at] <= radii[at][part])))
    });
    let share = |part: usize| {
        Estimate::of(inside.iter().enumerate().filter(|(at, _)| at % parts != part).map(|(_, it)| f64::from(it[part])))
            .mean
    };
    let stderr = Estimate::of((0..parts).map(share)).stderr * (parts - 1) as f64;
    Estimate { mean: share(parts), stderr }.of_items(own.ncols())
}
