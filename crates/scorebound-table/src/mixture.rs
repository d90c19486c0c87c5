//! A mixture over whole rows, and its conditionals. In each component the numbers are Gaussian, and the categories are
//! independent of them and of each other.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use nalgebra::{DMatrix, DVector};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::answer::Answer;
use crate::coded::{Known, Variable};
use crate::denoiser::{Denoiser, Shapes};
use crate::sums::{draw, log_sum_exp, normalise};

/// The most values that the cached [`Pattern`]s hold.
const CACHED: usize = 1 << 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    pub log_weight: f64,
    pub mean: DVector<f64>,
    pub precision: DMatrix<f64>,
    /// The log-determinant of the covariance.
    pub log_volume: f64,
    /// The log-probability of each level of each category.
    pub log_shares: Vec<Vec<f64>>,
}

impl Component {
    /// Its log-weight, and its log-probability of these categories.
    pub fn log_of_levels(&self, levels: &[Option<u32>]) -> f64 {
        let known = levels.iter().zip(&self.log_shares).filter_map(|(level, logs)| Some(logs[(*level)? as usize]));
        self.log_weight + known.sum::<f64>()
    }

    /// The covariance of the `hidden` numbers given the others, and the log-determinant of the others' covariance.
    pub fn hiding(&self, hidden: &[usize]) -> (DMatrix<f64>, f64) {
        let block = self.precision.select_rows(hidden).select_columns(hidden);
        match block.cholesky() {
            Some(root) => (root.inverse(), self.log_volume + root.ln_determinant()),
            None => (DMatrix::identity(hidden.len(), hidden.len()), f64::MAX),
        }
    }
}

/// Each component's covariance is multiplied by each of a few scales, which gives it heavier tails than a Gaussian's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mixture {
    pub components: Vec<Component>,
    /// Each scale's weight, and the scale.
    pub scales: Vec<[f64; 2]>,
    #[serde(skip)]
    patterns: Arc<Mutex<Cache>>,
}

#[derive(Debug, Default)]
struct Cache {
    /// By the hidden numbers and the wanted ones.
    known: HashMap<[Vec<usize>; 2], Arc<Patterns>>,
    values: usize,
}

/// Those of all components.
#[derive(Debug)]
struct Patterns {
    all: Vec<Pattern>,
    shapes: OnceLock<Arc<Shapes>>,
}

/// What a component has for one choice of hidden numbers, and of wanted ones among those.
#[derive(Debug)]
struct Pattern {
    covariance: DMatrix<f64>,
    log_given_volume: f64,
    /// The principal axes of the wanted numbers, one in each column.
    axes: DMatrix<f64>,
    variances: DVector<f64>,
}

/// The wanted numbers, given what is known of a row.
pub struct Conditional<'a> {
    mixture: &'a Mixture,
    patterns: Arc<Patterns>,
    dim: usize,
    /// The components that have any weight.
    active: Vec<usize>,
    /// For each of those, its weight at each scale.
    weights: Vec<f64>,
    /// For each of those, its mean.
    means: Vec<f64>,
    /// The log-likelihood of what is known.
    pub log_evidence: f64,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

fn columns(matrix: &DMatrix<f64>) -> impl Iterator<Item = &[f64]> {
    matrix.as_slice().chunks(matrix.nrows().max(1))
}

impl Mixture {
    pub fn new(components: Vec<Component>, scales: Vec<[f64; 2]>) -> Self {
        Self { components, scales, patterns: Arc::default() }
    }

    /// How many numbers it covers: all, or none of a very wide table.
    pub fn dim(&self) -> usize {
        self.components[0].mean.len()
    }

