//! `outliers`.

mod finding;
mod job;
mod table;

pub use job::Outliers;
