//! What a model is asked: some rows, each with its point, its λ and its condition.

use std::sync::Arc;

use burn::tensor::{Int, Tensor, TensorData};
use serde::{Deserialize, Serialize};

/// What a row's density is conditional on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Condition {
    /// Nothing.
    #[default]
    None,
    /// A class, counted from 0.
    Class(u32),
    /// Some numbers.
    Vector(Arc<[f64]>),
    /// A place in something that only the model knows, such as a list of prompts.
    Index(u64),
    /// Some cells of a row of a table.
    Cells(Arc<Cells>),
}

/// What is known of a row of a table, and which of its numbers are asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cells {
    /// The modelled cells, and then the given ones or the class.
    pub row: Vec<Option<f64>>,
    /// How many are modelled.
    pub modelled: usize,
    /// Which values of x stand for numbers that are asked for. Each of the others is an independent N(0, 1).
    pub wanted: Vec<bool>,
    /// The log-probability of the categories, if they were drawn.
    pub log_probability: f64,
}

impl Cells {
    /// These cells.
    pub fn new(row: Vec<Option<f64>>, modelled: usize, wanted: Vec<bool>, log_probability: f64) -> Self {
        Self { row, modelled, wanted, log_probability }
    }
}

impl Condition {
    /// What is left of it in the density that guidance moves away from: only a row's modelled cells.
    pub fn dropped(&self) -> Self {
        let Self::Cells(cells) = self else { return Self::None };
        Self::Cells(Cells { row: cells.row[..cells.modelled].into(), ..(**cells).clone() }.into())
    }
}

/// The rows of one call of a [`Predictor`](crate::Predictor). Drop, repeat or reorder them with
/// [`Self::select`] and [`Self::tile`], which keep each λ and condition with its point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// `u = x/α`, as `[batch, D]`, with images flattened channels first.
    pub points: Tensor<2>,
    /// Each row's λ.
    pub log_snr: Vec<f64>,
    /// Each row's condition.
    pub conditions: Vec<Condition>,
}

impl Query {
    /// Rows without a condition.
    ///
    /// # Panics
    ///
    /// Unless there is one λ for each point.
    pub fn new(points: Tensor<2>, log_snr: Vec<f64>) -> Self {
        assert_eq!(points.dims()[0], log_snr.len(), "there is one λ for each point");
        Self { points, conditions: vec![Condition::None; log_snr.len()], log_snr }
    }

    /// The same rows under these conditions.
    ///
    /// # Panics
    ///
    /// Unless there is one for each point.
    pub fn given(self, conditions: Vec<Condition>) -> Self {
        assert_eq!(conditions.len(), self.log_snr.len(), "there is one condition for each point");
        Self { conditions, ..self }
    }

    /// The same λ and conditions at other points, which have the same shape.
    pub fn at(&self, points: Tensor<2>) -> Self {
        Self::new(points, self.log_snr.clone()).given(self.conditions.clone())
    }

    /// These rows, in this order. A row may be named more than once.
    pub fn select(&self, rows: &[usize]) -> Self {
        let indices = TensorData::new(rows.iter().map(|&row| row as i32).collect(), [rows.len()]);
        Self {
            log_snr: rows.iter().map(|&row| self.log_snr[row]).collect(),
            conditions: rows.iter().map(|&row| self.conditions[row].clone()).collect(),
            points: self.points.clone().select(0, Tensor::<1, Int>::from_data(indices, &self.points.device())),
        }
    }

    /// All rows, and then all again, `copies` times in all.
    pub fn tile(&self, copies: usize) -> Self {
        self.select(&Vec::from_iter(0..self.log_snr.len()).repeat(copies))
    }
}
