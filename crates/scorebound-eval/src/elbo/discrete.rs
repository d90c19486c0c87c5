//! The ELBO of quantised data (Kingma et al., 2021, eq. 11 and 17):
//!
//! ```text
//! log P(k) ≥ E log P(k | x at λ_max) − KL(q(x_T | k) ‖ prior) − ½ ∫ E‖ε̂ − ε‖² dλ
//! ```
//!
//! The decoder normalises the Gaussian likelihoods of the levels.

use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, noise_variance, rows};

use super::Elbo;
use super::smoothed::latent_cost;
use crate::Estimate;
use crate::uncertainty::Uncertain;

/// Levels further than this many deviations of the noise add nothing to the decoder's sum.
const REACH: f64 = 40.0;

/// The bound on `log P(k)` over the volume of a bin, for points that lie on `levels`, the rising `x` of every level.
pub fn discrete(solver: &Solver, points: &[Vec<f64>], levels: &[f64], draws: usize) -> Result<Vec<Elbo>, PredictError> {
    let deviation = noise_variance(solver.process().lambda_max()).sqrt();
    // The true level's logit is −½ε², so the others are taken relative to it.
    let log_decoder = |(x, noise): (&f64, &f64)| {
        let odds = |level: &f64| (0.5 * (noise * noise - ((x - level) / deviation + noise).powi(2))).exp();
        let [first, end] = [-REACH, REACH].map(|side| levels.partition_point(|level| *level < x + side * deviation));
        -levels[first..end].iter().map(odds).sum::<f64>().ln()
    };
    let noise = rows::read(solver.normal("decoder", 0));
    let log_bin = solver.dim() as f64 * (levels[1] - levels[0]).ln();
    let bound = |((point, noise), cost): ((&Vec<f64>, &[f64]), Uncertain)| {
        let terms = Vec::from_iter(point.iter().zip(noise).map(log_decoder));
        // The values' terms are independent, and a lone one is as uncertain as it is large.
        let spread = Estimate::of(terms.iter().copied()).stderr * terms.len() as f64;
        let noise = cost.noise.hypot(2.0 * if spread.is_nan() { terms[0] } else { spread });
        Elbo::new(solver, terms.iter().sum::<f64>() - log_bin, Uncertain { noise, ..cost })
    };
    Ok(points.iter().zip(noise.chunks(solver.dim())).zip(latent_cost(solver, points, draws)?).map(bound).collect())
}
