//! Data that Python holds.

use std::path::PathBuf;

use bytemuck::pod_collect_to_vec;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use scorebound::Data;
use scorebound::data::{Cells, Frame};

use crate::errors::{raised, refused};
use crate::watch::briefly;

#[pyclass(frozen, module = "scorebound._native")]
pub struct Source(pub scorebound::Source);

#[pymethods]
impl Source {
    #[staticmethod]
    fn path(path: PathBuf) -> Self {
        Self(path.into())
    }

    /// `values` are bytes if they are levels, and otherwise f64.
    #[staticmethod]
    fn array(py: Python, values: &[u8], are_levels: bool, shape: Vec<usize>) -> PyResult<Self> {
        let data = briefly(py, || match are_levels {
            true => Data::from_array(values.to_vec(), &shape),
            false => Data::from_array(pod_collect_to_vec::<u8, f64>(values), &shape),
        });
        Ok(Self(data?.into()))
    }

    /// An array with a label for each item.
    fn with_labels(&self, labels: Vec<String>) -> PyResult<Self> {
        Ok(Self(self.data()?.with_labels(labels).map_err(raised)?.into()))
    }

    /// The same with given values, in f64.
    fn with_given(&self, values: &[u8]) -> PyResult<Self> {
        Ok(Self(self.data()?.with_given(pod_collect_to_vec(values)).map_err(raised)?.into()))
    }

    #[staticmethod]
    fn frame(index: Vec<String>, columns: Vec<(String, Bound<PyAny>)>) -> PyResult<Self> {
        let cells = |cells: Bound<PyAny>| match cells.cast::<PyBytes>() {
            Ok(bytes) => Ok(Cells::Floats(pod_collect_to_vec(bytes.as_bytes()))),
            Err(_) => cells.extract().map(Cells::Integers).or_else(|_| cells.extract().map(Cells::Text)),
        };
        let columns = columns.into_iter().map(|(name, column)| Ok((name, cells(column)?))).collect::<PyResult<_>>()?;
        Ok(Self(Frame::new(index, columns).map_err(raised)?.into()))
    }
}

impl Source {
    fn data(&self) -> PyResult<&Data> {
        match &self.0 {
            scorebound::Source::Data(data) => Ok(data),
            _ => Err(refused(
                "labels or given values as an array go with data that is one; for a file, name their columns",
            )),
        }
    }
}
