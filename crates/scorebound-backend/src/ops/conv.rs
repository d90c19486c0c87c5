//! Convolution, and the linear layer that is its 1×1 case.

use burn::tensor::{Tensor, module, ops::ConvOptions};

use super::bridge::{Operand, Values, operation, tuned};
use crate::kernels::conv::{Addends, Geometry};
use crate::kernels::simd::InstructionSet;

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
    conv2d_on(tuned(&x).and(tuned(&weights)), x, weights, bias, residual, window)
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
    let shape = [x.dims()[0], weights.dims()[1]];
    let residual = residual.map(Tensor::unsqueeze);
    conv2d(x.unsqueeze(), weights.unsqueeze(), bias.unsqueeze(), residual, Window::new(1, [0, 0])).reshape(shape)
}

pub(super) fn conv2d_on(
    set: Option<InstructionSet>,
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

    let Some(set) = set else {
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
    let has_residual = residual.is_some();
    let operands = [x.into(), weights.into(), bias.into(), residual.map_or_else(Operand::absent, Operand::from)];
    operation(operands, shape, |[x, weights, bias, residual], needed| {
        let addends = Addends { bias: Some(&bias), residual: has_residual.then_some(&residual) };
        let y = conv.forward(set, &x, &weights, addends);
        // With frozen weights the input is not kept.
        let x = needed[1].then_some(x);
        (y, move |upstream: Values| {
            [
                needed[0].then(|| conv.input_gradient(set, &upstream, &weights).into()),
                x.as_ref().map(|x| conv.weight_gradient(set, &upstream, x).into()),
                needed[2].then(|| conv.bias_gradient(set, &upstream, bias_rows).into()),
                Some(upstream),
            ]
        })
    })
}
