//! `train`.

mod built_in;
mod command;
mod conditions;
mod held_out;
mod own;
mod plan;
mod run;
mod section;
mod settings;
mod table;

pub use run::Trained;
pub use section::{is_run, training_sections};
pub use settings::{Dequantize, Train};
