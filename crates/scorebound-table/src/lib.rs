//! The model of a table: any columns given any others.
//!
//! A [`Schema`](scorebound_data::Schema) turns each number into a value of x that is about N(0, 1), and each category
//! into a level. A row's probability is that of its categories, one after the other, times the density of its numbers
//! given them. Two kinds of model answer each question, and validation rows choose their weights:
//!
//! - Mixtures of Gaussians, which have every conditional in closed form and need few rows.
//! - Networks, which do better with many rows. One gives a single cell from any others. The other is the diffusion
//!   network of the numbers, and [`Blended`] is its ε̂ averaged with the mixtures' exact one.
//!
//! [`TableModel`] holds all of that except the diffusion network.

mod answer;
mod blend;
mod blended;
mod cell_network;
mod coded;
mod denoiser;
mod em;
mod examples;
mod fit;
mod lanes;
mod mixture;
mod model;
mod outliers;
mod predict;
mod search;
mod sums;
mod yardstick;

pub use blended::Blended;
pub use coded::Rows;
pub use examples::Examples;
pub use fit::{Effort, Fitted};
pub use model::{Point, TableModel, row_of};
pub use outliers::{Judge, Verdict};
pub use predict::Prediction;
pub use yardstick::{Views, Yardstick};

/// The most numbers, counts and dates for which a table has mixtures and a network of single cells.
pub const MOST_NUMBERS: usize = 256;
