//! How odd a row is, and which of its cells makes it so.

use std::sync::Arc;

use rayon::prelude::*;
use scorebound_data::Schema;
use scorebound_data::schema::{Code, Coding, Column, Kind, Span, normal};
use scorebound_diffusion::Noise;

use crate::answer::{Answer, log_density, quantile};
use crate::blend::Blend;
use crate::coded::{Variable, Variables};
use crate::fit::Rows;
use crate::model::{Parts, TableModel};
use crate::search::Plan;

/// The noise at which a row's dimension is measured, which is that of λ = 8.
const FINE: f64 = 3.4e-4;

/// Mixtures that score rows. They fit in seconds, so each row of a table can be scored by some that have not seen it.
pub struct Judge {
    model: TableModel,
    plan: Option<Plan>,
    /// The mean share of each modelled column in the baseline. Scores are measured from these, so that they do not
    /// depend on the columns' units, and rows with other gaps can be compared.
    typical: Vec<f64>,
    noise: Noise,
}

/// What a [`Judge`] finds in a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// Higher is odder.
    pub score: f64,
    /// The row's log-likelihood, in nats.
    pub log_likelihood: f64,
    /// The standard error that the draws within its intervals give that.
    pub stderr: f64,
    /// In how many directions the numbers vary around it.
    pub dimension: f64,
    /// The place of its oddest cell, and the value that the other cells make one expect there.
    pub cell: Option<(usize, f64)>,
}

impl Judge {
    /// The judge of a trained model.
    pub fn of(model: &TableModel, seed: u64) -> Self {
        let parts = Parts::new(model.parts.mixture.clone(), None, Blend::default());
        Self::new(TableModel::of(model.schema.clone(), parts), None, seed)
    }

