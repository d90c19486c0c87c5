//! A setting is declared once, as a field of a struct that derives [`Settings`]. Its flag, its help, its Python keyword
//! and its method follow from that. The groups here are shared by several jobs.

mod data;
mod fields;
mod model;
mod output;
mod sampling;
mod schedule;
mod solver;
mod values;

pub(crate) use data::{ColumnChoice, Selection};
pub use fields::{Field, Settings};
pub use model::ConditionList;
pub(crate) use model::{ConditionChoice, ModelUse, Usage};
pub(crate) use output::{Out, Rows, Target};
pub(crate) use sampling::Sampling;
pub use sampling::{FirstPhase, SamplerChoice, SamplerKind};
pub(crate) use schedule::ScheduleChoice;
pub use schedule::load_schedule;
pub(crate) use scorebound_derive::Settings;
pub(crate) use solver::{Budget, Steps};
pub use solver::{MOST_SAMPLES, MOST_STEPS, OdeMethod, Protocol};
pub use values::{Choice, Kind, Setting, Slot, Value};
