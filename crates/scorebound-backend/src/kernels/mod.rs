//! The CPU kernels, on plain `f32` slices with images as `[batch, height, width, channels]`.
//!
//! The order of every sum follows from the sizes alone, so no result depends on the number of threads.

mod ahead;
pub mod attention;
pub mod conv;
mod direct;
pub mod elementwise;
mod gemm;
pub mod geometry;
pub mod group_norm;
pub mod jacobian;
pub mod kept;
mod layer_norm;
pub mod layout;
mod memory;
mod panels;
pub mod recycling;
pub mod simd;
pub mod threads;
mod transpose;
mod winograd;
