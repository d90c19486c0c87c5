//! The precision of a product's operands.

use std::fmt;

use burn::tensor::{Device, Tensor};

use super::engine::Engine;

/// What the operands of a convolution or a linear layer are rounded to. Sums and results are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Products {
    /// Nothing: all 24 bits, on every backend.
    #[default]
    F32,
    /// TensorFloat-32, with 11 bits.
    Tf32,
    /// bfloat16, with 8.
    Bf16,
}

impl Products {
    /// Whether `device` multiplies like this itself, as NVIDIA's tensor cores do through CUDA. Any other
    /// rounds the inputs and weights first, which shows the effect and is slower than `f32`.
    pub fn is_native_on(self, device: &Device) -> bool {
        Engine::multiplying(device, self).is_some()
    }

    /// The nearest values of this precision, by Veltkamp's splitting. A gradient passes unchanged.
    pub(super) fn round<const D: usize>(self, x: Tensor<D>) -> Tensor<D> {
        let dropped_bits = match self {
            Self::F32 => return x,
            Self::Tf32 => 13,
            Self::Bf16 => 16,
        };
        let exact = x.clone().without_autodiff();
        let large = exact.clone() * f64::from((1 << dropped_bits) + 1);
        x + (large.clone() - (large - exact.clone()) - exact)
    }
}

impl fmt::Display for Products {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::Bf16 => "bf16",
        })
    }
}
