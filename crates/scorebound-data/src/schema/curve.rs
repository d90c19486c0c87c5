//! A smooth rising map that takes a column's values to about N(0, 1).
//!
//! It has two parts. `asinh((y − centre)/width)` can be nearly the identity, a logarithm, or a squeeze of both tails. A
//! rational-quadratic spline (Gregory and Delbourgo, 1982) then takes quantiles to the normal's. Past its ends the map
//! grows as a logarithm, so that a far value is unlikely and still has a finite density.

use serde::{Deserialize, Serialize};

use super::normal::{self, FARTHEST};

/// The distances in z between knots that are tried, and how much log-likelihood a finer one must gain for each value.
const SPACINGS: [f64; 5] = [1.5, 1.0, 0.6, 0.35, 0.2];
const WORTH: f64 = 0.015;
const FOLDS: usize = 3;
/// With this many values, a column of several clusters is made normal too. With fewer, its clusters are left as they
/// are, since a mixture of Gaussians fits them better that way.
const PLENTY: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Curve {
    centre: f64,
    width: f64,
    /// The warped value, z, and the slope at each knot.
    knots: Vec<[f64; 3]>,
}

impl Curve {
    /// The map of values in rising order that are not all equal, and whether it leaves several clusters as they are.
    pub fn fit(sorted: &[f64]) -> (Self, bool) {
        let mut best = Self::warped(sorted);
        // Values are dealt to the folds by a multiplicative hash, since every third of the sorted ones would be too alike.
        let fold_of =
            |at: usize| (at.wrapping_mul(0x9e37_79b9) >> 7 ^ at >> 3).wrapping_mul(0x85eb_ca6b) / 8192 % FOLDS;
        let score = |spacing: Option<f64>| {
            let of_fold = |fold: usize| {
                let part =
                    |is_out| (0..sorted.len()).filter(move |&at| (fold_of(at) == fold) == is_out).map(|at| sorted[at]);
                let curve = best.with_knots(&Vec::from_iter(part(false)), spacing);
                part(true).map(|value| curve.log_density(value).max(best.log_density(value) - 5.0)).sum::<f64>()
            };
            (0..FOLDS).map(of_fold).sum::<f64>() / sorted.len() as f64
        };
        let usable = SPACINGS.into_iter().filter(|spacing| sorted.len() as f64 * spacing.powi(2) >= 50.0);
        let worth = if sorted.len() >= PLENTY { WORTH / 5.0 } else { WORTH + 4.0 / sorted.len() as f64 };
        let mut chosen = (None, if sorted.len() >= 20 { score(None) } else { 0.0 });
        for spacing in usable {
            let gained = score(Some(spacing));
            chosen = if gained > chosen.1 + worth { (Some(spacing), gained) } else { chosen };
        }
        let has_clusters = sorted.len() < PLENTY && has_valley(sorted, &best);
        if !has_clusters {
            best = best.with_knots(sorted, chosen.0);
        }
        (best, has_clusters)
    }

    /// The warp under which the values are likeliest as one Gaussian, with a cost for each number that was chosen.
    fn warped(sorted: &[f64]) -> Self {
        let sorted = &Vec::from_iter(
            sorted
                .iter()
                .copied()
                .step_by(sorted.len() / 2000 + 1)
                .chain(sorted.last().copied().filter(|_| sorted.len() >= 2000)),
        );
        let at = |share: f64| sorted[((sorted.len() - 1) as f64 * share) as usize];
        let (least, most, count) = (at(0.0), at(1.0), sorted.len() as f64);
        let spread = (at(0.75) - at(0.25)).max(1e-6 * (most - least));
        let mut warps = vec![(at(0.5), 1e3 * (most - least), 0.0)];
        warps.extend((least > 0.0 || most < 0.0).then(|| (0.0, 0.01 * least.abs().min(most.abs()), 1.0)));
        warps.extend([0.1, 0.3, 0.6, 1.2].map(|width| (at(0.5), width * spread, 2.5)));
        for margin in [0.01, 0.05, 0.15, 0.4, 1.0, 2.5].map(|margin| margin * spread) {
            warps.extend([(least - margin, 0.3 * margin, 3.5), (most + margin, 0.3 * margin, 3.5)]);
        }
        let scored = warps.into_iter().map(|(centre, width, cost)| {
            let curve = Self { centre, width, knots: Vec::new() }.with_knots(sorted, None);
            let score =
                sorted.iter().map(|&value| curve.log_density(value)).sum::<f64>() - cost * (1.0 + 0.004 * count);
            (score.max(f64::MIN), curve)
        });
        scored.rev().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are warps").1
    }

    fn warp(&self, value: f64) -> f64 {
        ((value - self.centre) / self.width).asinh()
    }

