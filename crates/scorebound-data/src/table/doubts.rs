//! Signs that a table was read otherwise than its owner meant.

use std::collections::HashSet;

use super::Sheet;
use crate::columns::Picked;
use crate::roles::role;

/// A warning for each sign. `columns` has the values of the modelled columns, and `ids` the rows' names.
pub(super) fn doubts(sheet: &Sheet, picked: &Picked, columns: &[Vec<f64>], ids: &[String]) -> Vec<String> {
    let (place, heading, mut seen) = (&sheet.place, sheet.heading(), HashSet::new());
    let twice = ids.iter().find(|id| !seen.insert(*id)).map(|id| {
        format!(
            "The ID `{}` names several rows of {place}, so scores join back only by their order. Name a column of distinct values with ‘id’.",
            id.escape_debug()
        )
    });
    let totals = ends_in_totals(columns).then(|| {
        format!("The last row of {place} is the sum of the rows above, and was read as data. If it is their total, remove it.")
    });
    let first = (heading.has_no_names() && !sheet.lines.is_empty() && is_first_row_odd(columns)).then(|| {
        format!("The first row of {place} is unlike the rest, and was read as data. If it is a header of numbers, put `# ` before it.")
    });
    let names_splits = |at: &&usize| {
        let roles: Option<HashSet<_>> =
            (0..sheet.rows).map(|row| Some(role(&sheet.columns[**at].text(row))?.0)).collect();
        roles.is_some_and(|roles| roles.len() > 1)
    };
    let splits = picked.unread.iter().chain(&picked.values).filter(names_splits).map(|&at| {
        format!(
            "The splits that {} names are not used to hold rows out. Save each split as a file of its own.",
            heading.describe(at)
        )
    });
    splits.chain(first).chain(twice).chain(totals).collect()
}

fn in_most(columns: &[Vec<f64>], is_so: impl Fn(&[f64]) -> bool) -> bool {
    2 * columns.iter().filter(|column| is_so(column)).count() > columns.len()
}

/// Whether the last value is the sum of those above it, as a spreadsheet rounds it: in most columns, or in two of a table
/// that is too long for chance.
fn ends_in_totals(columns: &[Vec<f64>]) -> bool {
    let is_summed = |column: &[f64]| {
        column.split_last().is_some_and(|(last, above)| {
            let sum: f64 = above.iter().filter(|value| !value.is_nan()).sum();
            above.len() >= 3 && (last - sum).abs() < 1e-3 * sum.abs()
        })
    };
    let is_long = |column: &&Vec<f64>| column.iter().filter(|value| value.abs() > 0.0).count() > 10;
    in_most(columns, is_summed) || columns.iter().filter(is_long).filter(|column| is_summed(column)).count() >= 2
}

/// Whether in most columns the first value is the only whole one or far from the others, or the first row alone
/// rises evenly, as years or wavelengths do.
fn is_first_row_odd(columns: &[Vec<f64>]) -> bool {
    let is_odd = |column: &[f64]| {
        let (first, below, count) = (column[0], &column[1..], column.len() as f64 - 1.0);
        let mean = below.iter().sum::<f64>() / count;
        let deviation = (below.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        let whole = below.iter().filter(|value| value.fract() == 0.0).count() as f64;
        first.fract() == 0.0 && whole < 0.05 * count || (first - mean).abs() > 8.0 * deviation
    };
    let rises_evenly = |row: usize| {
        let values = Vec::from_iter(columns.iter().map(|column| column[row]));
        let step = || values[1] - values[0];
        values.len() >= 4
            && step() > 0.0
            && values.windows(2).all(|pair| ((pair[1] - pair[0]) / step() - 1.0).abs() < 1e-6)
    };
    columns[0].len() > 5 && (in_most(columns, is_odd) || rises_evenly(0) && !rises_evenly(1))
}
