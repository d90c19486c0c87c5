//! The region to which a model is cut, and what is known of how much of the model lies there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use scorebound_diffusion::PredictError;

use crate::Estimate;

type Contains = dyn Fn(&[Vec<f64>]) -> Result<Vec<bool>, PredictError> + Send + Sync;

/// The region to which a model is cut.
#[derive(Clone)]
pub struct Support(pub(crate) Arc<Contains>);

impl Support {
    /// `contains` says of each point, in the data's units, whether it lies inside.
    pub fn new(contains: impl Fn(&[Vec<f64>]) -> Result<Vec<bool>, PredictError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(contains))
    }
}

/// The log of a model's share inside its support, for each condition that has been asked about. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Shares(pub(crate) Arc<Mutex<HashMap<String, Estimate>>>);

/// What the support does to the log-density of a point inside it, in nats.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub gain: f64,
    /// Half the width of a 95% interval for the gain.
    pub error: f64,
}
