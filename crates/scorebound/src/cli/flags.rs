//! Settings as flags, and what was given for those as the settings' values.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::catalog::{DeviceChoice, Field, Kind, Value, as_flags};
use crate::error::Result;
use crate::settings::Settings;

/// The flags that every command takes.
#[derive(Default, Settings)]
pub struct Common {
    #[setting(group, no_method)]
    pub devices: DeviceChoice,
    /// CPU threads. The default is all cores.
    #[setting(no_method, most = 1024)]
    pub threads: Option<usize>,
    /// The seed of all randomness. The default is 0.
    #[setting(no_method)]
    pub seed: Option<u64>,
    /// Samples in a training step, or in one call of the model. Only training's result depends on it.
    #[setting(no_method, most = 1 << 20)]
    pub batch_size: Option<usize>,
    /// Print one JSON object.
    #[setting(no_method)]
    pub json: bool,
    /// Also print the detailed estimates and the solvers' settings.
    #[setting(no_method)]
    pub verbose: bool,
}

/// The settings that have a flag. Devices are opened from the common flags.
pub fn of(settings: &dyn Settings) -> impl Iterator<Item = Field<'_>> {
    settings.fields().into_iter().filter(|field| !field.is_python_only && field.slot.kind() != Kind::Devices)
}

/// A sentence of help as clap shows it.
pub fn help(text: &str) -> String {
    as_flags(text.trim_end_matches('.'))
}

pub fn flag(field: &Field) -> Arg {
    let flag =
        Arg::new(field.name).long(field.name.replace('_', "-")).help(help(field.help)).help_heading(field.heading);
    let number = |flag: Arg| flag.value_parser(value_parser!(f64)).allow_hyphen_values(true);
    let list = |flag: Arg| flag.value_delimiter(',').action(ArgAction::Append);
    let (flag, usual_name) = match field.slot.kind() {
        Kind::Switch | Kind::Devices => return flag.action(ArgAction::SetTrue),
        // A recipe holds no larger number.
        Kind::Count => (flag.value_parser(value_parser!(u64).range(..=i64::MAX as u64)), "N"),
        Kind::Number => (number(flag), "X"),
        Kind::Numbers => (list(number(flag)), "X[,X...]"),
        Kind::Text => (flag.allow_negative_numbers(true), "TEXT"),
        Kind::Choice(names) => (flag.value_parser(PossibleValuesParser::new(names)), "NAME"),
        Kind::Names => (list(flag), "A,B"),
        Kind::Path => (flag.value_parser(value_parser!(PathBuf)), "PATH"),
        Kind::Source => (flag.value_parser(value_parser!(PathBuf)), "SOURCE"),
    };
    flag.value_name(field.value_name.unwrap_or(usual_name))
}

/// Gives each setting what its flag was given, except those that are `left_out`.
pub fn apply(settings: &mut dyn Settings, matches: &ArgMatches, left_out: &[&str]) -> Result<()> {
    let given = |Field { name, slot, .. }| {
        let value = match slot.kind() {
            Kind::Switch | Kind::Devices => Value::Switch(matches.get_flag(name).then_some(true)?),
            Kind::Count => Value::Count(*matches.get_one(name)?),
            Kind::Number => Value::Number(*matches.get_one(name)?),
            Kind::Numbers => Value::Numbers(matches.get_many(name)?.copied().collect()),
            Kind::Text | Kind::Choice(_) => Value::Text(matches.get_one(name).cloned()?),
            Kind::Names => Value::Names(matches.get_many(name)?.cloned().collect()),
            Kind::Path => Value::Path(matches.get_one(name).cloned()?),
            Kind::Source => Value::Source(matches.get_one::<PathBuf>(name)?.into()),
        };
        Some((name, value))
    };
    let values = Vec::from_iter(of(settings).filter(|field| !left_out.contains(&field.name)).filter_map(given));
    values.into_iter().try_for_each(|(name, value)| settings.set(name, value))
}
