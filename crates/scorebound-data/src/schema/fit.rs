//! Finds the kind of each column from the training rows.

use burn_dataset::Dataset;
use rayon::prelude::*;

use super::{Category, Column, Constant, Derived, Kind, Ordered, Schema};
use crate::data::Data;
use crate::error::{DataError, Result};
use crate::remarks::{counted, listed};
use crate::split::shuffled_apart;
use crate::table::{Field, Spelling};

/// The rows from which a column of numbers is fitted, and rules are found.
const FITTED: usize = 1 << 16;
/// Rules are looked for among this many numbers, and this many categories.
const MOST_RELATED: usize = 64;
/// The most categories of one column.
const MOST_LEVELS: usize = 1 << 16;

impl Schema {
    /// The schema of these rows. `label` is the field of their labels and each row's value in it, if they have any.
    pub fn fit(data: &Data, label: Option<(Field, Vec<f64>)>) -> Result<Self> {
        let (mut fields, modelled) = (data.fields(), data.shape()[0]);
        let mut values = vec![Vec::with_capacity(data.len()); fields.len()];
        for index in 0..data.len() {
            let item = data.get(index)?;
            values
                .iter_mut()
                .zip(item.values.iter().chain(&item.given))
                .for_each(|(column, value)| column.push(value + 0.0));
        }
        if let Some((field, labels)) = label {
            fields.push(field);
            values.push(labels);
        }
        let [_, some] = shuffled_apart(data.len(), FITTED, 2);
        let fit = |(field, all): (Field, &mut Vec<f64>)| {
            let few = Vec::from_iter(some.iter().map(|&row| all[row]));
            let gaps = all.iter().filter(|value| value.is_nan()).count() as f64 / all.len() as f64;
            let kind = kind(&field, &std::mem::replace(all, few), all);
            let quantiles = if matches!(kind, Kind::Ordered(_)) { quantiles(all) } else { Vec::new() };
            Column { field, kind, gaps, quantiles }
        };
        let mut columns: Vec<Column> = fields.into_par_iter().zip(&mut values).map(fit).collect();
        for column in &columns {
            let problem = match &column.kind {
                Kind::Category(it) if it.values().len() > MOST_LEVELS => {
                    format!("has more than {MOST_LEVELS} categories; leave it out with ‘drop’")
                }
                _ if !column.coding().is_valid() => "has values past the range of a float; rescale it".into(),
                _ => continue,
            };
            return Err(DataError::invalid(data.name(), format!("column `{}` {problem}", column.name())));
        }
        find_rules(&mut columns[..modelled], &values[..modelled]);
        let ids = data.source.table(0).map(|(table, _)| table.ids.clone()).unwrap_or_default();
        Ok(Self {
            modelled: columns[..modelled].iter().map(|column| column.field.name.clone()).collect(),
            columns,
            ids,
        })
    }

    /// The cells of these rows that are extreme, and those that have a category that training did not see, in words.
    pub fn odd_cells(&self, data: &Data) -> Result<[Option<String>; 2]> {
        let mut odd = vec![(0, 0, 0.0); self.columns.len()];
        for index in 0..data.len() {
            let item = data.get(index)?;
            for ((column, odd), &value) in self.columns.iter().zip(&mut odd).zip(item.values.iter().chain(&item.given))
            {
                let is_odd = match &column.kind {
                    Kind::Ordered(it) => it.is_extreme(value),
                    Kind::Category(it) => !it.values().contains(&value),
                    _ => false,
                };
                if is_odd && !value.is_nan() {
                    *odd = if odd.0 == 0 { (1, index, value) } else { (odd.0 + 1, odd.1, odd.2) };
                }
            }
        }
        let fields = data.fields();
        Ok([true, false].map(|is_ordered| {
            let odd = self.columns.iter().zip(&odd).zip(&fields);
            let odd =
                odd.filter(|((column, odd), _)| odd.0 > 0 && matches!(column.kind, Kind::Ordered(_)) == is_ordered);
            let cells = odd.map(|((column, &(count, index, value)), field)| {
                let cell = data.written(index, field.position).unwrap_or_else(|| value.to_string());
                format!("{} of `{}` (such as `{}`)", counted(count, "cell"), column.name(), cell.escape_debug())
            });
            let cells = Vec::from_iter(cells);
            (!cells.is_empty()).then(|| listed(cells.into_iter()))
        }))
    }
}

