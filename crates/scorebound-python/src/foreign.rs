//! The package's adapter of a Python function, as a model.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use bytemuck::{cast_slice, pod_collect_to_vec};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyTuple};
use scorebound::burn::tensor::Tensor;
use scorebound::diffusion::{Differentiated, PredictError, Query, Signature, rows};
use scorebound::{Condition, Predictor};

use crate::watch::{Errand, Line};

/// A Python object whose methods a job calls on the caller's thread.
#[derive(Clone)]
pub struct Callee {
    object: Arc<Py<PyAny>>,
    caller: Sender<Errand>,
}

impl Callee {
    pub fn new(object: Arc<Py<PyAny>>, line: &Line) -> Self {
        Self { object, caller: line.sender.clone() }
    }

    /// The one array that a method gives for these points.
    pub fn of_points(&self, method: &'static str, points: &[Vec<f64>]) -> Result<Vec<f64>, PredictError> {
        let points = points.concat();
        Ok(self.call(method, move |py| Ok(vec![bytes(py, &points)]))?.concat())
    }

    /// The arrays with which a method answers. The GIL is held only for that call.
    fn call(
        &self,
        method: &'static str,
        arguments: impl for<'py> FnOnce(Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> + Send + 'static,
    ) -> Result<Vec<Vec<f64>>, PredictError> {
        let (object, (reply, replies)) = (self.object.clone(), mpsc::channel());
        let call = move |py: Python| {
            let answers: Vec<PyBackedBytes> =
                object.bind(py).call_method1(method, PyTuple::new(py, arguments(py)?)?)?.extract()?;
            PyResult::Ok(answers.iter().map(|answer| pod_collect_to_vec(answer)).collect())
        };
        self.caller
            .send(Errand::Call(Box::new(move |py| drop(reply.send(call(py))))))
            .map_err(|_| PredictError::Cancelled)?;
        replies.recv().map_err(|_| PredictError::Cancelled)?.map_err(|error| PredictError::Failed(error.into()))
    }
}

fn bytes<'py>(py: Python<'py>, values: &[f64]) -> Bound<'py, PyAny> {
    PyBytes::new(py, cast_slice(values)).into_any()
}

pub struct Foreign {
    pub adapter: Callee,
    pub signature: Signature,
    pub identity: String,
    /// What is wrong with its gradient, if that cannot be used.
    pub gradient_fault: Option<String>,
}

impl Foreign {
    fn check_gradient(&self) -> Result<(), PredictError> {
        self.gradient_fault.clone().map_or(Ok(()), |fault| Err(PredictError::NoGradient(fault)))
    }

    /// The arrays with which one of the adapter's methods answers.
    fn ask(
        &self,
        method: &'static str,
        query: &Query,
        direction: Option<Tensor<2>>,
    ) -> Result<Vec<Tensor<2>>, PredictError> {
        let place = |condition: &Condition| match condition {
            Condition::None => Ok(0),
            Condition::Index(place) => Ok(*place),
            Condition::Class(place) => Ok(u64::from(*place)),
            other => Err(PredictError::Condition(other.clone())),
        };
        let places = query.conditions.iter().map(place).collect::<Result<Vec<_>, _>>()?;
        let (points, direction) = (rows::read(query.points.clone()), direction.map(rows::read));
        let log_snr = query.log_snr.clone();
        let answers = self.adapter.call(method, move |py| {
            let arguments = [bytes(py, &points), bytes(py, &log_snr), places.into_pyobject(py)?];
            Ok(arguments.into_iter().chain(direction.map(|direction| bytes(py, &direction))).collect())
        })?;
        Ok(answers.into_iter().map(|values| rows::like(&query.points, values)).collect())
    }
}

fn differentiated(answers: Vec<Tensor<2>>) -> Differentiated {
    let [noise, derivative] = answers.try_into().expect("the adapter gives ε̂ and a derivative");
    Differentiated { noise, derivative }
}

impl Predictor for Foreign {
    fn signature(&self) -> Signature {
        self.signature.clone()
    }

    fn identify(&self) -> String {
        self.identity.clone()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        Ok(self.ask("predict", &query, None)?.swap_remove(0))
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        self.check_gradient()?;
        self.ask("with_gradient", &query, Some(direction)).map(differentiated)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        self.check_gradient()?;
        self.ask("with_divergence", &query, None).map(differentiated).map(Some)
    }
}
