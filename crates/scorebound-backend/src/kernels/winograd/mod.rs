//! 3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): after a transform of the
//! weights and of each 6×6 patch, a tile of 16 pixels costs 36 matrix products, not 144.
//!
//! Transformed values take up to four times the room of the plain ones. So they are made a block at a time, just before
//! they are used, and laid out in the order of that use.

mod filters;
mod forward;
mod plain;
mod planes;
mod resized;
mod tiles;
mod transform;
mod weight_gradient;

use std::ops::Range;

pub use filters::Taps;
pub use forward::forward;
pub use plain::Plain;
pub use resized::{Doubling, Halving};
pub use weight_gradient::weight_gradient;

/// The output channels of one product.
const PANEL: usize = 64;

/// Consecutive ranges of at most `size` that cover `0..len`.
fn ranges(len: usize, size: usize) -> Vec<Range<usize>> {
    (0..len).step_by(size).map(|start| start..len.min(start + size)).collect()
}