/// The values that are no gaps, in rising order.
fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn quantiles(values: &[f64]) -> Vec<f64> {
    let values = sorted(values);
    (0..50).filter_map(|part| values.get((2 * part + 1) * values.len() / 100).copied()).collect()
}

fn kind(field: &Field, all: &[f64], some: &[f64]) -> Kind {
    let all = sorted(all);
    let distinct = all.chunk_by(|a, b| a == b).count();
    let is_pair = distinct == 2 && all.len() >= 8;
    if distinct < 2 {
        Kind::Constant(Constant { value: all.first().copied(), rows: all.len() })
    } else if matches!(field.spelling, Spelling::Text { .. }) || field.is_categorical.unwrap_or(is_pair) {
        Kind::Category(Category::fit(&all))
    } else {
        // The least and the greatest of all rows show the bounds.
        let mut some = sorted(some);
        if some.len() < all.len() {
            some = [&all[..1], &some, &all[all.len() - 1..]].concat();
        }
        Kind::Ordered(Ordered::fit(
            &some,
            field.is_categorical.is_some(),
            matches!(field.spelling, Spelling::Date { .. }),
        ))
    }
}

/// Marks the columns that follow from others. No rule rests on a column that is itself derived.
fn find_rules(columns: &mut [Column], values: &[Vec<f64>]) {
    let of_kind = |columns: &[Column], is: fn(&Kind) -> bool| {
        Vec::from_iter((0..columns.len()).filter(|&at| is(&columns[at].kind)).take(MOST_RELATED))
    };
    let names = Vec::from_iter(columns.iter().map(Column::name));
    let mut sources = Vec::new();
    let is_free = |at: usize, columns: &[Column], sources: &[usize]| {
        columns[at].field.is_categorical != Some(false) && !sources.contains(&at)
    };
    for at in (0..columns.len()).rev() {
        let mut others =
            of_kind(columns, |kind| matches!(kind, Kind::Category(_))).into_iter().filter(|&other| other != at);
        if is_free(at, columns, &sources)
            && !matches!(columns[at].kind, Kind::Constant(_))
            && let Some(rule) = others.find_map(|other| Derived::lookup(&values[at], other, &values[other]))
        {
            sources.extend(rule.sources());
            columns[at].kind = Kind::Derived(rule.named(|at| names[at].clone()));
        }
    }
    let (numbers, mut free) = (of_kind(columns, |kind| matches!(kind, Kind::Ordered(_))), Vec::new());
    let values = &values[..numbers.last().map_or(0, |last| last + 1)];
    for at in numbers {
        let find = |target: usize, others: &[usize]| {
            [false, true].into_iter().find_map(|is_of_logs| Derived::sum(values, target, others, is_of_logs))
        };
        let rule = find(at, &free);
        free.push(at);
        // A total is derived from its parts even if it comes before them, so that no sampled part is negative.
        let turned =
            rule.as_ref().and_then(Derived::total_among_sources).filter(|&total| is_free(total, columns, &sources));
        let turned = turned.and_then(|total| {
            Some((total, find(total, &Vec::from_iter(free.iter().copied().filter(|&at| at != total)))?))
        });
        if let Some((target, rule)) = turned.or(rule.filter(|_| is_free(at, columns, &sources)).map(|rule| (at, rule)))
        {
            free.retain(|&at| at != target);
            sources.extend(rule.sources());
            columns[target].kind = Kind::Derived(rule.named(|at| names[at].clone()));
        }
    }
}
