//! CIFAR-10's binary batches.

use std::path::Path;

use super::array::{Array, Element};
use super::axes::{Axis, Layout};
use super::read_file;
use crate::error::{DataError, Result};
use crate::tags::Tags;

/// A label byte, then three planes of 32 × 32.
pub(super) const RECORD: usize = 1 + 3 * 32 * 32;

pub(crate) fn read(path: &Path) -> Result<Array> {
    let place = path.display().to_string();
    let bytes = read_file(path)?;
    if bytes.is_empty() || bytes.len() % RECORD != 0 {
        return Err(DataError::invalid(
            place,
            format!(
                "its {} bytes are not whole CIFAR-10 records of {RECORD}; it is cut short or in \
             another format, so get the binary version of CIFAR-10 again",
                bytes.len()
            ),
        ));
    }
    if let Some(row) = bytes.iter().step_by(RECORD).position(|&label| label > 9) {
        return Err(DataError::corrupt(format!("{place}, row {row}"), "its label is not one of CIFAR-10's"));
    }
    let rows = Axis { len: bytes.len() / RECORD, stride: RECORD };
    let item = [(3, 32 * 32), (32, 32), (32, 1)].map(|(len, stride)| Axis { len, stride });
    let tags = Tags::of_labels(bytes.iter().step_by(RECORD).map(|label| Some(label.to_string())).collect());
    let mut array = Array::new(place, bytes, Element::BYTE, Layout { start: 1, ..Layout::images(rows, item) })?;
    array.tags = tags;
    Ok(array)
}
