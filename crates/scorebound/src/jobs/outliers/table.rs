//! The odd rows of a table, each scored by mixtures that have not seen it.

use rayon::prelude::*;
use scorebound_data::schema::Column;
use scorebound_data::{Data, Dataset, Field, Item, Schema};
use scorebound_diffusion::Condition;
use scorebound_eval::{OddCell, OddRow};
use scorebound_table::{Judge, MOST_NUMBERS, Rows, TableModel, Views, Yardstick};

use super::finding::PRINTED;
use crate::error::{Result, refusal};
use crate::work::for_batches;
use crate::{Event, Progress, Shard};

const FOLDS: usize = 5;
/// The most cells that are kept of each of the oddest rows.
const MOST_CELLS: usize = 24;
const FEWEST_ROWS: usize = 20;

/// The judges of a table's rows.
pub struct Panel {
    judges: Vec<Judge>,
    /// If they were fitted to the rows themselves, the one that has not seen each row.
    folds: Vec<usize>,
    yardstick: Yardstick,
}

fn row(judge: &Judge, item: &Item) -> Vec<f64> {
    judge.model().row(&item.values, &Condition::Vector(item.given[..].into()))
}

impl Panel {
    pub fn of(model: &TableModel, seed: u64) -> Self {
        let (judge, yardstick) = Judge::of(model, seed);
        Self { judges: vec![judge], folds: Vec::new(), yardstick }
    }

    /// One judge for each fold of these rows, which is fitted to the other folds.
    pub fn fit(data: &Data, seed: u64, progress: &Progress) -> Result<Self> {
        if data.shape().len() != 1 || data.levels().is_some() {
            return Err(refusal("images need a model and a ‘reference’; only a table can do without"));
        } else if data.len() < FEWEST_ROWS {
            return Err(refusal(format!(
                "{} has {} rows, and it takes {FEWEST_ROWS} to learn what is ordinary",
                data.name(),
                data.len()
            )));
        }
        progress
            .tell(Event::Status(&format!("Fitting mixtures {FOLDS} times, each time without a fifth of the rows.")));
        let (folds, mut judges, cancel) = (data.folds(FOLDS), Vec::new(), progress.cancel_flag());
        for fold in 0..FOLDS {
            let rest = data.subset(&Vec::from_iter((0..data.len()).filter(|&at| folds[at] != fold)));
            let schema = Schema::fit(&rest, None)?;
            if schema.dim() > MOST_NUMBERS {
                return Err(refusal(format!(
                    "a table of more than {MOST_NUMBERS} numbers needs a model and a ‘reference’"
                )));
            }
            let row = |at: usize| {
                rest.get(at).map(|item| [item.values, item.given].concat()).expect("a table was read whole")
            };
            let is_stopped = || cancel.load(std::sync::atomic::Ordering::Relaxed);
            judges.push(Judge::fit(schema.into(), Rows(rest.len(), &row), judges.first(), seed, &is_stopped));
        }
        let panel = Self { judges, folds, yardstick: Yardstick::default() };
        Ok(Self { yardstick: Yardstick::new(&panel.views(data, true)?), ..panel })
    }

    /// The same judges, for other rows than they were fitted to.
    pub fn for_others(self) -> Self {
        Self { folds: Vec::new(), ..self }
    }

    fn judge(&self, index: usize, item: &Item) -> &Judge {
        &self.judges[self.folds.get(index).copied().unwrap_or(item.key() as usize % self.judges.len())]
    }

    fn views(&self, data: &Data, are_own: bool) -> Result<Vec<Views>> {
        let views = |at: usize| {
            let item = data.get(at)?;
            let judge = self.judge(if are_own { at } else { usize::MAX }, &item);
            Ok(judge.views(&row(judge, &item)))
        };
        (0..data.len()).into_par_iter().map(views).collect()
    }

    /// The scores, in rising order, of a `reference` that the judges have not seen, or else of the yardstick's rows.
    pub fn ordinary(&self, reference: Option<&Data>) -> Result<Vec<f64>> {
        let Some(reference) = reference else { return Ok(self.yardstick.scores().into()) };
        let mut scores =
            Vec::from_iter(self.views(reference, false)?.into_iter().map(|views| self.yardstick.score(views)));
        scores.sort_by(f64::total_cmp);
        Ok(scores)
    }

    /// The rows of a shard of the data, with their p-values among the `ordinary` scores.
    pub fn rows(
        &self,
        data: &Data,
        ordinary: &[f64],
        shard: Option<Shard>,
        progress: &Progress,
    ) -> Result<Vec<OddRow>> {
        let (mut rows, fields) = (Vec::new(), data.fields());
        let of_item = |(index, item): &(u64, Item)| {
            let judge = self.judge(*index as usize, item);
            let verdict = judge.verdict(&row(judge, item), item.key(), &self.yardstick);
            let cell = verdict.cell.map(|(at, expected)| {
                let column = &judge.model().schema().columns()[at];
                let (spelling, written) = (&column.field.spelling, data.written(*index as usize, fields[at].position));
                OddCell::new(
                    column.name(),
                    written.unwrap_or_else(|| spelling.write(item.values[at])),
                    spelling.write(spelling.shortened(expected)),
                )
            });
            OddRow::of_table(*index, item, &verdict, cell, ordinary)
        };
        for_batches(data, shard, progress, |batch| {
            rows.par_extend(batch.par_iter().map(of_item));
            Ok(())
        })?;
        let mut oddest = Vec::from_iter(rows.iter_mut());
        oddest.sort_by(|a, b| b.score.total_cmp(&a.score));
        for row in oddest.into_iter().take(PRINTED) {
            let (index, columns) = (row.index as usize, self.judges[0].model().schema().columns());
            let cell = |((column, field), value): ((&Column, &Field), f64)| {
                [column.name(), data.written(index, field.position).unwrap_or_else(|| field.spelling.write(value))]
            };
            row.written = columns.iter().zip(&fields).zip(data.get(index)?.values).take(MOST_CELLS).map(cell).collect();
        }
        Ok(rows)
    }
}
