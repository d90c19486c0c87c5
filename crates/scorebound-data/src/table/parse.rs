//! From a sheet to the rows of the chosen columns.

use std::collections::HashSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::column::{Column, Fault, Read, evidence};
use super::doubts::doubts;
use super::{Cells, Field, Sheet, words};
use crate::columns::{Picked, quoted};
use crate::error::{DataError, Result};
use crate::limits::{check_bytes, check_item};
use crate::options::{OpenOptions, Reading};
use crate::remarks::{Remarks, listed};
use crate::tags::{Tags, label};

/// The most columns whose faults one message spells out.
const MOST_FAULTS: usize = 12;

/// A table of more rows keeps its cells as they are written only if some are to be filled in.
const KEPT_ROWS: usize = 100_000;

/// The rows of a table.
pub(crate) struct Parsed {
    pub sheet: Arc<Sheet>,
    /// The modelled columns, and then the given ones.
    pub fields: Vec<Field>,
    /// The column of labels.
    pub label: Option<usize>,
    /// The columns that were taken for IDs.
    pub ids: Vec<Field>,
    /// The names of the columns that were neither read nor name the rows.
    pub unread: Vec<String>,
    pub names: Vec<String>,
    pub columns: Vec<Vec<f64>>,
    /// The shape of a row. That of a model of images makes it one.
    pub shape: Vec<usize>,
    pub row_names: Vec<String>,
    pub tags: Tags,
    pub remarks: Remarks,
}

pub(crate) fn parse(mut sheet: Arc<Sheet>, options: &OpenOptions) -> Result<Parsed> {
    let mut options = options.clone();
    for choice in [&mut options.columns, &mut options.trained_columns] {
        (choice.keep, choice.drop) = (sheet.expanded(&choice.keep), sheet.expanded(&choice.drop));
    }
    options.given = sheet.expanded(&options.given);
    let lacking = if options.may_lack { add_lacking(&mut sheet, &options) } else { Vec::new() };
    if sheet.rows == 0 {
        return Err(DataError::invalid(&sheet.place, "it has no rows; give a table with data"));
    }
    let heading = sheet.heading();
    let mut picked = heading.pick(&options)?;
    check_item(&sheet.place, &[picked.values.len()])?;
    check_bytes(&sheet.place, 8 * (sheet.rows * picked.numbers().count()) as u64)?;

    let (mut fields, mut columns, mut ids) = (Vec::new(), Vec::new(), Vec::new());
    for (field, read) in read_columns(&sheet, &picked, &options)? {
        match read {
            Read::Values(values, spelling) => {
                columns.push(values);
                fields.push(Field { spelling, ..field });
            }
            Read::Ids => ids.push(field),
        }
    }
    let given = columns.split_off(columns.len() - picked.given.len());
    if columns.is_empty() {
        let problem = "no column is left to model, since all hold IDs or free text; name any that do not with ‘numeric’ or ‘categorical’";
        return Err(DataError::invalid(&sheet.place, problem));
    }
    let all_of = |at: usize| Vec::from_iter((0..sheet.rows).map(|row| sheet.columns[at].text(row).into_owned()));
    let is_unique = |field: &&Field| all_of(field.position).iter().collect::<HashSet<_>>().len() == sheet.rows;
    let known_ids = options.known_ids().filter_map(|name| heading.find(name).ok());
    let known_ids = Vec::from_iter(known_ids.map(|at| Field { position: at, ..Field::default() }));
    let inferred = || ids.iter().chain(&known_ids).find(is_unique).filter(|_| sheet.row_names.is_empty());
    picked.id = picked.id.or_else(|| inferred().map(|field| field.position));
    if let Some(Cells::Faulty(why)) = picked.id.map(|at| &sheet.columns[at]) {
        return Err(DataError::mismatch(
            &sheet.place,
            format!("its IDs cannot be used: {why}; name another column with ‘id’"),
        ));
    }
    let row_names = picked.id.map_or_else(|| sheet.row_names.clone(), all_of);

    let mut remarks = picked.remarks.clone();
    remarks.add(sheet.remarks.clone());
    remarks.warnings.extend(doubts(&sheet, &picked, &columns, &row_names));
    remarks.skipped.extend(
        (!lacking.is_empty())
            .then(|| format!("the model's {}, which it lacks, so those count as empty", quoted(&lacking))),
    );
    let labels = picked.label.map(|at| all_of(at).iter().map(|cell| label(cell)).collect());
    let classes = sheet.class_names.iter().find(|(name, _)| picked.label.is_some_and(|at| sheet.names[at] == *name));
    let label_column = picked.label.map(|at| heading.name_or_number(at));
    let tags = Tags { label_column, ..labels.map(Tags::of_labels).unwrap_or_default() }
        .named(classes.map(|(_, names)| names.clone()).unwrap_or_default(), &options.model_classes)
        .with_given(
            picked.given.iter().map(|&at| heading.name_or_number(at)).collect(),
            (0..sheet.rows).flat_map(|row| given.iter().map(move |column| column[row])).collect(),
        );
    let shape = options
        .shape
        .clone()
        .filter(|shape| matches!(shape[..], [1, height, width] if height * width == columns.len()));
    // A large file's text would take more memory than its numbers.
    if let Some(sheet) = Arc::get_mut(&mut sheet).filter(|sheet| !options.may_lack && sheet.rows > KEPT_ROWS) {
        fields.iter().for_each(|field| sheet.columns[field.position] = Cells::Opaque);
    }
    Ok(Parsed {
        names: fields[..columns.len()].iter().map(|field| field.name.clone()).collect(),
        shape: shape.unwrap_or(vec![columns.len()]),
        label: picked.label,
        unread: picked.unread.iter().filter(|at| picked.id != Some(**at)).map(|&at| sheet.names[at].clone()).collect(),
        sheet,
        fields,
        ids,
        columns,
        row_names,
        tags,
        remarks,
    })
}

