//! Floats that are not on a model's levels, as its own samples are not. They are scored as points in its `x`.

use std::path::Path;

use scorebound_data::{Data, Dataset, Transform};

use super::SampleFiles;
use crate::error::Result;
use crate::results::{Header, RESULT};

pub const NOTE: &str = "These values are not on the model's levels, so they are scored as points in its x, as its own samples are. Their densities give no code length.";
/// The items whose values are looked at.
const LOOKED_AT: usize = 64;

/// Whether a file is the array of a result's samples.
pub fn are_samples(path: &Path) -> bool {
    path.ends_with(SampleFiles::ARRAY) && Header::read(&path.with_file_name(RESULT)).is_ok()
}

/// Whether the values are on the scale of `x` and on no other. If the user says that they `are_points`, it is enough
/// that they are not on the scale of the levels' numbers.
pub fn are_in_x(data: &Data, transform: &Transform, are_points: bool) -> Result<bool> {
    let mut values = Vec::new();
    for index in 0..data.len().min(LOOKED_AT) {
        values.extend(data.get(index)?.values);
    }
    let share =
        |is: &dyn Fn(f64) -> bool| values.iter().filter(|value| is(**value)).count() as f64 / values.len() as f64;
    let [lowest, highest] = transform.range_in_x();
    let margin = (highest - lowest) / 8.0;
    let reaches_down = lowest == 0.0 || share(&|value| value < (-margin).max(0.5 * lowest)) > 0.01;
    let is_within = share(&|value| (lowest - margin..=highest + margin).contains(&value)) > 0.99;
    Ok(reaches_down && is_within || are_points && (is_within || share(&|value| value < 0.0) > 0.1))
}
