//! Reasons not to trust a result that several jobs share.

use scorebound_eval::Status;

use super::Row;

/// Below this many steps of the SDE, a density means little.
const FEWEST_STEPS: usize = 32;
/// Above this λ, 0.7% of the signal's variance remains, and the prior no longer fits.
const HIGHEST_START: f64 = -5.0;

/// A warning for a range of λ that starts with too little noise.
pub fn poor_prior(lambda_min: f64) -> Option<String> {
    (lambda_min > HIGHEST_START).then(|| format!("The range starts at λ = {lambda_min:.2}, where much of the signal remains, so the Gaussian prior fits poorly."))
}

/// A warning for a sampler of this many steps.
pub fn too_few_steps(steps: usize) -> Vec<String> {
    let warning = format!("With fewer than {FEWEST_STEPS} steps these numbers mean little: raise ‘steps’.");
    Vec::from_iter((steps < FEWEST_STEPS).then_some(warning))
}

/// Says how many rows missed the ODE's accuracy, and why.
pub fn unsolved(rows: &[impl Row]) -> Vec<String> {
    unsolved_among(&Vec::from_iter(rows.iter().map(|row| row.solve()?.status)))
}

/// The same from each row's status.
pub fn unsolved_among(rows: &[Option<Status>]) -> Vec<String> {
    let reasons = [
        (
            Status::OutOfCalls,
            "The ODE used up its calls",
            "Their errors are larger; raise ‘max_calls’ to lower them. If most rows are affected, check that the model is smooth in x and does not round its time.",
        ),
        (Status::BeyondRange, "The density still moves at an end of the range of λ", "Their errors are larger."),
        (Status::NotFinite, "The ODE's path left the range of a float", "They have no value, and nor has the mean."),
        (Status::OutsideSupport, "The point lies outside the prior's support", "Their log-density is −∞."),
    ];
    let warning = |(status, what, advice): (Status, &str, &str)| {
        let count = rows.iter().filter(|row| **row == Some(status)).count();
        (count > 0).then(|| format!("{what} for {count} of {} rows, whose status is {status}. {advice}", rows.len()))
    };
    reasons.into_iter().filter_map(warning).collect()
}
