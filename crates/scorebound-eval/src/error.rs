//! Why an evaluation has no result.

use scorebound_backend::DeviceFailure;
use scorebound_diffusion::PredictError;

/// Why an evaluation has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The settings are out of range or do not go together.
    #[error("{0}")]
    Settings(String),
    /// The model computes another function when its gradient is taken.
    #[error("the model's prediction changes by {:.0}% when its gradient is taken; turn its dropout off for evaluation", 100.0 * .0)]
    NotDeterministic(f64),
    /// These samples gave values that are not finite. They are never averaged in or left out.
    #[error("the estimate is not finite for {}; more ‘steps’ or a narrower range of λ may help", .0.join(", "))]
    NotFinite(Vec<String>),
    /// The device is lost, or has no room for even one sample.
    #[error("{}", match .0 {
        DeviceFailure::OutOfMemory => format!("{} on a single sample: free some, or use a larger device or ‘backend’ cpu", .0),
        _ => format!("{}: run again, on another device if it recurs. If the card also drives a display, whose watchdog ends long kernels, lower ‘batch_size’", .0),
    })]
    Device(DeviceFailure),
    /// The model gave no answer, or the evaluation was cancelled.
    #[error(transparent)]
    Model(#[from] PredictError),
}

/// The rows, unless `culprit` names some of them as not finite.
pub fn all_finite<Row>(rows: Vec<Row>, culprit: impl Fn(&Row) -> Option<String>) -> Result<Vec<Row>, EvalError> {
    let names: Vec<String> = rows.iter().filter_map(culprit).collect();
    if names.is_empty() { Ok(rows) } else { Err(EvalError::NotFinite(names)) }
}
