//! The part of `result.json` that every kind of result has.

use std::fs;
use std::path::{Path, PathBuf};

use scorebound_eval::Calls;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::about::FORMAT_VERSION;
use super::{About, Intervals};
use crate::error::{Result, in_file};

/// The name of a result's file in its folder.
pub const RESULT: &str = "result.json";

/// What every result has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// What it is of.
    #[serde(flatten)]
    pub about: About,
    /// What it cost.
    #[serde(flatten)]
    pub calls: Calls,
    /// Reasons not to trust it.
    pub warnings: Vec<String>,
    /// Student's 95% interval of each mean over samples or items, by its key.
    #[serde(default, skip_serializing_if = "Intervals::is_empty")]
    pub intervals: Intervals,
    /// What the result means, in one sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pictures: Vec<Picture>,
    /// Which kind of result it is.
    pub kind: String,
}

impl Header {
    /// That of a result's file, or of the one in a folder.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Stored::read(path)?.header)
    }
}

/// A picture of one item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub index: u64,
    /// In base 64.
    pub png: String,
}

/// A result's file, of which only the header has been understood.
pub struct Stored {
    pub path: PathBuf,
    pub header: Header,
    /// All keys but the rows, which as JSON values would take twenty times their size.
    pub keys: Value,
    /// The number of its rows.
    pub count: usize,
    pub bytes: Vec<u8>,
}

impl Stored {
    /// Reads a result's file, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &path.join(RESULT) } else { path };
        Self::parse(fs::read(path).map_err(in_file(path))?, path)
    }

    pub fn parse(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Keys {
            #[serde(default)]
            per_sample: Vec<IgnoredAny>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        let Keys { per_sample, rest } = serde_json::from_slice(&bytes).map_err(in_file(path))?;
        let version = (rest.get("format_version").and_then(|version| u32::deserialize(version).ok()))
            .ok_or_else(|| in_file(path)("it is not a result of scorebound"))?;
        scorebound_files::check_version(version, FORMAT_VERSION).map_err(in_file(path))?;
        let keys = Value::Object(rest);
        let header = Header::deserialize(&keys).map_err(in_file(path))?;
        Ok(Self { path: path.into(), header, keys, count: per_sample.len(), bytes })
    }
}
