//! Where each held-out truth ranks among the model's samples under its condition.

use rand::RngExt;
use scorebound_data::schema::Kind;
use scorebound_data::{Item, Transform};
use serde::{Deserialize, Serialize};

use crate::scoring::dequantised;
use crate::{EvalError, Evaluator, SampleRow, Sampler, Scoring, Solve, Status};

/// The samples of one pair have indices that are about this far apart.
const SAMPLES_APART: u64 = 1 << 28;
/// The prior's density at a truth is its mean density under its own condition and those of this many other pairs.
pub const OTHER_CONDITIONS: u64 = 31;
/// Rows of a table whose log-likelihoods are this near in nats count as equally likely.
const TIE: f64 = 0.002;

/// One held-out pair. Each rank is a share from 0 to 1, and is uniform if the model is right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankRow {
    /// The pair's place in the data.
    pub index: u64,
    /// Its name.
    pub name: String,
    /// The hash of its values.
    pub key: u64,
    /// The truth's log-density under its own condition, in nats. One outside the model's support has none.
    pub log_posterior: Option<f64>,
    /// The log of its mean density under some pairs' conditions, if the pairs have their own.
    pub log_prior: Option<f64>,
    /// The share of samples that are denser than the truth: the level of the smallest credible region that holds it.
    pub density_rank: f64,
    /// For each value, the share of samples that are lower. A gap, a constant or a derived column has none.
    pub ranks: Vec<Option<f64>>,
    /// How the ODE's solver fared at the truth.
    pub solve: Solve,
}

impl Evaluator<'_> {
    /// The rows of these items, each given with its index, from this many samples each.
    pub fn rank_rows(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        samples: usize,
    ) -> Result<Vec<RankRow>, EvalError> {
        // Samples of quantised data are points in x, so its truths become such points too.
        let units = if transform.levels().is_some() { &Transform::Identity } else { transform };
        let as_point = |item: &Item| match transform.levels() {
            Some(_) => Item::new(String::new(), dequantised(self, item, transform, &Scoring::new(transform))),
            None => item.clone(),
        };
        let truths = Vec::from_iter(items.iter().map(|(_, item)| as_point(item)));
        let each = if self.has_several_conditions() { 1 + OTHER_CONDITIONS } else { 1 };
        let asked = items.iter().zip(&truths).flat_map(|(&(index, _), truth)| {
            (0..each).map(move |other| (if other == 0 { index } else { self.other_index(index, other) }, truth))
        });
        let at_truths = self.log_probs(&Vec::from_iter(asked), units, false)?;

        let aliases = items
            .iter()
            .flat_map(|&(index, _)| (0..samples as u64).map(move |number| self.alias(index, number, SAMPLES_APART)));
        let drawn = self.sample(&Sampler::Ode, &Vec::from_iter(aliases))?;
        let drawn = self.like_truths(drawn, &truths, units)?;

        let row = |at: usize| {
            let ((index, item), own) = (&items[at], &at_truths[at * each as usize]);
            let (drawn, densities) =
                (&drawn[at * samples..][..samples], &at_truths[at * each as usize..][..each as usize]);
            let mut random = self.noise.stream("rank", *index, 0);
            let mut rank = |truth: f64, tie: f64, others: &mut dyn Iterator<Item = f64>| {
                let (lower, tied) = others.fold((0.0, 0.0), |(lower, tied), value| {
                    (lower + f64::from(value < truth - tie), tied + f64::from((value - truth).abs() <= tie))
                });
                (lower + random.random::<f64>() * (tied + 1.0)) / (samples as f64 + 1.0)
            };
            let (log_posterior, tie) =
                (own.log_prob.max(f64::NEG_INFINITY), if self.table.is_some() { TIE } else { 0.0 });
            let density_rank = rank(-log_posterior, tie, &mut drawn.iter().map(|(_, log_density)| -log_density));
            let of_value = |(column, &truth): (usize, &f64)| {
                let is_drawn = units
                    .schema()
                    .is_none_or(|schema| matches!(schema.columns()[column].kind, Kind::Ordered(_) | Kind::Category(_)));
                (is_drawn && !truth.is_nan())
                    .then(|| rank(truth, 0.0, &mut drawn.iter().map(|(it, _)| it.values[column])))
            };
            let highest = densities.iter().map(|it| it.log_prob).fold(f64::MIN, f64::max);
            let total: f64 = densities.iter().map(|it| (it.log_prob - highest).exp().max(0.0)).sum();
            RankRow {
                index: *index,
                name: item.name.clone(),
                key: item.key(),
                log_posterior: Some(log_posterior).filter(|it| it.is_finite()),
                log_prior: Some(highest + (total / each as f64).ln()).filter(|it| each > 1 && it.is_finite()),
                density_rank,
                ranks: truths[at].values.iter().enumerate().map(of_value).collect(),
                solve: Solve { systematic_error: own.error.min(f64::MAX), status: own.status.or(Some(Status::Ok)) },
            }
        };
        Ok((0..items.len()).map(row).collect())
    }

    /// Each sample as an item with the gaps of its truth, and its log-density. Where a cell is a gap or stands for an
    /// interval, the density that the sampler tracked is not the truth's kind, so it is taken again.
    fn like_truths(
        &self,
        drawn: Vec<SampleRow>,
        truths: &[Item],
        units: &Transform,
    ) -> Result<Vec<(Item, f64)>, EvalError> {
        let each = drawn.len() / truths.len();
        let item = |(at, row): (usize, &SampleRow)| {
            let values = if self.table.is_some() { row.cells.clone() } else { units.invert(&row.x) };
            let masked =
                truths[at / each].values.iter().zip(values).map(|(truth, it)| if truth.is_nan() { *truth } else { it });
            (Item::new(String::new(), masked.collect()), row.log_density)
        };
        let mut items = Vec::from_iter(drawn.iter().enumerate().map(item));
        let is_plain = units
            .schema()
            .is_none_or(|schema| schema.numbers().filter(|(_, it)| !it.has_intervals()).count() == schema.modelled());
        let again = (0..items.len()).filter(|&at| !is_plain || items[at].0.values.iter().any(|it| it.is_nan()));
        let again = Vec::from_iter(again);
        if !again.is_empty() {
            let asked = Vec::from_iter(again.iter().map(|&at| (drawn[at].index, &items[at].0)));
            let densities = self.log_probs(&asked, units, false)?;
            again.into_iter().zip(densities).for_each(|(at, density)| items[at].1 = density.log_prob);
        }
        Ok(items)
    }
}
