//! The likelihood of data, and its bits per dimension.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use crate::groups::grouped;
use crate::uncertainty::Uncertain;
use crate::{Beyond, Estimate, Solve};

/// An ODE has run away if it is this many nats from the ELBO for each dimension, and for this many more.
const RUNAWAY: f64 = 10.0;

/// A lower bound on the SDE's log-likelihood from this many paths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathBound {
    /// The number of forward paths from each point.
    pub paths: usize,
    /// The bound, in nats.
    pub log_p_sde: Estimate,
}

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
    /// Its label, if any was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The ELBO.
    pub elbo: Estimate,
    /// The ODE's log-likelihood, which is NaN if its path left the range of a float.
    pub log_p_ode: Estimate,
    /// Half the width of a 95% interval for the ELBO's noise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elbo_error: Option<f64>,
    /// The same for the ODE's steps, its probes, and the ends of the range that were chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_ode_error: Option<f64>,
    /// How the ODE's solver fared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
    /// How far the density would still move past the ends of the range that are fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<Beyond>,
    /// A lower bound on the SDE's log-likelihood from all forward paths, if any were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_sde: Option<Estimate>,
    /// The fewest paths that carried the weight on the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_paths: Option<f64>,
    /// That bound from 1, 4, 16 paths and so on, and last from all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closing: Vec<PathBound>,
    /// The forward tracker's estimate (eq. 11), if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_forward: Option<Estimate>,
    /// The density of the mixture itself, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_true: Option<f64>,
    /// For a row of a table, its log-likelihood if the columns were independent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<f64>,
}

impl LikelihoodRow {
    /// The row of a model that is cut to a support. The lower bounds still hold inside it, so they stay as they are.
    pub(crate) fn within(mut self, cut: Option<crate::support::Cut>) -> Self {
        let Some(cut) = cut else {
            let impossible = Estimate { mean: f64::NEG_INFINITY, stderr: f64::NAN };
            [&mut self.elbo, &mut self.log_p_ode]
                .into_iter()
                .filter(|it| !it.mean.is_nan())
                .for_each(|it| *it = impossible);
            self.closing.iter_mut().for_each(|bound| bound.log_p_sde = impossible);
            return Self {
                log_p_sde: self.log_p_sde.map(|_| impossible),
                log_p_forward: self.log_p_forward.map(|_| impossible),
                elbo_error: None,
                log_p_ode_error: None,
                solve: Some(Solve { systematic_error: 0.0, status: Some(crate::Status::OutsideSupport) }),
                ..self
            };
        };
        self.log_p_ode.mean += cut.gain;
        self.log_p_ode_error.iter_mut().for_each(|error| *error += cut.error);
        self.solve.iter_mut().for_each(|solve| solve.systematic_error += cut.error);
        self
    }

    pub(crate) fn uncertain_elbo(&self) -> Uncertain {
        Uncertain::stored(self.elbo.mean, self.elbo_error, None)
    }

    pub(crate) fn uncertain_ode(&self) -> Uncertain {
        Solve::uncertain(self.solve, self.log_p_ode.mean, self.log_p_ode_error)
    }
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
    /// For a table, the log-likelihood if its columns were independent, in nats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Estimate>,
    /// The ODE's log-likelihood, or without that the ELBO, minus the baseline, row by row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gain: Option<Estimate>,
    /// A lower bound on the SDE's log-likelihood, which tends to it as forward paths are added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_sde: Option<Estimate>,
    /// That as a code length, if the data is quantised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_sde: Option<Estimate>,
    /// The fewest paths that carried the weight on the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_paths: Option<Estimate>,
    /// The bound from 1, 4, 16 paths and so on, and last from all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closing: Vec<PathBound>,
    /// The median of the items' ELBOs, in nats, if there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub median_elbo: Option<Estimate>,
    /// The same of the ODE's log-likelihoods, which a few wild items do not move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub median_log_p_ode: Option<Estimate>,
    /// The names of the items whose ODE ran away. They are in the mean too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runaways: Vec<String>,
    /// The means of each class or subfolder, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<LikelihoodGroup>,
}

/// Means over the items of one class or subfolder, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LikelihoodGroup {
    /// Its name.
    pub name: String,
    /// The number of items.
    pub samples: usize,
    /// The ELBO.
    pub elbo: Estimate,
    /// The ODE's log-likelihood.
    pub log_p_ode: Estimate,
}

