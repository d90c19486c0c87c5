//! Any cell of a row, given the others.

use rayon::prelude::*;
use scorebound_data::schema::{Code, Derived, Kind, Ordered, Span};
use scorebound_diffusion::Noise;

use crate::answer::{Answer, below, quantile};
use crate::coded::Variable;
use crate::model::TableModel;

/// The draws of the empty parts of a sum, from which its interval is taken.
const DRAWS: usize = 400;

/// What a model expects in a cell.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prediction {
    /// A number, a count or a date.
    Number {
        /// The median.
        median: f64,
        /// The lower end of the interval.
        low: f64,
        /// The upper end.
        high: f64,
    },
    /// Each category's value and its probability.
    Category(Vec<[f64; 2]>),
}

impl Prediction {
    /// The median, or the likeliest category.
    pub fn best(&self) -> f64 {
        match self {
            Self::Number { median, .. } => *median,
            Self::Category(all) => {
                all.iter().rev().max_by(|a, b| a[1].total_cmp(&b[1])).map_or(f64::NAN, |best| best[0])
            }
        }
    }
}

impl TableModel {
    /// The prediction for the empty cell at `column` of each row, with intervals that hold this share. Only a sum of
    /// several empty cells needs the noise and the rows' keys.
    pub fn predict(&self, rows: &[Vec<f64>], column: usize, level: f64, keys: &[u64], noise: Noise) -> Vec<Prediction> {
        let mut rows = rows.to_vec();
        rows.iter_mut().for_each(|row| self.schema.deduce(row));
        let (own, shares) = (&self.schema.columns()[column], [0.5, 0.5 - 0.5 * level, 0.5 + 0.5 * level]);
        let number = |[median, low, high]: [f64; 3]| Prediction::Number { median, low, high };
        let found: Vec<Prediction> = match (&own.kind, self.variables.at_column(column)) {
            (Kind::Derived(rule), _) if rule.is_lookup() => {
                let source = rule.sources()[0];
                let sources = self.predict(&rows, source, level, keys, noise);
                return rows.into_iter().zip(sources).map(|(row, found)| looked_up(rule, row, source, found)).collect();
            }
            (Kind::Derived(rule), _) => {
                let of_row = |(row, &key): (&Vec<f64>, _)| {
                    let drawn = if row[column].is_nan() {
                        self.draw_sum(row, rule, noise.fork(key))
                    } else {
                        vec![row[column]]
                    };
                    number(shares.map(|share| drawn[(share * drawn.len() as f64) as usize]))
                };
                rows.iter().zip(keys).map(of_row).collect()
            }
            (_, Some(variable)) => {
                let known = Vec::from_iter(rows.iter().map(|row| self.code(row).middle().without(variable)));
                let of_row = |(row, answer): (&Vec<f64>, Answer)| match (answer, variable) {
                    (Answer::Number(parts), _) if let Kind::Ordered(column) = &own.kind => {
                        number(interval(column, &parts, shares))
                    }
                    (answer, Variable::Category(at) | Variable::Number(at)) => {
                        let shares = self.allowed(row, at, answer).into_iter().enumerate();
                        Prediction::Category(
                            shares.map(|(level, share)| [own.coding().decode(Code::Level(level)), share]).collect(),
                        )
                    }
                };
                rows.par_iter().zip(self.answers(&known, |_| variable)).map(of_row).collect()
            }
            _ => rows.iter().map(|row| Prediction::Category(vec![[row[column], 1.0]])).collect(),
        };
        // A cell that the row's other cells decide is certain.
        let settled = |(found, value): (Prediction, f64)| match found {
            _ if value.is_nan() => found,
            Prediction::Number { .. } => {
                number([if let Kind::Ordered(it) = &own.kind { it.rounded(value) } else { value }; 3])
            }
            Prediction::Category(all) => {
                Prediction::Category(all.iter().map(|[own, _]| [*own, f64::from(*own == value)]).collect())
            }
        };
        found.into_iter().zip(rows.iter().map(|row| row[column])).map(settled).collect()
    }

    /// Draws of a derived sum whose parts are not all known, in rising order.
    fn draw_sum(&self, row: &[f64], rule: &Derived, noise: Noise) -> Vec<f64> {
        let (mut rows, mut known) = (vec![row.to_vec(); DRAWS], vec![self.code(row).middle(); DRAWS]);
        for source in rule.sources().into_iter().filter(|&source| row[source].is_nan()) {
            let Some(variable @ Variable::Number(at)) = self.variables.at_column(source) else { continue };
            let random = &mut noise.stream("sum", source as u64, 0);
            for (draw, answer) in self.answers(&known, |_| variable).into_iter().enumerate() {
                answer.draw_into(&mut known[draw], variable, random);
                rows[draw][source] =
                    self.schema.columns()[source].coding().decode(Code::Span(Span::point(known[draw].x[at])));
            }
        }
        let mut sums = Vec::from_iter(rows.iter().map(|row| rule.value(row)));
        sums.sort_by(f64::total_cmp);
        sums
    }
}

/// The values at these shares of a number's probability: the median's, and those of an interval's two ends.
///
/// An end falls within a value of a grid. That value is left out if most of its probability lies outside, so that
/// intervals hold their level on average, and not always more.
fn interval(column: &Ordered, parts: &[[f64; 3]], shares: [f64; 3]) -> [f64; 3] {
    let [median, low, high] = shares.map(|share| column.value(quantile(parts, share)));
    let middle = |value: f64| 0.5 * (below(parts, column.span(value).low) + below(parts, column.span(value).high));
    let inward = |end: f64, side: f64| column.step().map_or(end, |step| column.rounded(end + side * step));
    let low = if low < median && middle(low) < shares[1] { inward(low, 1.0) } else { low };
    [median, low, if high > median && middle(high) > shares[2] { inward(high, -1.0) } else { high }]
}

/// The distribution of a derived category, from that of its source.
fn looked_up(rule: &Derived, mut row: Vec<f64>, source: usize, found: Prediction) -> Prediction {
    let Prediction::Category(of_source) = found else { return found };
    let mut all = Vec::<[f64; 2]>::new();
    for [category, share] in of_source {
        row[source] = category;
        let value = rule.value(&row);
        match all.binary_search_by(|known| known[0].total_cmp(&value)) {
            Ok(at) => all[at][1] += share,
            Err(at) => all.insert(at, [value, share]),
        }
    }
    Prediction::Category(all)
}
