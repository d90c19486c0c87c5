//! Fits one mixture by expectation and maximisation. Each step draws the gaps afresh under each component.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::coded::{Coded, Known, Variables};
use crate::mixture::Component;
use crate::sums::{draw, normalise};

const MOST_STEPS: usize = 40;
/// The steps end once one gains less than this for each row, in nats.
const SETTLED: f64 = 1e-3;
/// A row that has a smaller share in a component is left out of its sums.
const NEGLIGIBLE: f64 = 1e-3;

/// The size of a mixture, and how far it is held back from its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub components: usize,
    /// Each covariance is drawn toward the pooled one as if by this many rows.
    pub tying: f64,
    /// The pooled covariance is drawn toward its diagonal as if by this many rows.
    pub shrinking: f64,
}

struct Fit<'a> {
    /// One row in each column, with zeros in its gaps.
    x: DMatrix<f64>,
    rows: Vec<Known>,
    /// The rows that have each set of gaps among their numbers.
    gaps: BTreeMap<Vec<usize>, Vec<usize>>,
    shares: &'a [Vec<f64>],
    shape: Shape,
}

/// The components for the first `dim` numbers and all categories of these rows.
pub fn fit(rows: &[&Coded], variables: &Variables, dim: usize, shape: Shape, random: &mut impl Rng) -> Vec<Component> {
    let rows = Vec::from_iter(rows.iter().map(|row| row.jittered(random)));
    let mut gaps = BTreeMap::<_, Vec<_>>::new();
    for (at, row) in rows.iter().enumerate().filter(|(_, row)| row.x[..dim].iter().any(|x| x.is_nan())) {
        gaps.entry(Vec::from_iter((0..dim).filter(|&at| row.x[at].is_nan()))).or_default().push(at);
    }
    let x = DMatrix::from_fn(dim, rows.len(), |at, row| Some(rows[row].x[at]).filter(|x| !x.is_nan()).unwrap_or(0.0));
    let fit = Fit { x, rows, gaps, shares: &variables.shares, shape };
    let (mut shares, mut components, mut score) = (fit.seeds(random), Vec::new(), f64::MIN);
    for step in 0..MOST_STEPS {
        components = fit.maximise(&shares, &components, random);
        if shape.components == 1 && fit.gaps.is_empty() {
            break;
        }
        let before = score;
        (shares, score) = fit.expect(&components);
        if score - before < SETTLED && (step >= 15 || fit.gaps.is_empty()) {
            break;
        }
    }
    components
}