    /// This warp with knots at the quantiles whose z lie about `spacing` apart, or else with a straight line.
    fn with_knots(&self, sorted: &[f64], spacing: Option<f64>) -> Self {
        let (count, mut points) = (sorted.len(), Vec::<[f64; 2]>::new());
        if let Some(spacing) = spacing {
            let reach = -normal::quantile(1.0 / (count as f64 + 1.0));
            let pieces = (2.0 * reach / spacing).round().max(2.0) as usize;
            let rank = |knot: usize| {
                (normal::below(reach * (2.0 * knot as f64 / pieces as f64 - 1.0)) * (count as f64 + 1.0)).round()
                    as usize
            };
            // A piece needs a few values for its slope to mean anything.
            let inner = (1..pieces).map(rank).filter(|rank| (8..=count.saturating_sub(7)).contains(rank));
            for rank in [1].into_iter().chain(inner).chain([count]) {
                let point = [self.warp(sorted[rank - 1]), normal::quantile(rank as f64 / (count as f64 + 1.0))];
                points
                    .extend(points.last().is_none_or(|last| last[0] < point[0] && last[1] < point[1]).then_some(point));
            }
        }
        if points.len() < 2 {
            let warped = Vec::from_iter(sorted.iter().map(|&value| self.warp(value)));
            let mean = warped.iter().sum::<f64>() / count as f64;
            let deviation = (warped.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count as f64).sqrt().max(1e-12);
            let ends = [warped[0].min(mean - 2.5 * deviation), warped[count - 1].max(mean + 2.5 * deviation)];
            points = ends.map(|end| [end, (end - mean) / deviation]).into();
        }
        let secants =
            Vec::from_iter(points.windows(2).map(|pair| (pair[1][1] - pair[0][1]) / (pair[1][0] - pair[0][0])));
        let slope = |at: usize| (secants[at.saturating_sub(1)] * secants[at.min(secants.len() - 1)]).sqrt();
        let knots = points.iter().enumerate().map(|(at, point)| [point[0], point[1], slope(at)]).collect();
        Self { knots, ..*self }
    }

    /// z, and its derivative in the value.
    pub fn at(&self, value: f64) -> [f64; 2] {
        let warped = self.warp(value);
        let next = self.knots.partition_point(|knot| knot[0] < warped);
        let [z, slope] = if next == 0 || next == self.knots.len() {
            let [end, z, slope] = self.knots[next.saturating_sub(1)];
            let past = slope * (warped - end);
            [z + past.asinh(), slope / past.hypot(1.0)]
        } else {
            let ([left, low, first], [right, high, second]) = (self.knots[next - 1], self.knots[next]);
            let (t, secant) = ((warped - left) / (right - left), (high - low) / (right - left));
            let (both, rest) = (t * (1.0 - t), 1.0 - t);
            let divisor = secant + (first + second - 2.0 * secant) * both;
            let rise = second * t * t + 2.0 * secant * both + first * rest * rest;
            [low + (high - low) * (secant * t * t + first * both) / divisor, (secant / divisor).powi(2) * rise]
        };
        [z.clamp(-FARTHEST, FARTHEST), slope / (value - self.centre).hypot(self.width)]
    }

    pub fn log_density(&self, value: f64) -> f64 {
        let [z, slope] = self.at(value);
        normal::log_density(z) + slope.ln()
    }

    /// The least value at which `has_passed` holds, by bisection to within the `tolerance`.
    pub fn search(&self, has_passed: impl Fn(f64) -> bool, tolerance: f64) -> f64 {
        let [mut low, mut high] = [(self.knots[0], -1.0), (self.knots[self.knots.len() - 1], 1.0)]
            .map(|(end, side)| (end[0] + side * 1e6 / end[2]).clamp(-300.0, 300.0));
        let value = |warped: f64| self.centre + self.width * warped.sinh();
        let mut ends = [value(low), value(high)];
        for _ in 0..72 {
            let (middle, tried) = (0.5 * (low + high), value(0.5 * (low + high)));
            if has_passed(tried) {
                (high, ends[1]) = (middle, tried)
            } else {
                (low, ends[0]) = (middle, tried)
            }
            if ends[1] - ends[0] <= tolerance {
                break;
            }
        }
        ends[1]
    }

    pub fn is_valid(&self) -> bool {
        let rises = self.knots.windows(2).all(|pair| pair[0][0] < pair[1][0] && pair[0][1] < pair[1][1]);
        self.width > 0.0 && self.knots.len() >= 2 && rises && self.knots.iter().all(|knot| knot[2] > 0.0)
    }
}

/// Whether a histogram of the warped values has a bin that is clearly lower than one on each side of it.
fn has_valley(sorted: &[f64], curve: &Curve) -> bool {
    let mut counts = [0.0_f64; 20];
    for &value in sorted {
        counts[((curve.at(value)[0] * 3.0 + 10.0) as usize).min(19)] += 1.0;
    }
    (1..19).any(|at| {
        let [left, right] = [&counts[..at], &counts[at + 1..]].map(|side| side.iter().copied().fold(0.0, f64::max));
        let (peak, valley) = (left.min(right), counts[at]);
        peak > 0.03 * sorted.len() as f64 && valley < 0.7 * peak && peak - valley > 2.8 * (peak + valley).sqrt()
    })
}
