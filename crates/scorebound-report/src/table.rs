//! A table, and the numbers and words in its cells.

use std::fmt;

use serde::Serialize;

/// Cells by row, the headings first.
#[derive(Serialize)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// Columns with nothing under their heading are left out.
    pub fn new(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let mut rows: Vec<Vec<String>> =
            [headings.iter().map(|&heading| heading.into()).collect()].into_iter().chain(rows).collect();
        rows.iter_mut().for_each(|row| row.resize(headings.len(), String::new()));
        for column in (0..headings.len()).rev() {
            if rows[1..].iter().all(|row| row[column].is_empty()) {
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        Self(rows)
    }

    /// Whether it has no value.
    pub fn is_empty(&self) -> bool {
        self.0[0].is_empty()
    }

    /// The table with at most this many rows, of which the last says how many were left out.
    pub fn cut(mut self, most: usize) -> Self {
        if let Some(more @ 2..) = self.0.len().checked_sub(most) {
            self.0.truncate(most);
            self.0.push(Vec::from_iter(
                (0..self.0[0].len()).map(|at| cell((at == 0).then(|| format!("and {more} more")))),
            ));
        }
        self
    }

    /// Changes the text of each cell.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        self.0.iter_mut().flatten().for_each(|cell| *cell = change(cell));
    }

    /// One line for each name, value and meaning, unless the value is empty.
    pub fn of_values<'a>(heading: &str, lines: impl IntoIterator<Item = (&'a str, String, &'a str)>) -> Self {
        let filled = lines.into_iter().filter(|(_, value, _)| !value.is_empty());
        Self::new(&["", "", heading], filled.map(|(name, value, meaning)| vec![name.into(), value, meaning.into()]))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in self.0.iter().filter(|row| row.iter().any(|cell| !cell.is_empty())) {
            let cells: Vec<String> =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
            writeln!(f, "  {}", cells.join("   ").trim_end())?;
        }
        Ok(())
    }
}

/// A value as text, or an empty cell.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A text of at most this many characters.
pub fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() > most { text.chars().take(most - 1).chain(['…']).collect() } else { text.into() }
}

/// Five significant digits.
pub fn plain(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e7 => format!("{value:.0$}", (4.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.4e}"),
    }
}
