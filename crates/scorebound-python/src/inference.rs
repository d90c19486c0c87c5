//! The two jobs that are no commands: log-densities for a program, and weights toward a Python function.

use bytemuck::cast_slice;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use scorebound::eval::PointDensity;
use scorebound::{LogProb, Reweight};

use crate::foreign::Callee;
use crate::keywords::configure;
use crate::model::model_of;
use crate::result::Result;
use crate::source::Source;
use crate::watch::{self, Line};

/// Gives the log-densities and the gradients in f64, and the warnings.
#[pyfunction]
pub fn log_prob<'py>(
    model: Bound<'py, PyAny>,
    points: &Source,
    keywords: Bound<PyDict>,
    threads: Option<usize>,
    display: Bound<PyAny>,
) -> PyResult<([Bound<'py, PyByteArray>; 2], Vec<String>)> {
    let (py, mut job, line) = (model.py(), LogProb::new(), Line::default());
    configure(&mut job, &keywords)?;
    let (model, points) = (model_of(&model, &line)?, points.0.clone());
    let found = watch::run(display, threads, &line, |progress| job.run(&model, points, progress))?;
    let bytes = |of: fn(&PointDensity) -> &[f64]| {
        PyByteArray::new(py, cast_slice(&Vec::from_iter(found.points.iter().flat_map(of).copied())))
    };
    Ok(([bytes(|it| std::slice::from_ref(&it.log_prob)), bytes(|it| &it.gradient)], found.warnings))
}

/// `target` has a method `values`, which takes points and gives the log-target at each.
#[pyfunction]
pub fn reweight(
    model: Bound<PyAny>,
    target: Py<PyAny>,
    keywords: Bound<PyDict>,
    threads: Option<usize>,
    display: Bound<PyAny>,
) -> PyResult<Result> {
    let (mut job, line) = (Reweight::new(), Line::default());
    configure(&mut job, &keywords)?;
    let (model, target) = (model_of(&model, &line)?, Callee::new(target.into(), &line));
    let log_target = |points: &[Vec<f64>]| target.of_points("values", points);
    let weighted = watch::run(display, threads, &line, |progress| job.run_batched(&model, log_target, progress))?;
    Ok(Result(weighted.into_file()))
}

/// The number of items in some data, and the x of the first `count` in f64.
#[pyfunction]
pub fn first_points<'py>(
    model: Bound<'py, PyAny>,
    data: &Source,
    count: usize,
) -> PyResult<(usize, Bound<'py, PyByteArray>)> {
    let (py, model) = (model.py(), model_of(&model, &Line::default())?);
    let (all, points) = watch::briefly(py, || data.0.first_points(&model, count))?;
    Ok((all, PyByteArray::new(py, cast_slice(&points.concat()))))
}
