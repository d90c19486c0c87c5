//! Where a sampler's error comes from, and which schedule makes it least (Strasman et al.).
//!
//! Theorem 2.1 bounds `KL(data ‖ exponential integrator)` by three terms: mixing, approximation and
//! discretisation. The sum that its proof starts from, the path bound, is far tighter:
//!
//! ```text
//! KL(p_T ‖ π∞) + ½ Σ_k ∫ β·E‖s̃(τ_t, X_t) − s̃_θ(τ_k, X_k)‖² dt
//! ```
//!
//! With `κ = 1/σ²` and `s` the score in `u`, the modified score is `s̃ = α·M` for
//! `M = (1 + κv)·s + κu`. `M` is a martingale along the reverse process, which gives the closed forms.

mod bound;
mod chain;
mod free_grid;
mod gaussian;
mod monte_carlo;
mod steps;
mod terms;
mod tune;

pub use bound::{ScheduleBound, Target};
pub use tune::{Candidate, Comparison, Tuning};
