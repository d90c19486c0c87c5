//! Finds where a table's data starts, and what its columns are called.

use super::text::{Row, Text};
use crate::columns::is_same;
use crate::error::{DataError, Result};
use crate::options::{OpenOptions, Reading};
use crate::table::numbers::{is_finite, is_integer, is_value};

/// The rows among which a header is looked for.
const TOP: usize = 200;

pub(super) struct Header {
    /// How many rows are titles, comments or the header.
    pub rows_above: usize,
    /// How many columns on the left are an unnamed index, as pandas and R write one.
    pub index: usize,
    /// The header's name for each column, or an empty string.
    pub names: Vec<String>,
}

impl Header {
    pub fn find(text: &Text, options: &OpenOptions) -> Result<Self> {
        if options.reading != Reading::Numbers
            && let Some((at, header)) = above_words(text)
        {
            return Self::named(text, &header, at + 1);
        }
        // One name may look like a missing value, as sodium's `Na` does.
        let is_data = |row: &Row| {
            let mut cells = row.cells.iter().filter(|cell| !cell.is_empty());
            !is_comment(row) && (cells.clone().any(|cell| is_finite(cell)) || cells.all(|cell| is_value(cell)))
        };
        // Above a row of text, a lone `""` is an empty line and no missing value.
        let lead = text.rows().take_while(|row| filled(row) == 0 || !is_data(row));
        let start = lead.enumerate().filter(|(_, row)| filled(row) > 0).last().map_or(0, |(at, _)| at + 1);
        let Some((above, first)) = text.rows().enumerate().nth(start) else {
            return Err(DataError::invalid(&text.place, "it has no rows of numbers or other data below its header"));
        };
        let texts: Vec<_> = text
            .rows()
            .take(above)
            .filter(|row| filled(row) > 0 && !is_comment(row) && !row.cells[0].starts_with("sep="))
            .collect();
        let (header, titles) = match texts.split_last() {
            Some((last, titles)) if last.cells.len() > 1 || first.cells.len() == 1 => (Some(last), titles),
            _ => (None, &texts[..]),
        };
        // A title is narrower than the table or set off by an empty line, so that a row of data
        // is never taken for one.
        let set_off = matches!(&texts[..], [.., title, header] if header.line > title.line + 1);
        let widest_title = header.map_or(1, |header| (header.cells.len() - 1).max(set_off.into()));
        if let Some(index) = titles.iter().position(|row| filled(row) > widest_title) {
            let second = &texts[index + 1];
            return Err(DataError::invalid(
                text.line(second),
                format!(
                    "a second row of text (`{}`) comes before the numbers; keep one row of column names",
                    second.cells.join("`, `").escape_debug()
                ),
            ));
        }
        let comment = text.rows().take(above).last().filter(is_comment);
        match header {
            None if let Some(names) =
                comment.and_then(|row| commented_names(&row, text.delimiter, first.cells.len())) =>
            {
                Ok(Self { rows_above: above, index: index_width(&names), names })
            }
            Some(header) => Self::named(text, header, above),
            None if is_pandas_header(text, &first, above)? => Self::named(text, &first, above + 1),
            None if is_known_header(&first, options) => Self::named(text, &first, above + 1),
            None => Self::unnamed(text, &first, above, !titles.is_empty()),
        }
    }

    fn named(text: &Text, header: &Row, rows_above: usize) -> Result<Self> {
        let skipped = index_width(&header.cells);
        if skipped == header.cells.len() {
            return Err(DataError::invalid(text.line(header), "no column has a name; name the columns of numbers"));
        }
        Ok(Self { rows_above, index: skipped, names: header.cells.clone() })
    }

    fn unnamed(text: &Text, first: &Row, rows_above: usize, has_title: bool) -> Result<Self> {
        // The title may be the name of a single column.
        let integer_pair = |row: Row| row.cells.len() <= 2 && row.cells.iter().all(|cell| is_integer(cell));
        if has_title
            && text.delimiter == b','
            && first.cells.len() == 2
            && text.rows().skip(rows_above).all(integer_pair)
        {
            return Err(DataError::ambiguous(
                text.line(first),
                format!(
                    "`{}` may be two columns or one number with a decimal comma; name both columns, \
                 or use decimal points",
                    first.cells.join(",")
                ),
            ));
        }
        let names = vec![String::new(); first.cells.len()];
        Ok(Self { rows_above, index: 0, names })
    }
}

