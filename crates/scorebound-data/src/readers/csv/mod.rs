//! Tables of numbers as text.

mod header;
mod numbers;
pub(crate) mod text;

use std::collections::HashSet;
use std::path::Path;

use super::array::Array;
use super::table::Table;
use crate::columns::Heading;
use crate::error::{DataError, Result};
use crate::options::OpenOptions;
use crate::remarks::counted;
use crate::roles::role;
use crate::tags::label;
use header::Header;
use numbers::Numbers;
use text::Text;

pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<Array> {
    let text = Text::read(path)?;
    let header = Header::find(&text, options)?;
    let heading = Heading { place: &text.place, names: &header.names, index: (0..header.index).collect() };
    let (picked, mut table) = (heading.pick(options)?, Table::default());
    table.begin(&heading, &picked)?;

    let mut numbers = Numbers::default();
    let rows = || text.rows().skip(header.rows_above);
    for (number, row) in rows().enumerate() {
        if row.cells.len() > header.names.len() {
            return Err(DataError::invalid(
                text.line(&row),
                format!(
                    "it has {} cells and the rows above have {}; give every row the same columns",
                    row.cells.len(),
                    header.names.len()
                ),
            ));
        }
        let cell = |at: usize| row.cells.get(at).map_or("", String::as_str);
        for (place, &at) in picked.numbers().enumerate() {
            let is_given = place >= picked.values.len();
            let place = || format!("{}, {}", text.line(&row), heading.describe(at));
            let may_be_header = number == 0 && heading.has_no_names();
            table.push(&text.place, numbers.parse(cell(at), may_be_header, place)?, is_given)?;
        }
        table.labels.extend(picked.label.map(|at| label(cell(at))));
        table.ids.extend(picked.id.map(|at| cell(at).to_owned()));
    }
    numbers.finish()?;
    let first = rows().next().map(|row| row.cells).unwrap_or_default();
    for &at in picked.unread.iter().filter(|&&at| first.get(at).is_some_and(|cell| role(cell).is_some())) {
        let roles: Option<HashSet<_>> = rows().map(|row| Some(role(row.cells.get(at)?)?.0)).collect();
        if roles.is_some_and(|roles| roles.len() > 1) {
            table.warn_of_splits(&heading.describe(at));
        }
    }

    let has_names = !heading.has_no_names();
    let titles = header.rows_above - usize::from(has_names);
    table.remarks.skipped.extend((titles > 0).then(|| format!("{} above the table", counted(titles, "line"))));
    if !has_names && is_first_row_odd(&table) {
        table.remarks.warnings.push(format!(
            "The first row of {} is unlike the rest, and was read as data. If it is a header of numbers, put `# ` before it.",
            text.place
        ));
    }
    table.finish(text.place.clone(), options)
}

/// Whether in most columns the first value is the only whole one or far from the others, or the first row alone
/// rises evenly, as years or wavelengths do.
fn is_first_row_odd(table: &Table) -> bool {
    let (rest, width) = (table.rows().saturating_sub(1) as f64, table.names.len());
    let is_odd = |at: &usize| {
        let (first, below) = (table.column(*at).next().unwrap_or(0.0), table.column(*at).skip(1));
        let mean = below.clone().sum::<f64>() / rest;
        let deviation = (below.clone().map(|value| (value - mean).powi(2)).sum::<f64>() / rest).sqrt();
        let whole = below.filter(|value| value.fract() == 0.0).count() as f64;
        first.fract() == 0.0 && whole < 0.05 * rest || (first - mean).abs() > 8.0 * deviation
    };
    let rises_evenly = |row: usize| {
        let values: Vec<f64> = (0..width).filter_map(|at| table.column(at).nth(row)).collect();
        let step = || values[1] - values[0];
        width >= 4 && step() > 0.0 && values.windows(2).all(|pair| ((pair[1] - pair[0]) / step() - 1.0).abs() < 1e-6)
    };
    rest >= 5.0 && (2 * (0..width).filter(is_odd).count() > width || rises_evenly(0) && !rises_evenly(1))
}
