//! A table, and the numbers and words in its cells.

use std::f64::consts::LN_2;
use std::fmt;

use scorebound_eval::Estimate;
use serde::Serialize;
use serde_json::Value;

use crate::About;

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

pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Five significant digits.
pub fn plain(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e7 => format!("{value:.0$}", (4.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.4e}"),
    }
}

/// A JSON value without its quotes and braces.
pub fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) if values.len() > 8 => format!("{} values", values.len()),
        Value::Object(fields) => format!("({})", listed(fields)),
        other => other.to_string(),
    }
}

pub fn listed(fields: &serde_json::Map<String, Value>) -> String {
    let shown = fields.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
    shown.map(|(key, value)| format!("{key} {}", words(value))).collect::<Vec<_>>().join(", ")
}

impl About {
    /// A log-density as bits/dim: a code length if the data is quantised, else differential.
    pub(crate) fn bits(&self, log_density: Estimate) -> Estimate {
        log_density.bits_per_dim(self.dim, self.model.bin_width.unwrap_or(1.0))
    }

    /// A value in bits/dim as a cell, which for latents is empty.
    pub(crate) fn bits_cell(&self, bits: Estimate) -> String {
        cell((!self.model.latent).then_some(bits))
    }

    /// A difference of log-densities as bits/dim.
    pub(crate) fn bits_apart(&self, difference: Estimate) -> Estimate {
        difference.affine(1.0 / (self.dim as f64 * LN_2), 0.0)
    }
}