/// Adds an empty column for each of the model's that a table with some of them lacks, and returns their names.
fn add_lacking(sheet: &mut Arc<Sheet>, options: &OpenOptions) -> Vec<String> {
    let (heading, wanted) = (sheet.heading(), options.model_columns.iter().chain(&options.given));
    let (present, lacking): (Vec<String>, Vec<String>) = wanted.cloned().partition(|name| heading.has(name));
    let has_label = options.trained_labels.as_ref().is_some_and(|name| heading.has(name));
    if lacking.is_empty() || lacking.contains(&String::new()) || present.is_empty() && !has_label {
        return Vec::new();
    }
    let sheet = Arc::make_mut(sheet);
    sheet.names.extend(lacking.iter().cloned());
    sheet.columns.resize(sheet.names.len(), Cells::Numbers(vec![f64::NAN; sheet.rows]));
    lacking
}

/// Reads the modelled and the given columns. One error names every column that has a bad cell.
fn read_columns(sheet: &Sheet, picked: &Picked, options: &OpenOptions) -> Result<Vec<(Field, Read)>> {
    let (heading, asked) = (sheet.heading(), &options.columns);
    let find = |names| sheet.expanded(names).iter().map(|name| heading.find(name)).collect::<Result<HashSet<_>>>();
    let (categorical, numeric) = (find(&asked.categorical)?, find(&asked.numeric)?);
    if let Some(&at) = categorical.intersection(&numeric).min() {
        let problem = format!("{} is named as both ‘categorical’ and ‘numeric’", heading.describe(at));
        return Err(DataError::invalid(&sheet.place, problem));
    }
    let places = Vec::from_iter(picked.numbers().copied());
    let proofs: Vec<_> = places.par_iter().map(|&at| evidence(sheet, at).proof).collect();
    let marks = [0, 1].map(|mark| proofs.iter().any(|proof| proof[mark].is_some()));
    let missing = [&asked.missing[..], &options.trained_columns.missing].concat();
    let read = |(count, &at): (usize, &usize)| {
        let told = [(&categorical, true), (&numeric, false)].into_iter().find(|(all, _)| all.contains(&at));
        let was_numeric =
            options.trained_columns.numeric.iter().any(|name| heading.find(name).is_ok_and(|it| it == at));
        let is_categorical = told.map(|(_, is)| is).or(was_numeric.then_some(false));
        let (column, name) = (Column { sheet, at, missing: &missing, marks, is_categorical }, &sheet.names[at]);
        let read = match &options.reading {
            Reading::Numbers => column.plain_numbers(),
            Reading::Inferred => column.inferred(count >= picked.values.len() || !asked.keep.is_empty()),
            Reading::Known(layout) => {
                let place =
                    if count < picked.values.len() { count } else { layout.modelled + count - picked.values.len() };
                column.as_known(&layout.fields.get(place).map(|it| it.spelling.clone()).unwrap_or_default())
            }
        };
        let is_categorical = is_categorical.or(words::names_a_code(name).then_some(true).filter(|_| is_whole(&read)));
        (Field { name: name.clone(), position: at, is_categorical, ..Field::default() }, read)
    };
    let (mut columns, mut faults) = (Vec::new(), Vec::<(usize, Fault)>::new());
    for (field, read) in places.par_iter().enumerate().map(read).collect::<Vec<_>>() {
        match read {
            Ok(read) => columns.push((field, read)),
            Err(fault) => faults.push((field.position, fault)),
        }
    }
    let Some((first_at, first)) = faults.first() else { return Ok(columns) };
    let mut problem = first.problem.clone();
    if first.row == 0 && heading.has_no_names() {
        problem += "; if this row is the header, put `# ` before it";
    }
    for (at, fault) in faults.iter().take(MOST_FAULTS).skip(1) {
        problem += &format!("\n  also {}: {}", sheet.cell_place(fault.row, *at), fault.problem);
    }
    if let Some(rest @ [_, ..]) = faults.get(MOST_FAULTS..) {
        problem += &format!("\n  also {}", listed(rest.iter().map(|(at, _)| heading.describe(*at))));
    }
    let place = format!("{}, {}", sheet.place, sheet.cell_place(first.row, *first_at));
    Err(if first.is_ambiguous { DataError::ambiguous(place, problem) } else { DataError::invalid(place, problem) })
}

fn is_whole(read: &std::result::Result<Read, Fault>) -> bool {
    matches!(read, Ok(Read::Values(values, _)) if values.iter().all(|value| value.is_nan() || value.fract() == 0.0))
}
