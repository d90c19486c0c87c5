//! A result as people read it.

use std::fmt;

use scorebound_data::Split;
use scorebound_report::{Section, cell};
use serde_json::{Map, Value};

use super::{About, Finding, Finished, ResultFile};

/// The most rows of a table that are shown, unless all are asked for.
const MOST_ROWS: usize = 30;

impl ResultFile {
    /// Its tables, plots and notes as a piece of HTML, such as a notebook shows.
    pub fn to_html(&self) -> String {
        self.section(false).to_html()
    }

    /// It has the detailed tables too if it `is_verbose`.
    pub(crate) fn section(&self, is_verbose: bool) -> Section {
        Section {
            title: self.title(),
            warnings: self.warnings.clone(),
            conclusion: self.conclusion.clone(),
            tables: self.outcome.tables(&self.about, is_verbose).into_iter().map(|it| it.cut(MOST_ROWS)).collect(),
            figures: self.outcome.figures(&self.about),
            notes: self.about.notes.clone(),
            ..Section::default()
        }
    }

    fn title(&self) -> String {
        let (about, mut title) = (&self.about, self.outcome.title(&self.about));
        title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        let split = |split: Split| cell((split != Split::All).then(|| format!("the {split} split of ")));
        let data = cell(about.data.as_ref().map(|data| format!("; data: {}{}", split(data.split), data.source)));
        let shard = cell(about.shard.map(|shard| format!("; shard {}/{}", shard.index, shard.count)));
        format!("{title} (model: {}{data}{shard})", about.model.name)
    }

    /// All that reproduces the result.
    fn provenance(&self) -> [String; 2] {
        let About { dim, model, seed, backend, settings, .. } = &self.about;
        let range = format!("λ from {:.3} to {:.3}, ", model.process.lambda_min(), model.process.lambda_max());
        let range = cell(self.outcome.is_of_model(&self.about).then_some(range));
        let weights = cell(model.weights.as_ref().map(|weights| format!("{weights}, ")));
        [
            format!("{weights}D = {dim}, {range}seed {seed}, {backend}, {} network calls", self.calls.network_calls),
            listed(settings),
        ]
    }
}

/// The answer comes first. `{:#}` adds the detailed tables and the settings.
impl fmt::Display for ResultFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_verbose = f.alternate();
        self.conclusion.iter().try_for_each(|conclusion| writeln!(f, "{conclusion}\n"))?;
        writeln!(f, "{}", self.title())?;
        for table in self.outcome.tables(&self.about, is_verbose) {
            write!(f, "\n{}", table.cut(if is_verbose { usize::MAX } else { MOST_ROWS }))?;
        }
        let notes = self.about.notes.iter().map(|note| format!("note: {note}"));
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        let lines = self.provenance().into_iter().filter(|_| is_verbose).chain(notes).chain(warnings);
        lines.enumerate().try_for_each(|(at, line)| writeln!(f, "{}{line}", if at == 0 { "\n" } else { "" }))
    }
}

impl<S: Finding> fmt::Display for Finished<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file().fmt(f)
    }
}

/// JSON keys and values without their quotes and braces.
fn listed(fields: &Map<String, Value>) -> String {
    let words = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Array(values) if values.len() > 8 => format!("{} values", values.len()),
        Value::Object(fields) => format!("({})", listed(fields)),
        other => other.to_string(),
    };
    let shown = fields.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
    shown.map(|(key, value)| format!("{key} {}", words(value))).collect::<Vec<_>>().join(", ")
}
