//! One column's cells as numbers.

use std::borrow::Cow;

use super::numbers::{self, Evidence};
use super::{Cells, Sheet, Spelling, dates, words};

/// The cells from which a column's spelling is guessed, before all are read by it.
const GLANCED: usize = 2000;

/// A column that was read.
pub(super) enum Read {
    /// Its values, with NaN for a gap.
    Values(Vec<f64>, Spelling),
    /// Names, free text or bytes, which are not modelled.
    Ids,
}

/// Why a column cannot be read, at the first row that shows it.
pub(super) struct Fault {
    pub row: usize,
    pub problem: String,
    pub is_ambiguous: bool,
}

/// How one column is to be read.
pub(super) struct Column<'a> {
    pub sheet: &'a Sheet,
    pub at: usize,
    /// The user's codes for a missing value.
    pub missing: &'a [String],
    /// Which decimal marks the table has proof of.
    pub marks: [bool; 2],
    pub is_categorical: Option<bool>,
}

fn fault<T>(row: usize, problem: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { row, problem: problem.into(), is_ambiguous: false })
}

fn shown(cell: &str) -> String {
    format!("`{}`", cell.chars().take(40).collect::<String>().escape_debug())
}

/// What a column's cells show of its decimal mark.
pub(super) fn evidence(sheet: &Sheet, at: usize) -> Evidence {
    let mut evidence = Evidence::default();
    if let cells @ Cells::Text(..) = &sheet.columns[at] {
        (0..sheet.rows).for_each(|row| evidence.add(row, &cells.text(row)));
    }
    evidence
}

