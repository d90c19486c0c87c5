//! `train`.

mod built_in;
mod conditions;
mod held_out;
mod own;
mod plan;
mod run;
mod settings;

pub use run::Trained;
pub use settings::Train;
