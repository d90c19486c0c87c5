//! The ELBO of Proposition 3, started from the point itself. With `ρ = √(1 − v₀/v)` and
//! `ε̂± = ε̂(u₀ ± √v·ρ·z, λ)`:
//!
//! ```text
//! −(D/2)·log 2πv_T − (‖u₀‖² + D(v_T − v₀))/(2v_T) − ∫ E[¼(‖ε̂₊‖² + ‖ε̂₋‖²) − ⟨ε̂₊ − ε̂₋, z⟩/(2ρ)] dλ
//! ```
//!
//! The pair keeps the variance finite as ρ → 0. Most of what remains is the form `−zᵀQz`, where
//! `Q = J − ½ρ²JᵀJ` and `J` is the Jacobian of ε̂ in `u/√v`. Two things lower it, and neither adds bias:
//!
//! - The integrand gains the control variate of Q's [`Diagonal`], and for images `cₖ·Σᵢzᵢzᵢ₊ₖ` for the lags `k` to the next
//!   column, row and channel. Their means are zero for any `c` chosen before `z`. Each `cₖ` is Q's
//!   mean along that diagonal, as measured at the node before.
//! - A few nodes are spent on finding where in λ the rest of Q is large, and the others follow it.

use std::f64::consts::TAU;

use burn::tensor::Tensor;
use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::{Diagonal, Solver};
use scorebound_diffusion::{PredictError, noise_variance};

use super::Elbo;
use super::strata::{Strata, squared_norm};
use crate::uncertainty::Uncertain;

/// Below this ρ the pair's difference would be lost to rounding in `f32`. The integrand is even in
/// ρ, and this floor applies to 0.0004 of a unit of λ, so it moves the bound by under 1e-7·D nats.
const SMALLEST_SPREAD: f64 = 0.02;
/// From this dimension on, one `z` measures the Jacobian well enough for lags and for placing nodes.
const LARGE: usize = 256;

pub fn pointwise(solver: &Solver, points: &[Vec<f64>], draws: usize) -> Result<Vec<Elbo>, PredictError> {
    let (process, dim) = (solver.process(), solver.dim() as f64);
    let alpha = process.alpha(process.lambda_max());
    let u = solver.upload(points.concat()) / alpha;

    let pilots = if solver.dim() >= LARGE && draws >= 32 { draws / 16 * 2 } else { 0 };
    let strata = match pilots {
        0 => Strata::even(solver, draws),
        _ => Strata::following(solver, draws - pilots, &deviations(solver, &u, pilots)?),
    };
    let (lags, mut diagonal, mut before) = (lags(&solver.signature().shape), Diagonal::new(0.5, 0.5), Vec::new());
    let mut blur = None;
    let integrand = solver.normals("elbo", draws - pilots).enumerate().map(|(stratum, z)| {
        let pair = Pair::at(solver, &u, &strata.nodes(stratum), z)?;
        if stratum + 1 == draws - pilots {
            blur = Some(pair.gain.clone().abs() * dim + dot(&pair.even, &pair.even));
        }
        let others = std::mem::replace(&mut before, pair.diagonals(&lags));
        let controls = others.into_iter().zip(&lags).map(|(mean, &lag)| mean * dot(&pair.z, &lagged(&pair.z, lag)));
        let control = controls.fold(diagonal.control(&pair.z, pair.terms, None), Tensor::add);
        Ok(dot(&pair.even, &pair.even) * 0.5 - pair.quadratic + control)
    });
    let integrals = strata.integrals(rows::read_columns(integrand.collect::<Result<_, PredictError>>()?));

    let [prior, least] = [process.lambda_min(), process.lambda_max()].map(noise_variance);
    let bound = |((x, integral), blur): ((&Vec<f64>, Uncertain), f64)| {
        let at_prior = dim * (TAU * prior).ln() + (squared_norm(x) / (alpha * alpha) + dim * (prior - least)) / prior;
        Elbo { blur, ..Elbo::new(solver, -0.5 * at_prior - dim * alpha.ln(), integral) }
    };
    Ok(points.iter().zip(integrals).zip(rows::read(blur.expect("there is a stratum"))).map(bound).collect())
}