impl Column<'_> {
    /// Finite numbers without gaps, as a model without a schema takes them.
    pub fn plain_numbers(&self) -> Result<Read, Fault> {
        let (values, spelling) = self.numbers("leave the column out with ‘drop’, or name it with ‘id’")?;
        match values.iter().position(|value| value.is_nan()).map(|row| (row, self.cells().text(row))) {
            Some((row, cell)) if cell.is_empty() => fault(row, "the value is missing; fill it in or remove the row"),
            Some((row, cell)) => fault(row, format!("`{cell}` is not a finite number; replace it or remove the row")),
            None => Ok(Read::Values(values, spelling)),
        }
    }

    /// Values that were `known` to be written in some way. Another file may spell its numbers and dates otherwise.
    pub fn as_known(&self, known: &Spelling) -> Result<Read, Fault> {
        let values = match known {
            Spelling::Number { .. } => self.numbers("if it marks a gap, name it with ‘missing’")?.0,
            Spelling::Text { names } => self.places(names),
            Spelling::Date { pattern } => self.dates(Some(pattern))?.0,
        };
        Ok(Read::Values(values, known.clone()))
    }

    /// Values of whatever kind the cells show. A column that `must_be_read` is not taken for IDs.
    pub fn inferred(&self, must_be_read: bool) -> Result<Read, Fault> {
        const REMEDY: &str = "correct it, name it with ‘missing’, or make the column ‘categorical’";
        let must_be_read = must_be_read || self.is_categorical.is_some();
        let filled = || (0..self.sheet.rows).filter_map(|row| self.cell(row, numbers::is_no_number));
        let glanced = Vec::from_iter(filled().step_by(self.sheet.rows / GLANCED + 1));
        let share =
            |is: &dyn Fn(&str) -> bool| glanced.iter().filter(|cell| is(cell)).count() * 100 / glanced.len().max(1);
        let has_zeros = |cell: &str| cell.len() > 1 && cell.starts_with('0') && numbers::is_integer(cell);
        let is_numeric = match self.cells() {
            Cells::Opaque if !must_be_read => return Ok(Read::Ids),
            Cells::Text(..) if self.is_categorical != Some(false) && !glanced.is_empty() => {
                let is_few = words::names(glanced.iter().map(|cell| &**cell)).len() <= 12;
                match share(&|cell| numbers::either(cell).is_some()) {
                    // Codes such as `007` would lose their zeros, and grades such as `4+` stand among numbers.
                    100 => !(share(&has_zeros) > 0 && glanced.iter().all(|cell| cell.len() == glanced[0].len().max(3))),
                    _ if self.is_categorical == Some(true) => false,
                    95.. => true,
                    share => share > 80 && !is_few,
                }
            }
            _ => true,
        };
        if self.is_categorical.is_none() {
            let is_compact = |cell: &str| {
                ["19", "20"].iter().any(|century| cell.starts_with(century))
                    && dates::read(cell, dates::COMPACT).is_some()
            };
            let is_date = |cell: &str| if is_numeric { is_compact(cell) } else { !dates::patterns(cell).is_empty() };
            let first = &glanced[..glanced.len().min(10)];
            let is_dated = if is_numeric {
                share(&is_date) == 100
            } else {
                2 * first.iter().filter(|cell| is_date(cell)).count() > first.len()
            };
            if is_dated && !words::names_a_code(&self.sheet.names[self.at]) {
                return self.dates(None).map(|(values, spelling)| Read::Values(values, spelling));
            }
        }
        let cells = Vec::from_iter(
            (0..self.sheet.rows).filter(|_| !is_numeric).filter_map(|row| self.cell(row, numbers::is_missing)),
        );
        if is_numeric {
            let (values, spelling) = self.numbers(REMEDY)?;
            let is_whole = values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
            let is_code = || {
                (words::names_a_code(&self.sheet.names[self.at]) || words::are_merged_by_rounding(&values))
                    && words::are_ids(Vec::from_iter(filled()).iter().map(|cell| &**cell))
            };
            let is_id = is_whole && !must_be_read && (words::count_rows(&values) || is_code());
            Ok(if is_id { Read::Ids } else { Read::Values(values, spelling) })
        } else if !must_be_read && words::are_ids(cells.iter().map(|cell| &**cell)) {
            Ok(Read::Ids)
        } else {
            let names = words::names(cells.iter().map(|cell| &**cell));
            Ok(Read::Values(self.places(&names), Spelling::Text { names }))
        }
    }

    fn cells(&self) -> &Cells {
        &self.sheet.columns[self.at]
    }

    /// A cell, unless it is a gap.
    fn cell(&self, row: usize, is_gap: fn(&str) -> bool) -> Option<Cow<'_, str>> {
        let is_code = |cell: &str, code: &String| {
            code.eq_ignore_ascii_case(cell)
                || numbers::either(code).is_some_and(|code| numbers::either(cell) == Some(code))
        };
        Some(self.cells().text(row))
            .filter(|cell| !is_gap(cell) && !self.missing.iter().any(|code| is_code(cell, code)))
    }

    fn places(&self, names: &[String]) -> Vec<f64> {
        let cells = Vec::from_iter((0..self.sheet.rows).map(|row| self.cell(row, numbers::is_missing)));
        words::places(cells.iter().map(Option::as_deref), names)
    }

    fn numbers(&self, remedy: &str) -> Result<(Vec<f64>, Spelling), Fault> {
        let cell = |row: usize| self.cell(row, numbers::is_no_number);
        let (values, spelling) = match self.cells() {
            Cells::Opaque => return fault(0, "it holds bytes or records; leave the column out with ‘drop’"),
            Cells::Faulty(why) => return fault(0, format!("{why}; leave the column out with ‘drop’")),
            Cells::Numbers(values) => {
                let codes = Vec::from_iter(self.missing.iter().filter_map(|code| numbers::either(code)));
                (
                    Vec::from_iter(values.iter().map(|it| if codes.contains(it) { f64::NAN } else { *it })),
                    Spelling::default(),
                )
            }
            Cells::Text(..) => {
                let mark = evidence(self.sheet, self.at).mark(
                    self.marks,
                    self.sheet.has_semicolons,
                    self.is_categorical.is_some(),
                );
                let mark = mark.map_err(|row| Fault {
                    row,
                    problem: format!(
                        "the file does not show whether the mark in {} sets off decimals or thousands; write the numbers with a decimal point and no separators, and then name the column with ‘numeric’",
                        shown(&self.cells().text(row))
                    ),
                    is_ambiguous: true,
                })?;
                let read = |row: usize| match cell(row) {
                    Some(cell) => numbers::read(&cell, mark)
                        .map_or_else(|| fault(row, format!("{} is not a number; {remedy}", shown(&cell))), Ok),
                    None => Ok(f64::NAN),
                };
                let first = Vec::from_iter((0..self.sheet.rows).filter_map(cell).take(GLANCED));
                let values = (0..self.sheet.rows).map(read).collect::<Result<_, _>>()?;
                (values, numbers::spelling(first.iter().map(|cell| &**cell), mark))
            }
        };
        match values.iter().position(|value| value.is_infinite()) {
            Some(row) => {
                fault(row, format!("`{}` is not a finite number; replace it, or name it with ‘missing’", values[row]))
            }
            None => Ok((values, spelling)),
        }
    }

    /// Dates by the one pattern that fits them all. Where several do, and disagree, the `known` one decides.
    fn dates(&self, known: Option<&String>) -> Result<(Vec<f64>, Spelling), Fault> {
        let cells = Vec::from_iter((0..self.sheet.rows).map(|row| self.cell(row, numbers::is_no_number)));
        let longest = cells
            .iter()
            .flatten()
            .take(GLANCED)
            .max_by_key(|cell| (cell.contains(':'), !dates::patterns(cell).is_empty()));
        let candidates =
            known.cloned().into_iter().chain(longest.map(|cell| dates::patterns(cell)).unwrap_or_default());
        let (mut fitting, mut stuck) = (Vec::<(Vec<f64>, String)>::new(), 0);
        for pattern in candidates {
            let read = |(row, cell): (usize, &Option<Cow<str>>)| {
                cell.as_ref().map_or(Ok(f64::NAN), |cell| dates::read(cell, &pattern).ok_or(row))
            };
            match cells.iter().enumerate().map(read).collect() {
                Ok(values) => fitting.push((values, pattern)),
                Err(row) => stuck = stuck.max(row),
            }
        }
        let Some((values, pattern)) = fitting.first() else {
            let problem =
                "is no date, or is not written as the dates above it are; correct it, or name it with ‘missing’";
            return fault(stuck, format!("{} {problem}", shown(&self.cells().text(stuck))));
        };
        let differs = |(other, _): &(Vec<f64>, String)| values.iter().zip(other).position(|(a, b)| (a - b).abs() > 0.0);
        match fitting.iter().find_map(differs).filter(|_| known != Some(pattern)) {
            Some(row) => Err(Fault {
                row,
                problem: format!(
                    "the file does not show whether the day or the month comes first in {}; write the dates as 2024-12-31",
                    shown(&self.cells().text(row))
                ),
                is_ambiguous: true,
            }),
            None => Ok((values.clone(), Spelling::Date { pattern: pattern.clone() })),
        }
    }
}
