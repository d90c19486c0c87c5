//! The built-in `digits`: the test set of "Optical Recognition of Handwritten Digits" by
//! E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), in scikit-learn's
//! order.

use super::array::Array;
use super::{Raw, Reader, idx};
use crate::error::Result;
use crate::tags::Tags;

const IMAGES: &[u8] = include_bytes!("digits-idx3-ubyte.gz");
/// One figure for each image.
const LABELS: &str = include_str!("digits-labels.txt");

/// One split of the digits. Every sixth image, from the first, is held out.
pub(crate) struct Digits {
    images: Array,
    rows: Vec<usize>,
}

pub(crate) fn read(held_out: bool) -> Result<Digits> {
    let images = idx::parse("digits".into(), IMAGES, None)?;
    let rows = (0..images.len()).filter(|row| (row % 6 == 0) == held_out).collect();
    Ok(Digits { images, rows })
}

impl Reader for Digits {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn levels(&self) -> Option<u32> {
        Some(17)
    }

    fn place(&self, row: usize) -> String {
        self.images.place(self.rows[row])
    }

    fn shape(&self, row: usize) -> Result<Vec<usize>> {
        self.images.shape(self.rows[row])
    }

    fn read(&self, row: usize) -> Result<Raw> {
        self.images.read(self.rows[row])
    }

    fn tags(&self) -> Tags {
        Tags::of_labels(self.rows.iter().map(|&row| Some(LABELS[row..=row].into())).collect())
    }

    fn name(&self, row: usize) -> Result<Option<String>> {
        Ok(Some(self.rows[row].to_string()))
    }
}
