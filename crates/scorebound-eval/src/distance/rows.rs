//! Each sample's part of the distance. By Girsanov's theorem and then data processing,
//!
//! ```text
//! KL(A_SDE ‖ B_SDE) ≤ KL(priors) + ½ ∫ E‖ε̂_A − ε̂_B‖² dλ        along A's reverse SDE
//! KL(A_ODE ‖ B_ODE) = E[log p_A − log p_B]                      on A's ODE samples
//! ```

use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{PredictError, noise_variance, rows};
use serde::{Deserialize, Serialize};

use super::Bridge;
use crate::error::all_finite;
use crate::{EvalError, Evaluator, Solve, bounds, ode};

/// The bands of λ that the paths' distance is divided into, unless there are fewer steps.
const BANDS: usize = 16;
/// It is also divided among at most this many cells along each side of an image, or the square of it along a vector.
const MOST_CELLS: usize = 32;
/// The samples that B draws too, to be looked at.
const SHOWN: u64 = 8;

/// One of the two distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Samplers {
    /// The upper bound for the SDEs, from their paths.
    Paths,
    /// The KL between the ODEs.
    Ode,
}

/// One of A's samples. All values are in nats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DistanceRow {
    /// The sample's index, which addresses its noise.
    pub index: u64,
    /// Its class, or the place of its condition if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The integral along its path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_paths: Option<f64>,
    /// What extrapolation to infinitely many steps adds to that, for the first four samples and every fourth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_correction: Option<f64>,
    /// The integral's part in each band of λ, from the noisy end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_lambda: Vec<f64>,
    /// Its part in each of the [cells](ModelPair::cells).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_cell: Vec<f32>,
    /// `log p_A − log p_B` of its ODE sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl_ode: Option<f64>,
    /// The worse status of the two likelihoods, and the systematic error of their difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
    /// For the first few images, A's `x` and B's from the same noise. Result files leave them out.
    #[serde(skip)]
    pub pair: Option<[Vec<f64>; 2]>,
    /// In their place, a result has the two as PNG files in base 64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pictures: Option<[String; 2]>,
}

/// Two models of one shape, over the same range of noise, with the same seed and estimators.
pub struct ModelPair<'a> {
    pub(super) a: &'a Evaluator<'a>,
    pub(super) b: Evaluator<'a>,
    pub(super) bridge: &'a Bridge,
}

/// What one path shows of the two models.
struct Apart {
    /// The distance that arises in each step.
    by_step: Vec<f64>,
    by_value: Vec<f64>,
    /// Where A's path ends, in `x`.
    end: Vec<f64>,
}

impl<'a> ModelPair<'a> {
    /// B's calls count as A's.
    pub fn new(a: &'a Evaluator<'a>, b: &Evaluator<'a>, bridge: &'a Bridge) -> Self {
        let mut b = b.clone();
        b.model.count_with(&a.model);
        Self { a, b, bridge }
    }

    /// The rows and columns of cells among which the distance is divided: pixels with all their channels, or a vector's
    /// values in one row. Neighbours share a cell where there are many.
    pub fn cells(shape: &[usize]) -> [usize; 2] {
        match *shape {
            [_, height, width] => [height, width].map(|side| side.min(MOST_CELLS)),
            _ => [1, shape.iter().product::<usize>().min(MOST_CELLS.pow(2))],
        }
    }

    /// The steps at which the bands of λ begin and end.
    pub(super) fn band_edges(steps: usize) -> Vec<usize> {
        let bands = BANDS.min(steps);
        (0..=bands).map(|band| band * steps / bands).collect()
    }

