//! Every estimator against a known answer.

mod bounds;
mod convergence;
mod devices;
mod elbo;
mod likelihood;
mod models;
mod modes;
mod regions;
mod schedules;
