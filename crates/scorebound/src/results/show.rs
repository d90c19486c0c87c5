//! A result as people read it.

use std::fmt;

use scorebound_report::{Section, cell};
use serde_json::{Map, Value};

use super::{About, Finding, Finished, ResultFile};

impl ResultFile {
    /// Its tables, plots and notes as a piece of HTML, such as a notebook shows.
    pub fn to_html(&self) -> String {
        self.section().to_html()
    }

    pub(crate) fn section(&self) -> Section {
        let (about, own) = (&self.about, self.outcome.section(&self.about));
        let data = cell(about.data.as_ref().map(|data| format!(", on {} (split: {})", data.source, data.split)));
        let shard = cell(about.shard.map(|shard| format!(", shard {}/{}", shard.index, shard.count)));
        Section {
            title: format!("{}: {}{data}{shard}", about.model.name, own.title),
            warnings: self.warnings.clone(),
            conclusion: self.conclusion.clone(),
            notes: about.notes.iter().cloned().chain(self.provenance()).collect(),
            ..own
        }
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

impl fmt::Display for ResultFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Section { title, tables, .. } = self.section();
        writeln!(f, "{title}\n")?;
        self.conclusion.iter().try_for_each(|conclusion| writeln!(f, "{conclusion}\n"))?;
        tables.iter().try_for_each(|table| writeln!(f, "{table}"))?;
        self.provenance().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.about.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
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
