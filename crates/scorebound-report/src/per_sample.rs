//! One CSV row for each sample.

use std::io::{self, Write};
use std::path::Path;

use scorebound_eval::{Estimate, Solve};
use serde_json::json;

use crate::error::{check_replaceable, in_file};
use crate::{Outcome, ReportError, ResultFile};

/// One column of per-sample values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    /// NaN where a row has none.
    Numbers(Vec<f64>),
    /// As it is, with no guard against a spreadsheet.
    Text(Vec<String>),
}

enum Cell {
    Number(f64),
    Text(String),
}

type Cells = Vec<(String, Option<Cell>)>;

fn number(name: &str, value: impl Into<Option<f64>>) -> (String, Option<Cell>) {
    (name.into(), value.into().filter(|value| value.is_finite()).map(Cell::Number))
}

fn text(name: &str, value: &str) -> (String, Option<Cell>) {
    (name.into(), Some(Cell::Text(value.into())))
}

fn label(name: &str, value: Option<&String>) -> (String, Option<Cell>) {
    (name.into(), value.cloned().map(Cell::Text))
}

fn status(solve: Option<Solve>) -> (String, Option<Cell>) {
    label("status", solve.and_then(|solve| solve.status).map(|status| status.to_string()).as_ref())
}

fn written(cell: Option<Cell>) -> String {
    match cell {
        Some(Cell::Number(value)) => digits(value),
        Some(Cell::Text(value)) => guarded(&value),
        None => String::new(),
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

impl ResultFile {
    /// Makes sure that a table can go to `path`, and would replace nothing but an earlier one.
    pub fn prepare_per_sample(path: &Path) -> Result<(), ReportError> {
        let check = |beginning| check_replaceable(path, beginning, "a table of scorebound's");
        let others = [
            "index,name,elbo",
            "index,name,log_p_ode",
            "index,name,status",
            "index,name,predicted,",
            "index,name,score,",
            "index,name,nearest,",
            "index,estimator,",
            "index,log_density",
        ];
        others.into_iter().fold(check("index,r0,"), |checked, beginning| checked.or_else(|_| check(beginning)))?;
        scorebound_files::check_writable(path.parent().unwrap_or(path))
            .map_err(|error| in_file(path)(format!("cannot write it: {error}")))
    }

    /// Writes the per-sample values, in nats unless a column's name says otherwise.
    pub fn write_per_sample(&self, path: &Path) -> Result<(), ReportError> {
        self.write_table(path, &[], std::iter::repeat_with(|| Ok(Vec::new())))
    }

    /// The same, with further columns of these `names`, whose `values` come by the row.
    pub(crate) fn write_table(
        &self,
        path: &Path,
        names: &[String],
        values: impl Iterator<Item = io::Result<Vec<f64>>>,
    ) -> Result<(), ReportError> {
        let mut rows = self.filled_cells().peekable();
        let mut header: Vec<String> = rows.peek().into_iter().flatten().map(|(name, _)| name.clone()).collect();
        for name in names {
            let mut name = guarded(name);
            while header.contains(&name) {
                name.push('_');
            }
            header.push(name);
        }
        let write = |file: &mut dyn Write| {
            let mut table = csv::Writer::from_writer(file);
            table.write_record(header)?;
            for (row, values) in rows.zip(values) {
                table.write_record(
                    row.into_iter().map(|(_, cell)| written(cell)).chain(values?.into_iter().map(digits)),
                )?;
            }
            table.flush()
        };
        scorebound_files::stream_whole(path, write).map_err(in_file(path))
    }

    /// The columns of [`Self::write_per_sample`], by name.
    pub fn per_sample_columns(&self) -> Vec<(String, Column)> {
        let mut columns: Vec<(String, Vec<f64>, Vec<String>)> = Vec::new();
        for (at, (name, cell)) in self.filled_cells().flat_map(|row| row.into_iter().enumerate()) {
            columns.extend((at == columns.len()).then(|| (name, Vec::new(), Vec::new())));
            match cell {
                Some(Cell::Text(value)) => columns[at].2.push(value),
                Some(Cell::Number(value)) => columns[at].1.push(value),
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

    /// The rows, without the columns that none of them fills.
    fn filled_cells(&self) -> impl Iterator<Item = Cells> {
        let mut is_filled = Vec::new();
        for row in self.cells() {
            is_filled.resize(row.len(), false);
            is_filled.iter_mut().zip(row).for_each(|(is_filled, (_, cell))| *is_filled |= cell.is_some());
        }
        self.cells().map(move |row| row.into_iter().zip(&is_filled).filter(|cell| *cell.1).map(|cell| cell.0).collect())
    }

    fn cells(&self) -> Box<dyn Iterator<Item = Cells> + '_> {
        let bits =
            |estimate: Estimate| self.about.model.bin_width.map(|width| estimate.bits_per_dim(self.about.dim, width));
        match &self.outcome {
            Outcome::Bounds { per_sample, .. } => Box::new(per_sample.iter().map(move |row| {
                let values =
                    [("index", row.index as f64), ("r0", row.r0), ("elbo", row.elbo), ("log_p_ode", row.log_p_ode)];
                let tight = row.paths.as_ref().and_then(|paths| paths.stages.last());
                let optional = [
                    number("step_error", row.step_error),
                    number("log_p_true", row.log_p_true),
                    number("log_p_sde_lower", tight.map(|stage| stage.lower)),
                    number("log_p_sde_upper", tight.map(|stage| stage.upper)),
                    number("effective_paths", row.paths.as_ref().map(|paths| paths.effective_paths)),
                    number("elbo_error", row.elbo_error),
                    number("log_p_ode_error", row.log_p_ode_error),
                    status(row.solve),
                ];
                values.map(|(name, value)| number(name, value)).into_iter().chain(optional).collect()
            })),
            Outcome::Likelihood { per_sample, .. } => Box::new(per_sample.iter().map(move |row| {
                let estimates = [
                    ("elbo", Some(row.elbo)),
                    ("log_p_ode", Some(row.log_p_ode)),
                    ("log_p_forward", row.log_p_forward),
                    ("bits_per_dim_elbo", bits(row.elbo)),
                    ("bits_per_dim_ode", bits(row.log_p_ode)),
                    ("log_p_sde", row.log_p_sde),
                    ("bits_per_dim_sde", row.log_p_sde.and_then(bits)),
                ];
                let both = |(name, estimate): (&str, Option<Estimate>)| {
                    [
                        number(name, estimate.map(|it| it.mean)),
                        number(&format!("{name}_stderr"), estimate.map(|it| it.stderr)),
                    ]
                };
                let first = [number("index", row.index as f64), text("name", &row.name)];
                first
                    .into_iter()
                    .chain(estimates.into_iter().flat_map(both))
                    .chain([
                        number("log_p_true", row.log_p_true),
                        number("effective_paths", row.effective_paths),
                        label("label", row.label.as_ref()),
                        number("elbo_error", row.elbo_error),
                        number("log_p_ode_error", row.log_p_ode_error),
                        status(row.solve),
                    ])
                    .collect()
            })),
            Outcome::Samples { per_sample, .. } => {
                Box::new((self.about.first_place(per_sample.len())..).zip(per_sample).map(move |(place, row)| {
                    let names = self
                        .about
                        .setting("given_columns")
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(|it| it.as_str());
                    let given = names.zip(&row.given).map(|(name, value)| number(&format!("given_{name}"), *value));
                    [
                        number("index", place as f64),
                        number("log_density", row.log_density),
                        number("bits_per_dim", bits(Estimate::of([row.log_density])).map(|bits| bits.mean)),
                        number("threshold", row.threshold),
                        ("variation".into(), json!(row.variation).as_str().map(|name| Cell::Text(name.into()))),
                        number("log_p_true", row.log_p_true),
                        label("class", row.class.as_ref()),
                        number("log_density_error", row.log_density_error),
                        status(row.solve),
                    ]
                    .into_iter()
                    .chain(given)
                    .collect()
                }))
            }
            Outcome::Measures { summary, per_sample } => Box::new(per_sample.iter().map(move |row| {
                let estimator = text("estimator", self.about.setting("estimator").as_str().unwrap_or_default());
                let first = [number("index", row.index as f64), estimator]
                    .into_iter()
                    .chain(row.name.iter().map(|name| text("name", name)));
                first
                    .chain(summary.columns.iter().zip(&row.values).map(|(column, value)| number(&column.name, *value)))
                    .collect()
            })),
            Outcome::Comparison { per_sample, .. } => Box::new(per_sample.iter().map(|row| {
                vec![
                    number("index", row.index as f64),
                    text("name", &row.name),
                    number("elbo_difference", row.elbo_difference),
                    number("log_p_ode_difference", row.log_p_ode_difference),
                    number("log_p_sde_difference", row.log_p_sde_difference),
                    label("label", row.label.as_ref()),
                    number("log_p_ode_difference_error", row.log_p_ode_difference_error),
                ]
            })),
            Outcome::Classification { summary, per_sample } => Box::new(per_sample.iter().map(|row| {
                let class =
                    |name, class: Option<u32>| label(name, class.and_then(|class| summary.classes.get(class as usize)));
                let first = [
                    number("index", row.index as f64),
                    text("name", &row.name),
                    class("predicted", Some(row.predicted)),
                    class("label", row.label),
                    number("margin", row.margin.mean),
                    number("margin_stderr", row.margin.stderr),
                ];
                let each = summary.classes.iter().zip(&row.log_probabilities);
                first.into_iter().chain(each.map(|(name, log)| number(&format!("p_{name}"), log.exp()))).collect()
            })),
            Outcome::Outliers { per_sample, .. } => Box::new(per_sample.iter().map(|row| {
                vec![
                    number("index", row.index as f64),
                    text("name", &row.name),
                    number("score", row.score),
                    number("p_value", row.p_value),
                    number("log_likelihood", row.log_likelihood),
                    number("dimension", row.dimension),
                    label("label", row.label.as_ref()),
                    number("log_likelihood_error", row.log_likelihood_error),
                ]
            })),
            Outcome::Quality { per_sample, .. } => Box::new(per_sample.iter().map(|row| {
                vec![
                    number("index", row.index as f64),
                    text("name", &row.name),
                    text("nearest", &row.nearest),
                    number("distance", row.distance),
                ]
            })),
            _ => Box::new(std::iter::empty()),
        }
    }
}
