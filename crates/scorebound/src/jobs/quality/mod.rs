//! `quality`.

mod features;
mod job;
mod sets;

pub use job::Quality;
