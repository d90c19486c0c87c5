//! The exact ε̂ of a mixture of Gaussians, for eight components at a time. A solver asks for it at every step.

use std::sync::Arc;

use scorebound_backend::with_simd;

use crate::lanes::{Lanes, WIDTH};

/// A product of this many precisions stays within the range of a float.
const MOST_FACTORS: usize = 16;
/// Parts that are this many nats below the likeliest one add nothing.
const NEGLIGIBLE: f64 = 28.0;

/// The shapes of all components, in blocks of eight.
#[derive(Debug)]
pub struct Shapes {
    /// For each block, each principal axis in turn.
    axes: Vec<Lanes>,
    /// For each block, the variance along each axis.
    variances: Vec<Lanes>,
}

/// Each component's `values` in the lanes of its block. Lanes that have no component repeat the last one's.
fn blocks<'a>(count: usize, values: impl Fn(usize) -> &'a [f64]) -> Vec<Lanes> {
    let block = |first: usize| {
        let all: [_; WIDTH] = std::array::from_fn(|lane| values((first + lane).min(count - 1)));
        (0..all[0].len()).map(move |at| Lanes(all.map(|values| values[at])))
    };
    (0..count).step_by(WIDTH).flat_map(block).collect()
}

impl Shapes {
    /// From each component's axes, one after the other, and its variances.
    pub fn new(components: &[[&[f64]; 2]]) -> Self {
        let [axes, variances] = [0, 1].map(|part| blocks(components.len(), |at| components[at][part]));
        Self { axes, variances }
    }
}

/// A mixture in which each component has several parts, whose covariances are its own times a scale.
pub struct Denoiser {
    shapes: Arc<Shapes>,
    scales: Vec<f64>,
    dim: usize,
    /// The blocks that have any weight.
    active: Vec<usize>,
    /// For each of those, the means.
    means: Vec<Lanes>,
    /// For each of those, the log-weights at each scale.
    log_weights: Vec<Lanes>,
}

/// ε̂ at one point.
pub struct Denoised {
    pub noise: Vec<f64>,
    pub divergence: f64,
    /// That of `⟨ε̂, direction⟩`.
    pub gradient: Vec<f64>,
}

#[inline(always)]
fn dot(lanes: &[Lanes], values: impl IntoIterator<Item = Lanes>) -> Lanes {
    let mut sum = Lanes::default();
    for (a, b) in lanes.iter().zip(values) {
        sum += *a * b;
    }
    sum
}

