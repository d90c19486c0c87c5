//! Every estimator against a known answer.

mod accuracy;
mod adapters;
mod bounds;
mod conditions;
mod contract;
mod convergence;
mod critic;
mod devices;
mod likelihood;
mod models;
mod modes;
mod noise;
mod paths;
mod quality;
mod questions;
mod regions;
mod schedules;
