//! The Itô integral `∫⟨ε̂, dW⟩` that a density gains along a noisy path.
//!
//! Each step adds Milstein's term for the [diagonal](Diagonal) of ε̂'s Jacobian J. As that comes from the steps
//! before, the term has mean zero whatever it is; it only removes noise.
//!
//! So does, for large samples, the choice of what multiplies `z`. Along the reverse SDE the score is a martingale, and in a step of δ the
//! log-density has the part `−√q·b·⟨ε̂, z⟩`, with `q = e^(−δ)` and `b = √(1 − q)`. The trapezoid rule for `½‖ε̂‖²` brings
//! `½δ·√q·b·⟨ε̂, Jz⟩` as well. With both in place of `√δ·⟨ε̂, z⟩`, no noise of order `δ·√D` is left.

use burn::tensor::Tensor;

use super::{Diagonal, LARGE};
use crate::rows::dot;

pub struct Martingale {
    diagonal: Diagonal,
    is_of_reverse_sde: bool,
}

impl Martingale {
    /// `curvature` is the first guess of the diagonal: 1 in pure noise, and 0 at the data.
    pub fn new(curvature: f64, is_of_reverse_sde: bool) -> Self {
        Self { diagonal: Diagonal::new(curvature, 1.0), is_of_reverse_sde }
    }

    /// The integral over a step in which `dW` has this `variance` and `u` moved by `spread·√v·z`.
    /// `noise` is ε̂ before and after it.
    pub fn step(&mut self, [noise, next]: [&Tensor<2>; 2], z: &Tensor<2>, variance: f64, spread: f64) -> Tensor<2> {
        let is_large = z.dims()[1] >= LARGE;
        // The new noise displaces some of the old, which the diagonal's mean can ignore but each value cannot.
        let kept = if is_large { (1.0 - spread * spread).sqrt() } else { 1.0 };
        let response = (next.clone() - noise.clone() * kept) / spread.max(1e-20);
        let (factor, of_trapezoid) = match is_large && self.is_of_reverse_sde {
            true => (kept * spread, Some(noise.clone() * z.clone() * (kept * spread))),
            false => (variance.sqrt(), None),
        };
        dot(noise, z) * factor + self.diagonal.control(z, response * z.clone(), of_trapezoid) * (0.5 * variance)
    }
}
