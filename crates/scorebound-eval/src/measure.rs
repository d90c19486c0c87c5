//! Any estimator that gives some values for each point. It gets batches, conditions, cancelling and
//! standard errors from here, and journals, shards and result files from the job that runs it.

use std::borrow::Cow;

use scorebound_data::{Item, Transform};
use scorebound_diffusion::solver::Solver;
use serde::{Deserialize, Serialize};

use crate::error::all_finite;
use crate::scoring::{Indexed, check_items, point};
use crate::{EvalError, Evaluator, Scoring};

/// One of the values that an [`Estimator`] gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: Cow<'static, str>,
    /// Its unit.
    pub unit: Cow<'static, str>,
    /// Whether it is a log-density of `x`, which is then converted to the data's own units.
    pub is_log_density: bool,
}

impl Column {
    /// A value that is reported as it is.
    pub const fn new(name: &'static str, unit: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), unit: Cow::Borrowed(unit), is_log_density: false }
    }

    /// A log-density of `x`, in nats.
    pub const fn log_density(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), unit: Cow::Borrowed("nats"), is_log_density: true }
    }
}

/// An estimator. Its fields are its settings, which results record and a resumed run compares.
pub trait Estimator: Serialize + Sync {
    /// Its name in results.
    const NAME: &'static str;
    /// What it gives for each point.
    const COLUMNS: &'static [Column];

    /// For each point `x` at `λ_max`, a value for each column. `solver` has a row for each point.
    /// With all random numbers taken from it, no value depends on the batch.
    fn estimate(&self, solver: &Solver, points: &[Vec<f64>]) -> Result<Vec<Vec<f64>>, EvalError>;
}

/// What an [`Estimator`] gave for one sample or item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MeasuredRow {
    /// The sample's index, or the item's place in its split.
    pub index: u64,
    /// An item's file or row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A hash of an item's values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<u64>,
    /// One for each column.
    pub values: Vec<f64>,
}

impl Evaluator<'_> {
    /// The rows of the reverse SDE's samples with these indices.
    pub fn measure_samples<E: Estimator>(&self, estimator: &E, indices: &[u64]) -> Result<Vec<MeasuredRow>, EvalError> {
        finite(self.in_batches(indices, |indices| {
            let drawing = self.for_samples(indices);
            let solver = drawing.solver(indices);
            let points = solver.reverse_sde(self.estimators.scheme, self.estimators.steps)?.points();
            let values =
                in_units(estimator, &solver.forked(0), &points, |row| drawing.log_units(indices[row], &points[row]))?;
            Ok(indices
                .iter()
                .zip(values)
                .map(|(&index, values)| MeasuredRow { index, name: None, key: None, values })
                .collect())
        })?)
    }

    /// The rows of these items, each given with its index. Levels are spread evenly over their bins.
    pub fn measure_items<E: Estimator>(
        &self,
        estimator: &E,
        items: &[(u64, Item)],
        transform: &Transform,
    ) -> Result<Vec<MeasuredRow>, EvalError> {
        check_items(self, items.iter().map(|(_, item)| item))?;
        let scoring = Scoring::new(transform);
        finite(self.in_batches(items, |items| {
            let points: Vec<_> = items
                .iter()
                .map(|(index, item)| point(self, Indexed { index: *index, item }, 0, 0, transform, &scoring))
                .collect();
            let (keys, xs): (Vec<u64>, Vec<_>) = points.iter().map(|point| (point.key, point.x.clone())).unzip();
            let solver = self.keyed_solver(&keys, items.iter().map(|(index, _)| *index));
            let solver = solver.given(points.iter().map(|point| point.condition.clone()));
            let values = in_units(estimator, &solver, &xs, |row| points[row].correction)?;
            let row = |((index, item), values): (&(u64, Item), _)| MeasuredRow {
                index: *index,
                name: Some(item.name.clone()),
                key: Some(item.key()),
                values,
            };
            Ok(items.iter().zip(values).map(row).collect())
        })?)
    }
}

fn in_units<E: Estimator>(
    estimator: &E,
    solver: &Solver,
    points: &[Vec<f64>],
    correction: impl Fn(usize) -> f64,
) -> Result<Vec<Vec<f64>>, EvalError> {
    let mut rows = estimator.estimate(solver, points)?;
    if rows.len() != points.len() || rows.iter().any(|values| values.len() != E::COLUMNS.len()) {
        return Err(EvalError::Settings(format!("{} must give {} values for each point", E::NAME, E::COLUMNS.len())));
    }
    for (row, values) in rows.iter_mut().enumerate() {
        let densities = values.iter_mut().zip(E::COLUMNS).filter(|(_, column)| column.is_log_density);
        densities.for_each(|(value, _)| *value += correction(row));
    }
    Ok(rows)
}

fn finite(rows: Vec<MeasuredRow>) -> Result<Vec<MeasuredRow>, EvalError> {
    all_finite(rows, |row| (!row.values.iter().all(|value| value.is_finite())).then(|| format!("sample {}", row.index)))
}
