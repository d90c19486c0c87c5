//! Each column of a table's samples beside its training data.

use scorebound_data::schema::{Column, Kind};
use scorebound_data::{Schema, Spelling};
use scorebound_eval::Estimate;
use scorebound_report::{Figure, distributions, shortened};

/// The most columns that are plotted, and the most categories of one.
const MOST_COLUMNS: usize = 12;
const MOST_CATEGORIES: usize = 5;
const SECONDS_IN_YEAR: f64 = 365.2425 * 86_400.0;

/// A plot for each of the first columns that the model draws. Each sample has a value for each modelled column.
pub fn column_plots(schema: &Schema, samples: &[Vec<f64>]) -> Vec<Figure> {
    let plot = |(at, column): (usize, &Column)| {
        let drawn = Vec::from_iter(samples.iter().map(|sample| sample[at]));
        match &column.kind {
            Kind::Category(it) => {
                Some(of_categories(column, it.values().iter().copied().zip(it.shares()).collect(), &drawn))
            }
            Kind::Ordered(_) => Some(of_numbers(column, drawn)),
            _ => None,
        }
    };
    schema.columns()[..schema.modelled()].iter().enumerate().filter_map(plot).take(MOST_COLUMNS).collect()
}

fn of_numbers(column: &Column, drawn: Vec<f64>) -> Figure {
    let is_date = matches!(column.field.spelling, Spelling::Date { .. });
    let shown = |values: &[f64]| {
        Vec::from_iter(values.iter().map(|it| if is_date { 1970.0 + it / SECONDS_IN_YEAR } else { *it }))
    };
    let groups = [("training data".into(), shown(&column.quantiles)), ("samples".into(), shown(&drawn))];
    distributions("column", &column.name(), if is_date { "year" } else { "value" }, groups)
}

/// `shares` has each category's value and its share of the training rows.
fn of_categories(column: &Column, mut shares: Vec<(f64, f64)>, drawn: &[f64]) -> Figure {
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let axis =
        if shares.len() > MOST_CATEGORIES { format!("the commonest of {}", shares.len()) } else { String::new() };
    shares.truncate(MOST_CATEGORIES);
    let names = shares.iter().map(|(value, _)| shortened(&column.field.spelling.write(*value), 45 / shares.len()));
    let of_data = (0..).zip(&shares).map(|(at, &(_, mean))| (f64::from(at) - 0.1, Estimate { mean, stderr: 0.0 }));
    let share = |value: f64| Estimate::of(drawn.iter().map(|it| f64::from(*it == value)));
    Figure::new("column", &column.name(), &axis, "share")
        .categories(names.collect())
        .intervals("training data", of_data)
        .intervals(
            "samples, ± 2 errors",
            (0..).zip(&shares).map(|(at, (value, _))| (f64::from(at) + 0.1, share(*value))),
        )
}
