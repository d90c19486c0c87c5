//! Gaussian mixtures: models, and data, whose density is known at every λ.

mod components;
mod density;
mod file;
mod model;
mod range;

pub use components::Mixture;
pub use density::Derivatives;
pub use file::MixtureError;