impl Likelihood {
    /// The summary of rows of `dim` values. The errors are over the items, or over the repeats if
    /// there is only one item, and hold the ODE's errors that do not average out.
    pub fn of(rows: &[LikelihoodRow], dim: usize, bin_width: Option<f64>) -> Self {
        let mean = |value: &dyn Fn(&LikelihoodRow) -> Estimate| match rows {
            [only] => value(only),
            _ => Estimate::of(rows.iter().map(|row| value(row).mean)),
        };
        let [elbo, log_p_ode] = match rows {
            [only] => [only.elbo, only.log_p_ode],
            _ => [LikelihoodRow::uncertain_elbo, LikelihoodRow::uncertain_ode]
                .map(|of| Uncertain::mean(rows.iter().map(of))),
        };
        let median = |value: fn(&LikelihoodRow) -> Uncertain| {
            let systematic = Estimate::median(rows.iter().map(|row| value(row).systematic)).mean;
            (rows.len() > 1).then(|| Estimate::median(rows.iter().map(|row| value(row).value)).widened(systematic))
        };
        let median_elbo = median(LikelihoodRow::uncertain_elbo);
        // An unlikely item is unlikely by both measures, and they differ the more, the unlikelier it is.
        let has_run_away = |row: &&LikelihoodRow| {
            let oddness = (row.elbo.mean - median_elbo.unwrap_or(row.elbo).mean).abs();
            let gap = (row.elbo.mean - row.log_p_ode.mean).abs();
            row.elbo.mean != f64::NEG_INFINITY && (gap.is_nan() || gap > RUNAWAY * (dim as f64 + RUNAWAY) + oddness)
        };
        let has_forward = rows.iter().all(|row| row.log_p_forward.is_some());
        let bound = |at: usize| PathBound {
            paths: rows[0].closing[at].paths,
            log_p_sde: mean(&|row| row.closing[at].log_p_sde),
        };
        let closing = Vec::from_iter((0..rows.iter().map(|row| row.closing.len()).min().unwrap_or(0)).map(bound));
        let log_p_sde = closing.last().map(|last| last.log_p_sde);
        let group = |(name, rows): (String, Vec<&LikelihoodRow>)| LikelihoodGroup {
            name,
            samples: rows.len(),
            elbo: Uncertain::mean(rows.iter().map(|row| row.uncertain_elbo())),
            log_p_ode: Uncertain::mean(rows.iter().map(|row| row.uncertain_ode())),
        };
        Self {
            groups: grouped(rows, |row| (row.label.as_deref(), &row.name)).into_iter().map(group).collect(),
            log_p_sde,
            bits_per_dim_sde: log_p_sde.zip(bin_width).map(|(bound, width)| bound.bits_per_dim(dim, width)),
            effective_paths: Estimate::of_all(rows.iter().map(|row| row.effective_paths)),
            closing,
            log_p_forward: has_forward.then(|| mean(&|row| row.log_p_forward.unwrap_or(row.elbo))),
            samples: rows.len(),
            median_elbo,
            median_log_p_ode: median(LikelihoodRow::uncertain_ode),
            runaways: rows.iter().filter(has_run_away).map(|row| row.name.clone()).collect(),
            elbo,
            log_p_ode,
            bits_per_dim_elbo: bin_width.map(|width| elbo.bits_per_dim(dim, width)),
            bits_per_dim_ode: bin_width.map(|width| log_p_ode.bits_per_dim(dim, width)),
            log_p_true: Estimate::of_all(rows.iter().map(|row| row.log_p_true)),
            baseline: Estimate::of_all(rows.iter().map(|row| row.baseline)),
            gain: Estimate::of_all(rows.iter().map(|row| {
                Some(if log_p_ode.mean.is_nan() { row.elbo.mean } else { row.log_p_ode.mean } - row.baseline?)
            })),
        }
    }
}

impl Estimate {
    /// A log-density of `dim` values in nats, as the bits to code one value to a bin of this width.
    pub fn bits_per_dim(self, dim: usize, bin_width: f64) -> Self {
        self.affine(-1.0 / (dim as f64 * LN_2), -bin_width.log2())
    }
}
