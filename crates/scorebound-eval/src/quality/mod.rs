//! How near two sets of feature vectors are: samples, and reference data.

mod frechet;
mod kernel;
mod neighbours;
mod products;
mod tree;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::{Estimate, EvalError};
pub use products::Nearest;

/// How near samples are to reference data, in features that have no unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quality {
    /// The number of samples.
    pub samples: usize,
    /// That of the reference's items.
    pub reference_items: usize,
    /// The number of features.
    pub feature_count: usize,
    /// The unbiased squared MMD under the kernel `(⟨x, y⟩/d + 1)³` (Bińkowski et al., 2018). It is 0 for one distribution.
    pub kernel_distance: Estimate,
    /// The share of samples that are as near to a reference item as its fifth neighbour is (Kynkäänniemi et al., 2019).
    pub precision: Estimate,
    /// The same with the two sets exchanged.
    pub recall: Estimate,
    /// The squared Fréchet distance between Gaussians fitted to the sets (Heusel et al., 2017). It is biased upward.
    pub frechet_distance: f64,
}

impl Quality {
    /// The fewest vectors in a set.
    pub const FEWEST: usize = 10;

    /// Compares two sets of vectors of one length.
    pub fn of(samples: &[Vec<f64>], reference: &[Vec<f64>]) -> Result<Self, EvalError> {
        let width = samples.first().map_or(0, Vec::len);
        if samples.len().min(reference.len()) < Self::FEWEST {
            let (fewest, counts) = (Self::FEWEST, [samples.len(), reference.len()]);
            return Err(EvalError::Settings(format!(
                "quality needs at least {fewest} samples and as many reference items, not {counts:?}"
            )));
        } else if let Some(at) = samples
            .iter()
            .chain(reference)
            .position(|it| it.len() != width || !it.iter().all(|value| value.abs() < 1e30))
        {
            return Err(EvalError::NotFinite(vec![format!("the features of vector {at}")]));
        }
        let [own, other] = [samples, reference].map(|set| DMatrix::from_vec(width, set.len(), set.concat()));
        Ok(Self {
            samples: samples.len(),
            reference_items: reference.len(),
            feature_count: width,
            kernel_distance: kernel::distance(&own, &other),
            precision: neighbours::covered(&own, &other),
            recall: neighbours::covered(&other, &own),
            frechet_distance: frechet::distance(&own, &other),
        })
    }
}
