//! Whether a conditional model is calibrated: a truth must rank among the model's samples as one of them would.

mod ranks;
mod summary;

pub use ranks::{OTHER_CONDITIONS, RankRow};
pub use summary::{Calibration, CalibrationVerdict, FEWEST_PAIRS, RankHistogram, SIGNIFICANCE, band};
