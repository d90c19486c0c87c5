//! Reading the result of any job in the list.

use std::path::Path;

use crate::error::Result;
use crate::job::Returns;
use crate::jobs::{self, Measures};
use crate::results::{ResultFile, ResultKind};

/// Those of the commands, and those of the jobs that call a program's own code.
pub fn kinds() -> Vec<ResultKind> {
    let returned = jobs::all().into_iter().map(|job| job.command().returns);
    let kinds = returned.filter_map(|returns| if let Returns::Result(kind) = returns { kind } else { None });
    kinds.chain([ResultKind::of::<Measures>(), ResultKind::of::<scorebound_eval::Weighted>()]).collect()
}

impl ResultFile {
    /// Reads a result's file, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_among(path, &kinds())
    }

    /// Reads what [`Self::to_json`] gave.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::parse_among(text, &kinds())
    }
}
