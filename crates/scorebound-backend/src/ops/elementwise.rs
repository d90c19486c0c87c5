//! SiLU and dropout.

use burn::tensor::{DType, Int, Tensor, TensorData, activation};

use super::bridge::{Kernels, operation};
use super::engine::{Engine, with_kernels};
use crate::kernels::elementwise::HASH_ROUNDS;

/// `x·sigmoid(x)`.
pub fn silu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    silu_on(Engine::of(&x), x)
}

/// Zeroes a share `rate` of the values and scales the rest by `1/(1 − rate)`.
///
/// `keys` has one random number for each item of the batch. An item's mask is a hash of its key,
/// so it is the same on every backend and in any batch, and needs no generator to be saved.
pub fn dropout<const D: usize>(x: Tensor<D>, rate: f64, keys: &[u32]) -> Tensor<D> {
    dropout_on(Engine::of(&x), x, rate, keys)
}

pub(super) fn silu_on<const D: usize>(engine: Option<Engine>, x: Tensor<D>) -> Tensor<D> {
    let Some(engine) = engine else {
        return activation::silu(x);
    };
    let shape = x.dims();
    with_kernels!(engine, |kernels| operation(kernels, [x.into()], shape, |[x], [needs_gradient]| {
        let [y, kept] = kernels.silu(x, needs_gradient);
        (y, move |upstream| [Some(kernels.silu_gradient(upstream, &kept))])
    }))
}

pub(super) fn dropout_on<const D: usize>(engine: Option<Engine>, x: Tensor<D>, rate: f64, keys: &[u32]) -> Tensor<D> {
    let shape = x.dims();
    assert_eq!(keys.len(), shape[0], "dropout takes one key for each item");
    assert!((0.0..1.0).contains(&rate), "a dropout rate lies in [0, 1)");
    let (threshold, scale) = ((rate * 2f64.powi(32)) as u32, (1.0 - rate).recip() as f32);

    let Some(engine) = engine else {
        let device = x.device();
        let size = [shape[0], shape[1..].iter().product()];
        let filled = |values: Vec<u32>, shape: [usize; 2]| {
            Tensor::<2, Int>::from_data(TensorData::new(values, shape), (&device, DType::U32)).expand(size)
        };
        // Constants are tensors too: as scalars, values this large make burn's fused kernels panic.
        let constant = |value: u32| filled(vec![value], [1, 1]);
        let mut hash =
            filled((0..size[1] as u32).collect(), [1, size[1]]).bitwise_xor(filled(keys.to_vec(), [size[0], 1]));
        for (shift, multiplier) in HASH_ROUNDS {
            hash = hash.clone().bitwise_xor(hash.bitwise_right_shift(constant(shift))) * constant(multiplier);
        }
        return (x * scale).mask_fill(hash.lower(constant(threshold)).reshape(shape), 0.0);
    };
    with_kernels!(engine, |kernels| operation(kernels, [x.into()], shape, |[x], _| {
        let keys = kernels.keys(&x, keys);
        let y = kernels.dropout(&x, &keys, threshold, scale);
        (y, move |upstream| [Some(kernels.dropout(&upstream, &keys, threshold, scale))])
    }))
}
