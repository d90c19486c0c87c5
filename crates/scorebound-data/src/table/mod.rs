//! Tables, whatever their format. A reader fills a [`Sheet`] with the cells as they are written, and
//! [`parse`](parse::parse) turns the chosen columns into numbers, each with its [`Spelling`].

mod column;
mod dates;
mod doubts;
pub(crate) mod numbers;
pub(crate) mod parse;
mod sheet;
mod spelling;
mod words;
mod written;

pub(crate) use sheet::{Cells, Sheet};
pub use spelling::{Field, Layout, Spelling, UNSEEN};
