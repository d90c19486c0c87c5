//! `scorebound._native`, under the Python package: the library's jobs with keywords for settings, and a Python
//! object as a model. Arrays cross as bytes.

#[path = "../../scorebound/src/bin/scorebound/cli/mod.rs"]
mod cli;
mod errors;
mod foreign;
mod jobs;
mod keywords;
mod model;
mod result;
mod source;
mod training;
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
        jobs::{Range, compare, default_split, evaluate, export, is_model, merge, quality, range, report, sample},
        model::Model,
        result::Result,
        source::Source,
        training::{demo, train},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn devices() -> String {
        crate::cli::devices::list(crate::errors::spell).0.to_string()
    }

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| crate::cli::main(arguments))
    }
}
