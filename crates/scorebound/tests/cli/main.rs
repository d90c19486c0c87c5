//! The real binary, as users and their scripts run it.

mod commands;
mod conditions;
mod data;
mod defaults;
mod distance;
mod generated;
mod hub;
mod long_evaluations;
mod long_samples;
mod long_training;
mod manual;
mod mixed_tables;
mod ownership;
mod precision;
mod quality;
mod questions;
#[cfg(feature = "mpi")]
mod ranks;
mod sandbox;
mod stored;
mod tables;
mod terminal;
mod wrong_calls;
