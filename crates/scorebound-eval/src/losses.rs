//! The denoising loss at chosen λ, with noise that its caller addresses, so that classes or items can share it.

use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{Condition, noise_variance};

use crate::{EvalError, Evaluator};

/// A clean point at one λ.
pub struct Trial<'a> {
    pub x: &'a [f64],
    pub log_snr: f64,
    pub condition: Condition,
    /// The address of its noise.
    pub key: u64,
    pub draw: u64,
}

/// Each trial's `½‖ε̂ − ε‖²`, as the mean for ε and −ε, which takes two calls.
pub fn losses(evaluator: &Evaluator, trials: &[Trial]) -> Result<Vec<f64>, EvalError> {
    evaluator.in_batches(trials, |trials| {
        let solver = Solver::new(&evaluator.model, evaluator.noise, &vec![0; trials.len()])
            .given(trials.iter().map(|trial| trial.condition.clone()));
        let log_snr = Vec::from_iter(trials.iter().map(|trial| trial.log_snr));
        let noise =
            trials.iter().flat_map(|trial| evaluator.noise.normal("loss", &[trial.key], trial.draw, trial.x.len()));
        let (clean, noise) =
            (solver.upload(trials.iter().flat_map(|trial| trial.x).copied().collect()), solver.upload(noise.collect()));
        let offset = rows::scale(noise.clone(), log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt()));
        let plus = solver.predict(clean.clone() + offset.clone(), &log_snr)? - noise.clone();
        let minus = solver.predict(clean - offset, &log_snr)? + noise;
        Ok(rows::read((dot(&plus, &plus) + dot(&minus, &minus)) * 0.25))
    })
}
