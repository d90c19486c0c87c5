//! Results on standard output and in `--out`, and progress on standard error.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use scorebound_report::{About, ResultFile};
use serde_json::{Value, json};

use crate::context::Context;

/// A reader that has gone, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

/// Prints the JSON object or the text, as the flags ask.
pub fn either(context: &Context, mut object: Value, text: &str) -> Result<()> {
    let usual = [
        ("settings", json!({})),
        ("seed", json!(context.seed.unwrap_or(0))),
        ("backend", json!("cpu")),
        ("network_calls", json!(0)),
        ("version", json!(env!("CARGO_PKG_VERSION"))),
    ];
    for (key, value) in usual {
        if object[key].is_null() {
            object[key] = value;
        }
    }
    if context.json { print(&format!("{object:#}\n")) } else { print(text) }
}

pub fn show(context: &Context, result: &ResultFile) -> Result<()> {
    if context.json {
        result.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    }
    either(context, result.summary(), &result.to_string())
}

/// A bar over network calls, of which about `expected` are to come, if that is known.
pub fn progress(expected: Option<u64>) -> ProgressBar {
    let (bar, template) = match expected {
        Some(calls) => (ProgressBar::new(calls), "{wide_bar} {pos}/{len} network calls  {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {pos} network calls in {elapsed}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

#[derive(clap::Args)]
pub struct Out {
    /// Save the result, with its per-sample values and plots, in this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace a different result in that folder
    #[arg(long, requires = "out")]
    pub overwrite: bool,
}

impl Out {
    /// Finds out before the work, not after it, that the folder cannot take the result and these files.
    pub fn prepare(&self, about: &About, files: &[&str]) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        if !self.overwrite {
            ResultFile::check_free(folder, about, files)?;
        }
        Ok(())
    }

    /// Removes an earlier result, now that there is something to put in its place.
    pub fn clear(&self) -> Result<()> {
        Ok(self.out.iter().try_for_each(|folder| ResultFile::remove(folder))?)
    }

    pub fn save(&self, result: ResultFile) -> Result<ResultFile> {
        if let Some(folder) = &self.out {
            eprintln!("Saved {}", result.write(folder)?.display());
        }
        Ok(result)
    }
}
