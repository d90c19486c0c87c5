//! Lower bounds on the SDE's log-density. Each is a closed-form term less an integral over λ.

mod discrete;
mod pointwise;
mod smoothed;
mod strata;

pub use discrete::discrete;
pub use pointwise::{lagged, pointwise};
pub use smoothed::smoothed;
