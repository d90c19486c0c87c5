//! The transforms of a convolution whose input is an image with each pixel repeated 2×2 times, and of its adjoint.
//!
//! Along an axis, four results depend on only four different pixels. Five products are then enough, in place of six.

use pulp::Simd;

use super::transform::{Method, Transform};
use crate::kernels::simd::Vector;

/// Repeats each pixel, and then convolves.
pub struct Doubling;
impl Method<4, 5, 4> for Doubling {
    type Input = SmallInput;
    type Weights = DoublingWeights;
    type Output = LargeOutput;
}

/// Convolves, and then sums each 2×2 pixels.
pub struct Halving;
impl Method<6, 5, 2> for Halving {
    type Input = LargeInput;
    type Weights = HalvingWeights;
    type Output = SmallOutput;
}

pub struct SmallInput;
impl Transform<4, 5> for SmallInput {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 4]) -> [Vector<S>; 5] {
        [x[0] - x[2], x[1] + x[2], x[2] - x[1], x[2] - x[1], x[3] - x[1]]
    }
}

pub struct DoublingWeights;
impl Transform<3, 5> for DoublingWeights {
    #[inline(always)]
    fn line<S: Simd>(w: [Vector<S>; 3]) -> [Vector<S>; 5] {
        let half = (w[0] + w[1] + w[2]) * 0.5;
        [w[0], half, w[0] - half, w[2] - half, w[2]]
    }
}

/// The transpose.
impl Transform<5, 3> for DoublingWeights {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 5]) -> [Vector<S>; 3] {
        let half = (x[1] - x[2] - x[3]) * 0.5;
        [x[0] + x[2] + half, half, x[3] + x[4] + half]
    }
}

pub struct LargeOutput;
impl Transform<5, 4> for LargeOutput {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 5]) -> [Vector<S>; 4] {
        [x[0] + x[1] + x[2], x[1] + x[3], x[1] - x[2], x[1] - x[3] + x[4]]
    }
}

/// The transpose.
impl Transform<4, 5> for LargeOutput {
    #[inline(always)]
    fn line<S: Simd>(y: [Vector<S>; 4]) -> [Vector<S>; 5] {
        [y[0], (y[0] + y[1]) + (y[2] + y[3]), y[0] - y[2], y[1] - y[3], y[3]]
    }
}

/// The sums of neighbouring pixels meet the taps at a stride of 2, where the two outer taps share one product.
pub struct LargeInput;
impl Transform<6, 5> for LargeInput {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 6]) -> [Vector<S>; 5] {
        let middle = x[2] + x[3];
        [x[0] + x[1] - middle, x[1] + x[2], middle, x[3] + x[4], x[4] + x[5] - middle]
    }
}

pub struct HalvingWeights;
impl Transform<3, 5> for HalvingWeights {
    #[inline(always)]
    fn line<S: Simd>(w: [Vector<S>; 3]) -> [Vector<S>; 5] {
        [w[0], w[1], w[0] + w[2], w[1], w[2]]
    }
}

pub struct SmallOutput;
impl Transform<5, 2> for SmallOutput {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 5]) -> [Vector<S>; 2] {
        [x[0] + x[1] + x[2], x[2] + x[3] + x[4]]
    }
}
