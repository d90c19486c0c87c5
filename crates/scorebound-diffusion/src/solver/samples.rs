//! The samples that a solver moves, and the one place where it asks their model.

use std::sync::Arc;

use burn::tensor::Tensor;

use super::Trajectory;
use crate::predictor::shaped;
use crate::{
    Condition, Differentiated, Noise, PredictError, Predictor, Process, Query, Signature, log_normal, noise_variance,
    rows,
};

/// Some samples of one model. Each has a key, which addresses its random numbers, and a condition.
#[derive(Clone)]
pub struct Solver<'a> {
    model: &'a dyn Predictor,
    signature: Arc<Signature>,
    pub(super) noise: Noise,
    pub(super) keys: Arc<[u64]>,
    conditions: Arc<[Condition]>,
    pub(super) probes: Option<usize>,
    /// The most rows in a call that takes all gradients of an exact divergence at once.
    pub(super) room: usize,
    /// How many steps of the underlying noise one step of a solver spans.
    pub(super) stride: usize,
    /// Whether the ODE's solvers keep the points of a path.
    pub(super) keeps_knots: bool,
}

impl<'a> Solver<'a> {
    /// One sample for each key, with no condition and exact divergences.
    pub fn new(model: &'a dyn Predictor, noise: Noise, keys: &[u64]) -> Self {
        let conditions = keys.iter().map(|_| Condition::None).collect();
        Self {
            model,
            signature: model.signature().into(),
            noise,
            keys: keys.into(),
            conditions,
            probes: None,
            room: 512,
            stride: 1,
            keeps_knots: false,
        }
    }

    /// The same samples under these conditions.
    ///
    /// # Panics
    ///
    /// Unless there is one for each key.
    pub fn given(self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        let conditions: Arc<[Condition]> = conditions.into_iter().collect();
        assert_eq!(conditions.len(), self.keys.len(), "there is one condition for each key");
        Self { conditions, ..self }
    }

    /// The samples in these rows, each with its key and its condition.
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            keys: rows.iter().map(|&row| self.keys[row]).collect(),
            conditions: rows.iter().map(|&row| self.conditions[row].clone()).collect(),
            ..self.clone()
        }
    }

    /// Estimates divergences with this many of Hutchinson's probes. With `None` they are exact,
    /// which costs D input gradients unless the model has a formula.
    pub fn with_probes(self, probes: Option<usize>) -> Self {
        Self { probes, ..self }
    }

    /// Sets how many rows a call may have, 512 at first. Where the samples fit D times into those, the D gradients
    /// of an exact divergence are one call.
    pub fn with_room(self, room: usize) -> Self {
        Self { room, ..self }
    }

    /// A solver that, at half the steps, follows the Brownian path and uses the probes that this
    /// one does at the full number.
    pub fn coarsened(&self) -> Self {
        Self { stride: 2 * self.stride, ..self.clone() }
    }

    /// The same samples with noise that is independent of this solver's and of any other `index`.
    pub fn forked(&self, index: u64) -> Self {
        Self { noise: self.noise.fork(index), ..self.clone() }
    }

    /// What the model takes.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The model's forward process.
    pub fn process(&self) -> Process {
        self.signature.process
    }

    /// D.
    pub fn dim(&self) -> usize {
        self.signature.dim()
    }

    /// Values, one sample after the other, as a tensor for the model.
    pub fn upload(&self, values: Vec<f64>) -> Tensor<2> {
        let shape = [values.len() / self.dim(), self.dim()];
        rows::upload(values, shape, &self.signature.device, self.signature.dtype)
    }

    /// ε̂ at one point `u` and one λ for each sample.
    pub fn predict(&self, u: Tensor<2>, log_snr: &[f64]) -> Result<Tensor<2>, PredictError> {
        shaped(self.model.predict(self.query(u, log_snr))?, [self.keys.len(), self.dim()])
    }

    /// [`Self::predict`] at a λ that all samples share.
    pub fn predict_at(&self, u: &Tensor<2>, log_snr: f64) -> Result<Tensor<2>, PredictError> {
        self.predict(u.clone(), &vec![log_snr; self.keys.len()])
    }

    /// ε̂, and the gradient of `⟨ε̂, direction⟩` in `u`.
    pub fn predict_with_gradient(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        direction: Tensor<2>,
    ) -> Result<Differentiated, PredictError> {
        self.checked(self.model.predict_with_gradient(self.query(u, log_snr), direction)?, self.dim())
    }

    pub(super) fn predict_with_divergence(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
    ) -> Result<Option<Differentiated>, PredictError> {
        self.model.predict_with_divergence(self.query(u, log_snr))?.map(|answer| self.checked(answer, 1)).transpose()
    }

    /// Samples from the prior, with their density.
    pub fn prior(&self) -> Trajectory {
        self.gaussian(self.process().lambda_min(), noise_variance(self.process().lambda_min()))
    }

    /// Samples from `N(0, variance·I)` in `u`.
    pub(super) fn gaussian(&self, log_snr: f64, variance: f64) -> Trajectory {
        let mut u = self.noise.normal("prior", &self.keys, 0, self.dim());
        u.iter_mut().for_each(|u| *u *= variance.sqrt());
        let log_density = u.chunks(self.dim()).map(|u| log_normal(u, variance)).collect();
        Trajectory::start(self.process(), log_snr, self.upload(u), log_density)
    }

    fn query(&self, u: Tensor<2>, log_snr: &[f64]) -> Query {
        Query::new(u, log_snr.to_vec()).given(self.conditions.to_vec())
    }

    fn checked(&self, answer: Differentiated, width: usize) -> Result<Differentiated, PredictError> {
        Ok(Differentiated {
            noise: shaped(answer.noise, [self.keys.len(), self.dim()])?,
            derivative: shaped(answer.derivative, [self.keys.len(), width])?,
        })
    }
}
