//! The jobs, as a Rust program runs them.

mod confidence;
mod distance;
mod inference;
mod jobs;
mod own_network;
mod steps;
