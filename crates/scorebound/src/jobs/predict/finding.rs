//! Predictions, and how good they are where the truth is known.

use std::path::{Path, PathBuf};

use scorebound_data::{Schema, Spelling, counted};
use scorebound_eval::Estimate;
use scorebound_files::Folder;
use scorebound_report::{Cell, Figure, Table, cell};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::results::{Finding, Intervals, Row, View, estimates, intervals_of};

pub const FILLED: &str = "filled.csv";
/// The names of the plots, of which each is of one column, and the most rows in each.
const PLOTS: [&str; 4] = ["predictions-1", "predictions-2", "predictions-3", "predictions-4"];
const PLOTTED: usize = 500;
const DAY: f64 = 86_400.0;

/// What is predicted for one cell. Words and dates are numbers by their [`Spelling`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PredictedCell {
    /// The median, or the likeliest category.
    pub value: f64,
    /// For a number, the ends of its interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
    /// For a category, its probability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    /// What the table has there, unless the cell is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truth: Option<f64>,
    /// The probability of that category, if the model knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truth_probability: Option<f64>,
}

/// The predictions for one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PredictedRow {
    /// The row's place in its split.
    pub index: u64,
    /// Its ID or its number.
    pub name: String,
    /// Whether the model was trained on it.
    pub is_trained_on: bool,
    /// One for each of the result's columns. It is none where the row's own cell was used.
    pub cells: Vec<Option<PredictedCell>>,
}

impl Row for PredictedRow {
    fn index(&self) -> u64 {
        self.index
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    spelling: Spelling,
}

impl Target {
    pub fn of(schema: &Schema, at: usize) -> Self {
        Self { name: schema.columns()[at].name(), spelling: schema.columns()[at].field.spelling.clone() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    pub level: f64,
    /// Whether only empty cells were predicted.
    pub fills: bool,
    pub targets: Vec<Target>,
}

/// What [`Predict`](super::Predict) finds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Predictions {
    /// The number of rows.
    pub samples: usize,
    /// The columns that were predicted.
    pub columns: Vec<PredictedColumn>,
    /// Where the parts of the filled table are, if the result was read from folders.
    #[serde(skip)]
    filled: Vec<PathBuf>,
}

/// How well one column was predicted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PredictedColumn {
    /// Its name.
    pub name: String,
    /// How many of its cells were predicted.
    pub predicted: usize,
    /// How many of those the estimates are from: the ones that have a truth, and if possible were not trained on.
    pub checked: usize,
    /// For a number, the mean absolute error in its own units, or for a date in days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Estimate>,
    /// The share of the intervals that hold the truth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Estimate>,
    /// For a category, the share of the rows in which the likeliest one is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Estimate>,
    /// The negative log-probability of the truth, in nats. Categories that training did not see are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<Estimate>,
}

/// The cells of the column at `at` that can be checked, each with its truth.
fn checked(rows: &[PredictedRow], at: usize) -> Vec<(&PredictedCell, f64)> {
    let has_fresh = rows.iter().any(|row| !row.is_trained_on);
    let cells =
        rows.iter().filter(|row| !(has_fresh && row.is_trained_on)).filter_map(|row| row.cells.get(at)?.as_ref());
    cells.filter_map(|cell| Some((cell, cell.truth?))).collect()
}

impl Predictions {
    pub(super) fn of(rows: &[PredictedRow], settings: &Recorded) -> Self {
        let column = |(at, target): (usize, &Target)| {
            let (cells, unit) =
                (checked(rows, at), if matches!(target.spelling, Spelling::Date { .. }) { DAY } else { 1.0 });
            let mean = |value: &dyn Fn(&PredictedCell, f64) -> Option<f64>| {
                let values = Vec::from_iter(cells.iter().filter_map(|(cell, truth)| value(cell, *truth)));
                (!values.is_empty()).then(|| Estimate::of(values))
            };
            let share = |is: &dyn Fn(&PredictedCell, f64) -> Option<f64>| Some(mean(is)?.of_items(cells.len()));
            PredictedColumn {
                name: target.name.clone(),
                predicted: rows.iter().filter(|row| matches!(row.cells.get(at), Some(Some(_)))).count(),
                checked: cells.len(),
                error: mean(&|cell, truth| cell.interval.map(|_| (cell.value - truth).abs() / unit)),
                coverage: share(&|cell, truth| {
                    cell.interval.map(|[low, high]| f64::from((low..=high).contains(&truth)))
                }),
                accuracy: share(&|cell, truth| cell.probability.map(|_| f64::from(cell.value == truth))),
                log_loss: mean(&|cell, _| cell.truth_probability.map(|share| 0.0 - share.max(1e-12).ln())),
            }
        };
        Self {
            samples: rows.len(),
            columns: settings.targets.iter().enumerate().map(column).collect(),
            filled: Vec::new(),
        }
    }
}

impl Finding for Predictions {
    const KIND: &str = "predictions";
    type Settings = Recorded;
    type Row = PredictedRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("predictions for {}", counted(self.samples, "row"))
    }