/// The header of a table whose cells may be words, with its place among the rows. It is the first row that is as wide
/// as the table, if that has a word above a column of numbers, or no numbers other than a scale.
fn above_words(text: &Text) -> Option<(usize, Row)> {
    let rows = text.rows().take(TOP).enumerate();
    let mut rows = Vec::from_iter(
        rows.filter(|(_, row)| filled(row) > 0 && !is_comment(row) && !row.cells[0].starts_with("sep=")),
    );
    let mut widths = Vec::from_iter(rows.iter().map(|(_, row)| row.cells.len()));
    widths.sort_unstable();
    let width = *widths.get(widths.len() / 2)?;
    let at = rows.iter().position(|(_, row)| row.cells.len() >= width && 2 * filled(row) >= width)?;
    let below = rows.split_off(at + 1);
    let (place, first) = rows.pop()?;
    let is_numeric = |column: usize| {
        let cells =
            below.iter().filter_map(|(_, row)| row.cells.get(column)).filter(|cell| is_finite(cell) || !is_value(cell));
        2 * cells.clone().filter(|cell| is_finite(cell)).count() > cells.count()
    };
    let has_word_above_numbers =
        |row: &Row| row.cells.iter().enumerate().any(|(at, cell)| !is_value(cell) && is_numeric(at));
    let has_no_number = |row: &Row| !row.cells.iter().any(|cell| is_finite(cell));
    // Another row of words above the numbers means that the first was a title, or that this one has units.
    let is_followed = below.first().is_none_or(|(_, next)| has_word_above_numbers(next) && has_no_number(next));
    let has_word = first.cells.iter().any(|cell| !is_value(cell));
    let has_scale = is_scale(&first) && !below.iter().any(|(_, row)| is_scale(row));
    let is_header = has_word_above_numbers(&first) || has_word && (has_no_number(&first) || has_scale);
    (is_header && !is_followed).then_some((place, first))
}

/// Whether a row's numbers are like the names of columns: several years in order, or at least four even steps.
fn is_scale(row: &Row) -> bool {
    let numbers = Vec::from_iter(row.cells.iter().filter_map(|cell| cell.parse::<f64>().ok()));
    let steps = Vec::from_iter(numbers.windows(2).map(|pair| pair[1] - pair[0]));
    let are_years = numbers.iter().all(|number| (1800.0..=2200.0).contains(number) && number.fract() == 0.0);
    let are_even = steps.len() >= 3 && steps.iter().all(|step| (step / steps[0] - 1.0).abs() < 1e-6);
    are_even || are_years && !steps.is_empty() && steps.iter().all(|step| step * steps[0] > 0.0)
}

fn index_width(names: &[String]) -> usize {
    names.iter().take_while(|name| name.is_empty() || name.starts_with("Unnamed: ")).count()
}

/// Whether a row with numbers in it also has a name that the user chose, or the model's names in their order.
fn is_known_header(row: &Row, options: &OpenOptions) -> bool {
    let choices = [&options.columns, &options.trained_columns];
    let chosen = choices.into_iter().flat_map(|choice| choice.keep.iter().chain(&choice.drop).chain(&choice.id));
    let mut chosen = chosen.chain(&options.given);
    let (known, mut cells) = (&options.model_columns, row.cells.iter());
    chosen.any(|name| !is_value(name) && row.cells.iter().any(|cell| is_same(cell, name)))
        || known.len() > 1 && known.iter().all(|name| cells.any(|cell| is_same(cell, name)))
}

fn filled(row: &Row) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

pub(super) fn is_comment(row: &Row) -> bool {
    row.cells[0] == "#" || row.cells[0].starts_with("# ")
}

/// The names in a comment, as `numpy.savetxt` writes its header, if there is one for each column. They may be
/// separated otherwise than the numbers are.
fn commented_names(row: &Row, delimiter: u8, width: usize) -> Option<Vec<String>> {
    let cells: Vec<&str> = row.cells.iter().map(|cell| cell.trim_start_matches('#').trim()).collect();
    let words: Vec<&str> =
        cells.iter().flat_map(|cell| cell.split([',', ';', ' ', '\t'])).filter(|word| !word.is_empty()).collect();
    // Where spaces separate the cells, the mark is a cell of its own and no index.
    let cells = cells[usize::from(delimiter == b' ')..].to_vec();
    let fits = |names: &Vec<&str>| names.len() == width && names.iter().any(|name| !name.is_empty());
    [cells, words].into_iter().find(fits).map(|names| names.into_iter().map(String::from).collect())
}

/// Whether the first row of numbers is the names 0, 1, 2… that pandas gives unnamed columns.
fn is_pandas_header(text: &Text, first: &Row, above: usize) -> Result<bool> {
    let has_index = first.cells[0].is_empty();
    let names = &first.cells[usize::from(has_index)..];
    if names.is_empty() || !names.iter().enumerate().all(|(index, name)| *name == index.to_string()) {
        return Ok(false);
    }
    // pandas writes every float with a point. A row of data is rarely 0, 1, 2 above fractions, but
    // 0, 1 may well be one, unless nothing else in the file is written as an integer.
    let mut below = text.rows().skip(above + 1).flat_map(|row| row.cells).peekable();
    let is_header = has_index
        || below.peek().is_some()
            && match names.len() {
                1 => false,
                2 => below.all(|cell| !is_integer(&cell)),
                _ => below.any(|cell| !is_integer(&cell)),
            };
    if is_header {
        return Ok(true);
    }
    Err(DataError::ambiguous(
        text.line(first),
        format!(
            "the row starting `0` may be data or the column names that pandas writes; replace it with \
         {} name(s) in letters if it is names, or put them above it if it is data",
            names.len()
        ),
    ))
}
