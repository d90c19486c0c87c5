//! Precision and recall, by balls that reach to each vector's nearest neighbours.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::tree::{Tree, vector};
use crate::Estimate;

/// The neighbour that a ball reaches to, as in Stein et al. (2023).
const NEIGHBOUR: usize = 5;
/// The balls are noisy too, so the error is a jackknife's, which leaves out one of this many parts of both sets in turn.
const PARTS: usize = 20;

/// The squared radius of the ball around the vector `centre`: with each part left out, and last with none. A ball that is
/// left out has a negative one.
fn radii(set: &DMatrix<f64>, tree: &Tree, centre: usize, parts: usize) -> Vec<f64> {
    // For each part, the squared distances of the nearest vectors outside it, in rising order.
    let mut nearest = vec![[f64::INFINITY; NEIGHBOUR]; parts + 1];
    nearest[centre % parts] = [-1.0; NEIGHBOUR];
    tree.search(vector(set, centre), &mut { f64::MAX }, &mut |place, distance| {
        for (part, nearest) in nearest.iter_mut().enumerate() {
            if place != centre && place % parts != part && distance < nearest[NEIGHBOUR - 1] {
                nearest[NEIGHBOUR - 1] = distance;
                nearest.sort_by(f64::total_cmp);
            }
        }
        nearest.iter().fold(0.0, |reach, nearest| nearest[NEIGHBOUR - 1].max(reach)).next_down()
    });
    nearest.iter().map(|nearest| nearest[NEIGHBOUR - 1]).collect()
}

/// The share of `own` that lies in a ball of `other`.
pub fn covered(own: &DMatrix<f64>, other: &DMatrix<f64>) -> Estimate {
    let parts = PARTS.min(own.ncols()).min(other.ncols());
    let (points, centres) = (Tree::new(own), Tree::new(other));
    // For each point, one bit for each part: whether it lies in a ball when that part is left out.
    let inside = Vec::from_iter((0..own.ncols()).map(|_| AtomicU32::new(0)));
    (0..other.ncols()).into_par_iter().for_each(|centre| {
        let radii = radii(other, &centres, centre, parts);
        let largest = radii.iter().copied().fold(0.0, f64::max);
        points.search(vector(other, centre), &mut { largest }, &mut |place, distance| {
            let bits = radii.iter().enumerate().map(|(part, radius)| u32::from(distance <= *radius) << part);
            inside[place].fetch_or(bits.sum(), Relaxed);
            largest
        });
    });
    let share = |part: usize| {
        let kept = inside.iter().enumerate().filter(|(at, _)| at % parts != part);
        Estimate::of(kept.map(|(_, bits)| f64::from(bits.load(Relaxed) >> part & 1))).mean
    };
    let stderr = Estimate::of((0..parts).map(share)).stderr * (parts - 1) as f64;
    Estimate { mean: share(parts), stderr }.of_items(own.ncols())
}

#[test]
fn the_radii_are_those_of_a_search_through_all_vectors() {
    for (dim, rounding) in [(1, 1e-9), (3, 1.0), (9, 1e-9)] {
        let values = scorebound_diffusion::Noise::new(0).normal("set", &[0], 0, dim * 400);
        let set = DMatrix::from_vec(dim, 400, values).map(|value| (value / rounding).round() * rounding);
        let tree = Tree::new(&set);
        for (centre, part) in (0..400).step_by(7).flat_map(|centre| [(centre, (centre + 1) % PARTS), (centre, PARTS)]) {
            let others = (0..400).filter(|&at| at != centre && at % PARTS != part);
            let mut all = Vec::from_iter(others.map(|at| (set.column(at) - set.column(centre)).norm_squared()));
            all.sort_by(f64::total_cmp);
            assert!((radii(&set, &tree, centre, PARTS)[part] - all[NEIGHBOUR - 1]).abs() < 1e-12);
        }
    }
}
