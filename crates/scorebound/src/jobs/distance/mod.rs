//! `distance`.

mod finding;
mod job;

pub use finding::ModelDistance;
pub use job::Distance;
