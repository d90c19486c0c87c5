//! The summary of `compare`.

use scorebound_eval::{Differences, Estimate};
use serde::{Deserialize, Serialize};

use crate::ModelInfo;

/// The first model's scores less the second's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compared {
    /// In nats, of the probability of the levels if the data is quantised.
    #[serde(flatten)]
    pub differences: Differences,
    /// For quantised data, that of the code lengths by the ELBO. The better model's is the shorter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_elbo_difference: Option<Estimate>,
    /// The same by the ODE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_ode_difference: Option<Estimate>,
    /// The first model.
    pub a: Side,
    /// The second.
    pub b: Side,
}

/// One of two models, with its own means in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Side {
    /// The model.
    pub model: ModelInfo,
    /// Its ELBO.
    pub elbo: Estimate,
    /// Its ODE's log-likelihood.
    pub log_p_ode: Estimate,
}
