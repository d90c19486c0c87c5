//! Convolution, and the linear layer that is its 1×1 case.

use burn::tensor::{Tensor, module, ops::ConvOptions};

use super::Products;
use super::bridge::{Kernels, operation};
use super::engine::{Engine, with_kernels};
use crate::kernels::geometry::Geometry;

/// How a kernel moves over an image.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    stride: usize,
    padding: [usize; 2],
}

impl Window {
    /// `padding` is the zeros before and after each spatial axis, both fewer than the kernel's side.
    pub fn new(stride: usize, padding: [usize; 2]) -> Self {
        assert!(stride > 0, "a convolution's stride is positive");
        Self { stride, padding }
    }
}

/// `x ⋆ weights + bias + residual`. The product is taken in the weights' type, and the sum in that of `x`.
///
/// # Shapes
///
/// - x: `[batch, height, width, inputs]`
/// - weights: `[kernel, kernel, inputs, outputs]`
/// - bias: `[1, outputs]`, or `[batch, outputs]` to give each image its own
/// - residual and result: `[batch, height', width', outputs]`
pub fn conv2d(
    x: Tensor<4>,
    weights: Tensor<4>,
    bias: Tensor<2>,
    residual: Option<Tensor<4>>,
    window: Window,
) -> Tensor<4> {
    Products::F32.conv2d(x, weights, bias, residual, window)
}

/// `x·weights + bias + residual`.
///
/// # Shapes
///
/// - x: `[rows, inputs]`
/// - weights: `[inputs, outputs]`
/// - bias: `[outputs]`
/// - residual and result: `[rows, outputs]`
pub fn linear(x: Tensor<2>, weights: Tensor<2>, bias: Tensor<1>, residual: Option<Tensor<2>>) -> Tensor<2> {
    Products::F32.linear(x, weights, bias, residual)
}

impl Products {
    /// [`conv2d`] with operands of this precision.
    pub fn conv2d(
        self,
        x: Tensor<4>,
        weights: Tensor<4>,
        bias: Tensor<2>,
        residual: Option<Tensor<4>>,
        window: Window,
    ) -> Tensor<4> {
        let engine = Engine::of(&x).and(Engine::of(&weights));
        match engine.filter(|_| self != Self::F32).and_then(|_| Engine::multiplying(&x.device(), self)) {
            None => conv2d_on(engine, self.round(x), self.round(weights), bias, residual, window),
            native => conv2d_on(native, x, weights, bias, residual, window),
        }
    }

    /// [`linear`] with operands of this precision.
    pub fn linear(self, x: Tensor<2>, weights: Tensor<2>, bias: Tensor<1>, residual: Option<Tensor<2>>) -> Tensor<2> {
        let ([rows, inputs], outputs) = (x.dims(), weights.dims()[1]);
        let (shape, window) = ([rows, outputs], Window::new(1, [0, 0]));
        let fits =
            weights.dims()[0] == inputs && bias.dims() == [outputs] && residual.iter().all(|it| it.dims() == shape);
        // Each reshape would be a node of burn's graph, and all threads take one lock to add those.
        if let Some(engine) = Engine::of(&x).and(Engine::of(&weights)).filter(|_| fits && self == Self::F32) {
            let conv =
                Geometry { batch: 1, height: 1, width: rows, inputs, outputs, kernel: 1, stride: 1, padding: [0, 0] };
            return by_kernels(engine, conv, [x, weights], (bias, 1), residual, shape);
        }
        let residual = residual.map(Tensor::unsqueeze);
        self.conv2d(x.unsqueeze(), weights.unsqueeze(), bias.unsqueeze(), residual, window).reshape(shape)
    }
}

pub(super) fn conv2d_on(
    engine: Option<Engine>,
    x: Tensor<4>,
    weights: Tensor<4>,
    bias: Tensor<2>,
    residual: Option<Tensor<4>>,
    Window { stride, padding }: Window,
) -> Tensor<4> {
    let ([batch, height, width, inputs], [kernel, _, _, outputs]) = (x.dims(), weights.dims());
    let bias_rows = bias.dims()[0];
    assert_eq!(weights.dims(), [kernel, kernel, inputs, outputs], "the weights do not fit the input");
    assert!([[1, outputs], [batch, outputs]].contains(&bias.dims()), "the bias does not fit the result");
    assert!(padding.iter().all(|&zeros| zeros < kernel), "the padding is as wide as the kernel");
    assert!(height.min(width) + padding[0] + padding[1] >= kernel, "the kernel is larger than the image");
    let conv = Geometry { batch, height, width, inputs, outputs, kernel, stride, padding };
    let shape = [batch, conv.output_size()[0], conv.output_size()[1], outputs];
    assert!(residual.as_ref().is_none_or(|residual| residual.dims() == shape), "the residual does not fit the result");

    let Some(engine) = engine else {
        let (dtype, x) = (x.dtype(), x.cast(weights.dtype()));
        let y = if (kernel, stride) == (1, 1) {
            let rows = x.reshape([batch * height * width, inputs]);
            rows.matmul(weights.reshape([inputs, outputs])).reshape(shape)
        } else {
            let options = ConvOptions::new_with_padding([stride; 2], [padding.into(); 2], [1, 1], 1);
            module::conv2d(x.permute([0, 3, 1, 2]), weights.permute([3, 2, 0, 1]), None, options).permute([0, 2, 3, 1])
        };
        return residual.into_iter().fold(y.cast(dtype) + bias.reshape([bias_rows, 1, 1, outputs]), Tensor::add);
    };
    by_kernels(engine, conv, [x, weights], (bias, bias_rows), residual, shape)
}

/// The tensors may have any rank, since kernels see flat values.
fn by_kernels<const D: usize, const BIAS: usize>(
    engine: Engine,
    conv: Geometry,
    [x, weights]: [Tensor<D>; 2],
    (bias, bias_rows): (Tensor<BIAS>, usize),
    residual: Option<Tensor<D>>,
    shape: [usize; D],
) -> Tensor<D> {
    let has_residual = residual.is_some();
    with_kernels!(engine, |kernels| {
        // Without a residual, an operand that is never read holds its place.
        let residual = residual.map_or_else(|| bias.clone().without_autodiff().into(), Into::into);
        let operands = [x.into(), weights.into(), bias.into(), residual];
        operation(kernels, operands, shape, |[x, weights, bias, residual], needed| {
            let y = kernels.conv(&conv, [&x, &weights, &bias], has_residual.then_some(&residual));
            // With frozen weights the input is not kept.
            let x = needed[1].then_some(x);
            (y, move |upstream| {
                [
                    needed[0].then(|| kernels.conv_input_gradient(&conv, &upstream, &weights)),
                    x.as_ref().map(|x| kernels.conv_weight_gradient(&conv, &upstream, x)),
                    needed[2].then(|| kernels.conv_bias_gradient(&conv, &upstream, bias_rows)),
                    Some(upstream),
                ]
            })
        })
    })
}
