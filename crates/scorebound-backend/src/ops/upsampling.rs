//! Upsampling and the convolution after it, as one operation.

use burn::tensor::Tensor;

use super::bridge::{Floats, operation};
use super::engine::Engine;
use super::{Products, Window, conv, layout};
use crate::kernels::conv::Upsampling;
use crate::kernels::geometry::Geometry;

impl Products {
    /// The 3×3 [`conv2d`](super::conv2d) of [`upsample`](super::upsample)`(x)`, with a padding of 1. The CPU skips the
    /// products that the repeated pixels have in common.
    pub fn upsampling_conv2d(self, x: Tensor<4>, weights: Tensor<4>, bias: Tensor<1>) -> Tensor<4> {
        match self {
            Self::F32 => upsampling_conv2d_on(Engine::of(&x).and(Engine::of(&weights)), x, weights, bias),
            _ => self.conv2d(layout::upsample(x), weights, bias.unsqueeze(), None, Window::new(1, [1, 1])),
        }
    }
}

pub(super) fn upsampling_conv2d_on(
    engine: Option<Engine>,
    x: Tensor<4>,
    weights: Tensor<4>,
    bias: Tensor<1>,
) -> Tensor<4> {
    let ([batch, height, width, inputs], [outputs]) = (x.dims(), bias.dims());
    assert_eq!(weights.dims(), [3, 3, inputs, outputs], "the weights do not fit the input and the bias");
    let Some(Engine::Cpu(set)) = engine else {
        let large = layout::upsample_on(engine, x);
        return conv::conv2d_on(engine, large, weights, bias.unsqueeze(), None, Window::new(1, [1, 1]));
    };
    let (height, width) = (2 * height, 2 * width);
    let conv = Upsampling(Geometry { batch, height, width, inputs, outputs, kernel: 3, stride: 1, padding: [1, 1] });
    let operands = [x.into(), weights.into(), bias.into()];
    operation(set, operands, [batch, height, width, outputs], |[x, weights, bias], needed| {
        let y = conv.forward(set, &x, &weights, &bias).into();
        // With frozen weights the input is not kept.
        let x = needed[1].then_some(x);
        (y, move |upstream: Floats| {
            [
                needed[0].then(|| conv.input_gradient(set, &upstream, &weights).into()),
                x.as_ref().map(|x| conv.weight_gradient(set, &upstream, x).into()),
                needed[2].then(|| conv.0.bias_gradient(set, &upstream, 1).into()),
            ]
        })
    })
}