    fn patterns(&self, key: [Vec<usize>; 2]) -> Arc<Patterns> {
        let lock = || self.patterns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = lock().known.get(&key) {
            return found.clone();
        }
        let places = Vec::from_iter(key[1].iter().filter_map(|wanted| key[0].binary_search(wanted).ok()));
        let pattern = |component: &Component| {
            let (covariance, log_given_volume) = component.hiding(&key[0]);
            let wanted = covariance.select_rows(&places).select_columns(&places);
            let (axes, variances) = match places.len() {
                0 => (wanted, DVector::zeros(0)),
                _ => Some(wanted.symmetric_eigen())
                    .map(|it| (it.eigenvectors, it.eigenvalues.map(|it| it.max(1e-14))))
                    .unwrap_or_default(),
            };
            Pattern { covariance, log_given_volume, axes, variances }
        };
        let patterns =
            Arc::new(Patterns { all: self.components.iter().map(pattern).collect(), shapes: OnceLock::new() });
        let mut cache = lock();
        cache.values += patterns.all.len() * (3 * key[0].len().pow(2) + 24);
        if cache.values > CACHED {
            *cache = Cache::default();
        }
        cache.known.insert(key, patterns.clone());
        patterns
    }

    /// The `wanted` numbers, which must be unknown and in rising order, given what is known.
    pub fn given(&self, known: &Known, wanted: &[usize]) -> Conditional<'_> {
        let (given, hidden): (Vec<usize>, Vec<usize>) = (0..self.dim()).partition(|&at| !known.x[at].is_nan());
        let (patterns, count) = (self.patterns([hidden.clone(), wanted.into()]), given.len() as f64);
        let places = Vec::from_iter(wanted.iter().filter_map(|wanted| hidden.binary_search(wanted).ok()));
        let log_scales =
            Vec::from_iter(self.scales.iter().map(|[weight, scale]| weight.ln() - 0.5 * count * (TAU * scale).ln()));
        let (mut weights, mut means) = (Vec::new(), Vec::new());
        let (mut pull, mut on_hidden, mut shift) =
            (vec![0.0; self.dim()], vec![0.0; hidden.len()], vec![0.0; hidden.len()]);
        for (component, pattern) in self.components.iter().zip(&patterns.all) {
            pull.fill(0.0);
            let offset = |at: usize| known.x[at] - component.mean[at];
            given
                .iter()
                .for_each(|&at| add_scaled(&mut pull, offset(at), &component.precision.as_slice()[at * self.dim()..]));
            on_hidden.iter_mut().zip(&hidden).for_each(|(value, &at)| *value = pull[at]);
            if !given.is_empty() {
                shift
                    .iter_mut()
                    .zip(columns(&pattern.covariance))
                    .for_each(|(shift, column)| *shift = -dot(column, &on_hidden));
            }
            let squared = given.iter().map(|&at| offset(at) * pull[at]).sum::<f64>() + dot(&shift, &on_hidden);
            let log = component.log_of_levels(&known.levels) - 0.5 * pattern.log_given_volume;
            weights.extend(
                self.scales
                    .iter()
                    .zip(&log_scales)
                    .map(|([_, scale], of_scale)| log + of_scale - 0.5 * squared.max(0.0) / scale),
            );
            means.extend(places.iter().map(|&at| component.mean[hidden[at]] + shift[at]));
        }
        let (log_evidence, scales, dim) = (normalise(&mut weights), self.scales.len(), places.len());
        let active = Vec::from_iter(
            (0..self.components.len()).filter(|at| weights[at * scales..][..scales].iter().any(|it| *it > 1e-12)),
        );
        let kept =
            |values: &[f64], each: usize| active.iter().flat_map(|at| &values[at * each..][..each]).copied().collect();
        Conditional {
            mixture: self,
            weights: kept(&weights, scales),
            means: kept(&means, dim),
            patterns,
            dim,
            active,
            log_evidence,
        }
    }

    /// The distribution of an unknown cell.
    pub fn answer(&self, known: &Known, variable: Variable) -> Answer {
        match variable {
            Variable::Number(at) if at >= self.dim() => Answer::Number(vec![[1.0, 0.0, 1.0]]),
            Variable::Number(at) => {
                let given = self.given(known, &[at]);
                let parts = given.parts().flat_map(|(pattern, weights, mean)| {
                    weights
                        .iter()
                        .zip(&self.scales)
                        .map(move |(&weight, [_, scale])| [weight, mean[0], (scale * pattern.variances[0]).sqrt()])
                });
                Answer::Number(parts.filter(|part| part[0] > 1e-12).collect())
            }
            Variable::Category(at) => {
                let (given, mut shares) = (self.given(known, &[]), vec![0.0; self.components[0].log_shares[at].len()]);
                for (&component, weights) in given.active.iter().zip(given.weights.chunks(self.scales.len())) {
                    let weight: f64 = weights.iter().sum();
                    shares
                        .iter_mut()
                        .zip(&self.components[component].log_shares[at])
                        .for_each(|(share, log)| *share += weight * log.exp());
                }
                Answer::Category(shares)
            }
        }
    }

    /// A row with its unknown cells drawn.
    pub fn complete(&self, known: &Known, random: &mut impl Rng) -> Known {
        let hidden = Vec::from_iter((0..self.dim()).filter(|&at| known.x[at].is_nan()));
        let (given, mut row) = (self.given(known, &hidden), known.clone());
        let drawn = draw(&given.weights, random);
        let (part, [_, scale]) = (drawn / self.scales.len(), self.scales[drawn % self.scales.len()]);
        let (pattern, mut x) =
            (&given.patterns.all[given.active[part]], given.means[part * given.dim..][..given.dim].to_vec());
        for (axis, variance) in columns(&pattern.axes).zip(&pattern.variances) {
            add_scaled(&mut x, (scale * variance).sqrt() * random.sample::<f64, _>(StandardNormal), axis);
        }
        hidden.iter().zip(x).for_each(|(&at, x)| row.x[at] = x);
        row.x.iter_mut().filter(|x| x.is_nan()).for_each(|x| *x = random.sample(StandardNormal));
        for (level, logs) in row.levels.iter_mut().zip(&self.components[given.active[part]].log_shares) {
            level.get_or_insert_with(|| draw(&Vec::from_iter(logs.iter().map(|log| log.exp())), random) as u32);
        }
        row
    }

    /// Whether it fits this many numbers, and categories of these sizes.
    pub fn fits(&self, numbers: usize, sizes: &[usize]) -> bool {
        let fits = |it: &Component| {
            it.mean.len() == self.dim()
                && it.precision.shape() == (self.dim(), self.dim())
                && it.log_shares.iter().map(Vec::len).eq(sizes.iter().copied())
        };
        !self.components.is_empty()
            && !self.scales.is_empty()
            && [0, numbers].contains(&self.dim())
            && self.components.iter().all(fits)
    }
}

