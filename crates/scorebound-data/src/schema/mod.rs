//! A table's schema: the kind of each column, and how its cells become what a model sees.
//!
//! A *row* here is one number for each column of the schema: first the modelled columns, then the given ones, then the
//! label. A gap is NaN. The model's x has one value for each modelled number, count and date.

mod category;
mod coding;
mod constant;
mod curve;
mod derived;
mod fit;
mod grid;
pub mod normal;
mod ordered;
mod pixels;
mod whole;

pub use category::Category;
pub use coding::{Code, Coding, Span};
pub use constant::Constant;
pub use derived::Derived;
pub use ordered::Ordered;
pub(crate) use pixels::Pixels;
pub use whole::{Column, Kind, Schema};
