//! How odd items are, beside a reference of ordinary ones.
//!
//! Likelihood alone fails on images, since simple ones score high (Nalisnick et al., 2019). How the model treats an
//! item at each λ says much more than the sum over them.

mod profile;
mod reference;
mod summary;

pub use profile::{Oddness, Profile};
pub use reference::Reference;
pub use summary::{OddCell, OddRow, Outliers};
