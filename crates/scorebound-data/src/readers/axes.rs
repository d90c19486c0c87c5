//! Decides which of an array's axes are rows, channels, height and width.

use crate::error::{DataError, Result};

/// An axis's length, and the numbers between one of its steps and the next.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub len: usize,
    pub stride: usize,
}

/// Stands in for an axis that an array does not have.
const ABSENT: Axis = Axis { len: 1, stride: 1 };

/// Where each item's numbers lie in an array.
pub(super) struct Layout {
    /// The position of the first item's first number.
    pub start: usize,
    pub rows: Axis,
    /// Channels, height and width. A vector has only the last.
    pub item: [Axis; 3],
    /// `[D]` or `[C, H, W]`.
    pub shape: Vec<usize>,
}

impl Layout {
    /// Reads `dims` in the one way that makes sense, given the model's shape if there is one. The
    /// product of `dims` must not overflow.
    pub fn infer(place: &str, dims: &[usize], fortran_order: bool, model: Option<&[usize]>) -> Result<Self> {
        if dims.contains(&0) {
            return Err(DataError::invalid(place, format!("the array of shape {dims:?} is empty; give one with data")));
        }
        let axis = |i: usize| {
            let faster = if fortran_order { &dims[..i] } else { &dims[i + 1..] };
            Axis { len: dims[i], stride: faster.iter().product() }
        };
        let axes: Vec<_> = (0..dims.len()).map(axis).collect();
        let has_size =
            |h: Axis, w: Axis| matches!(model, Some(&[_, height, width]) if [height, width] == [h.len, w.len]);
        let has_shape = |item: [Axis; 3]| model == Some(&item.map(|axis| axis.len)[..]);
        let ambiguous =
            |readings: &str| Err(DataError::ambiguous(place, format!("an array of shape {dims:?} may be {readings}")));
        match axes[..] {
            [columns] if model == Some(dims) => Ok(Self::vectors(ABSENT, columns)),
            [rows] => Ok(Self::vectors(rows, ABSENT)),
            [rows, columns] => match model {
                Some(&[1, height, width]) if height.checked_mul(width) == Some(columns.len) => {
                    let y = Axis { len: height, stride: width * columns.stride };
                    Ok(Self::images(rows, [ABSENT, y, Axis { len: width, ..columns }]))
                }
                _ if has_size(rows, columns) => Ok(Self::images(ABSENT, [ABSENT, rows, columns])),
                _ => Ok(Self::vectors(rows, columns)),
            },
            [a, b, c] => {
                let first = has_shape([a, b, c]);
                let last = has_shape([c, a, b]) || (has_size(a, b) && c.len <= 4 && !has_size(b, c));
                let may_be_one = a.len == 3 || matches!(c.len, 1 | 3) || (c.len == 4 && b.len > 4);
                match (first, last) {
                    (true, true) => ambiguous("an image with its channels first or last; give it as an image file"),
                    (true, false) => Ok(Self::images(ABSENT, [a, b, c])),
                    (false, true) => Ok(Self::images(ABSENT, [c, a, b])),
                    _ if has_size(b, c) || !may_be_one => Ok(Self::images(a, [ABSENT, b, c])),
                    _ => ambiguous("one image or several; save images as [N, C, H, W], or vectors as [N, D]"),
                }
            }
            [rows, a, b, c] => {
                // The model's size decides, and failing that the likelier number of channels.
                let merit =
                    |[channels, h, w]: [Axis; 3]| (has_size(h, w), matches!(channels.len, 1 | 3), channels.len <= 4);
                let (first, last) = ([a, b, c], [c, a, b]);
                match merit(first).cmp(&merit(last)) {
                    std::cmp::Ordering::Greater => Ok(Self::images(rows, first)),
                    std::cmp::Ordering::Less => Ok(Self::images(rows, last)),
                    std::cmp::Ordering::Equal => ambiguous(
                        "channels first or channels last; give the images as files, or flatten them to [N, D]",
                    ),
                }
            }
            _ => Err(DataError::invalid(
                place,
                format!("an array of shape {dims:?} is neither vectors nor images; save it as [N, D] or [N, C, H, W]"),
            )),
        }
    }

    pub fn images(rows: Axis, item: [Axis; 3]) -> Self {
        Self { start: 0, rows, item, shape: item.map(|axis| axis.len).into() }
    }

    fn vectors(rows: Axis, columns: Axis) -> Self {
        Self { start: 0, rows, item: [ABSENT, ABSENT, columns], shape: vec![columns.len] }
    }
}
