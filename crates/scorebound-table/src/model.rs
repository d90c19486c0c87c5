//! A table's model: the probabilities of categories, and what its diffusion model is to be asked.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;
use scorebound_data::Schema;
use scorebound_data::schema::{Code, Kind, normal};
use scorebound_diffusion::{Cells, Condition, Noise};
use serde::{Deserialize, Serialize};

use crate::answer::Answer;
use crate::blend::Blend;
use crate::cell_network::CellNetwork;
use crate::coded::{Coded, Known, Variable, Variables};
use crate::mixture::Mixture;
use crate::sums::{draw, normalise};
use crate::yardstick::{Spread, Yardstick};

/// The most points in a row's intervals among which the mixtures choose the one to score.
const PROPOSALS: usize = 64;

/// What is stored of a table's model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parts {
    pub mixture: Mixture,
    /// The network of cells, and its share beside the mixtures for each variable.
    pub cells: Option<(CellNetwork, Vec<f64>)>,
    pub blend: Blend,
    pub spread: Spread,
    pub yardstick: Yardstick,
}

/// All of a table's model except its diffusion network. It serialises without its schema.
#[derive(Clone, Debug, Serialize)]
pub struct TableModel {
    #[serde(skip)]
    pub(crate) schema: Arc<Schema>,
    #[serde(skip)]
    pub(crate) variables: Variables,
    #[serde(flatten)]
    pub(crate) parts: Parts,
}

/// Where the diffusion model is to be asked for a row's log-likelihood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Point {
    /// The point.
    pub x: Vec<f64>,
    /// Its condition.
    pub condition: Condition,
    /// What to add to its log-density, in nats.
    pub offset: f64,
    /// The standard error that the draws within the row's intervals give that.
    pub stderr: f64,
    /// The row's log-likelihood if its columns were independent.
    pub baseline: f64,
}

/// A row of a schema from the modelled values, which may be none, and the given values or the class of a condition.
pub fn row_of(schema: &Schema, values: &[f64], condition: &Condition) -> Vec<f64> {
    let mut row = values.to_vec();
    row.resize(schema.modelled(), f64::NAN);
    match condition {
        Condition::Cells(cells) => {
            row.truncate(values.len());
            row.extend(cells.row.iter().skip(values.len()).map(|cell| cell.unwrap_or(f64::NAN)));
        }
        Condition::Vector(given) => row.extend(given.iter()),
        Condition::Class(class) => row.push(f64::from(*class)),
        _ => {}
    }
    row.resize(schema.columns().len(), f64::NAN);
    row
}

impl TableModel {
    pub(crate) fn of(schema: Arc<Schema>, parts: Parts) -> Self {
        Self { variables: Variables::of(&schema), schema, parts }
    }

    /// Reads a stored model of this schema.
    pub fn read<'a, D: serde::Deserializer<'a>>(schema: Arc<Schema>, stored: D) -> Result<Self, D::Error> {
        let model @ Self { variables, parts, .. } = &Self::of(schema, Parts::deserialize(stored)?);
        let sizes = Vec::from_iter(variables.shares.iter().map(Vec::len));
        let fits = parts.spread.fits(variables)
            && parts.mixture.fits(variables.numbers.len(), &sizes)
            && parts.cells.iter().all(|(network, shares)| network.fits(variables) && shares.len() == variables.count());
        if fits { Ok(model.clone()) } else { Err(serde::de::Error::custom("it does not fit the model's schema")) }
    }

    /// Its schema.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Whether it can give single cells, which that of a very wide table cannot.
    pub fn has_cells(&self) -> bool {
        self.parts.mixture.dim() == self.variables.numbers.len()
    }

    /// [`row_of`] its schema.
    pub fn row(&self, values: &[f64], condition: &Condition) -> Vec<f64> {
        row_of(&self.schema, values, condition)
    }

    /// A row with gaps in place of its extreme cells.
    pub fn usual(&self, mut row: Vec<f64>) -> Vec<f64> {
        self.schema
            .numbers()
            .for_each(|(at, column)| row[at] = if column.is_extreme(row[at]) { f64::NAN } else { row[at] });
        row
    }

    pub(crate) fn code(&self, row: &[f64]) -> Coded {
        self.variables.code(&self.schema, row)
    }

