//! Models that wrap models.

mod guided;
mod narrowed;
mod prediction;

pub use guided::Guided;
pub use narrowed::Narrowed;
pub use prediction::{Converted, Prediction};
