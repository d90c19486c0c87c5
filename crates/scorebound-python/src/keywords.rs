//! A call's keywords as a job's settings.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use scorebound::{Backend, ComputeDevice, Condition};

use crate::cli::devices;
use crate::cli::schedule::ScheduleFlags;
use crate::errors::{raised, refused, spell};
use crate::source::Source;

/// `set!(job, keywords; name: kind, …)` is the job with each of those settings that is given. A kind is a method of
/// [`Keywords`].
macro_rules! set {
    ($job:expr, $keywords:expr; $($name:ident: $kind:ident),* $(,)?) => {{
        let job = $job;
        $(let job = match $keywords.$kind(stringify!($name))? {
            Some(value) => job.$name(value),
            None => job,
        };)*
        job
    }};
}
pub(crate) use set;

/// Each is taken once, so that those that are left are unknown.
pub struct Keywords<'py>(pub Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    fn take<T>(&self, name: &str, what: &str, read: impl Fn(&Bound<'py, PyAny>) -> Option<T>) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        let wrong = || refused(format!("`{name}` must be {what}, not {value:?}"));
        (!value.is_none()).then(|| read(&value).ok_or_else(wrong)).transpose()
    }

    pub fn count<T: TryFrom<i64>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name, "a whole number from 0 to 2**63 - 1", |value| value.extract::<i64>().ok()?.try_into().ok())
    }

    pub fn number(&self, name: &str) -> PyResult<Option<f64>> {
        self.take(name, "a number", |value| value.extract().ok())
    }

    pub fn numbers(&self, name: &str) -> PyResult<Option<Vec<f64>>> {
        self.take(name, "a number or several", |value| value.extract().or(value.extract().map(|one| vec![one])).ok())
    }

    pub fn switch(&self, name: &str) -> PyResult<Option<bool>> {
        self.take(name, "True or False", |value| value.extract().ok())
    }

    pub fn path(&self, name: &str) -> PyResult<Option<PathBuf>> {
        self.take(name, "a path", |value| value.extract().ok())
    }

    pub fn text(&self, name: &str) -> PyResult<Option<String>> {
        self.take(name, "text", |value| Some(value.str().ok()?.to_string()))
    }

    pub fn names(&self, name: &str) -> PyResult<Option<Vec<String>>> {
        self.take(name, "a name or several", |value| match value.extract() {
            Ok(one) => Some(vec![one]),
            Err(_) => value.try_iter().ok()?.map(|name| Some(name.ok()?.to_string())).collect(),
        })
    }

    pub fn source(&self, name: &str) -> PyResult<Option<scorebound::Source>> {
        self.take(name, "data", |value| Some(value.cast::<Source>().ok()?.get().0.clone()))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.text(name)?.map(|text| text.parse().map_err(|why| refused(format!("`{name}`: {why}")))).transpose()
    }

    /// One of the library's enums.
    pub fn choice<T: FromStr + strum::VariantNames>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name, &format!("one of {}", T::VARIANTS.join(", ")), |value| value.to_string().parse().ok())
    }

    /// One of the command line's.
    pub fn option<T: clap::ValueEnum>(&self, name: &str) -> PyResult<Option<T>> {
        let names = T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
        let what = format!("one of {}", Vec::from_iter(names).join(", "));
        self.take(name, &what, |value| T::from_str(&value.to_string(), false).ok())
    }

    /// The package holds the conditions, and says how many there are.
    pub fn conditions(&self, name: &str) -> PyResult<Option<Vec<Condition>>> {
        if self.switch("unconditional")? == Some(true) {
            return Ok(Some(vec![Condition::None]));
        }
        Ok(self.count(name)?.filter(|&count| count > 0).map(|count| (0..count).map(Condition::Index).collect()))
    }

    /// The same for a job that takes at most one.
    pub fn condition(&self, _: &str) -> PyResult<Option<Condition>> {
        match self.conditions("conditions")?.as_deref() {
            Some([_, _, ..]) => Err(refused("this job takes one `condition`, as one row")),
            conditions => Ok(conditions.and_then(<[_]>::first).cloned()),
        }
    }

    pub fn schedule(&self) -> PyResult<ScheduleFlags> {
        Ok(ScheduleFlags {
            schedule: self.text("schedule")?,
            a: self.number("a")?,
            stationary_variance: self.number("stationary_variance")?,
            horizon: self.number("horizon")?,
        })
    }

    pub fn devices(&self) -> PyResult<Vec<ComputeDevice>> {
        let (backend, mut warnings) = (self.choice("backend")?.unwrap_or(Backend::Auto), Vec::new());
        let names = self.names("devices")?.unwrap_or_default();
        let devices = devices::open(backend, &names, |warning| warnings.push(warning)).map_err(raised)?;
        for warning in warnings {
            self.0.py().import("scorebound._errors")?.call_method1("warn", (spell(&warning),))?;
        }
        Ok(devices)
    }

    /// Refuses any that are left.
    pub fn finish(self) -> PyResult<()> {
        let unknown = |name| Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'")));
        self.0.keys().into_iter().try_for_each(unknown)
    }
}
