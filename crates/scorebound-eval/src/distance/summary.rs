//! The means of the distance's rows.

use serde::{Deserialize, Serialize};

use super::{DistanceRow, ModelPair};
use crate::Estimate;
use crate::groups::grouped;

/// The part of the paths' distance that arises between two λ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Band {
    /// Its noisy end.
    pub lambda_min: f64,
    /// Its clean end.
    pub lambda_max: f64,
    /// The part, in nats.
    pub kl_paths: Estimate,
}

/// The distance under one condition, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DistanceGroup {
    /// The class, or the place of the condition.
    pub name: String,
    /// The number of samples that had it.
    pub samples: usize,
    /// The upper bound for the SDEs, without the step correction.
    pub kl_paths: Option<Estimate>,
    /// The KL between the ODEs.
    pub kl_ode: Option<Estimate>,
}

/// `KL(A ‖ B)` in nats, as a mean over A's samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Distance {
    /// The number of samples.
    pub samples: usize,
    /// An upper bound for the SDE samplers, with the mean step correction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_paths: Option<Estimate>,
    /// The KL between the ODE samplers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl_ode: Option<Estimate>,
    /// Where in λ `kl_paths` arises.
    pub by_lambda: Vec<Band>,
    /// In which of the [cells](ModelPair::cells) it arises, row by row.
    pub by_cell: Vec<Estimate>,
    /// The distances by condition, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<DistanceGroup>,
}

fn kl_ode(rows: &[&DistanceRow]) -> Option<Estimate> {
    let systematic = Estimate::of_all(rows.iter().map(|row| Some(row.solve?.systematic_error)))?;
    Some(Estimate::of_all(rows.iter().map(|row| row.kl_ode))?.widened(systematic.mean))
}

impl Distance {
    /// The summary of these rows, whose paths had the nodes of this `grid` of λ.
    pub fn of(rows: &[DistanceRow], grid: &[f64]) -> Self {
        let of_paths: Option<Vec<_>> = rows.iter().map(|row| Some((row.kl_paths?, row.step_correction))).collect();
        let band = |(at, edges): (usize, &[usize])| {
            let kl_paths = Estimate::of_all(rows.iter().map(|row| row.by_lambda.get(at).copied()))?;
            Some(Band { lambda_min: grid[edges[0]], lambda_max: grid[edges[1]], kl_paths })
        };
        let cell = |at| Estimate::of_all(rows.iter().map(|row| row.by_cell.get(at).copied().map(f64::from)));
        let group = |(name, rows): (String, Vec<&DistanceRow>)| DistanceGroup {
            name,
            samples: rows.len(),
            kl_paths: Estimate::of_all(rows.iter().map(|row| row.kl_paths)),
            kl_ode: kl_ode(&rows),
        };
        Self {
            samples: rows.len(),
            kl_paths: of_paths.map(|values| Estimate::corrected(&values)),
            kl_ode: kl_ode(&Vec::from_iter(rows)),
            by_lambda: ModelPair::band_edges(grid.len() - 1).windows(2).enumerate().map_while(band).collect(),
            by_cell: (0..).map_while(cell).collect(),
            groups: grouped(rows, |row| (row.condition.as_deref(), "")).into_iter().map(group).collect(),
        }
    }
}
