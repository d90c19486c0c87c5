//! `quality`.

mod features;
mod finding;
mod job;
mod sets;

pub use finding::{Neighbour, SampleQuality};
pub use job::Quality;
