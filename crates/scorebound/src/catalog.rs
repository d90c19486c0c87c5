//! Every job with its settings, from which the command line and the Python package are built.
//!
//! ```
//! use scorebound::catalog::{self, Value};
//!
//! let mut job = catalog::job("bounds").expect("it is a job");
//! job.set("samples", Value::Count(64))?;
//! assert!(job.fields().iter().any(|field| field.name == "samples" && field.slot.is_given()));
//! # Ok::<(), scorebound::Error>(())
//! ```

pub use crate::devices::{DeviceChoice, list_devices};
pub use crate::job::{Answer, Command, Input, InputSpec, Inputs, Job, Product, Returns, Takes};
pub use crate::model::Memory;
pub use crate::results::{ResultKind, stored_seed};
pub use crate::settings::{ConditionList, Field, Kind, Settings, Slot, Value};
pub use crate::spelling::{as_flags, as_keywords, keyword};
use crate::{jobs, tools};

/// Each job with its defaults, in the order of the help.
pub fn all() -> Vec<Box<dyn Job>> {
    let demo: Box<dyn Job> = Box::<tools::Demo>::default();
    let on_results: [Box<dyn Job>; _] = [Box::<tools::Merge>::default(), Box::<tools::Report>::default()];
    [demo].into_iter().chain(jobs::all()).chain(on_results).collect()
}

/// The job whose Python function has this name.
pub fn job(name: &str) -> Option<Box<dyn Job>> {
    all().into_iter().find(|job| job.command().name == name)
}
