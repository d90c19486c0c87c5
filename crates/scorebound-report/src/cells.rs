//! A table with one row for each sample, as CSV or as columns.

use std::io::{self, Write};

use scorebound_data::Spelling;

/// One value of a row, under the name of its column. It may be empty.
#[derive(Clone, Debug)]
pub struct Cell {
    column: String,
    value: Option<Value>,
}

#[derive(Clone, Debug)]
enum Value {
    Number(f64),
    Text(String),
    /// A number with the digits that its column has.
    Digits(f64, String),
}

impl Cell {
    /// A number. One that is not finite is an empty cell.
    pub fn number(column: &str, value: impl Into<Option<f64>>) -> Self {
        Self { column: column.into(), value: value.into().filter(|value| value.is_finite()).map(Value::Number) }
    }

    /// A log-density, which may be −∞.
    pub fn log_density(column: &str, nats: impl Into<Option<f64>>) -> Self {
        Self { column: column.into(), value: nats.into().filter(|nats| *nats < f64::INFINITY).map(Value::Number) }
    }

    /// Text.
    pub fn text<'a>(column: &str, value: impl Into<Option<&'a String>>) -> Self {
        Self { column: column.into(), value: value.into().cloned().map(Value::Text) }
    }

    /// A value of a table, as its column spells it. A gap is an empty cell.
    pub fn written(column: &str, spelling: &Spelling, value: f64) -> Self {
        let text = spelling.write(value);
        let is_plain = matches!(spelling, Spelling::Number { .. }) && text.parse::<f64>().is_ok();
        let value = (!text.is_empty()).then_some(if is_plain { Value::Digits(value, text) } else { Value::Text(text) });
        Self { column: column.into(), value }
    }

    fn in_csv(self) -> String {
        match self.value {
            Some(Value::Digits(_, digits)) => digits,
            Some(Value::Number(value)) => digits(value),
            Some(Value::Text(value)) => guarded(&value),
            None => String::new(),
        }
    }
}

/// One column of per-sample values.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// NaN where a row has none.
    Numbers(Vec<f64>),
    /// As it is, with no guard against a spreadsheet.
    Text(Vec<String>),
}

/// Rows that are made as they are needed. A column that no row fills is left out.
pub struct PerSample<'a> {
    count: usize,
    row: Box<dyn Fn(usize) -> Vec<Cell> + 'a>,
}

impl<'a> PerSample<'a> {
    /// `count` rows, which all have the same columns.
    pub fn new(count: usize, row: impl Fn(usize) -> Vec<Cell> + 'a) -> Self {
        Self { count, row: Box::new(row) }
    }

    /// Writes the rows as CSV.
    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        self.write_with(file, &[], std::iter::repeat_with(|| Ok(Vec::new())))
    }

    /// [`Self::write`] with further columns of these `names`, whose `values` come by the row. A name that is taken gets
    /// `_` after it.
    pub fn write_with(
        &self,
        file: &mut dyn Write,
        names: &[String],
        values: impl Iterator<Item = io::Result<Vec<Cell>>>,
    ) -> io::Result<()> {
        let mut rows = self.rows().peekable();
        let mut header: Vec<String> = rows.peek().into_iter().flatten().map(|cell| guarded(&cell.column)).collect();
        for name in names {
            let mut name = guarded(name);
            while header.contains(&name) {
                name.push('_');
            }
            header.push(name);
        }
        let mut table = csv::Writer::from_writer(file);
        table.write_record(header)?;
        for (row, values) in rows.zip(values) {
            table.write_record(row.into_iter().chain(values?).map(Cell::in_csv))?;
        }
        table.flush()
    }

    /// The columns, by name.
    pub fn columns(&self) -> Vec<(String, Column)> {
        let mut columns: Vec<(String, Vec<f64>, Vec<String>)> = Vec::new();
        for (at, Cell { column, value }) in self.rows().flat_map(|row| row.into_iter().enumerate()) {
            columns.extend((at == columns.len()).then(|| (column, Vec::new(), Vec::new())));
            match value {
                Some(Value::Text(value)) => columns[at].2.push(value),
                Some(Value::Number(value) | Value::Digits(value, _)) => columns[at].1.push(value),
                None => {
                    columns[at].1.push(f64::NAN);
                    columns[at].2.push(String::new());
                }
            }
        }
        // An empty cell is in both lists, so the longer is whole.
        let typed = |numbers: Vec<_>, text: Vec<_>| {
            if text.len() > numbers.len() { Column::Text(text) } else { Column::Numbers(numbers) }
        };
        columns.into_iter().map(|(name, numbers, text)| (name, typed(numbers, text))).collect()
    }

    fn rows(&self) -> impl Iterator<Item = Vec<Cell>> {
        let (all, mut is_filled) = (|| (0..self.count).map(&self.row), Vec::new());
        for row in all() {
            is_filled.resize(row.len(), false);
            is_filled.iter_mut().zip(row).for_each(|(is_filled, cell)| *is_filled |= cell.value.is_some());
        }
        all().map(move |row| row.into_iter().zip(&is_filled).filter(|cell| *cell.1).map(|cell| cell.0).collect())
    }
}

/// All digits of a value, with an exponent if it is huge or tiny.
fn digits(value: f64) -> String {
    if value == 0.0 || (1e-9..1e21).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

/// A spreadsheet would run a cell that starts like a formula; an apostrophe makes it text. A negative
/// number is no formula, and as an ID must stay what it is.
fn guarded(value: &str) -> String {
    let is_formula = value.trim_start().starts_with(['=', '+', '-', '@']) || value.starts_with(['\t', '\r']);
    let is_number = value
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()) && rest.parse::<f64>().is_ok());
    format!("{}{value}", if is_formula && !is_number { "'" } else { "" })
}
