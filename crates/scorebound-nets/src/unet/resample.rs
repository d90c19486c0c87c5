//! Halving and doubling images without parameters.

use burn::tensor::Tensor;
use scorebound_backend::ops;

/// A change of resolution. The smooth ones filter with `[1, 3, 3, 1]/8` along each axis, with
/// zeros outside the image.
#[derive(Clone, Copy, Debug)]
pub enum Resample {
    Average,
    Repeat,
    SmoothDown,
    SmoothUp,
}

impl Resample {
    /// # Shapes
    ///
    /// - x: `[batch, height, width, channels]`
    pub fn apply(self, x: Tensor<4>) -> Tensor<4> {
        match self {
            Self::Repeat => ops::upsample(x),
            Self::Average => on_both_axes(x, |x| {
                let [even, odd] = deinterleave(x);
                (even + odd) * 0.5
            }),
            Self::SmoothDown => on_both_axes(x, |x| {
                let [even, odd] = deinterleave(x);
                ((even.clone() + odd.clone()) * 3.0 + before(odd) + after(even)) * 0.125
            }),
            Self::SmoothUp => on_both_axes(x, |x| {
                let [outer, len, inner] = x.dims();
                let halves = [before(x.clone()), after(x.clone())].map(|neighbour| x.clone() * 0.75 + neighbour * 0.25);
                Tensor::cat(halves.into(), 2).reshape([outer, 2 * len, inner])
            }),
        }
    }
}

/// Applies a filter along the middle axis of `[outer, len, inner]` to the height, then the width.
fn on_both_axes(x: Tensor<4>, filter: impl Fn(Tensor<3>) -> Tensor<3>) -> Tensor<4> {
    let [batch, height, width, channels] = x.dims();
    let x = filter(x.reshape([batch, height, width * channels]));
    let height = x.dims()[1];
    let x = filter(x.reshape([batch * height, width, channels]));
    let width = x.dims()[1];
    x.reshape([batch, height, width, channels])
}

fn deinterleave(x: Tensor<3>) -> [Tensor<3>; 2] {
    let [outer, len, inner] = x.dims();
    let pairs = x.reshape([outer, len / 2, 2 * inner]);
    [0, inner].map(|start| pairs.clone().narrow(2, start, inner))
}

/// Each position's predecessor.
fn before(x: Tensor<3>) -> Tensor<3> {
    let len = x.dims()[1];
    Tensor::cat(vec![x.clone().narrow(1, 0, 1).zeros_like(), x], 1).narrow(1, 0, len)
}

/// Each position's successor.
fn after(x: Tensor<3>) -> Tensor<3> {
    let len = x.dims()[1];
    Tensor::cat(vec![x.clone(), x.narrow(1, 0, 1).zeros_like()], 1).narrow(1, 1, len)
}
