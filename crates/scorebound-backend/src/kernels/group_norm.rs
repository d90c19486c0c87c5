//! Group normalisation, fused with the SiLU that usually follows it.
//!
//! Vectors run along the channels. What belongs to a group is spread over its channels first.

use std::sync::OnceLock;

use pulp::Simd;

use super::layer_norm;
use super::layout::column_sums;
use super::memory::fill_chunks;
use super::simd::{InstructionSet, Vector, prefetch, starts, vectorized};

/// Pixels summed in registers before the sum joins its total, which bounds the rounding error.
const RUN: usize = 32;

#[derive(Clone, Copy)]
pub struct GroupNorm {
    pub pixels: usize,
    pub channels: usize,
    pub groups: usize,
    pub epsilon: f64,
    pub silu: bool,
}

/// For each channel of one image, its group's mean and reciprocal standard deviation.
pub struct Moments {
    mean: Vec<f32>,
    precision: Vec<f32>,
}

/// `γ` and `β`.
pub type Affine<'a> = [&'a [f32]; 2];

impl GroupNorm {
    fn is_of_rows(self) -> bool {
        (self.pixels, self.groups, self.silu) == (1, 1, false)
    }

    pub fn forward(self, set: InstructionSet, x: &[f32], affine: Affine) -> (Vec<f32>, Vec<Moments>) {
        if self.is_of_rows() {
            return (layer_norm::forward(set, x, affine, self.epsilon), Vec::new());
        }
        let len = self.pixels * self.channels;
        let mut moments: Vec<OnceLock<Moments>> = Vec::new();
        moments.resize_with(x.len() / len, OnceLock::new);
        let y = fill_chunks(x.len(), len, |offset, y| {
            let x = &x[offset..][..len];
            let moments = moments[offset / len].get_or_init(|| vectorized!(set, |simd| self.moments(simd, x)));
            vectorized!(set, |simd| self.normalize(simd, x, moments, affine, y));
        });
        (y, moments.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// The gradients of `x`, `γ` and `β`.
    pub fn gradients(
        self,
        set: InstructionSet,
        upstream: &[f32],
        x: &[f32],
        moments: &[Moments],
        affine: Affine,
    ) -> [Vec<f32>; 3] {
        if self.is_of_rows() {
            return layer_norm::gradients(set, upstream, x, affine[0], self.epsilon);
        }
        let len = self.pixels * self.channels;
        let per_image = vec![OnceLock::new(); moments.len()];
        let gradient = fill_chunks(x.len(), len, |offset, gradient| {
            let (upstream, x, moments) = (&upstream[offset..][..len], &x[offset..][..len], &moments[offset / len]);
            let sums = per_image[offset / len].get_or_init(|| {
                let gradient = &mut *gradient;
                vectorized!(set, |simd| self.through_activation(simd, [upstream, x], moments, affine, gradient))
            });
            vectorized!(set, |simd| self.through_moments(simd, x, moments, affine[0], sums, gradient));
        });
        let [gamma, beta] = [0, 1].map(|which| {
            let rows: Vec<&[f32]> = per_image.iter().filter_map(|sums| Some(&sums.get()?[which][..])).collect();
            column_sums(set, &rows.concat(), 1, self.channels)
        });
        [gradient, gamma, beta]
    }

    /// Sums are taken about the first pixel, so that a large mean does not swamp the variance.
    #[inline(always)]
    fn moments<S: Simd>(self, simd: S, x: &[f32]) -> Moments {
        let pivot = &x[..self.channels];
        let (mut sums, mut squares) = (vec![0.0; self.channels], vec![0.0; self.channels]);
        for run in x.chunks(RUN * self.channels) {
            for at in starts(simd, self.channels) {
                let pivot = Vector::load(simd, &pivot[at..]);
                let (mut sum, mut square) = (Vector::splat(simd, 0.0), Vector::splat(simd, 0.0));
                for pixel in run.chunks_exact(self.channels) {
                    prefetch(pixel, at + RUN * self.channels);
                    let offset = Vector::load(simd, &pixel[at..]) - pivot;
                    sum = sum + offset;
                    square = offset.mul_add(offset, square);
                }
                sum.add_to(&mut sums[at..]);
                square.add_to(&mut squares[at..]);
            }
        }
        let (width, pixels) = (self.channels / self.groups, self.pixels as f64);
        let share = 1.0 / (pixels * width as f64);
        let mut moments = Moments { mean: vec![0.0; self.channels], precision: vec![0.0; self.channels] };
        for first in (0..self.channels).step_by(width) {
            let (mut mean, mut mean_square) = (0.0, 0.0);
            for channel in first..first + width {
                let (pivot, sum) = (f64::from(pivot[channel]), f64::from(sums[channel]));
                mean += share * (sum + pixels * pivot);
                mean_square += share * (f64::from(squares[channel]) + pivot * (2.0 * sum + pixels * pivot));
            }
            let variance = (mean_square - mean * mean).abs();
            moments.mean[first..first + width].fill(mean as f32);
            moments.precision[first..first + width].fill(1.0 / ((variance + self.epsilon) as f32).sqrt());
        }
        moments
    }

    #[inline(always)]
    fn normalize<S: Simd>(self, simd: S, x: &[f32], moments: &Moments, affine: Affine, y: &mut [f32]) {
        let channels = self.channels;
        for (x, y) in x.chunks(RUN * channels).zip(y.chunks_mut(RUN * channels)) {
            for at in starts(simd, channels) {
                let [mean, _, scale, shift] = coefficients(simd, moments, affine, at);
                for (x, y) in x.chunks_exact(channels).zip(y.chunks_exact_mut(channels)) {
                    let z = (Vector::load(simd, &x[at..]) - mean).mul_add(scale, shift);
                    if self.silu { z.silu() } else { z }.store(&mut y[at..]);
                }
            }
        }
    }

    /// Writes the gradient before the activation, and returns this image's part of those of `γ` and `β`.
    #[inline(always)]
    fn through_activation<S: Simd>(
        self,
        simd: S,
        [upstream, x]: [&[f32]; 2],
        moments: &Moments,
        affine: Affine,
        gradient: &mut [f32],
    ) -> [Vec<f32>; 2] {
        let (channels, run) = (self.channels, RUN * self.channels);
        let (mut of_gamma, mut of_beta) = (vec![0.0; channels], vec![0.0; channels]);
        for ((upstream, x), gradient) in upstream.chunks(run).zip(x.chunks(run)).zip(gradient.chunks_mut(run)) {
            for at in starts(simd, channels) {
                let [mean, precision, scale, shift] = coefficients(simd, moments, affine, at);
                let (mut sum, mut weighted) = (Vector::splat(simd, 0.0), Vector::splat(simd, 0.0));
                let pixels = upstream.chunks_exact(channels).zip(x.chunks_exact(channels));
                for ((upstream, x), gradient) in pixels.zip(gradient.chunks_exact_mut(channels)) {
                    prefetch(x, at + run);
                    prefetch(upstream, at + run);
                    let centred = Vector::load(simd, &x[at..]) - mean;
                    let mut value = Vector::load(simd, &upstream[at..]);
                    if self.silu {
                        value = value * centred.mul_add(scale, shift).silu_slope();
                    }
                    value.store(&mut gradient[at..]);
                    sum = sum + value;
                    weighted = value.mul_add(centred, weighted);
                }
                (weighted * precision).add_to(&mut of_gamma[at..]);
                sum.add_to(&mut of_beta[at..]);
            }
        }
        [of_gamma, of_beta]
    }

    /// With `n` the normalised input and `g = γ·gradient`, the result is
    /// `(g − mean(g) − n·mean(g·n))/std`, with the means over a group.
    #[inline(always)]
    fn through_moments<S: Simd>(
        self,
        simd: S,
        x: &[f32],
        moments: &Moments,
        gamma: &[f32],
        sums: &[Vec<f32>; 2],
        gradient: &mut [f32],
    ) {
        let (channels, width) = (self.channels, self.channels / self.groups);
        let mut means = sums.clone();
        for means in &mut means {
            for (group, gamma) in means.chunks_exact_mut(width).zip(gamma.chunks_exact(width)) {
                let sum: f32 = group.iter().zip(gamma).map(|(sum, gamma)| sum * gamma).sum();
                group.fill(sum / (width * self.pixels) as f32);
            }
        }
        for (x, gradient) in x.chunks(RUN * channels).zip(gradient.chunks_mut(RUN * channels)) {
            for at in starts(simd, channels) {
                let [mean, precision, scale, offset] = coefficients(simd, moments, [gamma, &means[1]], at);
                let offset = offset * precision * -1.0;
                let slope = Vector::load(simd, &means[0][at..]) * precision * precision;
                for (x, gradient) in x.chunks_exact(channels).zip(gradient.chunks_exact_mut(channels)) {
                    let rest = (mean - Vector::load(simd, &x[at..])).mul_add(slope, offset);
                    Vector::load(simd, &gradient[at..]).mul_add(scale, rest).store(&mut gradient[at..]);
                }
            }
        }
    }
}

/// The mean, `1/std`, `γ/std` and `β` of the channels from `at` on.
#[inline(always)]
fn coefficients<S: Simd>(simd: S, moments: &Moments, [gamma, beta]: Affine, at: usize) -> [Vector<S>; 4] {
    let precision = Vector::load(simd, &moments.precision[at..]);
    [
        Vector::load(simd, &moments.mean[at..]),
        precision,
        Vector::load(simd, &gamma[at..]) * precision,
        Vector::load(simd, &beta[at..]),
    ]
}
