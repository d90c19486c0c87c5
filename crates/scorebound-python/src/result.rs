//! A result that Python holds.

use std::path::PathBuf;

use bytemuck::{cast_slice, pod_collect_to_vec};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use scorebound::ResultFile;
use scorebound::report::Column;

use crate::errors::{raised, refused};
use crate::watch::briefly;

#[pyclass(frozen, module = "scorebound._native")]
pub struct Result(pub ResultFile);

#[pymethods]
impl Result {
    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<Self> {
        ResultFile::read(&path).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn parse(json: &str) -> PyResult<Self> {
        ResultFile::from_json(json).map(Self).map_err(raised)
    }

    fn json(&self) -> String {
        self.0.to_json()
    }

    fn summary(&self) -> String {
        self.0.summary().to_string()
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn html(&self) -> String {
        self.0.to_html()
    }

    /// The columns of each sample's row. With the `values` of samples of a table, in f64, they are the table's own.
    fn columns<'py>(&self, py: Python<'py>, values: Option<&[u8]>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let convert = |(name, column)| match column {
            Column::Numbers(values) => Ok((name, PyByteArray::new(py, cast_slice(&values)).into_any())),
            Column::Text(values) => values.into_pyobject(py).map(|values| (name, values)),
        };
        let values: Option<Vec<f64>> = values.map(pod_collect_to_vec);
        let table =
            values.as_ref().map_or_else(|| Some(self.0.per_sample_table()), |values| self.0.sample_rows(values));
        let table = table.ok_or_else(|| refused("the values are no longer those of these samples"))?;
        table.columns().into_iter().map(convert).collect()
    }

    /// The values of its samples, in f64.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        Ok(PyByteArray::new(py, cast_slice(&self.0.sample_values().map_err(raised)?)))
    }

    /// The values of its weighted samples in f64, and the places of the resampled ones.
    fn weighted<'py>(&self, py: Python<'py>) -> (Bound<'py, PyByteArray>, Vec<usize>) {
        let (values, resampled) = self.0.weighted_samples().unwrap_or_default();
        (PyByteArray::new(py, cast_slice(&values)), resampled)
    }

    /// `values` are the samples of a result that has them, in f64.
    fn save(&self, py: Python, folder: PathBuf, overwrite: bool, values: Option<&[u8]>) -> PyResult<()> {
        briefly(py, || match values {
            Some(values) => self.0.with_sample_values(&pod_collect_to_vec(values))?.save(&folder, overwrite),
            None => self.0.save(&folder, overwrite),
        })
    }
}
