//! How odd a row is, and which of its cells makes it so.

use std::sync::Arc;

use scorebound_data::Schema;
use scorebound_data::schema::{Code, Kind, Span, normal};
use scorebound_diffusion::Noise;

use crate::answer::{Answer, log_density, quantile};
use crate::coded::{Rows, Variable, Variables};
use crate::model::{Parts, TableModel};
use crate::search::Plan;
use crate::yardstick::{Spread, Views, Yardstick};

/// The noise at which a row's dimension is measured, which is that of λ = 8.
const FINE: f64 = 3.4e-4;

/// Mixtures that score rows. They fit in seconds, so each row of a table can be scored by some that have not seen it.
pub struct Judge {
    model: TableModel,
    plan: Option<Plan>,
    noise: Noise,
}

/// What a [`Judge`] finds in a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// Higher is odder. It is about the negative log of the chance of a row that is as odd in one view, in nats.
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
    /// The judge of a trained model, and the yardstick of its training rows.
    pub fn of(model: &TableModel, seed: u64) -> (Self, Yardstick) {
        let parts = Parts { cells: None, ..model.parts.clone() };
        (
            Self { model: TableModel::of(model.schema.clone(), parts), plan: None, noise: Noise::new(seed) },
            model.parts.yardstick.clone(),
        )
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
        let coded = rows.coded(&schema, &variables);
        let plan = earlier
            .and_then(|it| it.plan.clone())
            .unwrap_or_else(|| Plan::search(&coded, &variables, noise, is_stopped));
        let mixture = plan.fit(&coded, &variables, noise);
        let spread = Spread::of(&schema, &variables, &mixture, rows);
        let parts = Parts { mixture, spread, cells: None, blend: Default::default(), yardstick: Yardstick::default() };
        Self { model: TableModel::of(schema, parts), plan: Some(plan), noise }
    }

    /// Its model.
    pub fn model(&self) -> &TableModel {
        &self.model
    }

    /// How odd a row is in each of a [`Yardstick`]'s views.
    pub fn views(&self, row: &[f64]) -> Views {
        let TableModel { schema, variables, parts } = &self.model;
        parts.spread.views(schema, variables, &parts.mixture, row)
    }

    /// All that it finds in a row. The key addresses the draws within its intervals.
    pub fn verdict(&self, row: &[f64], key: u64, yardstick: &Yardstick) -> Verdict {
        let (model, mut implied) = (&self.model, row.to_vec());
        model.schema.deduce(&mut implied);
        let point = model.points(vec![implied.clone()], &[key], self.noise).remove(0);
        let present = Vec::from_iter(
            (0..model.variables.modelled[0]).filter(|&at| !implied[model.variables.numbers[at]].is_nan()),
        );
        let given = model.parts.mixture.given(&model.code(&model.row(&[], &point.condition)).middle(), &present);
        let x = Vec::from_iter(present.iter().map(|&at| point.x[at]));
        let log_likelihood =
            point.offset + (point.x.len() - x.len()) as f64 * normal::log_density(0.0) + given.log_density(&x);
        Verdict {
            score: yardstick.score(self.views(row)),
            log_likelihood,
            stderr: point.stderr,
            dimension: given.dimension(&x, FINE),
            cell: self.oddest_cell(row),
        }
    }

    /// The cell that is least likely given the rest, beside the value that is expected there.
    fn oddest_cell(&self, row: &[f64]) -> Option<(usize, f64)> {
        let (model, coded) = (&self.model, self.model.code(row));
        let known = coded.middle();
        let of_cell = |at: usize| {
            let variable = model.variables.at_column(at);
            let answer = variable.map(|variable| model.parts.mixture.answer(&known.without(variable), variable));
            // Where two cells conflict, each is unlikely given the other. The one to blame is the rarer by itself.
            let surprise = match (&answer, variable) {
                (Some(Answer::Number(parts)), Some(Variable::Number(number))) => {
                    let peak = parts.iter().max_by(|a, b| (a[0] / a[2]).total_cmp(&(b[0] / b[2])))?[1];
                    let nearest = peak.max(coded.spans[number].low).min(coded.spans[number].high);
                    log_density(parts, peak) - log_density(parts, nearest) + 0.25 * nearest * nearest
                }
                (Some(answer @ Answer::Category(shares)), Some(variable)) if known.has(variable) => {
                    shares.iter().copied().fold(0.0, f64::max).ln() - answer.log_at(&known, variable)
                }
                _ => -model.schema.log_share(row, at),
            };
            Some((surprise, at, answer))
        };
        let cells = (0..model.schema.modelled()).filter(|&at| !row[at].is_nan()).filter_map(of_cell);
        let (_, at, answer) = cells.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let code = match answer {
            Some(Answer::Number(parts)) => Code::Span(Span::point(quantile(&parts, 0.5))),
            Some(Answer::Category(shares)) => {
                Code::Level((0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]))?)
            }
            None => Code::Nothing,
        };
        let column = &model.schema.columns()[at];
        Some((at, if let Kind::Derived(rule) = &column.kind { rule.value(row) } else { column.coding().decode(code) }))
    }
}
