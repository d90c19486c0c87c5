//! Two models' scores of the same items. Their noise and the items' own differences cancel in each pair.

use serde::{Deserialize, Serialize};

use crate::groups::grouped;
use crate::{Estimate, LikelihoodRow};

/// Which model gives the items the higher likelihood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// The first.
    A,
    /// The second.
    B,
    /// The 95% interval holds 0, or the two measures disagree.
    Undecided,
}

/// One item's scores under the first model less those under the second, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairRow {
    /// The item's place in its split.
    pub index: u64,
    /// Its file or row.
    pub name: String,
    /// Its label, if any was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// That of the ELBOs, if both are finite.
    pub elbo_difference: Option<f64>,
    /// That of the ODEs' log-likelihoods.
    pub log_p_ode_difference: Option<f64>,
    /// Half the width of a 95% interval for that, from the two models' own errors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_ode_difference_error: Option<f64>,
    /// The part of that error that does not average out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub systematic_error: Option<f64>,
    /// That of the bounds from forward paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_sde_difference: Option<f64>,
}

impl PairRow {
    /// The differences, with `offset` added for the models' units.
    pub fn of(a: &LikelihoodRow, b: &LikelihoodRow, offset: f64) -> Self {
        let apart = |a: Estimate, b: Estimate| Some(a.mean - b.mean + offset).filter(|it| it.is_finite());
        let [one, other] = [a, b].map(LikelihoodRow::uncertain_ode);
        let systematic =
            a.log_p_ode_error.and(b.log_p_ode_error).map(|_| (one.systematic + other.systematic).min(f64::MAX));
        Self {
            index: a.index,
            name: a.name.clone(),
            label: a.label.clone().or(b.label.clone()),
            elbo_difference: apart(a.elbo, b.elbo),
            log_p_ode_difference: apart(a.log_p_ode, b.log_p_ode),
            log_p_ode_difference_error: systematic.map(|error| (error + one.noise.hypot(other.noise)).min(f64::MAX)),
            systematic_error: systematic,
            log_p_sde_difference: a.log_p_sde.zip(b.log_p_sde).and_then(|(a, b)| apart(a, b)),
        }
    }
}

/// Mean differences, in nats. One is absent unless every item has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Differences {
    /// The class or subfolder, if these are of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The number of items.
    pub samples: usize,
    /// That of the ELBOs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elbo_difference: Option<Estimate>,
    /// That of the ODEs' log-likelihoods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_ode_difference: Option<Estimate>,
    /// That of the bounds from forward paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_p_sde_difference: Option<Estimate>,
    /// What the ODEs say, or without them the ELBOs.
    pub verdict: Verdict,
    /// The same for each class or subfolder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Differences>,
}

impl Differences {
    /// The summary of these rows.
    pub fn of(rows: &[PairRow]) -> Self {
        let groups = grouped(rows, |row| (row.label.as_deref(), &row.name)).into_iter();
        let groups = groups.map(|(name, rows)| Self { name: Some(name), ..Self::whole(&rows) }).collect();
        Self { groups, ..Self::whole(&Vec::from_iter(rows)) }
    }

    fn whole(rows: &[&PairRow]) -> Self {
        let mean = |value: fn(&PairRow) -> Option<f64>| Estimate::of_all(rows.iter().map(|row| value(row)));
        let (elbo, ode) = (mean(|row| row.elbo_difference), mean(|row| row.log_p_ode_difference));
        let systematic = mean(|row| row.systematic_error).map_or(0.0, |error| error.mean);
        let ode = ode.map(|difference| difference.widened(systematic));
        let verdict = match [ode, elbo].map(|difference| difference.map(|it| Verdict::of(it, rows.len()))) {
            [Some(ode), Some(elbo)] if elbo != ode && elbo != Verdict::Undecided => Verdict::Undecided,
            [ode, elbo] => ode.or(elbo).unwrap_or(Verdict::Undecided),
        };
        Self {
            name: None,
            samples: rows.len(),
            elbo_difference: elbo,
            log_p_ode_difference: ode,
            log_p_sde_difference: mean(|row| row.log_p_sde_difference),
            verdict,
            groups: Vec::new(),
        }
    }
}

impl Verdict {
    /// What one difference over `count` items says.
    pub fn of(difference: Estimate, count: usize) -> Self {
        match difference.interval(count) {
            Some(interval) if interval.low > 0.0 => Self::A,
            Some(interval) if interval.high < 0.0 => Self::B,
            _ => Self::Undecided,
        }
    }
}
