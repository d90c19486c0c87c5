//! Who computes an operation: the CPU's kernels or a GPU's.

use burn::tensor::{DType, Device, Tensor};

use super::Products;
use super::bridge::{Floats, Kernels};
use crate::kernels::attention::Attention;
use crate::kernels::geometry::{Addends, Geometry};
use crate::kernels::group_norm::{GroupNorm, Moments};
use crate::kernels::simd::InstructionSet;
use crate::kernels::{elementwise, layout};

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Cpu(InstructionSet),
    #[cfg(feature = "gpu")]
    Gpu(crate::gpu::Gpu),
}

/// Evaluates an expression that is generic in the [`Kernels`] of an engine.
macro_rules! with_kernels {
    ($engine:expr, |$kernels:ident| $body:expr) => {
        match $engine {
            Engine::Cpu($kernels) => $body,
            #[cfg(feature = "gpu")]
            Engine::Gpu($kernels) => $body,
        }
    };
}
pub(super) use with_kernels;

impl Engine {
    /// The engine for an operation on `tensor`, if any kernels can take it.
    pub fn of<const D: usize>(tensor: &Tensor<D>) -> Option<Self> {
        let device = tensor.device();
        let is_plain = device.gradient_checkpointing_strategy().is_none_or(|strategy| strategy == Default::default());
        Self::on(&device).filter(|_| is_plain && tensor.dtype() == DType::F32 && tensor.shape().num_elements() > 0)
    }

    fn on(device: &Device) -> Option<Self> {
        #[cfg(feature = "gpu")]
        if crate::gpu::suits(device).is_some() {
            return Some(Self::Gpu(crate::gpu::Gpu(Products::F32)));
        }
        (!crate::is_gpu(device)).then(|| Self::Cpu(InstructionSet::best()))
    }

    /// The engine that takes these products on `device` itself, if there is one.
    pub fn multiplying(device: &Device, products: Products) -> Option<Self> {
        #[cfg(feature = "gpu")]
        if crate::gpu::suits(device).is_some_and(|device| crate::gpu::has_tensor_cores(&device, products)) {
            return Some(Self::Gpu(crate::gpu::Gpu(products)));
        }
        Self::on(device).filter(|_| products == Products::F32)
    }
}

impl Products {
    /// Whether `device` multiplies like this itself, as NVIDIA's tensor cores do through CUDA. Any other
    /// rounds the inputs and weights first, which shows the effect and is slower than `f32`.
    pub fn is_native_on(self, device: &Device) -> bool {
        Engine::multiplying(device, self).is_some()
    }
}

impl Kernels for InstructionSet {
    type Values = Floats;
    type Moments = Vec<Moments>;
    type Probabilities = ();
    type Keys = Vec<u32>;

    fn conv(self, conv: &Geometry, [x, weights, bias]: [&Floats; 3], residual: Option<&Floats>) -> Floats {
        conv.forward(self, x, weights, Addends { bias: Some(bias), residual: residual.map(|values| &**values) }).into()
    }

    fn conv_input_gradient(self, conv: &Geometry, upstream: &Floats, weights: &Floats) -> Floats {
        conv.input_gradient(self, upstream, weights).into()
    }

    fn conv_weight_gradient(self, conv: &Geometry, upstream: &Floats, x: &Floats) -> Floats {
        conv.weight_gradient(self, upstream, x).into()
    }

    fn conv_bias_gradient(self, conv: &Geometry, upstream: &Floats, rows: usize) -> Floats {
        conv.bias_gradient(self, upstream, rows).into()
    }

    fn norm(self, norm: &GroupNorm, [x, gamma, beta]: [&Floats; 3]) -> (Floats, Vec<Moments>) {
        let (y, moments) = norm.forward(self, x, [gamma, beta]);
        (y.into(), moments)
    }

    fn norm_gradients(
        self,
        norm: &GroupNorm,
        upstream: &Floats,
        [x, gamma, beta]: [&Floats; 3],
        moments: &Vec<Moments>,
        _: bool,
    ) -> [Option<Floats>; 3] {
        norm.gradients(self, upstream, x, moments, [gamma, beta]).map(|gradient| Some(gradient.into()))
    }

    fn attention(self, attention: &Attention, inputs: [&Floats; 3]) -> (Floats, ()) {
        (attention.forward(self, inputs.map(|input| &**input)).into(), ())
    }

    fn attention_gradients(
        self,
        attention: &Attention,
        upstream: &Floats,
        inputs: [&Floats; 3],
        _: &(),
    ) -> [Floats; 3] {
        attention.gradients(self, upstream, inputs.map(|input| &**input)).map(Floats::from)
    }

    fn silu(self, x: Floats, needs_gradient: bool) -> [Floats; 2] {
        match needs_gradient {
            true => elementwise::silu_and_slope(self, &x).map(Floats::from),
            false => [elementwise::silu(self, &x).into(), x],
        }
    }

    fn silu_gradient(self, mut upstream: Floats, slopes: &Floats) -> Floats {
        elementwise::multiply_assign(self, &mut upstream, slopes);
        upstream
    }

    fn keys(self, _: &Floats, keys: &[u32]) -> Vec<u32> {
        keys.to_vec()
    }

    fn dropout(self, x: &Floats, keys: &Vec<u32>, threshold: u32, scale: f32) -> Floats {
        elementwise::dropout(self, x, keys, threshold, scale).into()
    }

    fn upsample(self, x: &Floats, width: usize, channels: usize) -> Floats {
        layout::upsample(x, width, channels).into()
    }

    fn sum_pool(self, y: &Floats, width: usize, channels: usize) -> Floats {
        layout::sum_pool(self, y, width, channels).into()
    }

    fn join_columns(self, left: &Floats, right: &Floats, rows: usize) -> Floats {
        layout::join_columns(self, left, right, rows).into()
    }

    fn split_columns(self, values: &Floats, rows: usize, at: usize) -> [Floats; 2] {
        [0..at, at..values.len() / rows].map(|part| layout::take_columns(self, values, rows, part).into())
    }
}
