//! The table of `quality`.

use super::table::{Table, cell, plain};
use crate::Judged;

pub fn table(judged: &Judged) -> Table {
    let quality = &judged.quality;
    let lines = [
        ("kernel distance", quality.kernel_distance.to_string(), "unbiased; 0 for samples like the reference"),
        ("precision", quality.precision.to_string(), "the share of samples that lie among the reference's items"),
        ("recall", quality.recall.to_string(), "the share of those that lie among the samples"),
        ("Fréchet distance", plain(quality.frechet_distance), "biased upward, and with no error"),
        ("nearest training item", cell(judged.nearest_distance), "a sample's root mean square distance from it"),
        ("the same, held out", cell(judged.reference_nearest_distance), "that of the reference's items"),
        ("suspected copies", cell(judged.suspected_copies), "samples that are nearer than 99 in 100 of those"),
    ];
    let rows = lines
        .into_iter()
        .filter(|line| !line.1.is_empty())
        .map(|(name, value, meaning)| vec![name.into(), value, meaning.into()]);
    Table::new(&["", "", &format!("features: {}; {} reference items", judged.features, quality.reference_items)], rows)
}
