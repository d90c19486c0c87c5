//! Tables of numbers as text.

mod header;
mod numbers;
mod text;

use std::path::Path;

use super::array::{Array, Element, Kind};
use super::axes::Layout;
use crate::error::{DataError, Result};
use crate::limits::{check_bytes, check_item};
use header::Columns;
use numbers::Numbers;
use text::Text;

pub(crate) fn read(path: &Path, model: Option<&[usize]>) -> Result<Array> {
    let text = Text::read(path)?;
    let columns = Columns::find(&text)?;
    let width = columns.names.len();
    check_item(&text.place, &[width])?;

    let mut numbers = Numbers::default();
    let mut bytes = Vec::new();
    for row in text.rows().skip(columns.rows_above) {
        let cells = row.cells.get(columns.skipped..).unwrap_or_default();
        if cells.len() > width {
            return Err(DataError::invalid(
                text.line(&row),
                format!(
                    "it has {} cells and the rows above have {}; give every row the same columns",
                    row.cells.len(),
                    width + columns.skipped
                ),
            ));
        }
        check_bytes(&text.place, (bytes.len() + 8 * width) as u64)?;
        for index in 0..width {
            let cell = cells.get(index).map_or("", String::as_str);
            bytes.extend(
                numbers.parse(cell, || format!("{}, {}", text.line(&row), columns.describe(index)))?.to_le_bytes(),
            );
        }
    }
    numbers.finish()?;

    // A row is always an item: a whole table is never taken for one image.
    let model = model.filter(|shape| shape.iter().product::<usize>() == width);
    let layout = Layout::infer(&text.place, &[bytes.len() / 8 / width, width], false, model)?;
    let element = Element { kind: Kind::Float, size: 8, big_endian: false };
    let mut array = Array::new(text.place.clone(), bytes, element, layout)?;
    array.column_names = columns.names;
    Ok(array)
}
