//! The list of jobs. A job is a file here: its settings, what it computes, and how its result is shown.

mod bounds;
mod calibrate;
mod classify;
mod compare;
mod distance;
mod export;
mod landscape;
mod likelihood;
mod log_prob;
mod measure;
mod modes;
mod outliers;
mod predict;
mod quality;
mod reweight;
mod sample;
mod schedule_bound;
mod schedule_tune;
mod train;

pub use bounds::{Bounds, Critic};
pub use calibrate::Calibrate;
pub use classify::Classify;
pub use compare::{Compare, ComparedModel, Comparison};
pub use distance::{Distance, ModelDistance};
pub use export::Export;
pub use landscape::{Landscape, Survey};
pub use likelihood::Likelihood;
pub use log_prob::{Densities, LogProb};
pub use measure::{Measure, Measures};
pub use modes::Modes;
pub use outliers::Outliers;
pub use predict::{Predict, PredictedColumn, Predictions};
pub use quality::{Neighbour, Quality, SampleQuality};
pub use reweight::Reweight;
pub use sample::{Drawn, Sample};
pub use schedule_bound::BoundSchedule;
pub use schedule_tune::{TuneSchedule, Tuned};
pub use train::{Dequantize, Train, Trained};

pub(crate) use train::{is_run, training_sections};

/// Each job that is a command, in the order of the help.
pub(crate) fn all() -> Vec<Box<dyn crate::job::Job>> {
    vec![
        Box::<Train>::default(),
        Box::<Bounds>::default(),
        Box::<Likelihood>::default(),
        Box::<Sample>::default(),
        Box::<Compare>::default(),
        Box::<Distance>::default(),
        Box::<Predict>::default(),
        Box::<Calibrate>::default(),
        Box::<Classify>::default(),
        Box::<Outliers>::default(),
        Box::<Quality>::default(),
        Box::<Modes>::default(),
        Box::<Landscape>::default(),
        Box::<BoundSchedule>::default(),
        Box::<TuneSchedule>::default(),
        Box::<Export>::default(),
    ]
}
