//! A column that follows from others. It is not modelled, since rows that obey a rule have no density.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::coding::{Code, Coding, log_rule};
use super::grid::Grid;
use crate::table::Spelling;

/// A rule must hold in this share of the rows, so that a few mistakes do not hide it.
const OBEYING: f64 = 0.98;

/// A column that follows from others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    rule: Rule,
    /// The columns that it follows from, by name.
    names: Vec<String>,
    rows: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    /// Each category of one column, and the value that goes with it.
    Lookup {
        column: usize,
        pairs: Vec<[f64; 2]>,
    },
    Sum(Sum),
}

/// `constant + Σ factor·column`, or the same of logarithms, which is a product of powers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sum {
    terms: Vec<(usize, f64)>,
    constant: f64,
    is_of_logs: bool,
    tolerance: f64,
    grid: Option<Grid>,
}

impl Sum {
    fn term(&self, value: f64) -> f64 {
        if self.is_of_logs { value.ln() } else { value }
    }

    fn value(&self, total: f64) -> f64 {
        if self.is_of_logs { total.exp() } else { total }
    }

    /// The sum without one column.
    fn total(&self, row: &[f64], without: Option<usize>) -> f64 {
        let terms = self.terms.iter().filter(|(at, _)| Some(*at) != without);
        self.constant + terms.map(|&(at, factor)| factor * self.term(row[at])).sum::<f64>()
    }
}

impl Derived {
    /// The rule by which `values` follow from the categories of the column at `column`, if they do beyond chance.
    pub(super) fn lookup(values: &[f64], column: usize, categories: &[f64]) -> Option<Self> {
        let (mut pairs, mut counts) = (Vec::<[f64; 2]>::new(), Vec::<f64>::new());
        for (&category, &value) in categories.iter().zip(values).filter(|(a, b)| !a.is_nan() && !b.is_nan()) {
            match pairs.binary_search_by(|pair| pair[0].total_cmp(&category)) {
                Ok(at) if pairs[at][1] == value => counts[at] += 1.0,
                Ok(_) => return None,
                Err(at) => (pairs.insert(at, [category, value]), counts.insert(at, 1.0)).0,
            }
        }
        let rows: f64 = counts.iter().sum();
        let share = |value: f64| {
            pairs.iter().zip(&counts).filter(|(pair, _)| pair[1] == value).map(|(_, count)| count / rows).sum::<f64>()
        };
        let log_chance: f64 = pairs.iter().zip(&counts).map(|(pair, count)| (count - 1.0) * share(pair[1]).ln()).sum();
        let is_whole =
            categories.iter().all(|category| category.is_nan() || pairs.iter().any(|pair| pair[0] == *category));
        (log_chance < -20.0 && is_whole).then(|| Self {
            rule: Rule::Lookup { column, pairs },
            names: Vec::new(),
            rows: rows as usize,
        })
    }