    /// The rows of the samples with these indices: both distances, or `only` one.
    pub fn rows(&self, indices: &[u64], only: Option<Samplers>) -> Result<Vec<DistanceRow>, EvalError> {
        let rows = self.a.in_batches(indices, |indices| {
            let row =
                |&index: &u64| DistanceRow { index, condition: self.a.condition_name(index), ..DistanceRow::default() };
            let mut rows = Vec::from_iter(indices.iter().map(row));
            let (a, mut b) = (&self.a.for_samples(indices), self.b.clone());
            if self.bridge.is_curved {
                ModelPair { a, b, bridge: self.bridge }.add_odes_of_rows(indices, &mut rows)?;
                return Ok(rows);
            }
            b.cells = a.cells.clone();
            let pair = ModelPair { a, b, bridge: self.bridge };
            if only != Some(Samplers::Ode) {
                pair.add_paths(indices, &mut rows)?;
            }
            if only != Some(Samplers::Paths) {
                pair.add_odes(indices, &mut rows)?;
            }
            pair.add_categories(&mut rows);
            Ok(rows)
        })?;
        all_finite(rows, |row| {
            let sum: f64 = [row.kl_paths, row.step_correction, row.kl_ode].into_iter().flatten().sum();
            (!sum.is_finite()).then(|| format!("sample {}", row.index))
        })
    }

    /// A's samples, and B's with the same noise and conditions. A class that A has drawn is found in B by its name.
    fn solvers(&self, indices: &[u64]) -> [Solver<'_>; 2] {
        let of_class = |index: u64| self.b.signature.conditioning.classes()?.find(&self.a.class(index)?);
        let condition = |&index: &u64| match of_class(index).filter(|_| self.b.cells.is_empty()) {
            Some(class) => scorebound_diffusion::Condition::Class(class),
            None => self.b.condition(index).clone(),
        };
        [self.a.solver(indices), self.b.solver(indices).given(indices.iter().map(condition))]
    }

    fn add_paths(&self, indices: &[u64], rows: &mut [DistanceRow]) -> Result<(), EvalError> {
        let ([a, b], steps) = (self.solvers(indices), self.a.estimators.steps);
        let paths = self.along_paths(&a, &b, steps)?;
        for (row, path) in rows.iter_mut().zip(&paths) {
            let band = |edges: &[usize]| path.by_step[edges[0]..edges[1]].iter().sum();
            row.kl_paths = Some(path.by_step.iter().sum());
            row.by_lambda = Self::band_edges(steps).windows(2).map(band).collect();
            row.by_cell = in_cells(&path.by_value, &self.a.signature.shape);
        }
        let repeated = Vec::from_iter((0..rows.len()).filter(|&at| bounds::is_repeated(indices[at])));
        if !repeated.is_empty() {
            let coarse = self.along_paths(&a.select(&repeated).coarsened(), &b.select(&repeated), steps / 2)?;
            for (at, coarse) in repeated.into_iter().zip(coarse) {
                rows[at].step_correction =
                    rows[at].kl_paths.map(|fine| (fine - coarse.by_step.iter().sum::<f64>()) / 3.0);
            }
        }
        let draw = |b: &Solver| Ok(b.reverse_sde(self.a.estimators.scheme, steps)?.points());
        self.add_pairs(rows, &b, |at| paths[at].end.clone(), draw)
    }

    /// Follows A's reverse SDE, and asks B at each node. The integral takes the trapezoid rule.
    fn along_paths(&self, a: &Solver, b: &Solver, steps: usize) -> Result<Vec<Apart>, PredictError> {
        let (dim, source, grid_of_b) = (a.dim(), self.bridge.source(), b.process().grid(steps));
        let half_step = 0.5 * (a.process().lambda_max() - a.process().lambda_min()) / steps as f64;
        let mut paths = Vec::new();
        let samples = a.observed_reverse_sde(steps, |node, u, noise| {
            let of_b = b.predict_at(&b.upload(self.bridge.carry(&rows::read(u.clone()), [1.0; 2])), grid_of_b[node])?;
            let (of_a, of_b) = (rows::read(noise.clone()), rows::read(of_b));
            paths.resize_with(of_a.len() / dim, || self.at_priors(steps));
            let adjoining = node.saturating_sub(1)..steps.min(node + 1);
            for ((path, of_a), of_b) in paths.iter_mut().zip(of_a.chunks(dim)).zip(of_b.chunks(dim)) {
                let mut sum = 0.0;
                for (&place, of_b) in source.iter().zip(of_b) {
                    let term = 0.5 * half_step * (of_a[place] - of_b).powi(2);
                    path.by_value[place] += term * adjoining.len() as f64;
                    sum += term;
                }
                path.by_step[adjoining.clone()].iter_mut().for_each(|step| *step += sum);
            }
            Ok(())
        })?;
        Ok(paths.into_iter().zip(samples.points()).map(|(path, end)| Apart { end, ..path }).collect())
    }

