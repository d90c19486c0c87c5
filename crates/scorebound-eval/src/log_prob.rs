//! The ODE's log-density at given points, with its gradient.

use scorebound_data::{Item, Transform};

use crate::ode::{self, Solved};
use crate::scoring::{Indexed, Point, check_items, point};
use crate::{Dequantization, EvalError, Evaluator, Scoring, Status};

/// One point's log-density under the ODE.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PointDensity {
    /// In nats. It is −∞ outside the model's support, and NaN if the path left the range of a float.
    pub log_prob: f64,
    /// Half the width of a 95% interval for its numerical error, in nats.
    pub error: f64,
    /// Whether the solver met its accuracy.
    pub status: Option<Status>,
    /// The gradient in the point's values, if that was asked for. A table's cell that has a probability gets 0.
    pub gradient: Vec<f64>,
}

impl Evaluator<'_> {
    /// The log-density of these items, each given with the index of its condition. It is in the data's units, and for
    /// quantised data in x, at the middle of each level's bin.
    pub fn log_probs(
        &self,
        items: &[(u64, &Item)],
        transform: &Transform,
        has_gradient: bool,
    ) -> Result<Vec<PointDensity>, EvalError> {
        check_items(self, items.iter().map(|(_, item)| *item))?;
        self.check_gradient()?;
        let scoring = Scoring { dequantize: Dequantization::None, ..Scoring::new(transform) };
        let (indices, values): (Vec<_>, Vec<_>) = items.iter().map(|(index, it)| (*index, it.values.clone())).unzip();
        let cuts = self.cuts(&values, &indices)?;
        let inside = Vec::from_iter(items.iter().zip(&cuts).filter_map(|(item, cut)| Some((*item, (*cut)?))));
        let found = self.in_batches(&inside, |batch| {
            let of_item = |&((index, item), _): &_| point(self, Indexed { index, item }, 0, 0, transform, &scoring);
            let points: Vec<Point> = batch.iter().map(of_item).collect();
            let (keys, xs): (Vec<_>, Vec<_>) = points.iter().map(|point| (point.key, point.x.clone())).unzip();
            let solver = self.keyed_solver(&keys, batch.iter().map(|((index, _), _)| *index));
            let solver = solver.given(points.iter().map(|point| point.condition.clone()));
            let solve = if has_gradient { ode::with_gradients } else { ode::densities };
            let densities = solve(self, &solver, &xs)?;
            let of_point = |at: usize| {
                let (((_, item), cut), solved) = (batch[at], Solved::of(self, &densities[at]));
                let of_draws = points[at].of_table.map_or(0.0, |[_, stderr]| stderr);
                PointDensity {
                    log_prob: solved.density.value + points[at].correction + cut.gain,
                    error: solved.density.error().unwrap_or(f64::NAN) + of_draws + cut.error,
                    status: solved.status,
                    gradient: (densities[at].gradient.iter())
                        .flat_map(|in_x| transform.gradient(&item.values, in_x))
                        .collect(),
                }
            };
            Ok((0..batch.len()).map(of_point).collect())
        })?;
        let outside = |values: &Vec<f64>| PointDensity {
            log_prob: f64::NEG_INFINITY,
            error: 0.0,
            status: Some(Status::OutsideSupport),
            gradient: vec![0.0; if has_gradient { values.len() } else { 0 }],
        };
        let mut found = found.into_iter();
        Ok(cuts
            .iter()
            .zip(&values)
            .map(|(cut, it)| cut.and_then(|_| found.next()).unwrap_or_else(|| outside(it)))
            .collect())
    }
}
