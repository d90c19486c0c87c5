//! A call's keywords as the values of settings.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use scorebound::catalog::{DeviceChoice, Kind, Settings, Value, as_keywords, keyword};

use crate::errors::{raised, refused};
use crate::source::Source;

/// Gives each setting its keyword's value, unless that is None. Devices are opened from `backend` and `devices`.
pub fn configure(settings: &mut dyn Settings, keywords: &Bound<PyDict>) -> PyResult<()> {
    let (mut choice, mut warnings) = (DeviceChoice::default(), Vec::new());
    let devices = settings.fields().iter().find(|field| field.slot.kind() == Kind::Devices).map(|field| field.name);
    for (key, given) in keywords.iter().filter(|(_, given)| !given.is_none()) {
        let key = key.to_string();
        let is_of_devices = devices.is_some() && choice.fields().iter().any(|field| field.name == key);
        let target: &mut dyn Settings = if is_of_devices { &mut choice } else { settings };
        let field = target.fields().into_iter().find(|field| keyword(field.name) == key);
        let field = field.ok_or_else(|| PyTypeError::new_err(format!("unexpected keyword argument '{key}'")))?;
        let (name, kind) = (field.name, field.slot.kind());
        let value =
            value(kind, &given).ok_or_else(|| refused(format!("`{key}` must be {}, not {given:?}", words(kind))))?;
        target.set(name, value).map_err(raised)?;
    }
    if let Some(name) = devices {
        let opened = choice.open(|warning| warnings.push(as_keywords(&warning))).map_err(raised)?;
        settings.set(name, Value::Devices(opened)).map_err(raised)?;
    }
    let module = keywords.py().import("scorebound._errors")?;
    warnings.into_iter().try_for_each(|warning| module.call_method1("warn", (warning,)).map(drop))
}

fn value(kind: Kind, given: &Bound<PyAny>) -> Option<Value> {
    let text = |given: &Bound<PyAny>| Some(given.str().ok()?.to_string());
    Some(match kind {
        Kind::Switch => Value::Switch(given.extract().ok()?),
        Kind::Count => Value::Count(given.extract::<i64>().ok()?.try_into().ok()?),
        Kind::Number => Value::Number(given.extract().ok()?),
        Kind::Numbers => Value::Numbers(given.extract().ok()?),
        Kind::Text => Value::Text(text(given)?),
        Kind::Choice(names) => Value::Text(text(given).filter(|name| names.contains(&name.as_str()))?),
        Kind::Names => Value::Names(match given.try_iter().ok().filter(|_| given.extract::<String>().is_err()) {
            Some(names) => names.map(|name| text(&name.ok()?)).collect::<Option<_>>()?,
            None => vec![text(given)?],
        }),
        Kind::Path => Value::Path(given.extract().ok()?),
        Kind::Source => Value::Source(given.cast::<Source>().ok()?.get().0.clone()),
        Kind::Devices => return None,
    })
}

fn words(kind: Kind) -> String {
    match kind {
        Kind::Switch => "True or False",
        Kind::Count => "a whole number from 0 to 2**63 - 1",
        Kind::Number => "a number",
        Kind::Numbers => "a number or several",
        Kind::Text => "text",
        Kind::Choice(names) => return format!("one of {}", names.join(", ")),
        Kind::Names | Kind::Devices => "a name or several",
        Kind::Path => "a path",
        Kind::Source => "data",
    }
    .into()
}
