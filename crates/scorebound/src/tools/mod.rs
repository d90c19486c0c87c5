//! The commands that work on other jobs and their results, and so come after the list of jobs.

mod any_result;
mod demo;
mod merge;
mod report;
mod titles;

pub use demo::{Demo, Demonstration};
pub use merge::Merge;
pub use report::Report;