impl Fit<'_> {
    /// Each row's share in each component, as a column: all of it in that of the nearest of some rows that are far apart
    /// (Arthur and Vassilvitskii, 2007).
    fn seeds(&self, random: &mut impl Rng) -> DMatrix<f64> {
        let count = self.rows.len();
        let distance = |a: usize, b: usize| {
            let levels = self.rows[a]
                .levels
                .iter()
                .zip(&self.rows[b].levels)
                .filter(|(a, b)| a.zip(**b).is_some_and(|(a, b)| a != b));
            self.x.column(a).metric_distance(&self.x.column(b)).powi(2) + 3.0 * levels.count() as f64 + 1e-9
        };
        let (mut nearest, mut distances) = (vec![0; count], vec![1e12_f64; count]);
        for component in 0..self.shape.components {
            let tried = [0; 3]
                .map(|_| draw(&distances, random))
                .map(|seed| Vec::from_iter((0..count).map(|row| distance(row, seed))));
            let left = |to_seed: &Vec<f64>| to_seed.iter().zip(&distances).map(|(a, b)| a.min(*b)).sum::<f64>();
            let best = if component == 0 {
                &tried[0]
            } else {
                tried.iter().min_by(|a, b| left(a).total_cmp(&left(b))).expect("three were tried")
            };
            for row in 0..count {
                if best[row] < distances[row] {
                    (nearest[row], distances[row]) = (component, best[row]);
                }
            }
        }
        DMatrix::from_fn(self.shape.components, count, |component, row| f64::from(nearest[row] == component))
    }

    /// The rows' offsets from a component's mean, with those of their gaps set to their expectation. `visit` is given each
    /// set of gaps, its rows, its covariance, and the log-determinant of that of the other numbers.
    fn offsets(
        &self,
        component: &Component,
        mut visit: impl FnMut(&mut DMatrix<f64>, &[usize], &[usize], DMatrix<f64>, f64),
    ) -> DMatrix<f64> {
        let mut offsets = self.x.clone();
        offsets.column_iter_mut().for_each(|mut row| row -= &component.mean);
        for (hidden, rows) in &self.gaps {
            let (covariance, log_volume) = component.hiding(hidden);
            let gain = &covariance * component.precision.select_rows(hidden);
            for &row in rows {
                hidden.iter().for_each(|&at| offsets[(at, row)] = 0.0);
                let shift = &gain * offsets.column(row);
                hidden.iter().zip(&shift).for_each(|(&at, shift)| offsets[(at, row)] = -shift);
            }
            visit(&mut offsets, hidden, rows, covariance, log_volume);
        }
        offsets
    }

    /// The rows' shares, and their mean log-likelihood up to a constant.
    fn expect(&self, components: &[Component]) -> (DMatrix<f64>, f64) {
        let mut shares = DMatrix::zeros(components.len(), self.rows.len());
        for (at, component) in components.iter().enumerate() {
            let mut volumes = vec![component.log_volume; self.rows.len()];
            let offsets = self
                .offsets(component, |_, _, rows, _, log_volume| rows.iter().for_each(|&row| volumes[row] = log_volume));
            let pulls = &component.precision * &offsets;
            for (row, known) in self.rows.iter().enumerate() {
                let squared = offsets.column(row).dot(&pulls.column(row));
                shares[(at, row)] = component.log_of_levels(&known.levels) - 0.5 * (squared + volumes[row]);
            }
        }
        let score: f64 = shares.as_mut_slice().chunks_mut(components.len()).map(normalise).sum();
        (shares, score / self.rows.len() as f64)
    }

    /// The components for these shares. The `earlier` ones, if there are any, fill the gaps.
    fn maximise(&self, shares: &DMatrix<f64>, earlier: &[Component], random: &mut impl Rng) -> Vec<Component> {
        let (dim, count, Shape { tying, shrinking, .. }) = (self.x.nrows(), self.rows.len() as f64, self.shape);
        let mut sums = Vec::new();
        for (at, shares) in shares.row_iter().enumerate().filter(|(_, shares)| shares.sum() >= 0.99) {
            let members = Vec::from_iter((0..self.rows.len()).filter(|&row| shares[row] > NEGLIGIBLE));
            let weights = DVector::from_iterator(members.len(), members.iter().map(|&row| shares[row]));
            let mut points = self.filled(earlier.get(at), &members, random);
            let mean = &points * &weights / weights.sum();
            for (mut point, weight) in points.column_iter_mut().zip(&weights) {
                point -= &mean;
                point *= weight.sqrt();
            }
            sums.push((weights.sum(), mean, &points * points.transpose(), self.log_shares(&members, &weights)));
        }
        let pooled = sums.iter().fold(DMatrix::zeros(dim, dim), |pooled, sum| pooled + &sum.2) / count;
        // A column whose values are all alike within each component gets the width of one row among all.
        let diagonal = DMatrix::from_diagonal(&pooled.diagonal().add_scalar(count.powi(-2)));
        let shrunk =
            |covariance: DMatrix<f64>, own: &DMatrix<f64>| (covariance * count + own * shrinking) / (count + shrinking);
        let component = |(rows, mean, scatter, log_shares): (f64, _, DMatrix<f64>, _)| {
            let covariance = (scatter + &pooled * tying) / (rows + tying);
            let own = (DMatrix::from_diagonal(&covariance.diagonal()) + &diagonal) / 2.0;
            let root =
                (shrunk(covariance, &own) + &diagonal * 1e-11).cholesky().or_else(|| diagonal.clone().cholesky());
            let root = root.expect("a positive diagonal has a root");
            Component {
                log_weight: (rows / count).ln(),
                mean,
                precision: root.inverse(),
                log_volume: root.ln_determinant(),
                log_shares,
            }
        };
        sums.into_iter().map(component).collect()
    }

    /// These rows, with their gaps drawn under a component.
    fn filled(&self, component: Option<&Component>, members: &[usize], random: &mut impl Rng) -> DMatrix<f64> {
        let Some(component) = component.filter(|_| !self.gaps.is_empty()) else {
            let mut points = self.x.select_columns(members);
            for (mut point, &row) in points.column_iter_mut().zip(members).filter(|_| !self.gaps.is_empty()) {
                point
                    .iter_mut()
                    .zip(&self.rows[row].x)
                    .filter(|(_, x)| x.is_nan())
                    .for_each(|(x, _)| *x = random.sample(StandardNormal));
            }
            return points;
        };
        let offsets = self.offsets(component, |offsets, hidden, rows, covariance, _| {
            let Some(root) = covariance.cholesky().map(|root| root.unpack()) else { return };
            for &row in rows.iter().filter(|row| members.binary_search(row).is_ok()) {
                let noise = &root * DVector::from_fn(hidden.len(), |_, _| random.sample::<f64, _>(StandardNormal));
                hidden.iter().zip(&noise).for_each(|(&at, noise)| offsets[(at, row)] += noise);
            }
        });
        let mut points = offsets.select_columns(members);
        points.column_iter_mut().for_each(|mut point| point += &component.mean);
        points
    }

    /// The log-probabilities of the levels among these rows, drawn toward their shares in all rows.
    fn log_shares(&self, members: &[usize], weights: &DVector<f64>) -> Vec<Vec<f64>> {
        let of_category = |(at, overall): (usize, &Vec<f64>)| {
            let prior = (0.25 * overall.len() as f64).max(0.7);
            let mut counts = Vec::from_iter(overall.iter().map(|share| prior * share));
            for (&row, weight) in members.iter().zip(weights) {
                self.rows[row].levels[at].iter().for_each(|&level| counts[level as usize] += weight);
            }
            let total: f64 = counts.iter().sum();
            counts.iter().map(|count| (count / total).ln()).collect()
        };
        self.shares.iter().enumerate().map(of_category).collect()
    }
}
