//! The weights with which the network's ε̂ is averaged with the exact one of the mixtures.
//!
//! The loss is quadratic in ε̂, so at each λ the best weight has a closed form, and the average is never worse than
//! either of the two on the rows that chose it.

use rayon::prelude::*;
use scorebound_backend::ops;
use scorebound_diffusion::{Condition, Noise, PredictError, Predictor, Query, Signature, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::coded::{Coded, Known, Variables};
use crate::denoiser::{Denoised, Denoiser};
use crate::examples::{example, features};
use crate::lanes::Lanes;
use crate::mixture::Mixture;

/// The weights are chosen at values of λ this far apart, on this many noisy rows at each.
const SPACING: f64 = 2.5;
const DRAWS: usize = 512;
/// The mixtures' weight by λ.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blend {
    lambda_min: f64,
    /// At each knot, the weight where all numbers are wanted, and where only some are.
    weights: Vec<[f64; 2]>,
}

impl Blend {
    /// The weight, which is smooth in λ.
    pub fn at(&self, log_snr: f64, is_partial: bool) -> f64 {
        let Some(last) = self.weights.len().checked_sub(1) else { return 0.0 };
        let place = ((log_snr - self.lambda_min) / SPACING).clamp(0.0, last as f64);
        let ([low, high], t) = (
            [place.floor(), place.ceil()].map(|knot| self.weights[knot as usize][usize::from(is_partial)]),
            place.fract(),
        );
        low + (high - low) * t * t * (3.0 - 2.0 * t)
    }

    /// The weights that give validation rows the least loss. Without any, the two have equal weights.
    pub fn fit(
        mixture: &Mixture,
        variables: &Variables,
        network: &dyn Predictor,
        rows: &[Coded],
        noise: Noise,
    ) -> Result<Self, PredictError> {
        let Signature { process, device, .. } = network.signature();
        let (lambda_min, dim) = (process.lambda_min(), variables.modelled[0]);
        if mixture.dim() == 0 || rows.is_empty() {
            let weight = if dim == 0 {
                1.0
            } else if mixture.dim() == 0 {
                0.0
            } else {
                0.5
            };
            return Ok(Self { lambda_min, weights: vec![[weight; 2]] });
        }
        // The best weight is ⟨ε − n, m − n⟩/‖m − n‖², for the network's n and the mixtures' m.
        let sums = |knot: usize, is_partial: bool| {
            let log_snr = (lambda_min + SPACING * knot as f64).min(process.lambda_max());
            let (variance, draws) = (noise_variance(log_snr), if is_partial { DRAWS / 2 } else { DRAWS });
            let random = &mut noise.stream("blend", knot as u64, is_partial.into());
            let examples = Vec::from_iter(
                (0..draws / 2)
                    .map(|at| example(variables, &rows[(at + knot * draws / 2) % rows.len()], is_partial, random)),
            );
            // Each noise also comes with the other sign, which cancels most of its chance.
            let half = noise.normal("blend", &Vec::from_iter(0..draws as u64 / 2), 2 + knot as u64, dim.max(1));
            let truth = Vec::from_iter(half.iter().copied().chain(half.iter().map(|it| -it)));
            let clean = examples.iter().cycle().flat_map(|(x, ..)| x);
            let u = Vec::from_iter(clean.zip(&truth).map(|(x, noise)| x + variance.sqrt() * noise));
            let conditions = examples
                .iter()
                .cycle()
                .take(draws)
                .map(|(_, known, wanted)| features(variables, known, wanted))
                .collect();
            let points = ops::upload(u.iter().map(|&it| it as f32).collect(), [draws, dim.max(1)], &device);
            let own = rows::read(network.predict(Query::new(points, vec![log_snr; draws]).given(conditions))?);
            let of_row = |row: usize| {
                let ((_, known, wanted), cells) =
                    (&examples[row % examples.len()], row * dim.max(1)..(row + 1) * dim.max(1));
                let prepared = Prepared::new(mixture, variables, known, wanted.clone());
                let mixed = prepared.exact(&u[cells.clone()], variance, None, &mut Vec::new()).noise;
                cells.zip(mixed).fold([0.0; 2], |[a, b], (at, mixed)| {
                    [a + (truth[at] - own[at]) * (mixed - own[at]), b + (mixed - own[at]).powi(2)]
                })
            };
            let all: Vec<[f64; 2]> = (0..draws).into_par_iter().map(of_row).collect();
            Ok([0, 1].map(|side| all.iter().map(|sums| sums[side]).sum::<f64>()))
        };
        let knots = ((process.lambda_max() - lambda_min) / SPACING).ceil() as usize + 1;
        let sums = (0..knots)
            .map(|knot| Ok([sums(knot, false)?, sums(knot, true)?]))
            .collect::<Result<Vec<_>, PredictError>>()?;
        let trust = rows.len() as f64 / (rows.len() as f64 + 10.0);
        let overall = |mode: usize| {
            sums.iter().map(|it| it[mode][0]).sum::<f64>() / sums.iter().map(|it| it[mode][1]).sum::<f64>()
        };
        let weight = |knot: usize, mode: usize| {
            let near = |side: usize| {
                (0..knots).map(|other| sums[other][mode][side] * 0.3_f64.powi(other.abs_diff(knot) as i32)).sum::<f64>()
            };
            // A weight that is nearly 0 or 1 is made so, which saves calling one of the two.
            match trust * (near(0) / near(1)).clamp(0.0, 1.0) + (1.0 - trust) * overall(mode).clamp(0.0, 1.0) {
                ..0.04 => 0.0,
                weight @ ..0.96 => weight,
                _ => 1.0,
            }
        };
        Ok(Self { lambda_min, weights: (0..knots).map(|knot| [0, 1].map(|mode| weight(knot, mode))).collect() })
    }
}

/// What the mixtures and the network need of one condition.
pub struct Prepared {
    pub wanted: Vec<bool>,
    pub denoiser: Denoiser,
    pub features: Condition,
}

impl Prepared {
    pub fn new(mixture: &Mixture, variables: &Variables, known: &Known, wanted: Vec<bool>) -> Self {
        let denoiser = mixture.given(known, &Vec::from_iter((0..wanted.len()).filter(|&at| wanted[at]))).denoiser();
        Self { denoiser, features: features(variables, known, &wanted), wanted }
    }

    /// The mixtures' ε̂. A value of x that is not wanted is an independent N(0, 1).
    pub fn exact(&self, u: &[f64], variance: f64, direction: Option<&[f64]>, room: &mut Vec<Lanes>) -> Denoised {
        if !self.wanted.contains(&false) {
            return self.denoiser.denoise(u, variance, direction, room);
        }
        let picked =
            |values: &[f64]| Vec::from_iter(values.iter().zip(&self.wanted).filter(|it| *it.1).map(|it| *it.0));
        let found = self.denoiser.denoise(&picked(u), variance, direction.map(picked).as_deref(), room);
        let slope = variance.sqrt() / (1.0 + variance);
        let spread = |all: &[f64], own: Vec<f64>| {
            let mut own = own.into_iter();
            let either =
                |(value, is_wanted): (&f64, &bool)| is_wanted.then(|| own.next()).flatten().unwrap_or(value * slope);
            all.iter().zip(&self.wanted).map(either).collect()
        };
        Denoised {
            divergence: found.divergence + slope * (u.len() - found.noise.len()) as f64,
            noise: spread(u, found.noise),
            gradient: spread(direction.unwrap_or_default(), found.gradient),
        }
    }
}
