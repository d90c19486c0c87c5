//! The one entry point for jobs.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use scorebound::Load;
use scorebound::catalog::{self, Input, Inputs, Job, Kind, Product, keyword};
use serde_json::{Map, json};

use crate::errors::refused;
use crate::keywords::configure;
use crate::model::{Model, model_of};
use crate::result::Result;
use crate::source::Source;
use crate::watch::{self, Line};

fn job(name: &str) -> PyResult<Box<dyn Job>> {
    catalog::job(name).ok_or_else(|| refused(format!("there is no job {name}")))
}

/// What the package needs to prepare a job's call: what its inputs can be, and the kind of each keyword.
#[pyfunction]
pub fn describe(name: &str) -> PyResult<String> {
    let job = job(name)?;
    let kind = |kind| match kind {
        Kind::Source => "source",
        Kind::Numbers => "numbers",
        _ => "other",
    };
    let keywords = Map::from_iter(job.fields().iter().map(|it| (keyword(it.name), kind(it.slot.kind()).into())));
    let required = Vec::from_iter(job.fields().iter().filter(|it| it.is_required).map(|it| keyword(it.name)));
    let takes = job.command().inputs.first().map(|input| input.takes);
    let inputs = Vec::from_iter(job.command().inputs.iter().map(|input| input.name));
    Ok(json!({ "inputs": inputs, "takes": takes, "keywords": keywords, "required": required }).to_string())
}

/// Runs a job on models, functions and sources. Returns what it gave, and what the command prints as JSON.
#[pyfunction]
pub fn run(
    name: &str,
    inputs: Vec<Bound<PyAny>>,
    keywords: Bound<PyDict>,
    threads: Option<usize>,
    display: Bound<PyAny>,
) -> PyResult<(Py<PyAny>, String)> {
    let (py, mut job, line) = (keywords.py(), job(name)?, Line::default());
    configure(&mut *job, &keywords)?;
    let input = |given: &Bound<PyAny>| {
        Ok(match given.cast::<Source>() {
            Ok(source) => Input::Source(source.get().0.clone()),
            Err(_) => Input::Model(model_of(given, &line)?.into()),
        })
    };
    let inputs = Inputs { given: inputs.iter().map(input).collect::<PyResult<_>>()?, ..Inputs::default() };
    let answer = watch::run(display, threads, &line, |progress| job.call(&inputs, progress))?;
    let product = match answer.product {
        Product::Result(result) => Result(*result).into_py_any(py),
        Product::Results(all) => all.into_iter().map(|(name, it)| (name, Result(it))).into_py_dict(py)?.into_py_any(py),
        Product::Model(model) => Model(*model).into_py_any(py),
        Product::Path(path) => path.into_py_any(py),
    };
    Ok((product?, answer.json.to_string()))
}

#[pyfunction]
pub fn stored_seed(folder: PathBuf) -> Option<u64> {
    catalog::stored_seed(&folder)
}

#[pyfunction]
pub fn is_model(path: PathBuf) -> bool {
    Load::new(path).is_model()
}