    /// A judge that is fitted to these rows, with mixtures of the sizes that an `earlier` one chose.
    pub fn fit(
        schema: Arc<Schema>,
        rows: Rows,
        earlier: Option<&Self>,
        seed: u64,
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Self {
        let (variables, noise) = (Variables::of(&schema), Noise::new(seed));
        let rows = rows.coded(&schema, &variables);
        let plan = earlier
            .and_then(|it| it.plan.clone())
            .unwrap_or_else(|| Plan::search(&rows, &variables, noise, is_stopped));
        let parts = Parts::new(plan.fit(&rows, &variables, noise), None, Blend::default());
        Self::new(TableModel::of(schema, parts), Some(plan), seed)
    }

    fn new(model: TableModel, plan: Option<Plan>, seed: u64) -> Self {
        let typical = |column: &Column| match &column.kind {
            Kind::Ordered(it) => {
                (0..200).map(|at| it.log_share(it.value(normal::quantile((f64::from(at) + 0.5) / 200.0))) / 200.0).sum()
            }
            Kind::Category(it) => it.shares().iter().map(|share| share * share.ln()).sum(),
            _ => 0.0,
        };
        Self { typical: model.schema.columns().iter().map(typical).collect(), model, plan, noise: Noise::new(seed) }
    }

    /// Its model.
    pub fn model(&self) -> &TableModel {
        &self.model
    }

    /// The score of a row, its log-likelihood, and the standard error of that.
    pub fn score(&self, row: &[f64], key: u64) -> [f64; 3] {
        let model = &self.model;
        let point = model.points(vec![row.to_vec()], &[key], self.noise).remove(0);
        let (known, wanted) = (model.code(&model.row(&[], &point.condition)).middle(), self.present(row));
        let x = Vec::from_iter(wanted.iter().map(|&at| point.x[at]));
        let absent = (point.x.len() - x.len()) as f64 * normal::log_density(0.0);
        let log_likelihood = point.offset + absent + model.parts.mixture.given(&known, &wanted).log_density(&x);
        let typical: f64 =
            (0..model.schema.modelled()).filter(|&at| !row[at].is_nan()).map(|at| self.typical[at]).sum();
        [typical - log_likelihood, log_likelihood, point.stderr]
    }

    /// The modelled numbers that a row has or implies.
    fn present(&self, row: &[f64]) -> Vec<usize> {
        let mut row = row.to_vec();
        self.model.schema.deduce(&mut row);
        (0..self.model.variables.modelled[0]).filter(|&at| !row[self.model.variables.numbers[at]].is_nan()).collect()
    }

    /// All that it finds in a row.
    pub fn verdict(&self, row: &[f64], key: u64) -> Verdict {
        let ([score, log_likelihood, stderr], present) = (self.score(row, key), self.present(row));
        let mut known = self.model.code(row).middle();
        let x = Vec::from_iter(
            present
                .iter()
                .map(|&at| std::mem::replace(&mut known.x[at], f64::NAN))
                .map(|x| if x.is_nan() { 0.0 } else { x }),
        );
        let dimension = self.model.parts.mixture.given(&known, &present).dimension(&x, FINE);
        Verdict { score, log_likelihood, stderr, dimension, cell: self.oddest_cell(row) }
    }

    /// The cell that is least likely given the rest, beside the value that is expected there.
    fn oddest_cell(&self, row: &[f64]) -> Option<(usize, f64)> {
        let (model, coded) = (&self.model, self.model.code(row));
        let known = coded.middle();
        let of_cell = |at: usize| {
            let variable = model.variables.at_column(at);
            let answer = variable.map(|variable| model.parts.mixture.answer(&known.without(variable), variable));
            let (surprise, code) = match (answer, variable) {
                (Some(Answer::Number(parts)), Some(Variable::Number(number))) => {
                    // The point of the cell's interval that is nearest to the median.
                    let (median, span) = (quantile(&parts, 0.5), coded.spans[number]);
                    (
                        log_density(&parts, median) - log_density(&parts, median.clamp(span.low, span.high)),
                        Code::Span(Span::point(median)),
                    )
                }
                (Some(Answer::Category(shares)), Some(Variable::Category(category))) => {
                    let best = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]))?;
                    let own = coded.levels[category]
                        .map_or_else(|| model.schema.log_share(row, at), |level| shares[level as usize].ln());
                    (shares[best].ln() - own, Code::Level(best))
                }
                _ => (-model.schema.log_share(row, at), Code::Nothing),
            };
            Some((surprise, at, code))
        };
        let cells = (0..model.schema.modelled()).filter(|&at| !row[at].is_nan()).filter_map(of_cell);
        let (_, at, code) = cells.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let column = &model.schema.columns()[at];
        Some((at, if let Kind::Derived(rule) = &column.kind { rule.value(row) } else { column.coding().decode(code) }))
    }

    /// The scores of rows that the mixtures draw, in rising order. Each has the gaps and the given cells of one of the
    /// `like` rows.
    pub fn simulate(&self, like: Rows, count: usize) -> Vec<f64> {
        let model = &self.model;
        let draw = |key: usize| {
            let (pattern, random) = (like.1(key * 7919 % like.0), &mut self.noise.stream("simulate", key as u64, 0));
            let mut row = pattern.clone();
            row[..model.schema.modelled()].fill(f64::NAN);
            let drawn = model.parts.mixture.complete(&model.code(&row).middle(), random);
            for (&at, level) in model.variables.categories.iter().zip(&drawn.levels).take(model.variables.modelled[1]) {
                row[at] = level
                    .map_or(f64::NAN, |level| model.schema.columns()[at].coding().decode(Code::Level(level as usize)));
            }
            model.schema.fill(&mut row, &drawn.x);
            row.iter_mut().zip(pattern).filter(|(_, own)| own.is_nan()).for_each(|(cell, _)| *cell = f64::NAN);
            self.score(&row, key as u64)[0]
        };
        let mut scores: Vec<f64> = (0..count).into_par_iter().map(draw).collect();
        scores.sort_by(f64::total_cmp);
        scores
    }
}
