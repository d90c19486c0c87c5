//! The inner products between two sets of vectors, a block at a time, so that they are never all held.

use nalgebra::DMatrix;
use rayon::prelude::*;

const BLOCK: usize = 128;

/// What `read` makes of each column of `own`, from its place and its products with every column of `other`.
pub fn by_column<T: Send>(
    own: &DMatrix<f64>,
    other: &DMatrix<f64>,
    read: impl Fn(usize, &[f64]) -> T + Sync,
) -> Vec<T> {
    let (rows, read) = (other.transpose(), &read);
    let block = |first: usize| {
        let products = &rows * own.columns(first, BLOCK.min(own.ncols() - first));
        Vec::from_iter(
            products.as_slice().chunks(other.ncols()).enumerate().map(|(at, products)| read(first + at, products)),
        )
    };
    (0..own.ncols()).into_par_iter().step_by(BLOCK).flat_map_iter(block).collect()
}

/// The same, from its squared distances.
pub fn by_distances<T: Send>(
    own: &DMatrix<f64>,
    other: &DMatrix<f64>,
    read: impl Fn(usize, Vec<f64>) -> T + Sync,
) -> Vec<T> {
    let [own_squares, squares] = [own, other].map(|set| Vec::from_iter(set.column_iter().map(|it| it.norm_squared())));
    let distances = |at: usize, products: &[f64]| {
        products
            .iter()
            .zip(&squares)
            .map(|(product, square)| (own_squares[at] + square - 2.0 * product).max(0.0))
            .collect()
    };
    by_column(own, other, |at, products| read(at, distances(at, products)))
}

/// For each of some points, the nearest of all the vectors that it has been shown.
#[derive(Clone, Debug)]
pub struct Nearest {
    points: DMatrix<f64>,
    found: Vec<(usize, f64)>,
    shown: usize,
}

impl Nearest {
    /// For at least one point, all of one length.
    pub fn new(points: &[Vec<f64>]) -> Self {
        let found = vec![(0, f64::INFINITY); points.len()];
        Self { points: DMatrix::from_vec(points[0].len(), points.len(), points.concat()), found, shown: 0 }
    }

    /// Shows it the next vectors.
    pub fn show(&mut self, vectors: &[Vec<f64>]) {
        let other = DMatrix::from_vec(self.points.nrows(), vectors.len(), vectors.concat());
        let nearest = by_distances(&self.points, &other, |point, distances| {
            let at = (0..distances.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]))?;
            // From the products, a copy's distance would be their rounding.
            Some((
                self.shown + at,
                (self.points.column(point) - other.column(at)).norm() / (other.nrows() as f64).sqrt(),
            ))
        });
        for (found, nearest) in self.found.iter_mut().zip(nearest) {
            *found = nearest.filter(|nearest| nearest.1 < found.1).unwrap_or(*found);
        }
        self.shown += vectors.len();
    }

    /// Each point's nearest vector by its place, and the root mean square of their difference.
    pub fn found(&self) -> &[(usize, f64)] {
        &self.found
    }
}