    fn tables(&self, View { settings, rows, .. }: &View<Self>) -> Vec<Table> {
        let coverage = format!("{}% intervals cover", (100.0 * settings.level) as f32);
        let summary = self.columns.iter().map(|it| {
            let counts = [it.name.clone(), it.predicted.to_string(), cell((it.checked > 0).then_some(it.checked))];
            counts.into_iter().chain([it.error, it.coverage, it.accuracy, it.log_loss].map(cell)).collect()
        });
        let first = rows
            .iter()
            .flat_map(|row| settings.targets.iter().zip(&row.cells).map(move |(target, it)| (row, target, it)));
        let first = first.filter_map(|(row, Target { name, spelling }, it)| {
            let (it, write) = (it.as_ref()?, |value: f64| spelling.write(spelling.shortened(value)));
            let range = it.interval.map(|[low, high]| format!("{} to {}", write(low), write(high)));
            let chance = it.probability.map(|share| format!("{share:.2}"));
            Some(vec![
                row.name.clone(),
                name.clone(),
                write(it.value),
                cell(range),
                cell(chance),
                cell(it.truth.map(write)),
            ])
        });
        vec![
            Table::new(
                &["column", "predicted", "checked", "mean error", &coverage, "accuracy", "log loss, nats"],
                summary,
            ),
            Table::new(&["first rows", "column", "prediction", "interval", "probability", "truth"], first.take(6)),
        ]
    }

    fn figures(&self, View { rows, .. }: &View<Self>) -> Vec<Figure> {
        let numbers = self.columns.iter().enumerate().filter(|(_, column)| column.error.is_some()).zip(PLOTS);
        let figure = |((at, column), name): ((usize, &PredictedColumn), _)| {
            let points =
                Vec::from_iter(checked(rows, at).into_iter().take(PLOTTED).map(|(cell, truth)| [cell.value, truth]));
            let ends =
                [f64::min, f64::max].map(|end| [points.iter().map(|point| point[0]).reduce(end).unwrap_or(0.0); 2]);
            Figure::new(name, &column.name, "prediction", "truth").dots("rows", points).line("equality", ends)
        };
        numbers.map(figure).collect()
    }

    fn cells(&self, View { settings, rows, .. }: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &rows[at];
        let mut cells = vec![Cell::number("index", row.index as f64), Cell::text("name", &row.name)];
        for (Target { name, spelling }, it) in settings.targets.iter().zip(&row.cells) {
            let (it, own) = (
                it.as_ref(),
                if ["index", "name"].contains(&name.as_str()) { format!("{name}_") } else { name.clone() },
            );
            let [low, high] = it.and_then(|it| it.interval).unwrap_or([f64::NAN; 2]);
            cells.extend([
                Cell::written(&own, spelling, it.map_or(f64::NAN, |it| it.value)),
                Cell::written(&format!("{name}_low"), spelling, low),
                Cell::written(&format!("{name}_high"), spelling, high),
                Cell::number(&format!("{name}_probability"), it.and_then(|it| it.probability)),
            ]);
        }
        cells
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        let of_column = |(at, column): (usize, &PredictedColumn)| {
            let mut intervals = intervals_of(&format!("columns.{at}."), estimates(column), column.checked);
            for (key, share) in [("coverage", column.coverage), ("accuracy", column.accuracy)] {
                intervals.extend(
                    share.and_then(|it| Some((format!("columns.{at}.{key}"), it.interval_of_share(column.checked)?))),
                );
            }
            intervals
        };
        self.columns.iter().enumerate().flat_map(of_column).collect()
    }

    fn conclusion(&self, View { settings, rows, .. }: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let (cells, fresh) = (
            self.columns.iter().map(|it| it.predicted).sum::<usize>(),
            rows.iter().filter(|row| !row.is_trained_on).count(),
        );
        let found = self.columns.iter().take(3).filter_map(|it| match (it.error, it.accuracy) {
            (Some(error), _) => Some(format!("`{}` is predicted with a mean error of {error}. ", it.name)),
            (_, accuracy) => {
                Some(format!("`{}` is predicted rightly in {:.0}% of rows. ", it.name, 100.0 * accuracy?.mean))
            }
        });
        let found = String::from_iter(found);
        Some(match (cells, fresh) {
            (0, _) => "No cell is empty. To predict whole columns, name them as the target.".into(),
            _ if settings.fills => format!("{cells} empty cells were predicted."),
            _ if found.is_empty() => format!("{cells} cells were predicted."),
            (_, 0) => {
                format!("{found}The model was trained on all of these rows, so its errors on others would be larger.")
            }
            _ if fresh < rows.len() => format!("{found}Only rows that the model was not trained on count."),
            _ => found.trim_end().into(),
        })
    }

    fn is_of_model(_: &View<Self>) -> bool {
        false
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self {
            filled: shards.iter().flat_map(|it| it.filled.clone()).collect(),
            ..Self::of(view.rows, view.settings)
        })
    }

    fn restore(&mut self, _: &[PredictedRow], folder: &Path) {
        self.filled = vec![folder.join(FILLED)];
    }

    fn write_files(&self, _: &View<Self>, folder: &Folder) -> Result<Vec<String>> {
        if self.filled.is_empty() || !self.filled.iter().all(|part| part.exists()) {
            return Ok(Vec::new());
        }
        folder.stream(FILLED, |file| {
            let mut table = csv::Writer::from_writer(file);
            for (at, part) in self.filled.iter().enumerate() {
                let mut part = csv::ReaderBuilder::new().has_headers(at > 0).from_path(part)?;
                part.byte_records().try_for_each(|row| table.write_byte_record(&row?))?;
            }
            table.flush()
        })?;
        Ok(vec![FILLED.into()])
    }
}
