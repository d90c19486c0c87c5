//! A model's log-density in `u` as mode tracking needs it: by formula for a mixture, and for a
//! network by differencing and integrating the score.

use nalgebra::{DMatrix, DVector};
use scorebound_diffusion::solver::Batch;
use scorebound_diffusion::{Noise, ScoreModel, noise_variance, rows};

pub type Point = DVector<f64>;

/// Midpoints in the integral of a network's score along a line.
const LINE_NODES: usize = 48;

/// The derivatives at one point.
pub struct Local<'a> {
    pub score: Point,
    pub laplacian_gradient: Point,
    pub hessian_times: &'a dyn Fn(&Point) -> Point,
}

impl Local<'_> {
    /// Solves `(I − gap·∇² log p)·x = right` by conjugate gradients. That matrix is `−gap·A` of eq. 16,
    /// and there is no solution here unless it is positive definite, as it is at a strict mode.
    pub fn solve(&self, gap: f64, right: &Point) -> Option<Point> {
        let (mut solution, mut residual, mut direction) = (Point::zeros(right.len()), right.clone(), right.clone());
        for _ in 0..20 + 4 * right.len() {
            let size = residual.norm_squared();
            if size <= 1e-20 * right.norm_squared() {
                break;
            }
            let image = &direction - (self.hessian_times)(&direction) * gap;
            let length = Some(size / direction.dot(&image)).filter(|length| *length > 0.0 && length.is_finite())?;
            solution.axpy(length, &direction, 1.0);
            residual.axpy(-length, &image, 1.0);
            direction = &residual + direction * (residual.norm_squared() / size);
        }
        Some(solution)
    }
}

#[derive(Clone, Copy)]
pub struct Field<'a>(pub &'a dyn ScoreModel);

impl Field<'_> {
    pub fn scores(self, points: &[Point], log_snr: f64) -> Vec<Point> {
        let u = Batch::new(self.0, Noise::new(0), &[]).upload(points.iter().flatten().copied().collect());
        let noise = rows::read(self.0.predict_noise(u, &vec![log_snr; points.len()]));
        noise
            .chunks(self.0.dim())
            .map(|noise| Point::from_column_slice(noise) / -noise_variance(log_snr).sqrt())
            .collect()
    }

    pub fn around<T>(self, u: &Point, log_snr: f64, read: impl FnOnce(Local) -> T) -> T {
        if let Some(mixture) = self.0.as_mixture() {
            let scaled = |values: Vec<f64>| Point::from_vec(values) * mixture.score_scale();
            return mixture.around(u.as_slice(), log_snr, |exact| {
                let hessian_times = &|direction: &Point| scaled(exact.hessian_times(direction.as_slice()));
                read(Local {
                    score: scaled(exact.score()),
                    laplacian_gradient: scaled(exact.laplacian_gradient()),
                    hessian_times,
                })
            });
        }
        // Small beside the noise, which smooths the density, but not so small that rounding shows.
        let (dim, reach) = (u.len(), 0.05 * (noise_variance(log_snr) + 0.01).sqrt());
        let neighbour = |index: usize| {
            u + Point::from_fn(dim, |axis, _| if axis == index / 2 { [reach, -reach][index % 2] } else { 0.0 })
        };
        let mut scores = self.scores(&(0..=2 * dim).map(neighbour).collect::<Vec<_>>(), log_snr);
        let score = scores.pop().expect("the last neighbour is the point itself");
        let jacobian =
            DMatrix::from_fn(dim, dim, |row, axis| (scores[2 * axis][row] - scores[2 * axis + 1][row]) / (2.0 * reach));
        let hessian = (&jacobian + jacobian.transpose()) * 0.5;
        let laplacian_gradient = scores.iter().map(|other| other - &score).sum::<Point>() / (reach * reach);
        read(Local { score, laplacian_gradient, hessian_times: &|direction| &hessian * direction })
    }

    /// `log p(to) − log p(from)`.
    pub fn rise(self, from: &Point, to: &Point, log_snr: f64) -> f64 {
        let line: Vec<Point> = (0..=LINE_NODES).map(|node| from.lerp(to, node as f64 / LINE_NODES as f64)).collect();
        self.heights(&line, log_snr)[LINE_NODES]
    }

    /// `log p` along a path of close points, less its value at the first.
    pub fn heights(self, path: &[Point], log_snr: f64) -> Vec<f64> {
        if let Some(mixture) = self.0.as_mixture() {
            let height =
                |u: &Point| mixture.score_scale() * mixture.around(u.as_slice(), log_snr, |exact| exact.log_density());
            let first = height(&path[0]);
            return path.iter().map(|u| height(u) - first).collect();
        }
        let middles: Vec<Point> = path.windows(2).map(|ends| ends[0].lerp(&ends[1], 0.5)).collect();
        let mut heights = vec![0.0];
        for (score, ends) in self.scores(&middles, log_snr).iter().zip(path.windows(2)) {
            heights.push(heights[heights.len() - 1] + score.dot(&(&ends[1] - &ends[0])));
        }
        heights
    }
}