    /// The distribution of one unknown cell of each row.
    pub(crate) fn answers(&self, rows: &[Known], asked: impl Fn(usize) -> Variable + Sync) -> Vec<Answer> {
        let mixed = rows.par_iter().enumerate().map(|(at, row)| self.parts.mixture.answer(row, asked(at)));
        let Some((network, shares)) = self.parts.cells.as_ref().filter(|_| !rows.is_empty()) else {
            return mixed.collect();
        };
        let own = network.answers(&self.variables, rows, |at| vec![asked(at)]);
        let pooled = |(at, (mixed, mut own)): (usize, (Answer, Vec<Answer>))| {
            let share = shares[self.variables.index(asked(at))];
            mixed.times(1.0 - share) + own.remove(0).times(share)
        };
        mixed.zip(own).enumerate().map(pooled).collect()
    }

    /// The same for one category, without the levels that a row's derived cells rule out.
    pub(crate) fn allowed(&self, row: &[f64], category: usize, answer: Answer) -> Vec<f64> {
        let (at, Answer::Category(mut shares)) = (self.variables.categories[category], answer) else {
            return Vec::new();
        };
        let coding = self.schema.columns()[at].coding();
        for (level, share) in shares.iter_mut().enumerate() {
            *share =
                if self.schema.allows(row, at, coding.decode(Code::Level(level))) { share.max(1e-12) } else { 0.0 };
        }
        let total: f64 = shares.iter().sum();
        shares.iter().map(|share| share / total).collect()
    }

    /// The condition of samples that have the cells of this row, and draw its empty ones.
    pub fn fixing(&self, row: &[f64]) -> Condition {
        self.condition(row, self.wanted(|at| row[at].is_nan()), 0.0)
    }

    /// The log-probability of a row's modelled categories.
    pub fn log_categories(&self, row: &[f64]) -> f64 {
        let is_kept =
            |at: usize| at >= self.schema.modelled() || matches!(self.schema.columns()[at].kind, Kind::Category(_));
        let row = Vec::from_iter((0..row.len()).map(|at| if is_kept(at) { row[at] } else { f64::NAN }));
        self.points(vec![row], &[0], Noise::new(0))[0].offset + self.schema.dim() as f64 * normal::log_density(0.0)
    }

    fn condition(&self, row: &[f64], wanted: Vec<bool>, log_probability: f64) -> Condition {
        let row = row.iter().map(|cell| Some(*cell).filter(|cell| !cell.is_nan())).collect();
        Condition::Cells(Cells::new(row, self.schema.modelled(), wanted, log_probability).into())
    }

