//! SiLU and dropout.

use burn::tensor::{DType, Int, Tensor, TensorData, activation};

use super::bridge::{Values, operation, tuned};
use crate::kernels::elementwise::{self, HASH_ROUNDS};
use crate::kernels::simd::InstructionSet;

/// `x·sigmoid(x)`.
pub fn silu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    silu_on(tuned(&x), x)
}

/// Zeroes a share `rate` of the values and scales the rest by `1/(1 − rate)`.
///
/// `keys` has one random number for each item of the batch. An item's mask is a hash of its key,
/// so it is the same on every backend and in any batch, and needs no generator to be saved.
pub fn dropout<const D: usize>(x: Tensor<D>, rate: f64, keys: &[u32]) -> Tensor<D> {
    dropout_on(tuned(&x), x, rate, keys)
}

pub(super) fn silu_on<const D: usize>(set: Option<InstructionSet>, x: Tensor<D>) -> Tensor<D> {
    let Some(set) = set else {
        return activation::silu(x);
    };
    let shape = x.dims();
    operation([x.into()], shape, |[x], _| {
        (elementwise::silu(set, &x), move |upstream: Values| {
            [Some(elementwise::silu_gradient(set, &upstream, &x).into())]
        })
    })
}

pub(super) fn dropout_on<const D: usize>(
    set: Option<InstructionSet>,
    x: Tensor<D>,
    rate: f64,
    keys: &[u32],
) -> Tensor<D> {
    let shape = x.dims();
    assert_eq!(keys.len(), shape[0], "dropout takes one key for each item");
    assert!((0.0..1.0).contains(&rate), "a dropout rate lies in [0, 1)");
    let (threshold, scale) = ((rate * 2f64.powi(32)) as u32, (1.0 - rate).recip() as f32);
    let keys = keys.to_vec();

    let Some(set) = set else {
        let device = x.device();
        let size = [shape[0], shape[1..].iter().product()];
        let filled = |values: Vec<u32>, shape: [usize; 2]| {
            Tensor::<2, Int>::from_data(TensorData::new(values, shape), (&device, DType::U32)).expand(size)
        };
        // Constants are tensors too: as scalars, values this large make burn's fused kernels panic.
        let constant = |value: u32| filled(vec![value], [1, 1]);
        let mut hash = filled((0..size[1] as u32).collect(), [1, size[1]]).bitwise_xor(filled(keys, [size[0], 1]));
        for (shift, multiplier) in HASH_ROUNDS {
            hash = hash.clone().bitwise_xor(hash.bitwise_right_shift(constant(shift))) * constant(multiplier);
        }
        return (x * scale).mask_fill(hash.lower(constant(threshold)).reshape(shape), 0.0);
    };
    let mask = move |values: &[f32]| elementwise::dropout(set, values, &keys, threshold, scale);
    operation([x.into()], shape, |[x], _| (mask(&x), move |upstream: Values| [Some(mask(&upstream).into())]))
}
