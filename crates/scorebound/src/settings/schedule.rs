//! A noise schedule, and the settings that adjust it.

use std::path::Path;

use scorebound_diffusion::schedule::{Curve, Schedule};

use super::{Kind, Setting, Settings, Value};
use crate::error::{Result, in_file, refusal};

impl Setting for Schedule {
    const KIND: Kind = Kind::Text;

    fn from_value(value: Value) -> Result<Self> {
        load_schedule(&value.into_text()?)
    }
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Noise schedule")]
pub struct ScheduleChoice {
    /// linear, cosine, exponential, constant, ve, or a schedule's TOML file. Training and density estimates take only its
    /// ends, as their range of λ.
    #[setting(value = "NAME|FILE")]
    pub schedule: Option<scorebound_diffusion::schedule::Schedule>,
    /// The a of the exponential family, which is linear at 0. A search tries this value too.
    #[setting(value = "A")]
    pub a: Option<f64>,
    /// The schedule's σ². The default is 1.
    #[setting(value = "VARIANCE")]
    pub stationary_variance: Option<f64>,
    /// The schedule's T. The default is 1.
    #[setting(value = "T")]
    pub horizon: Option<f64>,
}

impl ScheduleChoice {
    /// The schedule, if any of the settings asks for one.
    pub fn given(&self) -> Result<Option<Schedule>> {
        self.fields().iter().any(|field| field.slot.is_given()).then(|| self.or_linear()).transpose()
    }

    pub fn or_linear(&self) -> Result<Schedule> {
        let mut schedule = self.schedule.clone().map_or_else(|| load_schedule("linear"), Ok)?;
        match (&mut schedule.curve, self.a) {
            (Curve::Exponential { a, .. }, Some(given)) => *a = given,
            (_, Some(_)) => return Err(refusal("‘a’ only goes with the exponential family")),
            _ => {}
        }
        schedule.stationary_variance = self.stationary_variance.unwrap_or(schedule.stationary_variance);
        schedule.horizon = self.horizon.unwrap_or(schedule.horizon);
        schedule.ends()?;
        Ok(schedule)
    }
}

/// `linear`, `cosine`, `exponential`, `constant`, `ve`, or a schedule's TOML file.
pub fn load_schedule(name: &str) -> Result<Schedule> {
    if let Some(schedule) = Schedule::named(name) {
        return Ok(schedule);
    }
    let unknown = |error| {
        refusal(format!(
            "the schedule `{name}` is none of linear, cosine, exponential, constant and ve, and no readable file: {error}"
        ))
    };
    std::fs::read_to_string(name).map_err(unknown)?.parse::<Schedule>().map_err(in_file(Path::new(name)))
}
