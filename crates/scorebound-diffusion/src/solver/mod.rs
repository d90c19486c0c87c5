//! Solvers that move a batch of samples along λ and track their log-density.
//!
//! The state stays on the model's device. Each step leaves its change of the log-density there
//! too, and the changes are read once and summed in `f64`: totals reach 10⁴ nats, and the bounds
//! are differences of about ten.

mod chain;
mod diagonal;
mod divergence;
mod draws;
mod dynamics;
mod euler;
mod forward;
mod likelihood;
mod martingale;
mod ode;
mod particles;
mod paths;
mod probes;
mod samples;
mod scatter;
mod second_order;
mod trajectory;

pub use diagonal::Diagonal;
pub use dynamics::{Dynamics, Scheme};
pub use ode::{Beyond, End, OdeDensity, OdeSolver};
pub use particles::Filtered;
pub use paths::Traced;
pub use samples::Solver;
pub use scatter::noise_of_sum;
pub use trajectory::Trajectory;

/// From this dimension on, the noise of the steps and the probes is large beside a density's own spread, and a path has
/// enough values to learn from: estimators then spend some arithmetic on lowering it.
const LARGE: usize = 256;
