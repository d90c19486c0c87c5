//! The operations that scorebound's networks are made of. Images are channels-last:
//! `[batch, height, width, channels]`.
//!
//! Each public function checks its shapes and then calls a twin that takes an engine, or `None`
//! for burn's stock operations.

mod attention;
pub(crate) mod bridge;
mod conv;
mod elementwise;
pub(crate) mod engine;
mod frozen;
mod group_norm;
mod jacobian;
mod layout;
mod products;
mod reduce;
mod rows;
#[cfg(test)]
mod tests;
mod update;
mod upsampling;

pub use attention::attention;
pub use conv::{Window, conv2d, linear};
pub use elementwise::{dropout, silu};
pub use frozen::Frozen;
pub use group_norm::{Activation, group_norm};
pub use jacobian::jacobian_diagonal;
pub use layout::{concat_channels, upsample};
pub use products::Products;
pub use reduce::sum_onto;
pub use rows::{dot, pack, squares, upload};
pub use update::{AdamW, Slot};
