//! Tables as text.

mod header;
pub(crate) mod text;

use std::path::Path;
use std::sync::Arc;

use crate::error::{DataError, Result};
use crate::options::{OpenOptions, Reading};
use crate::remarks::counted;
use crate::table::numbers::is_value;
use crate::table::parse::{Parsed, parse};
use crate::table::{Cells, Sheet};
use header::{Header, is_comment};
use text::{Row, Text};

pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<Parsed> {
    of_text(Text::read(path)?, options)
}

pub(crate) fn of_text(text: Text, options: &OpenOptions) -> Result<Parsed> {
    let Header { rows_above, index, names } = Header::find(&text, options)?;
    let mut sheet = Sheet {
        place: text.place.clone(),
        columns: vec![Cells::default(); names.len()],
        index: (0..index).collect(),
        has_semicolons: text.delimiter == b';',
        names,
        ..Sheet::default()
    };
    let sheet_width = sheet.names.len();
    let titles = rows_above - usize::from(!sheet.heading().has_no_names());
    // Where cells are to be filled in, a row of gaps is a question too.
    let keeps_empty = options.may_lack && options.reading != Reading::Numbers;
    let (mut empty, mut comments, mut blank) = (Vec::new(), 0, 0);
    let first = text.rows().nth(rows_above.saturating_sub(1)).map_or(0, |row| row.line + usize::from(rows_above > 0));
    // Words without any delimiter are a footer if no row of the table comes after them.
    let is_lone = |row: &Row| sheet_width > 1 && !keeps_empty && matches!(&row.cells[..], [cell] if !is_value(cell));
    let mut lone = Vec::new();
    for row in text.all_rows().skip_while(|row| row.line < first) {
        if row.cells.is_empty() {
            empty.push(row.line);
            continue;
        } else if is_comment(&row) && (row.cells.len() != sheet.names.len() || row.cells.len() == 1) {
            comments += 1;
            continue;
        } else if is_lone(&row) {
            lone.push(row);
            continue;
        } else if row.cells.len() > sheet.names.len() {
            let (found, wanted) = (row.cells.len(), sheet.names.len());
            let problem =
                format!("it has {found} cells and the rows above have {wanted}; give every row the same columns");
            return Err(DataError::invalid(text.line(&row), problem));
        }
        blank += if keeps_empty { 0 } else { empty.len() };
        let gaps = empty.drain(..).filter(|_| keeps_empty).map(|line| (line, &[][..]));
        lone.push(row);
        for (line, cells) in gaps.chain(lone.iter().map(|row| (row.line, &row.cells[..]))) {
            sheet.lines.push(line);
            for (at, column) in sheet.columns.iter_mut().enumerate() {
                column.push_text(cells.get(at).map_or("", String::as_str));
            }
        }
        lone.clear();
    }
    drop(text);
    sheet.rows = sheet.lines.len();
    let skipped = [
        (titles, "line", " above the table"),
        (lone.len(), "line", " below the table"),
        (comments, "comment", ""),
        (blank, "empty row", ""),
    ];
    let skipped = skipped.into_iter().filter(|(count, ..)| *count > 0);
    sheet.remarks.skipped.extend(skipped.map(|(count, noun, place)| counted(count, noun) + place));
    parse(Arc::new(sheet), options)
}