    /// The sum, or product, by which the column at `target` follows from some of the `others`, if there is one.
    pub(super) fn sum(columns: &[Vec<f64>], target: usize, others: &[usize], is_of_logs: bool) -> Option<Self> {
        let mut sum = Sum { terms: Vec::new(), constant: 0.0, is_of_logs, tolerance: 0.0, grid: None };
        let is_usable = |at: &usize| !is_of_logs || columns[*at].iter().all(|value| value.is_nan() || *value > 0.0);
        let others = Vec::from_iter(others.iter().copied().filter(is_usable).filter(|_| is_usable(&target)));
        let is_whole = |row: &usize| others.iter().chain([&target]).all(|&at| !columns[at][*row].is_nan());
        let mut rows = Vec::from_iter((0..columns[target].len()).filter(is_whole).take(400 + 8 * others.len()));
        if others.is_empty() || rows.len() < 2 * others.len() + 8 {
            return None;
        }
        let (all, values) = (rows.clone(), Vec::from_iter(rows.iter().map(|&row| columns[target][row])));
        let row =
            |row: usize| Vec::from_iter(columns.iter().map(|column| column.get(row).copied().unwrap_or(f64::NAN)));
        let miss = |sum: &Sum, at: usize| (sum.value(sum.total(&row(at), None)) - columns[target][at]).abs();
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let spread = sorted[sorted.len() * 9 / 10] - sorted[sorted.len() / 10];
        sum.grid = Grid::find(&sorted);
        // A rounded result misses by half a step, and one of single precision by its last digits.
        let rounding = sum.grid.map(|grid| 0.55 * grid.step()).filter(|half| *half < 0.004 * spread);
        sum.tolerance = rounding.unwrap_or(0.0)
            + 1e-6 * spread
            + (3e-7 * sorted[0].abs().max(sorted[sorted.len() - 1].abs())).min(1e-4 * spread);
        for round in 0..3 {
            (sum.terms, sum.constant) = regress(&rows, &others, target, |at, row| sum.term(columns[at][row]))?;
            rows.clone_from(&all);
            rows.sort_by_cached_key(|&at| miss(&sum, at).to_bits());
            if round == 0 && miss(&sum, rows[rows.len() / 2]) > 0.1 * spread {
                return None;
            }
            rows.truncate(all.len() - all.len() / 20);
        }
        let obeys = |sum: &Sum| {
            all.iter().filter(|&&at| miss(sum, at) <= sum.tolerance).count() as f64 >= OBEYING * all.len() as f64
        };
        // Factors are mostly round, and those of the columns that take no part are zero.
        let round = |value: f64, decimals: i32| (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals);
        let rounded = (0..=15).map(|decimals| {
            let terms =
                sum.terms.iter().map(|&(at, factor)| (at, round(factor, decimals))).filter(|term| term.1 != 0.0);
            let mut simple = Sum { terms: terms.collect(), constant: 0.0, ..sum.clone() };
            let mean =
                rows.iter().map(|&at| simple.term(columns[target][at]) - simple.total(&row(at), None)).sum::<f64>()
                    / rows.len() as f64;
            simple.constant = (0..=15)
                .map(|decimals| if is_of_logs { round(mean.exp(), decimals).ln() } else { round(mean, decimals) })
                .find(|&constant| obeys(&Sum { constant, ..simple.clone() }))
                .unwrap_or(mean);
            simple
        });
        let sum =
            rounded.take_while(|_| spread > 0.0 && miss(&sum, rows[rows.len() / 2]) <= sum.tolerance).find(obeys)?;
        (!sum.terms.is_empty()).then(|| Self { rule: Rule::Sum(sum), names: Vec::new(), rows: columns[target].len() })
    }

    /// If the rule is a difference, the one column that is the total of the others.
    pub(super) fn total_among_sources(&self) -> Option<usize> {
        let Rule::Sum(Sum { terms, .. }) = &self.rule else { return None };
        let mut added = terms.iter().filter(|(_, factor)| *factor > 0.0);
        added.next().filter(|_| added.next().is_none() && terms.len() > 1).map(|(at, _)| *at)
    }

    pub(super) fn named(self, name: impl Fn(usize) -> String) -> Self {
        Self { names: self.sources().into_iter().map(name).collect(), ..self }
    }

    /// The columns that it follows from.
    pub fn sources(&self) -> Vec<usize> {
        match &self.rule {
            Rule::Lookup { column, .. } => vec![*column],
            Rule::Sum(sum) => sum.terms.iter().map(|(at, _)| *at).collect(),
        }
    }

    /// Whether each category of one other column has its own value of this one.
    pub fn is_lookup(&self) -> bool {
        matches!(self.rule, Rule::Lookup { .. })
    }

    /// Its value in a row, which is NaN if the row does not decide it.
    pub fn value(&self, row: &[f64]) -> f64 {
        match &self.rule {
            Rule::Lookup { column, pairs } => {
                pairs.iter().find(|pair| pair[0] == row[*column]).map_or(f64::NAN, |pair| pair[1])
            }
            Rule::Sum(sum) => {
                let value = sum.value(sum.total(row, None));
                sum.grid.map_or(value, |grid| grid.nearest(value))
            }
        }
    }

