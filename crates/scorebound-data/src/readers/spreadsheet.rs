//! Excel and OpenDocument workbooks.

use std::path::Path;

use calamine::{Data, Reader};

use super::csv::{of_text, text::Text};
use crate::error::{DataError, Result, unwinding};
use crate::limits::check_bytes;
use crate::options::OpenOptions;
use crate::table::parse::Parsed;

/// The first sheet that has cells. It goes through the reader of text, so that titles and headers are found alike.
pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<Parsed> {
    let place = path.display().to_string();
    check_bytes(&place, path.metadata().map_err(DataError::io(path))?.len())?;
    let sheets = unwinding(&place, || {
        let mut book = calamine::open_workbook_auto(path).map_err(|error| DataError::corrupt(&place, error))?;
        let names = book.sheet_names();
        let range =
            |name: String| Ok((book.worksheet_range(&name).map_err(|error| DataError::corrupt(&place, error))?, name));
        names.into_iter().map(range).collect::<Result<Vec<_>>>()
    })?;
    let mut filled = sheets.into_iter().filter(|(range, _)| !range.is_empty());
    let (range, name) =
        filled.next().ok_or_else(|| DataError::invalid(&place, "it has no cells; give a table with data"))?;
    let mut writer = csv::Writer::from_writer(vec![b'\n'; range.start().map_or(0, |(row, _)| row as usize)]);
    for row in range.rows() {
        writer.write_record(row.iter().map(written)).map_err(|error| DataError::corrupt(&place, error))?;
    }
    let bytes = writer.into_inner().map_err(|error| DataError::corrupt(&place, error))?;
    let mut table = of_text(Text::of_commas(place.clone(), bytes), options)?;
    if filled.next().is_some() {
        table.remarks.warnings.push(format!(
            "Only the sheet `{name}` of {place} was read. To use another, save it as a file of its own."
        ));
    }
    Ok(table)
}

fn written(cell: &Data) -> String {
    match cell {
        // With an exponent, the point of 1.234 cannot be taken for a mark between thousands.
        Data::Float(value) if value.to_string().split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3) => {
            format!("{value:e}")
        }
        Data::DateTime(moment) => match moment.as_datetime().filter(|_| moment.is_datetime()) {
            Some(time) if moment.as_f64() < 1.0 => time.time().to_string(),
            Some(time) => time.to_string().trim_end_matches(" 00:00:00").into(),
            None => (moment.as_f64() * 86_400.0).round().to_string(),
        },
        Data::Bool(is) => if *is { "TRUE" } else { "FALSE" }.into(),
        other => other.to_string(),
    }
}
