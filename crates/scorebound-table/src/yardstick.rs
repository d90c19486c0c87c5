//! What is ordinary in a table.
//!
//! A row is looked at in two views. In x, where each column is normal, it is odd if the mixtures find it unlikely. In
//! the data's own units it is odd if it lies far from the rest, which x hides where it squeezes a long tail. Its score
//! is the larger of the two surprises, each measured among rows that the mixtures have not seen. A cell
//! that breaks a rule or has a new category needs no such measure: its chance is known.

use nalgebra::{DMatrix, DVector};
use scorebound_data::Schema;
use scorebound_data::schema::normal;
use serde::{Deserialize, Serialize};

use crate::coded::{Known, Rows, Variable, Variables};
use crate::mixture::Mixture;

/// The most rows that a yardstick or a spread is taken from.
pub const MEASURED: usize = 4000;
/// What is added to each standardised variance, so that only a long way counts as far.
const BLUR: f64 = 1.0;

/// How odd a row is in x and in the data's units, and the surprise of its worst broken rule or new category.
pub type Views = [f64; 3];

/// The mean of the modelled numbers, and the map from an offset to coordinates in which distance is measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spread {
    mean: DVector<f64>,
    whitening: DMatrix<f64>,
}

impl Spread {
    /// That of these rows. It is of no numbers where some are given, since a far row may then be just what is expected.
    pub fn of(schema: &Schema, variables: &Variables, mixture: &Mixture, rows: Rows) -> Self {
        let numbers = Vec::from_iter(schema.numbers().filter(|_| mixture.dim() == variables.modelled[0]));
        let rows = Vec::from_iter((0..rows.0).step_by(rows.0.div_ceil(MEASURED)).map(rows.1));
        let usual = |at: usize, row: usize| {
            Some(rows[row][numbers[at].0]).filter(|it| !it.is_nan() && !numbers[at].1.is_extreme(*it))
        };
        let mean = DVector::from_fn(numbers.len(), |at, _| {
            let values = (0..rows.len()).filter_map(|row| usual(at, row));
            values.clone().sum::<f64>() / values.count().max(1) as f64
        });
        let offsets =
            DMatrix::from_fn(numbers.len(), rows.len(), |at, row| usual(at, row).map_or(0.0, |value| value - mean[at]));
        let covariance = &offsets * offsets.transpose() / rows.len() as f64;
        let blur = DMatrix::from_diagonal(&covariance.diagonal().map(|variance| (BLUR * variance).max(1e-200)));
        let identity = DMatrix::identity(numbers.len(), numbers.len());
        let whitening = (covariance + blur).cholesky().and_then(|root| root.l().solve_lower_triangular(&identity));
        Self { mean, whitening: whitening.filter(|it| it.sum().is_finite()).unwrap_or(0.0 * identity) }
    }

    pub fn fits(&self, variables: &Variables) -> bool {
        self.mean.len() <= variables.numbers.len() && self.whitening.ncols() == self.mean.len()
    }

    /// A row's views. Each cell counts from what it gives on average, so that rows with other gaps can be compared.
    pub fn views(&self, schema: &Schema, variables: &Variables, mixture: &Mixture, row: &[f64]) -> Views {
        let (coded, [numbers, categories]) = (variables.code(schema, row), variables.modelled);
        let (mut whole, mut given) = (coded.middle(), coded.middle());
        whole.x.iter_mut().zip(&coded.spans).take(numbers).for_each(|(x, span)| *x = span.at(0.5));
        given.x[..numbers].fill(f64::NAN);
        given.levels[..categories].fill(None);
        let evidence = |known: &Known| mixture.given(known, &[]).log_evidence;
        let mut unlikely =
            if variables.count() > numbers + categories { evidence(&given) } else { 0.0 } - evidence(&whole);
        let mut broken = 0.0_f64;
        for at in (0..schema.modelled()).filter(|&at| !row[at].is_nan()) {
            unlikely += match variables.at_column(at) {
                // A number that is rare by itself counts half as much again.
                Some(Variable::Number(it)) => 0.25 * (whole.x[it].powi(2) - 1.0) + normal::log_density(1.0),
                Some(Variable::Category(it)) if whole.levels[it].is_some() => {
                    variables.shares[it].iter().map(|share| share * share.ln()).sum()
                }
                _ => {
                    broken = broken.max(-schema.log_share(row, at));
                    -schema.log_share(row, at)
                }
            };
        }
        let offset =
            |at: usize, _| Some(row[variables.numbers[at]] - self.mean[at]).filter(|it| !it.is_nan()).unwrap_or(0.0);
        [unlikely, 0.5 * (&self.whitening * DVector::from_fn(self.mean.len(), offset)).norm_squared(), broken]
            .map(|view| view.min(f64::MAX))
    }
}

/// The views of rows that the mixtures had not seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Yardstick {
    /// Each view's values, in rising order.
    views: [Vec<f64>; 2],
    /// The rows' scores, in rising order.
    scores: Vec<f64>,
}

impl Yardstick {
    /// That of rows with these views.
    pub fn new(rows: &[Views]) -> Self {
        let sorted = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values
        };
        let yardstick = Self {
            views: [0, 1].map(|view| sorted(rows.iter().map(|views| views[view]).collect())),
            scores: Vec::new(),
        };
        Self { scores: sorted(rows.iter().map(|views| yardstick.score(*views)).collect()), ..yardstick }
    }

    /// The score of a row with these views: about the negative log of the chance of one as odd, in nats.
    pub fn score(&self, views: Views) -> f64 {
        surprise(&self.views[0], views[0]).max(surprise(&self.views[1], views[1])).max(views[2])
    }

    /// The scores of its own rows, in rising order.
    pub fn scores(&self) -> &[f64] {
        &self.scores
    }
}

/// The negative log of the share of the `ordinary` values that are above one. Past 95% of them it follows a long tail.
fn surprise(ordinary: &[f64], value: f64) -> f64 {
    let tail @ [start, ..] = &ordinary[ordinary.len() * 19 / 20..] else { return value.max(0.0).ln_1p() };
    if value <= *start {
        return 0.0 - (1.0 - ordinary.partition_point(|it| *it < value) as f64 / ordinary.len() as f64).ln();
    }
    // A table's own outliers may fill the tail, so its scale is at most what the rows below it suggest.
    let below = start - ordinary[ordinary.len() / 2];
    let excess = ((tail[tail.len() / 2] - start) / 2f64.ln()).clamp(0.2 * below, 2.0 * below).max(0.1);
    20f64.ln() + 3.0 * ((value - start) / (3.0 * excess)).min(f64::MAX).ln_1p()
}
