//! One file for each job, and what several of them share.

pub mod bounds;
pub mod classify;
pub mod compare;
pub mod demo;
pub mod files;
pub mod landscape;
pub mod likelihood;
pub mod measure;
pub mod modes;
pub mod outliers;
mod points;
pub mod quality;
mod rows;
pub mod sample;
pub mod schedule;
mod selection;
pub mod train;
