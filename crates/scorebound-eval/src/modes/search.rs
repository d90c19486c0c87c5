//! The global mode of the denoising density in one or two dimensions, and where it jumps.

use scorebound_diffusion::noise_variance;

use super::field::{Field, Point};

/// The nodes on each axis of the grid, by dimension.
const SIDES: [usize; 2] = [301, 41];
/// The highest peaks of the grid that are climbed.
const PEAKS: usize = 4;

/// `p(u | u_t) ∝ p(u)·N(u_t; u, (v_t − v)·I)`, at any λ above that of `u_t`.
pub struct Posterior<'a> {
    pub field: Field<'a>,
    pub noisy: Point,
    pub noisy_variance: f64,
    /// Two corners of a box that holds the clean data.
    pub data: [Point; 2],
}

impl Posterior<'_> {
    fn log_kernel(&self, u: &Point, log_snr: f64) -> f64 {
        -0.5 * (u - &self.noisy).norm_squared() / (self.noisy_variance - noise_variance(log_snr))
    }

    fn rise(&self, from: &Point, to: &Point, log_snr: f64) -> f64 {
        self.field.rise(from, to, log_snr) + self.log_kernel(to, log_snr) - self.log_kernel(from, log_snr)
    }

    /// The mean of the Brownian bridge from a clean point to the noisy one. The density is a
    /// mixture of round Gaussians about such means, so its modes lie among them.
    fn bridge(&self, clean: &Point, log_snr: f64) -> Point {
        clean.lerp(&self.noisy, noise_variance(log_snr) / self.noisy_variance)
    }

    /// The log-density, up to a constant, on an even grid between two corners. The first axis runs fastest.
    pub fn surface(&self, [low, high]: &[Point; 2], side: usize, log_snr: f64) -> Vec<(Point, f64)> {
        let node = |index: [usize; 2]| {
            Point::from_fn(low.len(), |axis, _| {
                low[axis] + (high[axis] - low[axis]) * index[axis] as f64 / (side - 1) as f64
            })
        };
        // The rows are joined through their middles, where a network knows its score best.
        let spine: Vec<Point> = (0..side.pow(low.len() as u32 - 1)).map(|row| node([side / 2, row])).collect();
        let levels = if spine.len() > 1 { self.field.heights(&spine, log_snr) } else { vec![0.0] };
        let row = |(row, level): (usize, f64)| {
            let line: Vec<Point> = (0..side).map(|column| node([column, row])).collect();
            let heights = self.field.heights(&line, log_snr);
            let offset = level - heights[side / 2];
            line.into_iter().zip(heights).map(move |(u, height)| {
                let value = offset + height + self.log_kernel(&u, log_snr);
                (u, value)
            })
        };
        levels.into_iter().enumerate().flat_map(row).collect()
    }

    /// The mode that Newton's method, kept uphill, reaches from `u`.
    fn climb(&self, mut u: Point, log_snr: f64) -> Point {
        let (variance, gap) = (noise_variance(log_snr), self.noisy_variance - noise_variance(log_snr));
        for _ in 0..40 {
            let step = self.field.around(&u, log_snr, |local| {
                let uphill = &local.score * gap + &self.noisy - &u;
                local.solve(gap, &uphill).unwrap_or_else(|| uphill * (variance / self.noisy_variance))
            });
            let mut steps = (0..12)
                .map(|halvings| &step * 0.5f64.powi(halvings))
                .take_while(|step| step.amax() > 1e-7 * (1.0 + u.amax()));
            let Some(step) = steps.find(|step| self.rise(&u, &(&u + step), log_snr) > 0.0) else { break };
            u += step;
        }
        u
    }

    fn highest(&self, starts: impl IntoIterator<Item = Point>, log_snr: f64) -> Point {
        let modes = starts.into_iter().map(|start| self.climb(start, log_snr));
        modes
            .reduce(|best, other| if self.rise(&best, &other, log_snr) > 1e-9 { other } else { best })
            .expect("there is a start")
    }

    /// The highest mode that the grid, a mixture's components or the mode of the λ before lead to.
    fn global_mode(&self, before: &Point, log_snr: f64) -> Point {
        let side = SIDES[before.len() - 1];
        let surface = self.surface(&self.data.each_ref().map(|corner| self.bridge(corner, log_snr)), side, log_snr);
        let is_peak = |&at: &usize| {
            [at + 1, at + side, at.wrapping_sub(1), at.wrapping_sub(side)]
                .iter()
                .all(|&other| surface.get(other).is_none_or(|other| other.1 <= surface[at].1))
        };
        let mut peaks: Vec<usize> = (0..surface.len()).filter(is_peak).collect();
        peaks.sort_by(|&a, &b| surface[b].1.total_cmp(&surface[a].1));
        let means = self.field.0.as_mixture().into_iter().flat_map(|mixture| mixture.means());
        let starts = peaks.iter().take(PEAKS).map(|&peak| surface[peak].0.clone());
        self.highest(
            [before.clone()]
                .into_iter()
                .chain(starts)
                .chain(means.map(|mean| self.bridge(&Point::from_column_slice(mean), log_snr))),
            log_snr,
        )
    }

    /// The global mode at each of `nodes`, the first of which is the noisy point's, and the λ of
    /// each jump.
    pub fn curve(&self, nodes: &[f64]) -> (Vec<Point>, Vec<f64>) {
        let mut curve = vec![self.noisy.clone()];
        for &log_snr in &nodes[1..] {
            curve.push(self.global_mode(&curve[curve.len() - 1], log_snr));
        }
        let least = 2e-3 * (&self.data[1] - &self.data[0]).norm();
        let steps = (1..nodes.len() - 1).filter(|&at| (&curve[at + 1] - &curve[at]).norm() > least);
        let jumps =
            steps.filter_map(|at| self.jump([at, at + 1].map(|at| (nodes[at], curve[at].clone())), least)).collect();
        (curve, jumps)
    }

    /// Halves an interval toward where the mode moves most. If it still moves `least` in the end, it jumps.
    fn jump(&self, mut ends: [(f64, Point); 2], least: f64) -> Option<f64> {
        for _ in 0..20 {
            let middle = 0.5 * (ends[0].0 + ends[1].0);
            let mode = self.highest(ends.each_ref().map(|end| end.1.clone()), middle);
            let nearer = usize::from((&mode - &ends[1].1).norm() < (&mode - &ends[0].1).norm());
            ends[nearer] = (middle, mode);
            if (&ends[0].1 - &ends[1].1).norm() < least {
                return None;
            }
        }
        Some(ends[0].0)
    }
}
