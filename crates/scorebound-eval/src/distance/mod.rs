//! How far one model is from another: `KL(A ‖ B)` between their SDE samplers, and between their ODE samplers.

mod bridge;
mod rows;
mod summary;
mod tables;

pub use bridge::Bridge;
pub use rows::{DistanceRow, ModelPair, Samplers};
pub use summary::{Band, Distance, DistanceGroup};
