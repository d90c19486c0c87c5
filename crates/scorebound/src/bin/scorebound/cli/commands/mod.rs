//! Each command's flags, and what it does with them.

pub mod demo;
pub mod eval;
pub mod landscape;
pub mod modes;
pub mod quality;
pub mod questions;
pub mod sample;
pub mod schedule;
pub mod small;
pub mod train;
