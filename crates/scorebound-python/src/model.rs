//! A model that Python holds.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use scorebound::burn::tensor::DType;
use scorebound::data::Transform;
use scorebound::diffusion::{Classes, Scaling, Signature};
use scorebound::{ComputeDevice, Load, Process};
use serde::Deserialize;
use serde_json::json;

use crate::errors::{raised, refused};
use crate::foreign::Foreign;
use crate::keywords::{Keywords, set};
use crate::watch::{Line, briefly};

#[pyclass(frozen, module = "scorebound._native")]
pub struct Model {
    pub model: scorebound::Model,
    /// If it calls Python, how. Such a model serves one job.
    pub line: Option<Line>,
}

#[derive(Deserialize)]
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
    transform: Transform,
    is_latent: bool,
    notes: Vec<String>,
    /// The names of its conditions, if those are classes.
    classes: Option<Vec<String>>,
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, settings: Bound<PyDict>) -> PyResult<Self> {
        let keywords = Keywords(settings);
        let job = set!(Load::new(path).devices(keywords.devices()?), keywords; scheduler: path, weights: parsed, null_class: count);
        keywords.finish()?;
        Ok(Self { model: briefly(py, || job.run())?, line: None })
    }

    /// Only the adapter knows the function's own α and type. To the estimators it is in f64.
    #[staticmethod]
    fn foreign(adapter: Py<PyAny>, description: &str) -> PyResult<Self> {
        let it: Description = serde_json::from_str(description).map_err(refused)?;
        let process = Process::new(it.scaling, it.lambda_min, it.lambda_max).map_err(raised)?;
        let mut signature = Signature::new(it.shape, process, ComputeDevice::cpu().burn().clone());
        (signature.dtype, signature.rounds_to_f32) = (DType::F64, !it.is_double);
        if let Some(names) = it.classes {
            signature.conditioning = Classes::new(names.into_iter().map(|name| (name, 1.0))).into();
        }
        let line = Line::default();
        let foreign =
            Foreign { adapter: adapter.into(), caller: line.sender.clone(), signature, identity: it.identity };
        let model = scorebound::Model::new(&it.name, foreign).with_open_ends(it.open_ends[0], it.open_ends[1]);
        let model = if it.is_latent { model.of_latents() } else { model }.with_transform(it.transform);
        Ok(Self { model: it.notes.into_iter().fold(model, scorebound::Model::with_note), line: Some(line) })
    }

    fn describe(&self) -> String {
        let (signature, transform) = (self.model.signature(), self.model.transform());
        let described = json!({
            "name": self.model.name(),
            "shape": signature.shape,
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
