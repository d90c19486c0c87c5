//! The diagonal of a residual MLP's Jacobian, at the cost of D forward passes and with no backward one.

use burn::tensor::Tensor;

use super::bridge::{self, Floats};
use super::engine::Engine;
use crate::kernels::jacobian::Jacobian;

/// The derivative of `⟨h, endₐ⟩` as `h` at first moves along `startₐ`, for each of D pairs of those. Each block turns `h`
/// into `h + silu(silu(h)·W₁ + …)·W₂ + …`, and a layer normalisation without weights may follow the last.
///
/// It is `None` except for `f32` on the CPU, and has no gradient.
///
/// # Shapes
///
/// - starts and ends: `[D, width]`
/// - layers, for each of at least one block's two: what goes into its SiLU, `[rows, width]`, and its weights, `[width, width]`
/// - norm: what goes into the normalisation, `[rows, width]`, and its ε
/// - result: `[rows, D]`
pub fn jacobian_diagonal(
    starts: Tensor<2>,
    layers: Vec<[[Tensor<2>; 2]; 2]>,
    norm: Option<(Tensor<2>, f64)>,
    ends: Tensor<2>,
) -> Option<Tensor<2>> {
    jacobian_diagonal_on(Engine::of(&starts), starts, layers, norm, ends)
}

pub(super) fn jacobian_diagonal_on(
    engine: Option<Engine>,
    starts: Tensor<2>,
    layers: Vec<[[Tensor<2>; 2]; 2]>,
    norm: Option<(Tensor<2>, f64)>,
    ends: Tensor<2>,
) -> Option<Tensor<2>> {
    let Some(Engine::Cpu(set)) = engine else { return None };
    let ([dim, width], rows) = (starts.dims(), layers[0][0][0].dims()[0]);
    let flat = |tensor: Tensor<2>, height: usize| {
        assert_eq!(tensor.dims(), [height, width], "the tensors do not fit each other");
        bridge::values::<Floats, 2>(tensor)
    };
    let flat_layer = |[inputs, weights]: [Tensor<2>; 2]| [flat(inputs, rows), flat(weights, width)];
    let layers = Vec::from_iter(layers.into_iter().map(|block| block.map(flat_layer)));
    let (starts, ends, norm) =
        (flat(starts, dim), flat(ends, dim), norm.map(|(hidden, epsilon)| (flat(hidden, rows), epsilon)));
    let jacobian = Jacobian {
        width,
        starts: &starts,
        layers: layers.iter().map(|block| block.each_ref().map(|[inputs, weights]| [&**inputs, weights])).collect(),
        norm: norm.as_ref().map(|(hidden, epsilon)| (&**hidden, *epsilon)),
        ends: &ends,
    };
    Some(bridge::tensor(Floats::from(jacobian.diagonal(set, rows)), [rows, dim]))
}
