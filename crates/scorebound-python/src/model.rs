//! A model that Python holds.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use scorebound::burn::tensor::DType;
use scorebound::catalog::{self, ConditionList};
use scorebound::data::Transform;
use scorebound::diffusion::{Classes, Scaling, Signature};
use scorebound::eval::Support;
use scorebound::{ComputeDevice, Condition, Load, Process};
use serde::Deserialize;
use serde_json::json;

use crate::errors::{raised, refused};
use crate::foreign::{Callee, Foreign};
use crate::keywords::configure;
use crate::source::Source;
use crate::watch::{Line, briefly};

/// A model that runs on scorebound's own kernels.
#[pyclass(frozen, module = "scorebound._native")]
pub struct Model(pub scorebound::Model);

/// A Python function, as the package's adapter of it and its description.
#[pyclass(frozen, module = "scorebound._native")]
pub struct Function(Arc<Py<PyAny>>, Description, catalog::Memory);

/// What jobs have found out about a function.
#[pyclass(frozen, module = "scorebound._native")]
pub struct Memory(catalog::Memory);

#[pymethods]
impl Memory {
    #[new]
    fn new() -> Self {
        Self(catalog::Memory::default())
    }

    fn under_other_conditions(&self) -> Self {
        Self(self.0.under_other_conditions())
    }
}

/// A [`Model`] or a [`Function`] as the model for one job, which calls Python through `line`.
pub fn model_of(given: &Bound<PyAny>, line: &Line) -> PyResult<scorebound::Model> {
    match given.cast::<Function>() {
        Ok(function) => function.get().model(line),
        Err(_) => Ok(given.cast::<Model>()?.get().0.clone()),
    }
}

#[derive(Clone, Deserialize)]
struct Description {
    name: String,
    identity: String,
    shape: Vec<usize>,
    scaling: Scaling,
    lambda_min: f64,
    lambda_max: f64,
    /// Whether it is defined past the noisy and the clean end.
    open_ends: [bool; 2],
    is_double: bool,
    gradient_fault: Option<String>,
    transform: Transform,
    is_latent: bool,
    /// Whether the adapter's method `contains` cuts it to a region.
    has_support: bool,
    notes: Vec<String>,
    /// The names of its conditions, if those are classes.
    classes: Option<Vec<String>>,
    /// Otherwise, how many conditions the package holds for the job.
    conditions: Option<u64>,
}

#[pymethods]
impl Function {
    #[new]
    fn new(adapter: Py<PyAny>, description: &str, memory: &Memory) -> PyResult<Self> {
        Ok(Self(adapter.into(), serde_json::from_str(description).map_err(refused)?, memory.0.clone()))
    }

    #[getter]
    fn adapter(&self, py: Python) -> Py<PyAny> {
        self.0.clone_ref(py)
    }
}

impl Function {
    /// Only the adapter knows the function's own α and type. To the estimators it is in f64.
    fn model(&self, line: &Line) -> PyResult<scorebound::Model> {
        let it = self.1.clone();
        let process = Process::new(it.scaling, it.lambda_min, it.lambda_max).map_err(raised)?;
        let mut signature = Signature::new(it.shape, process, ComputeDevice::cpu().burn().clone());
        (signature.dtype, signature.rounds_to_f32) = (DType::F64, !it.is_double);
        if let Some(names) = it.classes {
            signature.conditioning = Classes::new(names.into_iter().map(|name| (name, 1.0))).into();
        }
        let adapter = Callee::new(self.0.clone(), line);
        let foreign =
            Foreign { adapter: adapter.clone(), signature, identity: it.identity, gradient_fault: it.gradient_fault };
        let conditions =
            it.conditions.map(|count| ConditionList::Conditions((0..count).map(Condition::Index).collect()));
        let model = scorebound::Model::new(&it.name, foreign).with_open_ends(it.open_ends[0], it.open_ends[1]);
        let model = if it.is_latent { model.of_latents() } else { model }.with_transform(it.transform);
        let contains =
            move |points: &[Vec<f64>]| Ok(adapter.of_points("contains", points)?.iter().map(|it| *it > 0.0).collect());
        let model =
            if it.has_support { model.with_support(Support::new(contains)) } else { model }.with_memory(self.2.clone());
        Ok(it.notes.into_iter().fold(model.with_conditions(conditions, None), scorebound::Model::with_note))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, keywords: Bound<PyDict>) -> PyResult<Self> {
        let mut load = Load::new(path);
        configure(&mut load, &keywords)?;
        briefly(py, || load.run()).map(Self)
    }

    /// The model for a job whose rows take these classes, or these rows of given values, in turn.
    fn given(&self, classes: Option<Vec<String>>, rows: Option<&Source>, guidance: f64) -> Self {
        let conditions = classes.map(ConditionList::Classes).or(rows.map(|rows| ConditionList::Rows(rows.0.clone())));
        Self(self.0.clone().with_conditions(conditions, Some(guidance)))
    }

    fn describe(&self) -> String {
        let (signature, transform) = (self.0.signature(), self.0.transform());
        let described = json!({
            "name": self.0.name(),
            "shape": transform.item_shape(&signature.shape),
            "schema": transform.schema().map(|schema| schema.summary()),
            "lambda_min": signature.process.lambda_min(),
            "lambda_max": signature.process.lambda_max(),
            "levels": transform.levels(),
            "columns": transform.columns(),
            "classes": signature.conditioning.classes().map_or(&[][..], |classes| &classes.names),
            "given": signature.conditioning.given().map_or(&[][..], |given| &given.columns),
        });
        described.to_string()
    }
}