    /// The values of x that stand for the modelled numbers for which `is_wanted` holds.
    pub(crate) fn wanted(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<bool> {
        (0..self.schema.dim())
            .map(|at| at < self.variables.modelled[0] && is_wanted(self.variables.numbers[at]))
            .collect()
    }

    /// The conditions under which the diffusion model draws the empty numbers of these rows. Their empty categories are
    /// drawn here, one after the other, each row's by its key.
    pub fn draw_categories(&self, mut rows: Vec<Vec<f64>>, keys: &[u64], noise: Noise) -> Vec<Condition> {
        rows.iter_mut().for_each(|row| self.schema.deduce(row));
        let (mut known, mut logs) =
            (Vec::from_iter(rows.iter().map(|row| self.code(row).middle())), vec![0.0; rows.len()]);
        for (category, &at) in self.variables.categories[..self.variables.modelled[1]].iter().enumerate() {
            let empty = Vec::from_iter((0..rows.len()).filter(|&row| rows[row][at].is_nan()));
            let answers = self.answers(&Vec::from_iter(empty.iter().map(|&row| known[row].clone())), |_| {
                Variable::Category(category)
            });
            for (row, answer) in empty.into_iter().zip(answers) {
                let shares = self.allowed(&rows[row], category, answer);
                let level = draw(&shares, &mut noise.stream("category", keys[row], category as u64));
                (rows[row][at], known[row].levels[category]) =
                    (self.schema.columns()[at].coding().decode(Code::Level(level)), Some(level as u32));
                logs[row] += shares[level].ln();
            }
        }
        rows.iter().zip(logs).map(|(row, log)| self.condition(row, self.wanted(|at| row[at].is_nan()), log)).collect()
    }

    /// Where to ask for the log-likelihood of the modelled cells of these rows. Gaps are marginalised.
    pub fn points(&self, mut rows: Vec<Vec<f64>>, keys: &[u64], noise: Noise) -> Vec<Point> {
        rows.iter_mut().for_each(|row| self.schema.deduce(row));
        let (variables, coded) = (&self.variables, Vec::from_iter(rows.iter().map(|row| self.code(row))));
        let mut known = Vec::from_iter(coded.iter().map(Coded::middle));
        for known in &mut known {
            known.x[..variables.modelled[0]].fill(f64::NAN);
            known.levels[..variables.modelled[1]].fill(None);
        }
        // What the categories gain over their shares in the baseline.
        let mut gains = vec![0.0; rows.len()];
        for category in 0..variables.modelled[1] {
            for (row, answer) in self.answers(&known, |_| Variable::Category(category)).into_iter().enumerate() {
                let Some(level) = coded[row].levels[category] else { continue };
                known[row].levels[category] = Some(level);
                gains[row] += answer.log_at(&known[row], Variable::Category(category))
                    - variables.shares[category][level as usize].ln();
            }
        }
        let point = |(at, row): (usize, &Vec<f64>)| {
            let baseline = self.baseline(row);
            let (x, log_ratio, stderr) = self.choose(&coded[at], &known[at], &mut noise.stream("point", keys[at], 0));
            let (wanted, mut rest) = (self.wanted(|at| !row[at].is_nan()), row.clone());
            let is_fixed = |at: usize| matches!(self.schema.columns()[at].kind, Kind::Category(_));
            (0..self.schema.modelled()).filter(|&at| !is_fixed(at)).for_each(|at| rest[at] = f64::NAN);
            Point {
                x,
                condition: self.condition(&rest, wanted, 0.0),
                offset: baseline + gains[at] + log_ratio,
                stderr,
                baseline,
            }
        };
        rows.par_iter().enumerate().map(point).collect()
    }

    /// A row's log-likelihood if its modelled columns were independent.
    pub(crate) fn baseline(&self, row: &[f64]) -> f64 {
        (0..self.schema.modelled()).map(|at| self.schema.log_share(row, at)).sum()
    }

    /// A point x within a row's intervals, with the number c and its standard error such that `e^c·p(x)` is on average
    /// the mean of `p/φ` over the intervals under the standard normal φ. The mixtures m stand in for p: x is one of many
    /// draws, chosen in proportion to `m/φ`, and `e^c` is the mean of `m/φ` over `m(x)`.
    pub(crate) fn choose(&self, row: &Coded, known: &Known, random: &mut impl RngExt) -> (Vec<f64>, f64, f64) {
        let present = Vec::from_iter((0..self.variables.modelled[0]).filter(|&at| !row.spans[at].low.is_nan()));
        let widest = present.iter().map(|&at| row.spans[at].high - row.spans[at].low).fold(0.0, f64::max);
        let count =
            if widest > 0.001 && self.has_cells() { ((200.0 * widest) as usize).clamp(8, PROPOSALS) } else { 1 };
        let normal = |x: &[f64]| x.iter().map(|&x| normal::log_density(x)).sum::<f64>();
        // A Latin hypercube.
        let orders = Vec::from_iter(present.iter().map(|_| rand::seq::index::sample(random, count, count)));
        let mut propose = |draw: usize| {
            Vec::from_iter(present.iter().zip(&orders).map(|(&at, order)| {
                row.spans[at].at((order.index(draw) as f64 + random.random::<f64>()) / count as f64)
            }))
        };
        let proposals = Vec::from_iter((0..count).map(&mut propose));
        let given = (count > 1).then(|| self.parts.mixture.given(known, &present));
        let logs = Vec::from_iter(proposals.iter().map(|x| given.as_ref().map_or(0.0, |given| given.log_density(x))));
        let mut shares = Vec::from_iter(proposals.iter().zip(&logs).map(|(x, log)| log - normal(x)));
        let log_mean = normalise(&mut shares) - (count as f64).ln();
        let (chosen, mut x) = (draw(&shares, random), vec![0.0; self.schema.dim()]);
        present.iter().zip(&proposals[chosen]).for_each(|(&at, value)| x[at] = *value);
        let absent = normal(&vec![0.0; x.len() - present.len()]);
        let variance = shares.iter().map(|share| share * share).sum::<f64>() - 1.0 / count as f64;
        (x, log_mean - logs[chosen] - absent, variance.max(0.0).sqrt())
    }
}
