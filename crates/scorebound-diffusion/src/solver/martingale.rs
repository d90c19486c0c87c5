//! The Itô integral `∫⟨ε̂, dW⟩` that a density gains along a noisy path.
//!
//! Each step adds Milstein's term for a Jacobian of κ times the identity. As κ comes from the step
//! before, that term has mean zero whatever κ is; it only removes noise.

use burn::tensor::Tensor;

use crate::rows::dot;

pub struct Martingale {
    curvature: Tensor<2>,
}

impl Martingale {
    /// `curvature` is each sample's first κ, as `[batch, 1]`.
    pub fn new(curvature: Tensor<2>) -> Self {
        Self { curvature }
    }

    /// The integral over a step in which `dW` has this `variance` and `u` moved by `spread·√v·z`.
    /// `noise` is ε̂ before and after it.
    pub fn step(&mut self, [noise, next]: [&Tensor<2>; 2], z: &Tensor<2>, variance: f64, spread: f64) -> Tensor<2> {
        let energy = dot(z, z);
        let response = dot(&(next.clone() - noise.clone()), z) / (energy.clone() * spread).clamp_min(1e-20);
        let curvature = std::mem::replace(&mut self.curvature, response.clamp(0.0, 1.0));
        dot(noise, z) * variance.sqrt() + curvature * (energy - z.dims()[1] as f64) * (0.5 * variance)
    }
}
