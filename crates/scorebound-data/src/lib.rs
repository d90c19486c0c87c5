//! Data for diffusion models: where it comes from, and how it becomes the model's `x`.
//!
//! - [`Data`] is one [`Split`] of a source, with one shape for all its items. The source is the
//!   built-in `digits`, a folder or file of images, IDX, CIFAR-10 batches, `.npy`, `.npz`,
//!   Parquet, CSV or a spreadsheet; or an array or one of burn's data sets in memory.
//! - An [`Item`] holds values in the user's units: level indices for quantised data, and the
//!   numbers in the file otherwise. The same pixels give the same values however they were saved.
//! - A [`Transform`] maps those values to `x`. Training fits it and stores it with the model, and
//!   evaluation passes its data through [`Transform::admit`], because a likelihood means nothing
//!   if the data is on another scale than the model's.
//!
//! - A [`Schema`] is the transform of a table. It knows each column's kind: a number, a count, a
//!   category, a date, a constant, or derived from others.
//!
//! What cannot be read in exactly one way is a [`DataError`] that names the place and the fix.
//!
//! ```
//! use scorebound_data::{Data, Dataset, OpenOptions, Split, Transform};
//!
//! let train = Data::open("digits", Split::Train, &OpenOptions::default())?;
//! assert_eq!((train.len(), train.shape()), (1497, &[1, 8, 8][..]));
//! let transform = Transform::fit(&train)?;
//!
//! let mut options = OpenOptions::default();
//! options.shape = Some(train.shape().to_vec());
//! let test = transform.admit(Data::open("digits", Split::Test, &options)?)?;
//! for batch in test.batches(64) {
//!     for item in batch? {
//!         let x = transform.apply(&item.values);
//!         assert!(x.iter().all(|x| (-1.0..=1.0).contains(x)));
//!     }
//! }
//! # Ok::<(), scorebound_data::DataError>(())
//! ```

mod account;
mod columns;
mod conform;
mod data;
mod depth;
mod error;
mod item;
mod labels;
mod levels;
mod limits;
mod listing;
mod memory;
mod names;
mod options;
mod readers;
mod remarks;
mod roles;
pub mod schema;
mod source;
mod split;
mod table;
mod tags;
mod transform;

pub use burn_dataset::Dataset;
pub use data::Data;
pub use error::DataError;
pub use item::Item;
pub use limits::{MAX_ARRAY_BYTES, MAX_IMAGE_PIXELS, MAX_ITEM_VALUES};
pub use memory::Element;
pub use options::{Columns, Labels, OpenOptions, Reading};
pub use readers::frame::{Cells, Frame};
pub use remarks::counted;
pub use schema::Schema;
pub use split::{HoldOut, Split};
pub use table::{Field, Layout, Spelling, UNSEEN};
pub use transform::Transform;
