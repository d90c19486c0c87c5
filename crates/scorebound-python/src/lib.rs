//! `scorebound._native`, under the Python package: the library's jobs with keywords for settings, and a Python
//! object as a model. Arrays cross as bytes.

mod errors;
mod foreign;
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
        jobs::{describe, is_model, run},
        model::{Function, Model},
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

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| scorebound::cli::main(arguments))
    }
}
