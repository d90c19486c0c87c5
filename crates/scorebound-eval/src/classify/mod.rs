//! Bayes' rule on ELBOs: `p(c | x) ∝ p(c)·exp(−(1/T) ∫ w(λ)·E ½‖ε̂_c − ε‖² dλ)`.
//!
//! With `w = 1` and `T = 1` the exponent is the class's ELBO, up to terms that all classes share. A network
//! classifies better if `w = sigmoid(cutoff − λ)` neglects the finest noise (Clark and Jaini, 2023; Li et al., 2023).
//! All classes have the same λ and noise, which so cancels in their differences.

mod calibration;
mod race;
mod summary;

pub use race::Classifier;
pub use summary::{ClassRow, ClassSummary, Classification};
