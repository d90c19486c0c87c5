//! Where a schedule's steps lie for one model.

use scorebound_diffusion::Process;
use scorebound_diffusion::schedule::{Grid, Schedule};

use crate::{EvalError, Evaluator};

/// The range of λ in which the model is valid. A closed form is valid everywhere.
pub fn valid_range(evaluator: &Evaluator) -> Option<Process> {
    evaluator.closed_form().is_none().then(|| evaluator.process())
}

impl Evaluator<'_> {
    /// A schedule's steps for this model: cut to a network's range of λ, and whole for a mixture.
    pub fn grid(&self, schedule: &Schedule) -> Result<Grid, EvalError> {
        schedule.grid(self.given_steps, valid_range(self)).map_err(|error| EvalError::Settings(error.to_string()))
    }
}
