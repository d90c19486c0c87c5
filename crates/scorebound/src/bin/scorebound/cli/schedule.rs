//! `--schedule` and the flags that adjust it.

use anyhow::Result;
use scorebound::diffusion::schedule::{Curve, Schedule};
use scorebound::load_schedule;

use crate::cli::values::wrong_call;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Noise schedule")]
pub struct ScheduleFlags {
    /// linear, cosine, exponential, constant, ve, or a schedule's TOML file. Training and density
    /// estimates take only its ends
    #[arg(long, value_name = "NAME|FILE")]
    pub schedule: Option<String>,
    /// The a of the exponential family, which is linear at 0; a search tries it too
    #[arg(long, allow_hyphen_values = true)]
    pub a: Option<f64>,
    /// The schedule's σ² [default: 1]
    #[arg(long, value_name = "VARIANCE", allow_hyphen_values = true)]
    pub stationary_variance: Option<f64>,
    /// The schedule's T [default: 1]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    pub horizon: Option<f64>,
}

impl ScheduleFlags {
    /// The schedule, if any flag asks for one.
    pub fn given(&self) -> Result<Option<Schedule>> {
        let is_given = self.schedule.is_some() || self.a.or(self.stationary_variance).or(self.horizon).is_some();
        is_given.then(|| self.or_linear()).transpose()
    }

    pub fn or_linear(&self) -> Result<Schedule> {
        let mut schedule = load_schedule(self.schedule.as_deref().unwrap_or("linear"))?;
        match (&mut schedule.curve, self.a) {
            (Curve::Exponential { a, .. }, Some(given)) => *a = given,
            (_, Some(_)) => return Err(wrong_call("‘a’ only goes with the exponential family")),
            _ => {}
        }
        schedule.stationary_variance = self.stationary_variance.unwrap_or(schedule.stationary_variance);
        schedule.horizon = self.horizon.unwrap_or(schedule.horizon);
        schedule.ends().map_err(wrong_call)?;
        Ok(schedule)
    }
}
