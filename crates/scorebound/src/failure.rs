//! Telling a wrong call, which exits with 2, from any other failure.

use scorebound_backend::DeviceFailure;
use scorebound_diffusion::RangeError;
use scorebound_eval::EvalError;
use scorebound_train::TrainError;

/// Flags that cannot be used as they were given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);

pub fn wrong_call(why: impl ToString) -> anyhow::Error {
    WrongCall(why.to_string()).into()
}

pub fn is_wrong_call(error: &anyhow::Error) -> bool {
    error.is::<WrongCall>()
        || error.is::<RangeError>()
        || matches!(error.downcast_ref(), Some(EvalError::Settings(_)))
        || matches!(error.downcast_ref(), Some(TrainError::Settings(_)))
}

/// A device's failure outside any batch, as when the weights alone do not fit.
pub fn with_remedy(failure: DeviceFailure) -> anyhow::Error {
    match failure {
        DeviceFailure::OutOfMemory => anyhow::anyhow!("{failure}: free some, or use a larger device or --backend cpu"),
        _ => EvalError::Device(failure).into(),
    }
}

/// Refuses the first of these flags that was given, because it only goes with `what`.
pub fn only_with(what: &str, flags: &[(&str, bool)]) -> anyhow::Result<()> {
    flags
        .iter()
        .find(|(_, is_given)| *is_given)
        .map_or(Ok(()), |(flag, _)| Err(wrong_call(format!("{flag} only goes with {what}"))))
}
