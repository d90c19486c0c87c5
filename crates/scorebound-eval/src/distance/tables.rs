//! What a table adds to the distance between two models.

use scorebound_data::Item;

use super::rows::{DistanceRow, ModelPair};
use crate::scoring::{Indexed, Scoring, ode_scores};
use crate::{EvalError, Solve};

impl ModelPair<'_> {
    /// Adds the log-ratio of the two models' probabilities of the categories that A drew. It counts to the noisiest band.
    pub(super) fn add_categories(&self, rows: &mut [DistanceRow]) {
        let (Some(a), Some(b)) = (&self.a.table, &self.b.table) else { return };
        for row in rows {
            let cells = a.row(&[], self.a.condition(row.index));
            let ratio = a.log_categories(&cells) - b.log_categories(&cells);
            row.kl_paths
                .iter_mut()
                .chain(&mut row.kl_ode)
                .chain(row.by_lambda.first_mut())
                .for_each(|sum| *sum += ratio);
        }
    }

    /// For models that code their columns differently: both score A's samples as rows, in the data's own units.
    pub(super) fn add_odes_of_rows(&self, indices: &[u64], rows: &mut [DistanceRow]) -> Result<(), EvalError> {
        let transforms = [&self.a.transform, &self.b.transform];
        let points = self.a.solver(indices).ode_points(self.a.estimators.steps)?;
        let values = |(&index, x): (&u64, &Vec<f64>)| match transforms[0].schema() {
            Some(schema) => self.a.row_of(index, x)[..schema.modelled()].to_vec(),
            None => transforms[0].invert(x),
        };
        let own = Vec::from_iter(indices.iter().zip(&points).map(values));
        let translated = own.iter().map(|values| self.bridge.translate(transforms, values)).collect();
        let [of_a, of_b] = [(self.a, own), (&self.b, translated)].map(|(evaluator, all): (_, Vec<_>)| {
            let items = Vec::from_iter(all.into_iter().map(|values| Item::new(String::new(), values)));
            let items = Vec::from_iter(indices.iter().zip(&items).map(|(&index, item)| Indexed { index, item }));
            ode_scores(evaluator, &items, &evaluator.transform, &Scoring::new(&evaluator.transform))
        });
        for (row, (a, b)) in rows.iter_mut().zip(of_a?.into_iter().zip(of_b?)) {
            row.kl_ode = Some(a.uncertain.value - b.uncertain.value);
            row.solve = Some(Solve {
                systematic_error: a.uncertain.systematic + b.uncertain.systematic,
                status: a.status.max(b.status),
            });
        }
        Ok(())
    }
}