    /// The start of a path, where only the priors differ.
    fn at_priors(&self, steps: usize) -> Apart {
        let mut path = Apart { by_step: vec![0.0; steps], by_value: vec![0.0; self.a.dim()], end: Vec::new() };
        let of_priors = self.bridge.prior_kl(noise_variance(self.b.process().lambda_min()));
        for (&place, kl) in self.bridge.source().iter().zip(of_priors) {
            path.by_value[place] += kl;
            path.by_step[0] += kl;
        }
        path
    }

    /// Both models score A's samples afresh, with the same probes.
    fn add_odes(&self, indices: &[u64], rows: &mut [DistanceRow]) -> Result<(), EvalError> {
        let ([a, b], steps) = (self.solvers(indices), self.a.estimators.steps);
        let alphas = [&a, &b].map(|solver| solver.process().alpha(solver.process().lambda_max()));
        let points = a.ode_points(steps)?;
        let carried = Vec::from_iter(points.iter().map(|x| self.bridge.carry(x, alphas)));
        let scores =
            ode::log_likelihood(self.a, &a, &points)?.into_iter().zip(ode::log_likelihood(&self.b, &b, &carried)?);
        let log_jacobian = self.bridge.log_jacobian(alphas[1] / alphas[0]);
        for (row, (of_a, of_b)) in rows.iter_mut().zip(scores) {
            let [one, other] = [of_a.density, of_b.density];
            // On a grid that both share, the steps' errors cancel as far as the models agree.
            let is_shared = self.a.estimators.probes.is_some() || of_a.status.is_none() || one.value == other.value;
            let status = of_a.status.max(of_b.status);
            let cancels = is_shared && status.is_none_or(|status| status == crate::Status::Ok);
            let systematic =
                if cancels { (one.systematic - other.systematic).abs() } else { one.systematic + other.systematic };
            row.kl_ode = Some(one.value - other.value - log_jacobian);
            row.solve = Some(Solve { systematic_error: systematic.min(f64::MAX), status });
        }
        self.add_pairs(rows, &b, |at| points[at].clone(), |b| b.ode_points(steps))
    }

    /// Gives the first few images B's sample beside A's, unless they have it.
    fn add_pairs(
        &self,
        rows: &mut [DistanceRow],
        b: &Solver,
        of_a: impl Fn(usize) -> Vec<f64>,
        draw: impl Fn(&Solver) -> Result<Vec<Vec<f64>>, PredictError>,
    ) -> Result<(), EvalError> {
        let shown = Vec::from_iter((0..rows.len()).filter(|&at| rows[at].index < SHOWN && rows[at].pair.is_none()));
        if self.a.signature.shape.len() == 3 && !shown.is_empty() {
            shown.iter().zip(draw(&b.select(&shown))?).for_each(|(&at, of_b)| rows[at].pair = Some([of_a(at), of_b]));
        }
        Ok(())
    }
}

fn in_cells(values: &[f64], shape: &[usize]) -> Vec<f32> {
    let [rows, columns] = ModelPair::cells(shape);
    let [height, width] = if let [_, height, width] = *shape { [height, width] } else { [1, values.len()] };
    let mut cells = vec![0.0; rows * columns];
    for (at, value) in values.iter().enumerate() {
        cells[at / width % height * rows / height * columns + at % width * columns / width] += value;
    }
    cells.into_iter().map(|nats| nats.min(f32::MAX.into()) as f32).collect()
}
