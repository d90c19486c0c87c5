//! Every term by Monte Carlo, for a mixture as the data and any model. A draw is one forward path,
//! seen at each node and at one random time within each step.

use rayon::prelude::*;
use scorebound_diffusion::schedule::{Grid, Integrator, Step};
use scorebound_diffusion::{Mixture, Noise, log_normal, rows};

use super::terms::Terms;
use crate::{EvalError, Evaluator};

struct Path<'a> {
    data: &'a Mixture,
    precision: f64,
    noise: Noise,
    key: u64,
    u: Vec<f64>,
    v: f64,
    terms: Terms,
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

impl Path<'_> {
    fn diffuse(&mut self, v: f64, purpose: &str, step: usize) {
        let spread = (v - self.v).max(0.0).sqrt();
        self.u
            .iter_mut()
            .zip(self.noise.normal(purpose, &[self.key], step as u64, self.data.dim()))
            .for_each(|(u, z)| *u += spread * z);
        self.v = v;
    }

    /// `s̃` here, from a score in `u`.
    fn modified(&self, score: impl Iterator<Item = f64>) -> Vec<f64> {
        let growth = (1.0 + self.precision * self.v).sqrt();
        score.zip(&self.u).map(|(score, u)| growth * score + self.precision * u / growth).collect()
    }

    fn true_modified(&self) -> Vec<f64> {
        self.modified(self.data.around(&self.u, -self.v.ln(), |exact| exact.score()).into_iter())
    }

    fn fisher(&self) -> f64 {
        self.true_modified().iter().map(|value| value * value).sum()
    }

    fn log_ratio(&self, variance: f64) -> f64 {
        self.data.around(&self.u, -self.v.ln(), |exact| exact.log_density()) - log_normal(&self.u, variance)
    }

    /// Moves to the noisy end of a step, and returns `s̃` from a time within it at which `∫β` is uniform.
    fn cross(&mut self, step: &Step, index: usize) -> Vec<f64> {
        let share = self.noise.uniform("within", self.key, index as u64);
        let reach = self.precision * step.length;
        self.diffuse(
            step.to
                + (step.from - step.to) * if reach == 0.0 { share } else { (share * reach).exp_m1() / reach.exp_m1() },
            "inner",
            index,
        );
        let inner = self.true_modified();
        self.diffuse(step.from, "outer", index);
        inner
    }

    /// `KL(p_T ‖ π∞)` is `½∫I dB` over all later times. Unlike the log-ratio, that is small in every
    /// draw when it is small on average.
    fn mixing(&mut self, prior_variance: f64) -> f64 {
        if self.precision == 0.0 {
            return self.log_ratio(prior_variance);
        }
        let remaining = 1.0 - self.noise.uniform("later", self.key, 0);
        self.diffuse(prior_variance / remaining - self.precision.recip(), "beyond", 0);
        0.5 * self.fisher() / (self.precision * remaining)
    }
}

pub fn draw_terms(evaluator: &Evaluator, data: &Mixture, grid: &Grid, keys: &[u64]) -> Result<Vec<Terms>, EvalError> {
    let solver = evaluator.solver(keys);
    let (noise, precision) = (evaluator.noise, grid.precision());
    let steps: Vec<Step> = grid.steps(Integrator::Exponential).collect();
    let start = |&key: &u64| {
        let mut path = Path { data, precision, noise, key, u: data.draw(noise, key), v: 0.0, terms: Terms::default() };
        path.terms.divergence = path.log_ratio(precision.recip());
        path.terms.fisher = path.fisher();
        path.diffuse(steps[steps.len() - 1].to, "end", 0);
        path
    };
    let mut paths: Vec<Path> = keys.iter().map(start).collect();
    for (index, step) in steps.iter().enumerate().rev() {
        let inner: Vec<Vec<f64>> = paths.par_iter_mut().map(|path| path.cross(step, index)).collect();
        let u = solver.upload(paths.iter().flat_map(|path| path.u.iter().copied()).collect());
        let predicted = rows::read(solver.predict_at(&u, -step.from.ln())?);
        (&mut paths, inner, predicted.par_chunks(data.dim())).into_par_iter().for_each(|(path, inner, predicted)| {
            let (exact, learnt) =
                (path.true_modified(), path.modified(predicted.iter().map(|noise| -noise / step.from.sqrt())));
            path.terms.approximation += step.length * squared_distance(&exact, &learnt);
            path.terms.discretisation += step.length * squared_distance(&inner, &exact);
            path.terms.path += 0.5 * step.length * squared_distance(&inner, &learnt);
        });
    }
    let finish = |mut path: Path| {
        let mixing = path.mixing(grid.prior_variance());
        Terms { mixing, path: path.terms.path + mixing, ..path.terms }
    };
    Ok(paths.into_iter().map(finish).collect())
}
