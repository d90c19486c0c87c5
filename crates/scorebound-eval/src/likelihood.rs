//! The likelihood of data, and its bits per dimension.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use crate::Estimate;

/// The scores of one item, in nats, with standard errors over its repeats.
///
/// For continuous data they are densities in the data's own units. For quantised data they bound
/// the log of the mean density of `x` over the item's bin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LikelihoodRow {
    /// The item's place in its split.
    pub index: u64,
    /// Its file or row.
    pub name: String,
    /// A hash of its values, which addresses its noise.
    pub key: u64,
    /// The ELBO.
    pub elbo: Estimate,
    /// The ODE's log-likelihood.
    pub log_p_ode: Estimate,
    /// The forward tracker's estimate (eq. 11), if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_forward: Option<Estimate>,
    /// The density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<f64>,
}

/// Means over items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Likelihood {
    /// The number of items.
    pub samples: usize,
    /// The ELBO, in nats.
    pub elbo: Estimate,
    /// The ODE's log-likelihood, in nats.
    pub log_p_ode: Estimate,
    /// The forward tracker's estimate, in nats, if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_forward: Option<Estimate>,
    /// The code length by the ELBO, for quantised data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_elbo: Option<Estimate>,
    /// The code length by the ODE, for quantised data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_ode: Option<Estimate>,
    /// The log-density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<Estimate>,
}

impl Likelihood {
    /// The summary of rows of `dim` values. The errors are over the items, or over the repeats if
    /// there is only one item.
    pub fn of(rows: &[LikelihoodRow], dim: usize, bin_width: Option<f64>) -> Self {
        let mean = |value: fn(&LikelihoodRow) -> Estimate| match rows {
            [only] => value(only),
            _ => Estimate::of(rows.iter().map(|row| value(row).mean)),
        };
        let (elbo, log_p_ode) = (mean(|row| row.elbo), mean(|row| row.log_p_ode));
        let has_forward = rows.iter().all(|row| row.log_p_forward.is_some());
        Self {
            log_p_forward: has_forward.then(|| mean(|row| row.log_p_forward.unwrap_or(row.elbo))),
            samples: rows.len(),
            elbo,
            log_p_ode,
            bits_per_dim_elbo: bin_width.map(|width| elbo.bits_per_dim(dim, width)),
            bits_per_dim_ode: bin_width.map(|width| log_p_ode.bits_per_dim(dim, width)),
            log_p_true: Estimate::of_all(rows.iter().map(|row| row.log_p_true)),
        }
    }
}

impl Estimate {
    /// A log-density of `dim` values in nats, as the bits to code one value to a bin of this width.
    pub fn bits_per_dim(self, dim: usize, bin_width: f64) -> Self {
        self.affine(-1.0 / (dim as f64 * LN_2), -bin_width.log2())
    }
}
