//! Random nodes for an integral over λ, one in each of an even number of strata.
//!
//! The strata are equal in a variable `s` from 0 to 1. A sample has one random offset, which is
//! mirrored in every other stratum. Each node is uniform in its stratum, so the integral is
//! unbiased, and it is exact for `cos πks` with `k` below the number of strata. On images the
//! integrand's slope is hundreds of nats, and with independent offsets it would be the largest noise
//! in the bounds.
//!
//! Nodes crowd where `dλ/ds` is small. That slope is a short cosine series: were it a step function,
//! the integrand's curvature would no longer cancel from one stratum to the next.

use std::f64::consts::PI;

use scorebound_diffusion::solver::{Solver, noise_of_sum};

use crate::uncertainty::Uncertain;

/// The share of the nodes that is spread evenly, so that no stratum is wider than the integrand's
/// features.
const EVEN_SHARE: f64 = 1.0 / 3.0;
/// The most cosines in `dλ/ds`.
const MOST_HARMONICS: usize = 32;

pub struct Strata {
    count: usize,
    lambda_min: f64,
    /// For each sample, the `aₖ` of `dλ/ds = Σ aₖ·cos πks`.
    slopes: Vec<Vec<f64>>,
    offsets: Vec<f64>,
}

impl Strata {
    pub fn even(solver: &Solver, count: usize) -> Self {
        let (process, offsets) = (solver.process(), solver.uniform("strata"));
        let slopes = vec![vec![process.lambda_max() - process.lambda_min()]; offsets.len()];
        Self { count, lambda_min: process.lambda_min(), slopes, offsets }
    }

    /// Neyman's allocation: nodes as dense as the integrand's standard deviation. `deviations` has
    /// each sample's, up to a factor, in equal cells of λ.
    pub fn following(solver: &Solver, count: usize, deviations: &[Vec<f64>]) -> Self {
        let (mut strata, harmonics) = (Self::even(solver, count), (count / 4).min(MOST_HARMONICS));
        for (slope, deviations) in strata.slopes.iter_mut().zip(deviations) {
            let (even, total) = ((deviations.len() as f64).recip(), deviations.iter().sum::<f64>());
            if !total.is_normal() {
                continue;
            }
            let width = slope[0] * even;
            slope.extend((1..=harmonics).map(|k| {
                // A cell with this share of the nodes wants `dλ/ds = width/share` over that much of `s`.
                let (frequency, mut end) = (PI * k as f64, 0.0);
                let cells = deviations.iter().map(|deviation| {
                    let (start, share) = (end, EVEN_SHARE * even + (1.0 - EVEN_SHARE) * deviation / total);
                    end += share;
                    2.0 * width / share * ((frequency * end).sin() - (frequency * start).sin()) / frequency
                });
                // Fejér's factors keep the series positive.
                cells.sum::<f64>() * (1.0 - k as f64 / (harmonics + 1) as f64)
            }));
        }
        strata
    }

    /// Each sample's λ in one stratum, counted from the noisy end.
    pub fn nodes(&self, stratum: usize) -> Vec<f64> {
        let node = |(slope, &offset): (&Vec<f64>, &f64)| {
            let place = self.place(stratum, offset);
            let waves = (1..slope.len()).map(|k| slope[k] * (PI * k as f64 * place).sin() / (PI * k as f64));
            self.lambda_min + slope[0] * place + waves.sum::<f64>()
        };
        self.slopes.iter().zip(&self.offsets).map(node).collect()
    }

    /// Each sample's integral, from its integrand at each node.
    pub fn integrals(&self, integrands: Vec<Vec<f64>>) -> impl Iterator<Item = Uncertain> {
        self.slopes.iter().zip(&self.offsets).zip(integrands).map(|((slope, &offset), values)| {
            let places = Vec::from_iter((0..values.len()).map(|stratum| self.place(stratum, offset)));
            let terms = Vec::from_iter(values.iter().zip(&places).map(|(value, place)| {
                let waves = slope.iter().enumerate().map(|(k, size)| size * (PI * k as f64 * place).cos());
                value * waves.sum::<f64>() / self.count as f64
            }));
            Uncertain { value: terms.iter().sum(), noise: noise_of_sum(&places, &terms), systematic: 0.0 }
        })
    }

    /// A node's `s`.
    fn place(&self, stratum: usize, offset: f64) -> f64 {
        (stratum as f64 + if stratum.is_multiple_of(2) { offset } else { 1.0 - offset }) / self.count as f64
    }
}

pub fn squared_norm(point: &[f64]) -> f64 {
    point.iter().map(|value| value * value).sum()
}
