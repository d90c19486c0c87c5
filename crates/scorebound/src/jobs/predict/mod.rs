//! `predict`.

mod finding;
mod job;

pub use finding::{PredictedColumn, Predictions};
pub use job::Predict;
