//! Kernels that treat each value alone: SiLU, dropout and the optimizer's update.

use cubecl::prelude::*;

use super::buffer::{Buffer, units, vector_size};
use crate::kernels::elementwise::{HASH_ROUNDS, UpdateFactors};

#[cube]
pub fn sigmoid<N: Size>(x: Vector<f32, N>) -> Vector<f32, N> {
    Vector::new(1.0f32) / (Vector::new(1.0f32) + (-x).exp())
}

#[cube]
pub fn silu_slope<N: Size>(x: Vector<f32, N>) -> Vector<f32, N> {
    let gate = sigmoid::<N>(x);
    gate + x * gate * (Vector::new(1.0f32) - gate)
}

pub fn silu(x: &Buffer) -> Buffer {
    let (y, size) = (x.beside(x.len()), vector_size([x.len()]));
    silu_kernel::launch(x.client(), x.cubes_for(x.len() / size), units(), size, x.arg(), y.arg());
    y
}

#[cube(launch)]
fn silu_kernel<N: Size>(x: &[Vector<f32, N>], y: &mut [Vector<f32, N>]) {
    if ABSOLUTE_POS < x.len() {
        y[ABSOLUTE_POS] = x[ABSOLUTE_POS] * sigmoid::<N>(x[ABSOLUTE_POS]);
    }
}

pub fn silu_gradient(upstream: &Buffer, x: &Buffer) -> Buffer {
    let (gradient, size) = (x.beside(x.len()), vector_size([x.len()]));
    let cubes = x.cubes_for(x.len() / size);
    silu_gradient_kernel::launch(x.client(), cubes, units(), size, upstream.arg(), x.arg(), gradient.arg());
    gradient
}

#[cube(launch)]
fn silu_gradient_kernel<N: Size>(upstream: &[Vector<f32, N>], x: &[Vector<f32, N>], gradient: &mut [Vector<f32, N>]) {
    if ABSOLUTE_POS < x.len() {
        gradient[ABSOLUTE_POS] = upstream[ABSOLUTE_POS] * silu_slope::<N>(x[ABSOLUTE_POS]);
    }
}

/// The same mask as the CPU's.
pub fn dropout(x: &Buffer, keys: &Buffer, threshold: u32, scale: f32) -> Buffer {
    let (y, size) = (x.beside(x.len()), vector_size([x.len() / keys.len()]));
    let cubes = x.cubes_for(x.len() / size);
    dropout_kernel::launch(x.client(), cubes, units(), size, x.arg(), keys.arg(), y.arg(), threshold, scale);
    y
}

#[cube(launch)]
#[allow(clippy::needless_range_loop, reason = "a kernel cannot iterate over a constant")]
fn dropout_kernel<N: Size>(x: &[Vector<f32, N>], keys: &[u32], y: &mut [Vector<f32, N>], threshold: u32, scale: f32) {
    if ABSOLUTE_POS < x.len() {
        let len = x.len() / keys.len();
        let (key, first) = (keys[ABSOLUTE_POS / len], ABSOLUTE_POS % len * N::value());
        let mut mask = Vector::<f32, N>::new(0.0f32);
        #[unroll]
        for lane in 0..N::value() {
            let mut hash = (first + lane) as u32 ^ key;
            #[unroll]
            for round in 0..comptime![HASH_ROUNDS.len()] {
                hash = (hash ^ (hash >> comptime![HASH_ROUNDS[round].0])) * comptime![HASH_ROUNDS[round].1];
            }
            mask.insert(lane, select(hash < threshold, 0.0f32, scale));
        }
        y[ABSOLUTE_POS] = x[ABSOLUTE_POS] * mask;
    }
}

#[derive(CubeLaunch, CubeType)]
struct Factors {
    gradient: f32,
    first_rate: f32,
    second_rate: f32,
    step: f32,
    second_correction: f32,
    epsilon: f32,
    retained: f32,
    average_rate: f32,
}

/// Updates the weights, their two moments and their moving average in one pass, and in place
/// where nothing else holds them.
pub fn update(by: UpdateFactors, gradient: &Buffer, state: [Buffer; 4]) -> [Buffer; 4] {
    let (client, size) = (gradient.client(), vector_size([gradient.len()]));
    let cubes = || gradient.cubes_for(gradient.len() / size);
    let state = state.map(|values| {
        if !values.is_shared() {
            return values;
        }
        let copy = values.beside(values.len());
        copy_kernel::launch(client, cubes(), units(), size, values.arg(), copy.arg());
        copy
    });
    let UpdateFactors { moment_rates: [first, second], step, second_correction, epsilon, retained, .. } = by;
    let by =
        FactorsLaunch::new(by.gradient, first, second, step, second_correction, epsilon, retained, by.average_rate);
    let [weights, first, second, average] = state.each_ref().map(Buffer::arg);
    update_kernel::launch(client, cubes(), units(), size, gradient.arg(), weights, first, second, average, by);
    state
}

#[cube(launch)]
fn copy_kernel<N: Size>(from: &[Vector<f32, N>], to: &mut [Vector<f32, N>]) {
    if ABSOLUTE_POS < from.len() {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

#[cube]
fn toward<N: Size>(old: Vector<f32, N>, new: Vector<f32, N>, rate: f32) -> Vector<f32, N> {
    old + (new - old) * Vector::new(rate)
}

#[cube(launch)]
fn update_kernel<N: Size>(
    gradient: &[Vector<f32, N>],
    weights: &mut [Vector<f32, N>],
    first: &mut [Vector<f32, N>],
    second: &mut [Vector<f32, N>],
    average: &mut [Vector<f32, N>],
    by: Factors,
) {
    let at = ABSOLUTE_POS;
    if at < gradient.len() {
        let clipped = gradient[at] * Vector::new(by.gradient);
        let mean = toward::<N>(first[at], clipped, by.first_rate);
        let square = toward::<N>(second[at], clipped * clipped, by.second_rate);
        let direction = mean / ((square * Vector::new(by.second_correction)).sqrt() + Vector::new(by.epsilon));
        let weight = weights[at] * Vector::new(by.retained) - direction * Vector::new(by.step);
        let averaged = toward::<N>(average[at], weight, by.average_rate);
        first[at] = mean;
        second[at] = square;
        weights[at] = weight;
        average[at] = averaged;
    }
}
