//! The summary and the rows of `quality`.

use scorebound_eval::{Estimate, Quality};
use serde::{Deserialize, Serialize};

/// How good some samples are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Judged {
    /// The features' name. Distances do not compare across features.
    pub features: String,
    /// The distances.
    #[serde(flatten)]
    pub quality: Quality,
    /// The samples' distance from their nearest training items, if those are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest_distance: Option<Estimate>,
    /// The same for the reference's items, if they are held out. Samples that are nearer than those may be copies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_nearest_distance: Option<Estimate>,
    /// How many samples are nearer to a training item than 99 in 100 of those are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspected_copies: Option<usize>,
}

/// A sample and its nearest training item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// The sample's place.
    pub index: u64,
    /// Its name.
    pub name: String,
    /// The training item's place.
    pub nearest_index: u64,
    /// Its name.
    pub nearest: String,
    /// The root mean square of their difference: in `x` for pictures, and else in standard deviations.
    pub distance: f64,
}

impl Neighbour {
    /// The sample and the item of these places and names, which are this far apart.
    pub fn new((index, name): (u64, String), (nearest_index, nearest): (u64, String), distance: f64) -> Self {
        Self { index, name, nearest_index, nearest, distance }
    }
}

impl Judged {
    /// `held_out` are the distances of the reference's items from their nearest training items.
    pub fn new(features: String, quality: Quality, rows: &[Neighbour], mut held_out: Vec<f64>) -> Self {
        held_out.sort_by(f64::total_cmp);
        let suspicious = held_out.get(held_out.len() / 100).filter(|_| held_out.len() >= 100);
        Self {
            features,
            quality,
            nearest_distance: (!rows.is_empty()).then(|| Estimate::of(rows.iter().map(|row| row.distance))),
            suspected_copies: suspicious.map(|limit| rows.iter().filter(|row| row.distance < *limit).count()),
            reference_nearest_distance: (!held_out.is_empty()).then(|| Estimate::of(held_out)),
        }
    }
}
