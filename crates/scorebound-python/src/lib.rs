//! `scorebound._native`, under the Python package: the library's jobs with keywords for settings, and a Python
//! object as a model. Arrays cross as bytes.

mod errors;
mod foreign;
mod inference;
mod jobs;
mod keywords;
mod model;
mod result;
mod source;
mod watch;

use pyo3::prelude::*;

// It serves only this module's own memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        inference::{first_points, log_prob, reweight},
        jobs::{describe, is_model, run, stored_seed},
        model::{Function, Memory, Model},
        result::Result,
        source::Source,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn devices() -> String {
        scorebound::catalog::list_devices(scorebound::catalog::as_keywords).0.to_string()
    }

    /// What a diffusers scheduler's config says of its model. Both are JSON.
    #[pyfunction]
    fn scheduler(config: &str) -> PyResult<String> {
        let config = serde_json::from_str(config).map_err(crate::errors::refused)?;
        Ok(scorebound::nets::diffusers::describe_scheduler(config).map_err(crate::errors::refused)?.to_string())
    }

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| scorebound::cli::main(arguments))
    }
}
