//! Results as tables that people read.

mod densities;
mod regions;
mod schedules;

use std::f64::consts::LN_2;
use std::fmt;

use scorebound_eval::Estimate;
use serde::Serialize;
use serde_json::Value;

use crate::{About, Outcome, ResultFile};
pub use densities::{comparison, side_by_side};

/// Cells by row, the headings first.
#[derive(Serialize)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// Columns with nothing under their heading are left out.
    fn new(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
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
        for row in &self.0 {
            let cells: Vec<String> =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
            writeln!(f, "  {}", cells.join("   ").trim_end())?;
        }
        Ok(())
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Five significant digits.
fn plain(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e7 => format!("{value:.0$}", (4.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.4e}"),
    }
}

/// A JSON value without its quotes and braces.
fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) if values.len() > 8 => format!("{} values", values.len()),
        Value::Object(fields) => format!("({})", listed(fields)),
        other => other.to_string(),
    }
}

fn listed(fields: &serde_json::Map<String, Value>) -> String {
    let shown = fields.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
    shown.map(|(key, value)| format!("{key} {}", words(value))).collect::<Vec<_>>().join(", ")
}

impl About {
    /// A log-density as bits/dim: a code length if the data is quantised, else differential.
    pub(crate) fn bits(&self, log_density: Estimate) -> Estimate {
        log_density.bits_per_dim(self.dim, self.model.bin_width.unwrap_or(1.0))
    }

    /// A difference of log-densities as bits/dim.
    fn bits_apart(&self, difference: Estimate) -> Estimate {
        difference.affine(1.0 / (self.dim as f64 * LN_2), 0.0)
    }
}

impl ResultFile {
    pub(crate) fn title(&self) -> String {
        let about = &self.about;
        let what = match &self.outcome {
            Outcome::Bounds { summary, .. } => format!("bounds from {} samples", summary.samples),
            Outcome::Likelihood { summary, .. } => format!("likelihood of {} items", summary.samples),
            Outcome::Samples { summary, .. } => format!("{} samples", summary.samples),
            Outcome::Modes(_) => "modes".into(),
            Outcome::Landscape { .. } => "landscape".into(),
            Outcome::ScheduleBound(_) => "error of the exponential integrator".into(),
            Outcome::ScheduleTune { tuning, .. } => format!("tuned schedule, a = {}", tuning.a),
        };
        let data = cell(about.data.as_ref().map(|data| format!(", on {} (split: {})", data.source, data.split)));
        format!(
            "{}: {what}{data}{}",
            about.model.name,
            cell(about.shard.map(|shard| format!(", shard {}/{}", shard.index, shard.count)))
        )
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        let about = &self.about;
        match &self.outcome {
            Outcome::Bounds { summary, .. } => vec![densities::bounds(summary, about)],
            Outcome::Likelihood { summary, .. } => vec![densities::likelihood(summary, about)],
            Outcome::Samples { summary, .. } => vec![densities::samples(summary, about)],
            Outcome::Modes(modes) => vec![regions::modes(modes)],
            Outcome::Landscape { levels, images, .. } => [regions::levels(levels, about)]
                .into_iter()
                .chain(images.iter().flat_map(|images| regions::images(images, about)))
                .collect(),
            Outcome::ScheduleBound(bound) => vec![schedules::bound(bound, about)],
            Outcome::ScheduleTune { tuning, .. } => vec![schedules::tuning(tuning, about)],
        }
    }

    /// All that reproduces the result.
    pub(crate) fn provenance(&self) -> [String; 2] {
        let About { dim, model, seed, backend, settings, .. } = &self.about;
        let range = format!("λ from {:.3} to {:.3}", model.process.lambda_min(), model.process.lambda_max());
        [
            format!("D = {dim}, {range}, seed {seed}, {backend}, {} network calls", self.calls.network_calls),
            listed(settings),
        ]
    }
}

impl fmt::Display for ResultFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.title())?;
        self.tables().iter().try_for_each(|table| writeln!(f, "{table}"))?;
        self.provenance().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.about.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}
