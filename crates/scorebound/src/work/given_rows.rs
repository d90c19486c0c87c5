//! The rows of `given_data` as conditions.

use scorebound_data::{DataError, Dataset, Labels, OpenOptions, Split};
use scorebound_diffusion::{Condition, Given};
use scorebound_table::TableModel;

use crate::Model;
use crate::error::{Result, refusal};
use crate::source::{self, Source, read_conditions};

pub struct GivenRows {
    pub conditions: Vec<Condition>,
    pub names: Vec<String>,
    /// What a reader should know of how they were read.
    pub remarks: Vec<String>,
}

/// Each row of a table that has the given columns, or of an array of just those.
pub fn of_columns(source: &Source, given: &Given) -> Result<GivenRows> {
    let mut options = OpenOptions::default();
    options.shape = Some(vec![given.columns.len()]);
    options.trained_columns.keep.clone_from(&given.columns);
    if given.columns.iter().any(|name| name.parse::<usize>().is_err()) {
        options.model_columns.clone_from(&given.columns);
    }
    // A table with a header must have them by name: other columns in their place would give plausible numbers.
    let mut data = source.open(Split::All, &options, 0)?;
    if !options.model_columns.is_empty() && data.column_names().iter().any(|name| !name.is_empty()) {
        options.columns.keep.clone_from(&given.columns);
        data = source.open(Split::All, &options, 0)?;
    }
    if data.is_empty() {
        return Err(refusal("‘given_data’ is a table or an array"));
    }
    let (names, conditions) =
        source::items(&data)?.into_iter().map(|item| (item.name, Condition::Vector(item.values.into()))).unzip();
    Ok(GivenRows { conditions, names, remarks: Vec::new() })
}

/// The same for the model of a table, any of whose columns the rows may have.
pub fn of_table(source: &Source, model: &Model, table: &TableModel) -> Result<GivenRows> {
    let (mut options, takes, schema) = (OpenOptions::default(), model.signature().conditioning, table.schema());
    model.transform.prepare(&mut options, &[]);
    read_conditions(&mut options, &takes);
    options.trained_columns.missing = model.trained_on.iter().flat_map(|run| run.columns.missing.clone()).collect();
    options.may_lack = true;
    // With no width to go by, a column of labels is looked for in a narrow table too.
    options.labels = options.labels.and(options.trained_labels.clone()).map(|_| Labels::Auto);
    options.shape = None;
    let data = match (source.open(Split::All, &options, 0), takes.given()) {
        (Ok(data), _) if data.shape() == [schema.modelled()] => data,
        // An array, or a table without a header, has just the given columns.
        (opened, Some(given)) => return of_columns(source, given).or_else(|error| opened.and(Err(error))),
        (opened, None) => {
            return opened.and(Err(refusal("‘given_data’ needs a header that names some of the model's columns")));
        }
    };
    let (items, mut conditions) = (source::items(&data)?, Vec::new());
    // A misspelt name must not pass for a column of gaps.
    let is_empty = |at: &usize| items.iter().all(|item| item.given[*at].is_nan());
    if let Some(at) = (0..data.given_columns().len()).find(is_empty) {
        let problem = format!("it has no values of the model's given column `{}`", data.given_columns()[at]);
        return Err(DataError::Mismatch { place: data.name().into(), problem }.into());
    }
    let cells = || items.iter().flat_map(|item| &item.values);
    let is_full = !cells().any(|cell| cell.is_nan());
    // A conditional model that is given whole rows is asked for others under their conditions.
    let fixes_none = takes.given().is_some() && (is_full || cells().all(|cell| cell.is_nan()));
    if is_full && !fixes_none {
        return Err(refusal(format!(
            "{} has every cell, so nothing is left to draw; remove the columns to draw, or empty their cells",
            data.name()
        )));
    }
    for (index, item) in items.iter().enumerate() {
        let condition = match (takes.classes(), &item.label) {
            (Some(classes), Some(label)) => {
                Condition::Class(classes.find(label).ok_or_else(|| refusal(classes.unknown(label)))?)
            }
            _ => Condition::Vector(item.given[..].into()),
        };
        let row = table.row(&item.values, &condition);
        if let Some(column) = schema.unmet_sum(&row).filter(|_| !fixes_none) {
            return Err(refusal(format!(
                "{}: `{column}` is derived from columns of which several are empty, so it cannot be fixed; give all of them but one, or train with one of them in ‘drop’",
                data.place(index)
            )));
        }
        conditions.push(if fixes_none { condition } else { table.fixing(&row) });
    }
    let unseen = schema.odd_cells(&data)?[1].take().map(|cells| {
        format!("Some given categories were not seen in training, and say nothing of the other cells: {cells}.")
    });
    let unread = data
        .unread()
        .filter(|_| !fixes_none)
        .map(|columns| format!("These columns of {} are not the model's, and fix nothing: {columns}.", data.name()));
    let remarks = unseen.into_iter().chain(unread).chain(data.warnings()).collect();
    Ok(GivenRows { conditions, names: items.into_iter().map(|item| item.name).collect(), remarks })
}
