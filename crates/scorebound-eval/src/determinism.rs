//! Checks that a model computes the same function with and without its gradient. burn's own dropout
//! fires only under autodiff, which would corrupt just the ODE's likelihood.

use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, noise_variance, rows};

use crate::EvalError;

/// More than TF32 explains away from λ_max, and less than any dropout.
const NOT_THE_SAME: f64 = 1e-2;

/// Gives the reason why the model has no gradient, if it has none. `pair` has two samples.
pub fn check(pair: &Solver) -> Result<Option<String>, EvalError> {
    let log_snr = &pair.process().grid(3)[1..3];
    let u =
        rows::scale(pair.normal("check", 0), log_snr.iter().map(|&log_snr| (0.25 + noise_variance(log_snr)).sqrt()));
    let tracked = match pair.predict_with_gradient(u.clone(), log_snr, pair.normal("check", 1)) {
        Err(PredictError::NoGradient(why)) => return Ok(Some(why)),
        answer => answer?.noise,
    };
    let difference = difference(&rows::read(tracked), &rows::read(pair.predict(u, log_snr)?), f64::MIN_POSITIVE);
    if difference > NOT_THE_SAME { Err(EvalError::NotDeterministic(difference)) } else { Ok(None) }
}

/// Relative to the norm of `reference`, whose square is taken to be at least `floor`.
pub fn difference(values: &[f64], reference: &[f64], floor: f64) -> f64 {
    let error: f64 = values.iter().zip(reference).map(|(value, reference)| (value - reference).powi(2)).sum();
    (error / reference.iter().map(|value| value * value).sum::<f64>().max(floor)).sqrt()
}
