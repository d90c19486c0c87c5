//! `--schedule` and the flags that adjust it.

use anyhow::{Context as _, Result};
use scorebound_diffusion::Process;
use scorebound_diffusion::schedule::{Curve, Schedule};

use crate::failure::wrong_call;

#[derive(clap::Args)]
#[command(next_help_heading = "Noise schedule")]
pub struct ScheduleFlags {
    /// linear, cosine, exponential, constant, ve, or a schedule's TOML file. Training and density
    /// estimates take only its ends
    #[arg(long, value_name = "NAME|FILE")]
    schedule: Option<String>,
    /// The a of the exponential family, which is linear at 0; a search tries it too
    #[arg(long, allow_hyphen_values = true)]
    a: Option<f64>,
    /// The schedule's σ² [default: 1]
    #[arg(long, value_name = "VARIANCE", allow_hyphen_values = true)]
    stationary_variance: Option<f64>,
    /// The schedule's T [default: 1]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    horizon: Option<f64>,
}

pub fn open(name: &str) -> Result<Schedule> {
    if let Some(schedule) = Schedule::named(name) {
        return Ok(schedule);
    }
    let unknown = |error| {
        wrong_call(format!(
            "the schedule `{name}` is none of linear, cosine, exponential, constant and ve, and no readable file: {error}"
        ))
    };
    std::fs::read_to_string(name).map_err(unknown)?.parse().with_context(|| name.to_owned())
}

impl ScheduleFlags {
    /// The schedule, if any flag asks for one.
    pub fn given(&self) -> Result<Option<Schedule>> {
        let is_given = self.schedule.is_some() || self.a.or(self.stationary_variance).or(self.horizon).is_some();
        is_given.then(|| self.or_linear()).transpose()
    }

    pub fn or_linear(&self) -> Result<Schedule> {
        let mut schedule = open(self.schedule.as_deref().unwrap_or("linear"))?;
        match (&mut schedule.curve, self.a) {
            (Curve::Exponential { a, .. }, Some(given)) => *a = given,
            (_, Some(_)) => return Err(wrong_call("--a only goes with the exponential family")),
            _ => {}
        }
        schedule.stationary_variance = self.stationary_variance.unwrap_or(schedule.stationary_variance);
        schedule.horizon = self.horizon.unwrap_or(schedule.horizon);
        schedule.ends().map_err(wrong_call)?;
        Ok(schedule)
    }
}

/// Says so if a schedule reaches outside a network's range.
pub fn cut_note(schedule: &Schedule, range: Process) -> Result<Option<String>> {
    let ([clean, noisy], low, high) = (schedule.ends()?, range.lambda_min(), range.lambda_max());
    let note = format!(
        "The schedule spans λ from {noisy:.2} to {clean:.2}, and is cut to the network's range, {low:.2} to {high:.2}."
    );
    Ok((noisy < low - 1e-6 || clean > high + 1e-6).then_some(note))
}
