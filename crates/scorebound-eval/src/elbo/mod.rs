//! Lower bounds on the SDE's log-density. Each is a closed-form term less an integral over λ.

mod discrete;
mod pointwise;
mod smoothed;
mod strata;

use scorebound_diffusion::solver::Solver;

use crate::uncertainty::Uncertain;

pub use discrete::discrete;
pub use pointwise::{lagged, pointwise};
pub use smoothed::smoothed;

/// One point's ELBO, in nats.
#[derive(Clone, Copy)]
pub struct Elbo {
    pub bound: Uncertain,
    /// About how far the density would still move past `λ_max`, if the estimator sees that.
    pub blur: f64,
}

impl Elbo {
    /// `closed_form − integral`.
    fn new(solver: &Solver, closed_form: f64, integral: Uncertain) -> Self {
        let value = closed_form - integral.value;
        Self { bound: Uncertain { value, noise: integral.noise, systematic: solver.rounding_error(value) }, blur: 0.0 }
    }
}
