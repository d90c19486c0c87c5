//! `result.json`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use scorebound_eval::{Calls, Interval};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::about::FORMAT_VERSION;
use super::{confidence, ends, warnings};
use crate::error::in_file;
use crate::{About, Outcome, ReportError};

pub const NAME: &str = "result.json";
/// What holds an evaluation's rows until it is finished.
pub const JOURNAL: &str = "progress.jsonl";

/// A whole result. `Display` gives the table that people read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResultFile {
    /// What it is of.
    #[serde(flatten)]
    pub about: About,
    /// What it cost.
    #[serde(flatten)]
    pub calls: Calls,
    /// Reasons not to trust it.
    pub warnings: Vec<String>,
    /// Student's 95% interval of each mean over samples or items, by its key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub intervals: BTreeMap<String, Interval>,
    /// What bounds or scores mean, in one sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pictures: Vec<Picture>,
    /// What was found.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// A picture of one item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub index: u64,
    /// In base 64.
    pub png: String,
}

/// A result file but for its rows, which as JSON values would take twenty times their size.
#[derive(Deserialize)]
struct Head {
    per_sample: Option<IgnoredAny>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

fn read_rows<R: DeserializeOwned>(file: &[u8], rows: &mut Vec<R>) -> serde_json::Result<()> {
    #[derive(Deserialize)]
    struct Rows<R> {
        per_sample: Vec<R>,
    }
    serde_json::from_slice(file).map(|Rows { per_sample }| *rows = per_sample)
}

impl ResultFile {
    /// A result with the warnings and notes that it calls for.
    pub fn new(mut about: About, calls: Calls, outcome: Outcome) -> Self {
        ends::note(&mut about, &outcome);
        let warnings = warnings::of(&about, &outcome);
        Self::with_warnings(about, calls, outcome, warnings)
    }

    pub(crate) fn with_warnings(about: About, calls: Calls, outcome: Outcome, warnings: Vec<String>) -> Self {
        let intervals = confidence::intervals(&about, &outcome);
        let conclusion = confidence::conclusion(&outcome, &intervals, !warnings.is_empty());
        Self { about, calls, warnings, intervals, conclusion, pictures: Vec::new(), outcome }
    }

    /// Reads a result file, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self, ReportError> {
        let path = if path.is_dir() { &path.join(NAME) } else { path };
        let bytes = fs::read(path).map_err(in_file(path))?;
        let Head { per_sample, mut rest } = serde_json::from_slice(&bytes).map_err(in_file(path))?;
        rest.extend(per_sample.map(|_| ("per_sample".into(), json!([]))));
        let version = (rest.get("format_version").and_then(|version| u32::deserialize(version).ok()))
            .ok_or_else(|| in_file(path)("it is not a result of scorebound"))?;
        scorebound_files::check_version(version, FORMAT_VERSION).map_err(in_file(path))?;
        let mut result: Self = serde_json::from_value(rest.into()).map_err(in_file(path))?;
        match &mut result.outcome {
            Outcome::Bounds { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Likelihood { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Samples { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Measures { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Comparison { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Classification { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Outliers { per_sample, .. } => read_rows(&bytes, per_sample),
            Outcome::Quality { per_sample, .. } => read_rows(&bytes, per_sample),
            _ => Ok(()),
        }
        .map_err(in_file(path))?;
        Ok(result)
    }

    pub(crate) fn store(&self, path: &Path) -> Result<(), ReportError> {
        let write = |file: &mut dyn Write| {
            serde_json::to_writer(&mut *file, self).map_err(Into::into).and_then(|()| writeln!(file))
        };
        scorebound_files::stream_whole(path, write).map_err(in_file(path))
    }

    /// Refuses a folder that holds a result of anything else, or any of `outputs` without a result.
    pub fn check_free(folder: &Path, about: &About, outputs: &[&str]) -> Result<(), ReportError> {
        let refuse =
            |path: &Path, why: String| Err(in_file(path)(format!("{why}; choose another ‘out’, or pass ‘overwrite’")));
        if !folder.join(NAME).exists() {
            return outputs
                .iter()
                .map(|name| folder.join(name))
                .find(|path| path.exists())
                .map_or(Ok(()), |path| refuse(&path, "it would be replaced".into()));
        }
        let stored = Self::read(folder)?.about;
        match stored.differences(about).join(", ").as_str() {
            "" if stored.shard == about.shard => Ok(()),
            "" => refuse(folder, "it holds another shard".into()),
            differences => refuse(folder, format!("it holds a result that differs in {differences}")),
        }
    }

    /// Refuses a folder in which this would take the place of another result, or of one of more samples.
    pub fn check_replaces_nothing(&self, folder: &Path) -> Result<(), ReportError> {
        Self::check_free(folder, &self.about, &[])?;
        let count = |result: &Self| result.summary()["samples"].as_u64();
        if Self::read(folder).is_ok_and(|stored| count(&stored) > count(self)) {
            return Err(in_file(folder)(
                "it holds a result of more samples; choose another ‘out’, or pass ‘overwrite’",
            ));
        }
        Ok(())
    }

    /// The result without its per-sample values and curves.
    pub fn summary(&self) -> Value {
        fn strip(value: &mut Value) {
            match value {
                Value::Object(fields) => fields.retain(|key, value| {
                    strip(value);
                    !["per_sample", "per_image", "points", "curves"].contains(&key.as_str())
                }),
                Value::Array(values) => values.iter_mut().for_each(strip),
                _ => {}
            }
        }
        let outcome = match &self.outcome {
            Outcome::Bounds { summary, .. } => Outcome::Bounds { summary: summary.clone(), per_sample: Vec::new() },
            Outcome::Likelihood { summary, .. } => {
                Outcome::Likelihood { summary: summary.clone(), per_sample: Vec::new() }
            }
            Outcome::Samples { summary, .. } => Outcome::Samples { summary: summary.clone(), per_sample: Vec::new() },
            Outcome::Measures { summary, .. } => Outcome::Measures { summary: summary.clone(), per_sample: Vec::new() },
            Outcome::Comparison { summary, .. } => {
                Outcome::Comparison { summary: summary.clone(), per_sample: Vec::new() }
            }
            Outcome::Classification { summary, .. } => {
                Outcome::Classification { summary: summary.clone(), per_sample: Vec::new() }
            }
            Outcome::Outliers { summary, .. } => Outcome::Outliers { summary: summary.clone(), per_sample: Vec::new() },
            other => other.clone(),
        };
        let mut value = json!(Self {
            about: self.about.clone(),
            calls: self.calls,
            warnings: self.warnings.clone(),
            intervals: self.intervals.clone(),
            conclusion: self.conclusion.clone(),
            pictures: Vec::new(),
            outcome
        });
        strip(&mut value);
        if let (Some(only), Value::Object(fields)) = (self.about.setting("only").as_str(), &mut value) {
            fields.retain(|key, _| !key.ends_with(if only == "ode" { "elbo" } else { "_ode" }));
        }
        value
    }
}