/// What the two calls at one node show.
struct Pair {
    z: Tensor<2>,
    /// `ρ²`, as `[batch, 1]`.
    spread_squared: Tensor<2>,
    /// `½(ε̂₊ + ε̂₋)`.
    even: Tensor<2>,
    /// `zᵀQz`, as `[batch, 1]`.
    quadratic: Tensor<2>,
    /// Its term for each value.
    terms: Tensor<2>,
    /// κ, the mean of J's diagonal, as `[batch, 1]`.
    gain: Tensor<2>,
    /// `(J − κ)·z`.
    rest: Tensor<2>,
}

impl Pair {
    fn at(solver: &Solver, u: &Tensor<2>, log_snr: &[f64], z: Tensor<2>) -> Result<Self, PredictError> {
        let lambda_max = solver.process().lambda_max();
        let spread = |log_snr: f64| (-(log_snr - lambda_max).exp_m1()).max(SMALLEST_SPREAD.powi(2)).sqrt();
        let offset =
            rows::scale(z.clone(), log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt() * spread(log_snr)));
        let plus = solver.predict(u.clone() + offset.clone(), log_snr)?;
        let minus = solver.predict(u.clone() - offset, log_snr)?;

        let spread = rows::like(u, log_snr.iter().map(|&log_snr| spread(log_snr)).collect());
        let odd = (plus.clone() - minus.clone()) * 0.5;
        let response = dot(&odd, &z) / spread.clone();
        let gain = response.clone() / dot(&z, &z).clamp_min(1e-20);
        Ok(Self {
            even: (plus + minus) * 0.5,
            quadratic: response - dot(&odd, &odd) * 0.5,
            terms: odd.clone() * (z.clone() / spread.clone() - odd.clone() * 0.5),
            rest: odd / spread.clone() - z.clone() * gain.clone(),
            spread_squared: spread.square(),
            gain,
            z,
        })
    }

    /// The sum of Q's means along the two diagonals at each lag.
    fn diagonals(&self, lags: &[usize]) -> Vec<Tensor<2>> {
        let energy = dot(&self.z, &self.z).clamp_min(1e-20);
        // With `E = J − κ`, Q is a multiple of the identity plus `(1 − ρ²κ)·E − ½ρ²·EᵀE`.
        let linear = self.gain.clone() * self.spread_squared.clone() * -2.0 + 2.0;
        let partner = self.z.clone() * linear - self.rest.clone() * self.spread_squared.clone();
        lags.iter().map(|&lag| dot(&self.rest, &lagged(&partner, lag)) / energy.clone()).collect()
    }
}

/// Each sample's standard deviation of the integrand, up to a factor, in the middle of equal cells of λ.
fn deviations(solver: &Solver, u: &Tensor<2>, cells: usize) -> Result<Vec<Vec<f64>>, PredictError> {
    let grid = solver.process().grid(cells);
    let each = grid.windows(2).zip(solver.normals("pilot", cells)).map(|(ends, z)| {
        let pair = Pair::at(solver, u, &vec![0.5 * (ends[0] + ends[1]); u.dims()[0]], z)?;
        Ok(dot(&pair.rest, &pair.rest).sqrt() * (pair.spread_squared * -0.5 + 1.0))
    });
    Ok(rows::read_columns(each.collect::<Result<_, PredictError>>()?))
}

/// The distances from a value of a large image to its neighbour along each axis.
fn lags(shape: &[usize]) -> Vec<usize> {
    let is_large_image = shape.len() > 1 && shape.iter().product::<usize>() >= LARGE;
    let axes = (0..shape.len()).filter(|&axis| is_large_image && shape[axis] > 1);
    axes.map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Each row rotated by `lag` values.
pub fn lagged(rows: &Tensor<2>, lag: usize) -> Tensor<2> {
    let parts = [lag..rows.dims()[1], 0..lag].into_iter().filter(|part| !part.is_empty());
    Tensor::cat(parts.map(|part| rows.clone().narrow(1, part.start, part.len())).collect(), 1)
}