    /// Whether a row in which this column has this value breaks the rule.
    pub fn is_broken(&self, row: &[f64], value: f64) -> bool {
        match &self.rule {
            Rule::Lookup { column, pairs } if row[*column].is_nan() => pairs.iter().all(|pair| pair[1] != value),
            Rule::Lookup { .. } => (self.value(row) - value).abs() > 0.0,
            Rule::Sum(sum) => {
                (sum.value(sum.total(row, None)) - value).abs() > 2.0 * sum.tolerance + 1e-6 * value.abs()
            }
        }
    }

    /// The one empty source that this value decides, and its value.
    pub(super) fn solve(&self, row: &[f64], value: f64) -> Option<(usize, f64)> {
        let mut empty = self.sources().into_iter().filter(|&at| row[at].is_nan());
        let at = empty.next().filter(|_| empty.next().is_none())?;
        let solved = match &self.rule {
            Rule::Lookup { pairs, .. } => {
                let mut fitting = pairs.iter().filter(|pair| pair[1] == value);
                fitting.next().filter(|_| fitting.next().is_none())?[0]
            }
            Rule::Sum(sum) => {
                let factor = sum.terms.iter().find(|term| term.0 == at)?.1;
                sum.value((sum.term(value) - sum.total(row, Some(at))) / factor)
            }
        };
        solved.is_finite().then_some((at, solved))
    }

    /// The column's share of a row's log-likelihood.
    pub(super) fn log_share_in(&self, row: &[f64], value: f64) -> f64 {
        log_rule(!self.is_broken(row, value), self.rows)
    }
}

impl Coding for Derived {
    fn encode(&self, _: f64) -> Code {
        Code::Nothing
    }

    fn decode(&self, _: Code) -> f64 {
        f64::NAN
    }

    fn log_share(&self, _: f64) -> f64 {
        log_rule(true, self.rows)
    }

    fn describe(&self, _: &Spelling) -> String {
        let Rule::Sum(sum) = &self.rule else { return format!("follows from {}", self.names.join(", ")) };
        let short = |value: f64| format!("{value:.4e}").parse().unwrap_or(value);
        let term = |((_, factor), name): (&(usize, f64), &String)| match (sum.is_of_logs, short(*factor)) {
            (_, 1.0) => name.clone(),
            (false, -1.0) => format!("-{name}"),
            (false, factor) => format!("{factor}·{name}"),
            (true, power) => format!("{name}^{power}"),
        };
        let constant = (sum.constant != 0.0).then(|| short(sum.value(sum.constant)).to_string());
        let terms = Vec::from_iter(sum.terms.iter().zip(&self.names).map(term).chain(constant));
        terms.join(if sum.is_of_logs { " × " } else { " + " }).replace("+ -", "− ")
    }

    fn is_valid(&self) -> bool {
        self.names.len() == self.sources().len()
    }
}

/// The factors and the constant of least squares.
fn regress(
    rows: &[usize],
    others: &[usize],
    target: usize,
    cell: impl Fn(usize, usize) -> f64,
) -> Option<(Vec<(usize, f64)>, f64)> {
    let mut inputs = DMatrix::from_fn(rows.len(), others.len(), |row, at| cell(others[at], rows[row]));
    let outputs = DVector::from_fn(rows.len(), |row, _| cell(target, rows[row]));
    let (means, mut scales) = (inputs.row_mean(), Vec::new());
    for (mut column, mean) in inputs.column_iter_mut().zip(&means) {
        column.add_scalar_mut(-mean);
        scales.push(column.norm().max(f64::MIN_POSITIVE));
        column /= scales[scales.len() - 1];
    }
    let ridge = DMatrix::identity(others.len(), others.len()) * 1e-13;
    let solved =
        (inputs.transpose() * &inputs + ridge).cholesky()?.solve(&inputs.tr_mul(&outputs.add_scalar(-outputs.mean())));
    let terms = Vec::from_iter((0..others.len()).map(|at| (others[at], solved[at] / scales[at])));
    let constant = outputs.mean() - terms.iter().zip(&means).map(|(term, mean)| term.1 * mean).sum::<f64>();
    Some((terms, constant))
}