impl Denoiser {
    /// `parts` has the place, the weights and the mean of each component that has any weight, in order.
    pub fn new<'a>(
        shapes: Arc<Shapes>,
        scales: Vec<f64>,
        dim: usize,
        parts: impl Iterator<Item = (usize, &'a [f64], &'a [f64])>,
    ) -> Self {
        let mut it = Self { shapes, scales, dim, active: Vec::new(), means: Vec::new(), log_weights: Vec::new() };
        for (place, weights, mean) in parts {
            if it.active.last() != Some(&(place / WIDTH)) {
                it.active.push(place / WIDTH);
                it.means.extend(mean.iter().map(|&value| Lanes::all(value)));
                it.log_weights.extend(weights.iter().map(|_| Lanes::all(f64::NEG_INFINITY)));
            }
            let (block, lane) = (it.active.len() - 1, place % WIDTH);
            it.means[block * dim..].iter_mut().zip(mean).for_each(|(lanes, value)| lanes.0[lane] = *value);
            let logs = it.log_weights[block * weights.len()..].iter_mut().zip(weights);
            logs.for_each(|(lanes, weight)| lanes.0[lane] = weight.ln());
        }
        it
    }

    /// How many numbers it holds.
    pub fn size(&self) -> usize {
        WIDTH * (self.means.len() + self.log_weights.len())
    }

    /// ε̂ = −√v·∇log p at a point `u` that has noise of variance v. With each part's pull g and its share r, that is
    /// `√v·Σ r·g`, and its Jacobian is `√v·(Σ r·precision − the covariance of g under r)`. `room` is any vector, which
    /// saves making one.
    pub fn denoise(&self, u: &[f64], noise: f64, direction: Option<&[f64]>, room: &mut Vec<Lanes>) -> Denoised {
        let (dim, parts) = (self.dim, self.log_weights.len());
        room.resize(room.len().max(self.means.len() + parts * (2 + dim) + 5 * dim), Lanes::default());
        let (along, rest) = room.split_at_mut(self.means.len());
        let (shares, rest) = rest.split_at_mut(2 * parts);
        let shares = shares.as_chunks_mut().0;
        let (precisions, sums) = rest.split_at_mut(parts * dim);
        sums[..5 * dim].fill(Lanes::default());
        let (total, divergence) = with_simd(
            #[inline(always)]
            || {
                let highest = self.project(u, noise, along, shares, precisions);
                self.sum(direction, highest, shares, [along, precisions], sums)
            },
        );
        let [mean, gradient] =
            [0, dim].map(|first| Vec::from_iter(sums[first..][..dim].iter().map(|it| it.sum() / total)));
        let with_mean = |values: &[f64]| mean.iter().zip(values).map(|(a, b)| a * b).sum::<f64>();
        let (overlap, root) = (direction.map_or(0.0, with_mean), noise.sqrt());
        Denoised {
            divergence: root * (divergence / total + with_mean(&mean)),
            gradient: gradient.iter().zip(&mean).map(|(slope, mean)| root * (slope + overlap * mean)).collect(),
            noise: mean.iter().map(|mean| root * mean).collect(),
        }
    }

    /// Writes the point along each component's axes, and each part's precisions. It also writes each part's share as
    /// `[log, factor]`, which stands for `e^log · factor`, and gives the highest log.
    #[inline(always)]
    fn project(
        &self,
        u: &[f64],
        noise: f64,
        along: &mut [Lanes],
        shares: &mut [[Lanes; 2]],
        precisions: &mut [Lanes],
    ) -> f64 {
        let (dim, scales, mut highest) = (self.dim, self.scales.len(), Lanes::all(f64::MIN));
        for (at, &block) in self.active.iter().enumerate() {
            let (along, mean) = (&mut along[at * dim..][..dim], &self.means[at * dim..][..dim]);
            for (axis, value) in along.iter_mut().enumerate() {
                let offsets = mean.iter().zip(u).map(
                    #[inline(always)]
                    |(mean, u)| Lanes::all(*u) - *mean,
                );
                *value = dot(&self.shapes.axes[(block * dim + axis) * dim..][..dim], offsets);
            }
            for (part, &scale) in (at * scales..).zip(&self.scales) {
                let (mut twice, mut product) = (Lanes::default(), Lanes::all(1.0));
                let variances = &self.shapes.variances[block * dim..][..dim];
                for (axis, precision) in precisions[part * dim..][..dim].iter_mut().enumerate() {
                    *precision = Lanes::all(1.0) / (variances[axis] * scale + noise);
                    (twice, product) = (twice - along[axis] * along[axis] * *precision, product * *precision);
                    if axis + 1 == dim || (axis + 1) % MOST_FACTORS == 0 {
                        let (log, rest) = product.log_and_rest();
                        (twice, product) = (twice + log, rest);
                    }
                }
                let log = self.log_weights[part] + twice * 0.5;
                (shares[part], highest) = ([log, product.sqrt()], highest.max(log));
            }
        }
        highest.largest()
    }

    /// Adds to the first D `sums` the pulls, and to the next D the parts' own terms of the gradient. The rest is room.
    /// Gives the total of the shares, and the parts' own terms of the divergence.
    #[inline(always)]
    fn sum(
        &self,
        direction: Option<&[f64]>,
        highest: f64,
        shares: &[[Lanes; 2]],
        [along, precisions]: [&[Lanes]; 2],
        sums: &mut [Lanes],
    ) -> (f64, f64) {
        let (dim, scales) = (self.dim, self.scales.len());
        let (sums, rest) = sums.split_at_mut(2 * dim);
        let (own, turned) = rest[..3 * dim].split_at_mut(2 * dim);
        let (mut total, mut divergence) = (Lanes::default(), Lanes::default());
        for (at, &block) in self.active.iter().enumerate() {
            let parts = at * scales..(at + 1) * scales;
            if !shares[parts.clone()].iter().any(|[log, _]| log.any_above(highest - NEGLIGIBLE)) {
                continue;
            }
            let (along, axes) = (&along[at * dim..][..dim], &self.shapes.axes[block * dim * dim..][..dim * dim]);
            if let Some(direction) = direction {
                for (axis, value) in turned.iter_mut().enumerate() {
                    *value = dot(
                        &axes[axis * dim..][..dim],
                        direction.iter().map(
                            #[inline(always)]
                            |it| Lanes::all(*it),
                        ),
                    );
                }
            }
            own.fill(Lanes::default());
            for part in parts {
                let ([log, factor], precisions) = (shares[part], &precisions[part * dim..][..dim]);
                let share = (log - highest).exp() * factor;
                let (mut curvature, mut overlap) = (Lanes::default(), Lanes::default());
                for axis in 0..dim {
                    let pull = along[axis] * precisions[axis];
                    curvature += precisions[axis] - pull * pull;
                    overlap += pull * turned[axis];
                    own[axis] += share * pull;
                }
                for axis in 0..direction.map_or(0, <[f64]>::len) {
                    own[dim + axis] += share * precisions[axis] * (turned[axis] - overlap * along[axis]);
                }
                (total, divergence) = (total + share, divergence + share * curvature);
            }
            for (at, term) in own[..dim + direction.map_or(0, <[f64]>::len)].iter().enumerate() {
                let (first, axis) = if at < dim { (0, at) } else { (dim, at - dim) };
                for (sum, value) in sums[first..][..dim].iter_mut().zip(&axes[axis * dim..][..dim]) {
                    *sum += *term * *value;
                }
            }
        }
        (total.sum(), divergence.sum())
    }
}
