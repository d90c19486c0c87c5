//! The real binary, as users and their scripts run it.

mod commands;
mod conditions;
mod data;
mod defaults;
mod hub;
mod long_evaluations;
mod long_samples;
mod long_training;
mod manual;
mod precision;
mod quality;
mod questions;
mod released;
mod sandbox;
mod stored;
mod tables;
mod wrong_calls;
