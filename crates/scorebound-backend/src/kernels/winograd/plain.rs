//! The transforms of F(4, 3), `y = Aᵀ[(G·w) ⊙ (Bᵀ·x)]`, and the transposes of `Aᵀ` and `G`.
//!
//! They interpolate at 0, ±√½, ±√2 and ∞. These points keep every coefficient near 1, and so
//! round less than the usual 0, ±1, ±2.

use std::f32::consts::{FRAC_1_SQRT_2 as NEAR, SQRT_2 as FAR};

use pulp::Simd;

use super::transform::{Method, Transform};
use crate::kernels::simd::Vector;

/// The reciprocal of `Π(p − q)` over the other points `q`, for `p = ±NEAR` and `p = ±FAR`.
const NEAR_NORM: f32 = -2.0 / 3.0;
const FAR_NORM: f32 = 1.0 / 6.0;

/// A convolution that keeps the image's size.
pub struct Plain;
impl Method<6, 6, 4> for Plain {
    type Input = Input;
    type Weights = Weights;
    type Output = Output;
}

/// `Bᵀ`.
pub struct Input;
impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 6]) -> [Vector<S>; 6] {
        let (near_even, near_odd) = (x[2].scale_add(-2.0, x[4]), x[1].scale_add(-2.0, x[3]));
        let (far_even, far_odd) = (x[2].scale_add(-0.5, x[4]), x[1].scale_add(-0.5, x[3]));
        [
            x[2].scale_add(-2.5, x[0] + x[4]),
            near_odd.scale_add(NEAR, near_even),
            near_odd.scale_add(-NEAR, near_even),
            far_odd.scale_add(FAR, far_even),
            far_odd.scale_add(-FAR, far_even),
            x[3].scale_add(-2.5, x[1] + x[5]),
        ]
    }
}

/// `G`.
pub struct Weights;
impl Transform<3, 6> for Weights {
    #[inline(always)]
    fn line<S: Simd>(w: [Vector<S>; 3]) -> [Vector<S>; 6] {
        let near = w[2].scale_add(0.5, w[0]) * NEAR_NORM;
        let far = w[2].scale_add(2.0, w[0]) * FAR_NORM;
        [
            w[0],
            w[1].scale_add(NEAR * NEAR_NORM, near),
            w[1].scale_add(-NEAR * NEAR_NORM, near),
            w[1].scale_add(FAR * FAR_NORM, far),
            w[1].scale_add(-FAR * FAR_NORM, far),
            w[2],
        ]
    }
}

/// `Gᵀ`.
impl Transform<6, 3> for Weights {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 6]) -> [Vector<S>; 3] {
        let (near, far) = ((x[1] + x[2]) * NEAR_NORM, (x[3] + x[4]) * FAR_NORM);
        [
            x[0] + near + far,
            (x[1] - x[2]).scale_add(NEAR * NEAR_NORM, (x[3] - x[4]) * (FAR * FAR_NORM)),
            near.scale_add(0.5, far.scale_add(2.0, x[5])),
        ]
    }
}

/// `Aᵀ`.
pub struct Output;
impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>(x: [Vector<S>; 6]) -> [Vector<S>; 4] {
        let (near_even, near_odd) = (x[1] + x[2], (x[1] - x[2]) * NEAR);
        let (far_even, far_odd) = (x[3] + x[4], (x[3] - x[4]) * FAR);
        [
            x[0] + near_even + far_even,
            near_odd + far_odd,
            near_even.scale_add(0.5, far_even + far_even),
            near_odd.scale_add(0.5, far_odd.scale_add(2.0, x[5])),
        ]
    }
}

/// `A`.
impl Transform<4, 6> for Output {
    #[inline(always)]
    fn line<S: Simd>(y: [Vector<S>; 4]) -> [Vector<S>; 6] {
        let (near_even, near_odd) = (y[2].scale_add(0.5, y[0]), y[3].scale_add(0.5, y[1]));
        let (far_even, far_odd) = (y[2].scale_add(2.0, y[0]), y[3].scale_add(2.0, y[1]));
        [
            y[0],
            near_odd.scale_add(NEAR, near_even),
            near_odd.scale_add(-NEAR, near_even),
            far_odd.scale_add(FAR, far_even),
            far_odd.scale_add(-FAR, far_even),
            y[3],
        ]
    }
}
