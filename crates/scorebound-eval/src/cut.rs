//! A model that is cut to a region, as a posterior is to its prior's support. Samples outside are drawn again, and a
//! density inside is divided by the share of the ODE's samples that lie there.

use std::sync::PoisonError;

use scorebound_diffusion::Noise;
use scorebound_diffusion::solver::Solver;

use crate::support::{Cut, Shares};
use crate::uncertainty::HALF_WIDTH;
use crate::{Estimate, EvalError, Evaluator, SampleRow};

/// The share is estimated to this standard error in nats, from at least and at most this many samples.
const STDERR: f64 = 0.01;
const FEWEST_DRAWS: usize = 256;
const MOST_DRAWS: usize = 10_000;
/// The even steps of those samples.
const STEPS: usize = 48;
/// A model with less than this share inside is refused.
const LEAST_SHARE: f64 = 0.005;
/// A sample's further tries have indices that are about this far apart.
const TRIES_APART: u64 = 1 << 42;
const MOST_TRIES: u64 = 1 << 16;

impl Evaluator<'_> {
    /// The cut at each of these points in the data's units, which has the condition of its index. One outside has none.
    pub(crate) fn cuts(&self, points: &[Vec<f64>], indices: &[u64]) -> Result<Vec<Option<Cut>>, EvalError> {
        let Some((support, _)) = &self.support else { return Ok(vec![Some(Cut::default()); points.len()]) };
        let cut = |(is_inside, &index): (bool, &u64)| {
            let share = is_inside.then(|| self.log_share(index)).transpose()?;
            Ok(share.map(|share| Cut { gain: -share.mean, error: HALF_WIDTH * share.stderr }))
        };
        support.0(points)?.into_iter().zip(indices).map(cut).collect()
    }

    /// The log of the share inside, under the condition of this index. It is the same under every seed.
    fn log_share(&self, index: u64) -> Result<Estimate, EvalError> {
        let Some((support, Shares(known))) = &self.support else { return Ok(Estimate { mean: 0.0, stderr: 0.0 }) };
        let (condition, known) = (self.asked(index), || known.lock().unwrap_or_else(PoisonError::into_inner));
        let name = format!("{condition:?}");
        if let Some(share) = known().get(&name) {
            return Ok(*share);
        }
        let (mut inside, mut drawn, mut wanted) = (0.0, 0, FEWEST_DRAWS);
        // The variance of the log of the share, times the number of draws. Half a sample outside keeps it above 0.
        let mut variance = 0.0;
        while drawn < wanted {
            let keys = Vec::from_iter(drawn as u64..wanted as u64);
            let points = self.in_batches(&keys, |keys| {
                let solver = Solver::new(&self.model, Noise::new(0).fork(1), keys);
                let points = solver.given(keys.iter().map(|_| condition.clone())).ode_points(STEPS)?;
                Ok(points.iter().map(|x| self.transform.invert(x)).collect())
            })?;
            inside += support.0(&points)?.iter().filter(|is_inside| **is_inside).count() as f64;
            (drawn, variance) = (wanted, (wanted as f64 - inside + 0.5) / (inside + 0.5));
            wanted = ((variance / STDERR.powi(2)) as usize).min(MOST_DRAWS).next_multiple_of(FEWEST_DRAWS);
        }
        if inside < LEAST_SHARE * drawn as f64 {
            return Err(EvalError::Settings(format!(
                "only {inside} of {drawn} samples lie within the prior's support, so the model is poor under this condition; check that the observation is like the simulations"
            )));
        }
        let share = Estimate { mean: (inside / drawn as f64).ln(), stderr: (variance / drawn as f64).sqrt() };
        known().insert(name, share);
        Ok(share)
    }

    /// The first try of each sample that lies inside. `draw` gives one row for each index.
    pub(crate) fn inside_support(
        &self,
        indices: &[u64],
        draw: impl Fn(&[u64]) -> Result<Vec<SampleRow>, EvalError>,
    ) -> Result<Vec<SampleRow>, EvalError> {
        let mut found: Vec<Option<SampleRow>> = vec![None; indices.len()];
        let mut tries = 0..1;
        while found.iter().any(Option::is_none) {
            if tries.end > MOST_TRIES {
                return Err(EvalError::Settings("this sampler draws nothing within the prior's support".into()));
            }
            let places = (0..indices.len()).filter(|&at| found[at].is_none());
            let asked = places.flat_map(|at| tries.clone().map(move |number| (at, number)));
            let (places, aliases): (Vec<_>, Vec<_>) =
                asked.map(|(at, number)| (at, self.alias(indices[at], number, TRIES_APART))).unzip();
            let rows = draw(&aliases)?;
            let cuts = self.cuts(&Vec::from_iter(rows.iter().map(|row| self.transform.invert(&row.x))), &aliases)?;
            for ((at, row), cut) in places.into_iter().zip(rows).zip(cuts) {
                if let (None, Some(cut)) = (&found[at], cut) {
                    found[at] = Some(SampleRow { index: indices[at], ..row }.within(cut));
                } else if tries.start == 0 {
                    // This refuses a model that has next to nothing inside.
                    self.log_share(indices[at])?;
                }
            }
            tries = tries.end..2 * tries.end + 2;
        }
        Ok(found.into_iter().flatten().collect())
    }
}

impl SampleRow {
    fn within(mut self, cut: Cut) -> Self {
        self.log_density += cut.gain;
        self.log_density_error.iter_mut().for_each(|error| *error += cut.error);
        self.solve.iter_mut().for_each(|solve| solve.systematic_error += cut.error);
        self
    }
}
