//! One data point.

use sha2::{Digest, Sha256};

/// One image or row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// The image's path within the source, or the row's number, counted from 0. Where a source has
    /// several arrays the number follows the array's name, as in `test_batch.bin:12`.
    pub name: String,
    /// Channels first. Level indices `0..L` for quantised data, the user's own units otherwise. A table's
    /// words and dates are numbers by their [`Spelling`](crate::Spelling), and its gaps are NaN.
    pub values: Vec<f64>,
    /// Its class, if labels were read and it has one.
    pub label: Option<String>,
    /// Its values in the given columns, if any were read.
    pub given: Vec<f64>,
}

impl Item {
    /// An item that comes from no file.
    pub fn new(name: String, values: Vec<f64>) -> Self {
        Self { name, values, label: None, given: Vec::new() }
    }

    /// [`Self::key`] of the values and the given values together, which tells whole rows apart.
    pub fn row_key(&self) -> u64 {
        Self::new(String::new(), [&self.values[..], &self.given].concat()).key()
    }

    /// A hash of the values alone, the same on every machine and in every version. Noise keyed by
    /// it does not depend on an item's name or position.
    pub fn key(&self) -> u64 {
        let mut hash = Sha256::new();
        for value in &self.values {
            // Adding zero turns -0.0 into 0.0.
            hash.update(if value.is_nan() { [0xff; 8] } else { (value + 0.0).to_le_bytes() });
        }
        let digest = hash.finalize();
        u64::from_le_bytes(std::array::from_fn(|i| digest[i]))
    }
}
