//! The steps that several jobs share: opening a model and data, and working through rows.

mod column_plots;
mod conditions;
mod cost;
mod densities;
mod drawing;
mod given_rows;
mod opened;
mod points;
mod range;
mod rows;
mod sample_files;
mod schedule_study;
mod selection;
mod tables;

pub use column_plots::column_plots;
pub use conditions::{RecordedConditions, short_hash};
pub use cost::Cost;
pub use densities::{TRUE_DENSITY, density_paths, density_table, known, status_cell};
pub use drawing::{Drawing, SamplerRecord};
pub use opened::{Opened, warn_of, warn_of_emulation};
pub use rows::{Stderr, Work};
pub use sample_files::{SampleFiles, ValueFile, sample_cell, sample_columns, stored_values};
pub(crate) use schedule_study::StudyChoice;
pub use schedule_study::{Study, term_cell, term_intervals};
pub use selection::{TRAINED_ON, count_among, points_in_x};
pub use tables::{find_column, for_batches};
