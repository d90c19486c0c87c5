//! Predicts some of a table's cells from the others.

use scorebound_data::schema::Kind;
use scorebound_data::{Data, Dataset, Item, Schema};
use scorebound_diffusion::{Condition, Noise};
use scorebound_eval::Calls;
use scorebound_report::{Cell, PerSample};
use scorebound_table::{MOST_NUMBERS, Prediction, TableModel};

use super::finding::{FILLED, PredictedCell, PredictedRow, Predictions, Recorded, Target};
use crate::error::{Result, in_file, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::settings::{Rows, Selection, Settings, Usage};
use crate::work::{Opened, TRAINED_ON, find_column, for_batches};
use crate::{Finished, Model, Progress, ResultFile, Source};

/// Predict any columns of a table from the rest, with intervals or probabilities, or fill in its empty cells.
#[derive(Clone, Debug, Default, Settings)]
pub struct Predict {
    /// The rows. They may have gaps, and lack any of the model's columns.
    data: Source,
    /// The columns to predict. Their cells are hidden from the model, and show its error. The default is the empty cells.
    target: Option<Vec<String>>,
    /// The probability that an interval holds the value. The default is 0.9.
    #[setting(value = "P")]
    level: Option<f64>,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
}

impl Job for Predict {
    fn command(&self) -> Command {
        Command {
            positional: &["data", "target"],
            main_flags: &["target", "level", "per_sample", "out"],
            examples: &[
                "predict runs/penguins --data new.csv --target body_mass_g,sex --per-sample predicted.csv",
                "predict runs/penguins --data penguins.csv --out filled",
            ],
            ..Command::on_model::<Predictions>("predict")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Predict {
    /// The job with its defaults, on these rows.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Runs the job. With `out` it also writes `filled.csv`: the table with its empty cells filled in.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Predictions>> {
        progress.job(self, || {
            let level = Some(self.level.unwrap_or(0.9)).filter(|level| *level > 0.0 && *level < 1.0);
            let (level, table) = (level.ok_or_else(|| refusal("‘level’ must be between 0 and 1"))?, table_of(model)?);
            let (schema, selection) = (table.schema(), self.selection.or_all(&self.data));
            let mut opened = Usage::default().open(model, None, progress)?;
            opened.may_lack_columns = true;
            let data = selection.open(&self.data, &mut opened, usize::MAX)?;
            let trained_on = selection.trained_on(&self.data, &opened)?.unwrap_or_default();
            let targets = self.targets(table, &opened, &data)?;
            let (output, shard) = (self.rows.claim(self, progress)?, self.rows.shard_of(data.len() as u64)?);

            let (mut rows, mut are_decided) = (Vec::new(), vec![false; targets.len()]);
            for_batches(&data, shard, progress, |batch| {
                let whole = batch.iter().map(|(_, item)| row_of(table, &opened, item)).collect::<Result<Vec<_>>>()?;
                let mut asked = whole.clone();
                asked
                    .iter_mut()
                    .filter(|_| self.target.is_some())
                    .for_each(|row| targets.iter().for_each(|&at| row[at] = f64::NAN));
                let first = rows.len();
                rows.extend(batch.iter().map(|(index, item)| {
                    let is_trained_on = trained_on.contains(&data.source_index(*index as usize));
                    PredictedRow {
                        index: *index,
                        name: item.name.clone(),
                        is_trained_on,
                        cells: vec![None; targets.len()],
                    }
                }));
                for (place, &at) in targets.iter().enumerate() {
                    let empty = Vec::from_iter((0..batch.len()).filter(|&row| asked[row][at].is_nan()));
                    let (some, keys): (Vec<_>, Vec<_>) =
                        empty.iter().map(|&row| (asked[row].clone(), batch[row].1.key())).unzip();
                    are_decided[place] |= some.iter().take(16).any(|row| is_decided(schema, row.clone(), at));
                    for (row, found) in empty.into_iter().zip(table.predict(&some, at, level, &keys, Noise::new(0))) {
                        rows[first + row].cells[place] = cell(&found, whole[row][at]);
                    }
                }
                Ok(())
            })?;

            let recorded = Recorded {
                level,
                fills: self.target.is_none(),
                targets: targets.iter().map(|&at| Target::of(schema, at)).collect(),
            };
            let mut about = opened.about.clone();
            about.shard = shard;
            about.notes.retain(|note| {
                trained_on.is_empty() || note != TRAINED_ON && !note.contains("chose the model's weights")
            });
            about.notes.extend(
                recorded.targets.iter().zip(are_decided).filter(|(_, is)| *is && self.target.is_some()).map(
                    |(target, _)| {
                        format!(
                            "Other columns decide `{}` exactly. To predict it without them, add them to ‘target’.",
                            target.name
                        )
                    },
                ),
            );
            about.notes.extend(
                (self.target.is_some() && targets.len() > 1)
                    .then(|| "The targets are hidden together, so none helps to predict another.".into()),
            );
            about.record(&recorded);
            output.check(&about, &[FILLED])?;
            let files = output
                .folder()
                .map(|folder| filled(&data, schema, &targets, &rows).map_err(in_file(folder.path())))
                .transpose()?;
            let result = ResultFile::new(about, Calls::default(), Predictions::of(&rows, &recorded), rows)?;
            output.save(result, Vec::from_iter(files.map(|bytes| (FILLED, bytes)))).map(Finished::of)
        })
    }

    /// The places in a row of the columns that were named, or else of those that have an empty cell.
    fn targets(&self, table: &TableModel, opened: &Opened, data: &Data) -> Result<Vec<usize>> {
        let mut is_target = vec![false; table.schema().columns().len()];
        for name in self.target.iter().flatten() {
            is_target[find_column(table.schema(), name)?] = true;
        }
        for index in (0..data.len()).filter(|_| self.target.is_none()) {
            is_target
                .iter_mut()
                .zip(row_of(table, opened, &data.get(index)?)?)
                .for_each(|(is, cell)| *is |= cell.is_nan());
        }
        let mut targets = Vec::from_iter((0..is_target.len()).filter(|&at| is_target[at]));
        targets.sort_by_key(|&at| table.schema().columns()[at].field.position);
        Ok(targets)
    }
}

fn table_of(model: &Model) -> Result<&TableModel> {
    match model.table() {
        Some(table) if table.has_cells() => Ok(table),
        Some(_) => Err(refusal(format!(
            "a model predicts cells only if it has at most {MOST_NUMBERS} numbers; train on fewer ‘columns’"
        ))),
        None => {
            Err(refusal(format!("{} has no schema, so it cannot predict cells; train a model on a table", model.name)))
        }
    }
}

/// An item as a row of the schema, with its label.
fn row_of(table: &TableModel, opened: &Opened, item: &Item) -> Result<Vec<f64>> {
    let class = opened.conditions.takes.classes().zip(item.label.as_ref());
    let class =
        class.map(|(all, label)| all.find(label).map(Condition::Class).ok_or_else(|| refusal(all.unknown(label))));
    Ok(table.row(&item.values, &class.transpose()?.unwrap_or_else(|| Condition::Vector(item.given[..].into()))))
}

/// Whether a rule gives the cell at `at` of a column that is no constant.
fn is_decided(schema: &Schema, mut row: Vec<f64>, at: usize) -> bool {
    schema.deduce(&mut row);
    !row[at].is_nan() && !matches!(schema.columns()[at].kind, Kind::Constant(_))
}

fn cell(found: &Prediction, truth: f64) -> Option<PredictedCell> {
    let (value, truth) =
        (Some(found.best()).filter(|value| value.is_finite())?, Some(truth).filter(|truth| !truth.is_nan()));
    let mut cell = PredictedCell { value, truth, ..PredictedCell::default() };
    match found {
        Prediction::Number { low, high, .. } => cell.interval = Some([*low, *high]),
        Prediction::Category(all) => {
            let share = |value: f64| all.iter().find(|it| it[0] == value).map(|it| it[1]);
            (cell.probability, cell.truth_probability) = (share(value), truth.and_then(share));
        }
        _ => {}
    }
    Some(cell)
}

/// The table as CSV, with its empty cells filled in. All other cells stay as they were written.
fn filled(data: &Data, schema: &Schema, targets: &[usize], rows: &[PredictedRow]) -> std::io::Result<Vec<u8>> {
    let mut positions = Vec::from_iter(data.fields().iter().map(|field| field.position));
    let mut header =
        data.header().map_or_else(|| positions.iter().map(|&at| schema.columns()[at].name()).collect(), Vec::from);
    // The label is the schema's last column, and the table may lack it.
    if let Some(label) = schema.columns().get(positions.len()) {
        positions.push(data.label_position().unwrap_or(header.len()));
        header.extend(data.label_position().is_none().then(|| label.name()));
    }
    let row = |at: usize| {
        let (row, index) = (&rows[at], rows[at].index as usize);
        let values = data.get(index).map(|item| [item.values, item.given].concat()).unwrap_or_default();
        let mut cells = Vec::from_iter((0..header.len()).map(|position| data.written(index, position)));
        for (at, &position) in positions.iter().enumerate() {
            let predicted = targets.iter().position(|target| *target == at).and_then(|place| row.cells[place].as_ref());
            let value = predicted.filter(|cell| cell.truth.is_none()).map(|cell| cell.value);
            let value = value.or(values.get(at).copied().filter(|_| cells[position].is_none()));
            cells[position] =
                value.map(|value| schema.columns()[at].field.spelling.write(value)).or(cells[position].take());
        }
        header.iter().zip(cells).map(|(name, cell)| Cell::text(name, &cell.unwrap_or_default())).collect()
    };
    let mut bytes = Vec::new();
    PerSample::new(rows.len(), row).write(&mut bytes).map(|()| bytes)
}
