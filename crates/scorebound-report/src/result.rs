//! `result.json`.

use std::fs;
use std::path::{Path, PathBuf};

use scorebound_eval::{
    Bounds, BoundsRow, Calls, ImageLandscape, Level, Likelihood, LikelihoodRow, Modes, SampleRow, Samples,
    ScheduleBound, Tuning,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::about::FORMAT_VERSION;
use crate::error::in_file;
use crate::{About, ReportError, SampleFiles, plots, warnings, write_whole};

pub const NAME: &str = "result.json";

/// What a command found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is a summary, and the rows that it is of")]
pub enum Outcome {
    /// `eval --bounds`.
    Bounds {
        #[serde(flatten)]
        summary: Bounds,
        per_sample: Vec<BoundsRow>,
    },
    /// `eval --data`.
    Likelihood {
        #[serde(flatten)]
        summary: Likelihood,
        per_sample: Vec<LikelihoodRow>,
    },
    /// `sample`.
    Samples {
        #[serde(flatten)]
        summary: Samples,
        per_sample: Vec<SampleRow>,
    },
    /// `modes`.
    Modes(Modes),
    /// `landscape`. `points` has the samples of each level, if they are of one or two dimensions.
    Landscape { levels: Vec<Level>, points: Vec<Vec<Vec<f64>>>, images: Option<ImageLandscape> },
    /// `schedule bound`.
    ScheduleBound(ScheduleBound),
    /// `schedule tune`. For an image network, `timesteps` is the free grid as diffusers takes it.
    ScheduleTune {
        #[serde(flatten)]
        tuning: Tuning,
        timesteps: Option<Vec<u32>>,
    },
}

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
    /// What was found.
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl ResultFile {
    /// A result with the warnings that it calls for.
    pub fn new(about: About, calls: Calls, outcome: Outcome) -> Self {
        let warnings = warnings::of(&about, &outcome);
        Self { about, calls, warnings, outcome }
    }

    /// Reads a result file, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self, ReportError> {
        let path = if path.is_dir() { &path.join(NAME) } else { path };
        let value: Value = serde_json::from_slice(&fs::read(path).map_err(in_file(path))?).map_err(in_file(path))?;
        match &value["format_version"] {
            version if *version == FORMAT_VERSION => serde_json::from_value(value).map_err(in_file(path)),
            Value::Null => Err(in_file(path)("it is not a result of scorebound")),
            version => Err(in_file(path)(format!(
                "it has format version {version}, and this scorebound reads version {FORMAT_VERSION}: upgrade it"
            ))),
        }
    }

    /// Refuses a folder that holds a result of anything else, or any of `outputs` without a result.
    pub fn check_free(folder: &Path, about: &About, outputs: &[&str]) -> Result<(), ReportError> {
        let refuse =
            |path: &Path, why: String| Err(in_file(path)(format!("{why}; choose another --out, or pass --overwrite")));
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

    /// Removes a folder's result, if it has one, with the plots and samples that belong to it.
    pub fn remove(folder: &Path) -> Result<(), ReportError> {
        let mut names = Vec::new();
        if let Ok(stored) = Self::read(folder) {
            names.extend(plots::of(&stored).iter().map(|figure| format!("{}.svg", figure.name)));
            match stored.outcome {
                Outcome::Samples { summary, .. } => names.extend(SampleFiles::names(summary.samples)),
                Outcome::Landscape { .. } | Outcome::ScheduleTune { .. } => names.push("grid.png".into()),
                _ => {}
            }
        }
        let paths = names.iter().map(String::as_str).chain([NAME]).map(|name| folder.join(name));
        paths.filter(|path| path.exists()).try_for_each(|path| fs::remove_file(&path).map_err(in_file(&path)))
    }

    /// Writes `result.json` and each plot as SVG. Returns the path of the first.
    pub fn write(&self, folder: &Path) -> Result<PathBuf, ReportError> {
        let path = folder.join(NAME);
        write_whole(&path, serde_json::to_string(self).map_err(in_file(&path))? + "\n")?;
        plots::of(self)
            .iter()
            .try_for_each(|figure| write_whole(&folder.join(format!("{}.svg", figure.name)), figure.svg()))?;
        Ok(path)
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
        let mut value = json!(self);
        strip(&mut value);
        value
    }
}
