//! What the ODE's solvers return.

use super::ends::Local;

/// One sample's way from one end of the range to the other.
#[derive(Clone, Default)]
pub struct Walk {
    /// Where it ends.
    pub u: Vec<f64>,
    pub nodes: Vec<Local>,
    pub step_error: f64,
    pub probe_error: f64,
    /// The part of `step_error` that is rounding, which no shorter step removes.
    pub floor: f64,
    pub calls: usize,
    pub is_out_of_calls: bool,
    /// The points on the way, if the solver keeps them.
    pub knots: Vec<Knot>,
}

/// A point of a path, and the model's answer there.
#[derive(Clone)]
pub struct Knot {
    pub log_snr: f64,
    pub u: Vec<f64>,
    /// ε̂.
    pub noise: Vec<f64>,
    /// `σ·div ε̂`.
    pub gain: f64,
}

impl Walk {
    /// The change of `log p(u)` on the way.
    pub fn change(&self) -> f64 {
        self.nodes[self.nodes.len() - 1].change
    }
}