impl Conditional<'_> {
    fn parts(&self) -> impl Iterator<Item = (&Pattern, &[f64], &[f64])> {
        let weights = self.weights.chunks(self.mixture.scales.len());
        self.active
            .iter()
            .zip(weights)
            .enumerate()
            .map(|(part, (&at, weights))| (&self.patterns.all[at], weights, &self.means[part * self.dim..][..self.dim]))
    }

    /// For each part at each scale, the log of its weight times its density under this much noise.
    fn log_parts(&self, point: &[f64], noise: f64) -> Vec<f64> {
        let (mut along, mut logs) = (Vec::with_capacity(self.means.len()), Vec::with_capacity(self.weights.len()));
        let mut offset = vec![0.0; self.dim];
        for (pattern, weights, mean) in self.parts() {
            (0..self.dim).for_each(|at| offset[at] = point[at] - mean[at]);
            along.extend(columns(&pattern.axes).map(|axis| dot(axis, &offset)));
            for (weight, [_, scale]) in weights.iter().zip(&self.mixture.scales) {
                let (mut squared, mut log_volume) = (0.0, 0.0);
                // One logarithm serves a product of several variances.
                for (ys, variances) in
                    along[along.len() - self.dim..].chunks(16).zip(pattern.variances.as_slice().chunks(16))
                {
                    let variances = variances.iter().map(|variance| scale * variance + noise);
                    squared += ys.iter().zip(variances.clone()).map(|(y, variance)| y * y / variance).sum::<f64>();
                    log_volume += variances.product::<f64>().ln();
                }
                logs.push(weight.ln() - 0.5 * (squared + log_volume + self.dim as f64 * TAU.ln()));
            }
        }
        logs
    }

    pub fn log_density(&self, x: &[f64]) -> f64 {
        log_sum_exp(self.log_parts(x, 0.0).into_iter())
    }

    /// What gives its ε̂.
    pub fn denoiser(&self) -> Denoiser {
        let Patterns { all, shapes } = &*self.patterns;
        let of_all = || Vec::from_iter(all.iter().map(|it| [it.axes.as_slice(), it.variances.as_slice()]));
        let (shapes, scales) = (shapes.get_or_init(|| Shapes::new(&of_all()).into()), &self.mixture.scales);
        let parts = self.active.iter().zip(self.parts()).map(|(&place, (_, weights, mean))| (place, weights, mean));
        Denoiser::new(shapes.clone(), scales.iter().map(|[_, scale]| *scale).collect(), self.dim, parts)
    }

    /// How many of the directions around a point are wider than noise of this variance.
    pub fn dimension(&self, x: &[f64], noise: f64) -> f64 {
        let mut shares = self.log_parts(x, noise);
        normalise(&mut shares);
        let scales = &self.mixture.scales;
        let widths = self.parts().flat_map(|(pattern, ..)| {
            scales
                .iter()
                .map(|[_, scale]| pattern.variances.iter().map(|it| scale * it / (scale * it + noise)).sum::<f64>())
        });
        widths.zip(shares).map(|(width, share)| width * share).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_components() -> Mixture {
        let component = |weight: f64, mean: [f64; 3], tie: f64, share: f64| {
            let covariance =
                DMatrix::from_fn(3, 3, |i, j| tie.powi(i.abs_diff(j) as i32) * (1.0 + 0.2 * (i * j) as f64));
            let (log_volume, log_shares) = (covariance.determinant().ln(), vec![vec![share.ln(), (1.0 - share).ln()]]);
            Component {
                log_weight: weight.ln(),
                mean: DVector::from_row_slice(&mean),
                precision: covariance.try_inverse().unwrap(),
                log_volume,
                log_shares,
            }
        };
        Mixture::new(
            vec![component(0.3, [1.0, 0.0, -1.0], 0.6, 0.9), component(0.7, [-1.0, 0.5, 0.0], -0.4, 0.2)],
            vec![[0.8, 1.0], [0.2, 3.0]],
        )
    }

    #[test]
    fn a_conditional_is_the_ratio_of_integrals_of_the_joint() {
        let mixture = two_components();
        let joint = |x: [f64; 3]| mixture.given(&Known { x: x.into(), levels: vec![Some(0)] }, &[]).log_evidence.exp();
        let line = || (-300..300).map(|step| f64::from(step) * 0.05);
        let marginal = |x: f64| line().map(|hidden| 0.05 * joint([x, hidden, 0.7])).sum::<f64>();
        let evidence: f64 = line().map(|x| 0.05 * marginal(x)).sum();
        let given = mixture.given(&Known { x: vec![f64::NAN, f64::NAN, 0.7], levels: vec![Some(0)] }, &[0]);
        assert!((given.log_evidence - evidence.ln()).abs() < 1e-6);
        assert!((given.log_density(&[0.4]) - (marginal(0.4) / evidence).ln()).abs() < 1e-6);
    }

    #[test]
    fn the_noise_and_its_derivatives_agree_with_finite_differences() {
        let mixture = two_components();
        let given = mixture.given(&Known { x: vec![f64::NAN, 0.3, f64::NAN], levels: vec![None] }, &[0, 2]);
        let (u, variance, direction, step) = ([0.2, -0.6], 0.3_f64, [0.5, -2.0], 1e-5);
        let denoise = |u: &[f64], direction| given.denoiser().denoise(u, variance, direction, &mut Vec::new());
        let (found, mut divergence) = (denoise(&u, Some(&direction[..])), 0.0);
        for at in 0..2 {
            let ends = [step, -step]
                .map(|step| std::array::from_fn::<_, 2, _>(|other| u[other] + if other == at { step } else { 0.0 }));
            let slope = |of: &dyn Fn(&[f64]) -> f64| (of(&ends[0]) - of(&ends[1])) / (2.0 * step);
            assert!(
                (found.noise[at] + variance.sqrt() * slope(&|u| log_sum_exp(given.log_parts(u, variance).into_iter())))
                    .abs()
                    < 1e-7
            );
            assert!((found.gradient[at] - slope(&|u| dot(&denoise(u, None).noise, &direction))).abs() < 1e-7);
            divergence += slope(&|u| denoise(u, None).noise[at]);
        }
        assert!((found.divergence - divergence).abs() < 1e-7);
    }
}
