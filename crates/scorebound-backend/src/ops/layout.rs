//! Upsampling and concatenation.

use burn::tensor::Tensor;

use super::bridge::{Values, operation, tuned};
use crate::kernels::layout;
use crate::kernels::simd::InstructionSet;

/// Doubles the height and width of `[batch, height, width, channels]` by repeating each pixel.
pub fn upsample(x: Tensor<4>) -> Tensor<4> {
    upsample_on(tuned(&x), x)
}

/// Joins two `[batch, height, width, _]` tensors along their channels.
pub fn concat_channels(first: Tensor<4>, second: Tensor<4>) -> Tensor<4> {
    concat_channels_on(tuned(&first), first, second)
}

pub(super) fn upsample_on(set: Option<InstructionSet>, x: Tensor<4>) -> Tensor<4> {
    let [batch, height, width, channels] = x.dims();
    let shape = [batch, 2 * height, 2 * width, channels];
    let Some(set) = set else {
        let lines = batch * height;
        return x.reshape([lines, 1, width, 1, channels]).expand([lines, 2, width, 2, channels]).reshape(shape);
    };
    operation([x.into()], shape, |[x], _| {
        let backward = move |upstream: Values| [Some(layout::sum_pool(set, &upstream, width, channels).into())];
        (layout::upsample(&x, width, channels), backward)
    })
}

pub(super) fn concat_channels_on(set: Option<InstructionSet>, first: Tensor<4>, second: Tensor<4>) -> Tensor<4> {
    let [batch, height, width, split] = first.dims();
    assert_eq!(second.dims()[..3], [batch, height, width], "the images differ in size");
    if set.is_none() {
        return Tensor::cat(vec![first, second], 3);
    }
    let (pixels, channels) = (batch * height * width, split + second.dims()[3]);
    operation([first.into(), second.into()], [batch, height, width, channels], |[first, second], _| {
        (layout::join_columns(&first, &second, pixels), move |upstream: Values| {
            [0..split, split..channels].map(|part| Some(layout::take_columns(&upstream, pixels, part).into()))
        })
    })
}
