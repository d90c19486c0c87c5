//! The library's errors as Python's.

use pyo3::prelude::*;
use scorebound::catalog::as_keywords;
use scorebound::diffusion::PredictError;

pyo3::import_exception!(scorebound._errors, Error);
pyo3::import_exception!(scorebound._errors, InputError);

/// A model's own exception is passed on as it is.
pub fn raised(error: impl Into<scorebound::Error>) -> PyErr {
    let error = error.into();
    let message = as_keywords(&error.to_string());
    match error {
        scorebound::Error::Predict(PredictError::Failed(cause)) => {
            cause.downcast().map_or_else(|_| Error::new_err(message), |own| *own)
        }
        scorebound::Error::Settings(_) | scorebound::Error::Data(_) => InputError::new_err(message),
        _ => Error::new_err(message),
    }
}

pub fn refused(why: impl ToString) -> PyErr {
    InputError::new_err(as_keywords(&why.to_string()))
}
