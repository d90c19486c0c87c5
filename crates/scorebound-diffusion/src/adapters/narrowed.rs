//! A model over part of its range of λ.

use burn::tensor::Tensor;

use crate::{Condition, Differentiated, Mixture, PredictError, Predictor, Process, Query, RangeError, Signature};

/// A borrowed model over all or part of its range of λ. Its identity stays the same.
pub struct Narrowed<'a, M: ?Sized> {
    inner: &'a M,
    process: Process,
}

impl<'a, M: Predictor + ?Sized> Narrowed<'a, M> {
    /// The model as it is. This makes a `&dyn Predictor` of a `&dyn ScoreModel`.
    pub fn whole(inner: &'a M) -> Self {
        Self { inner, process: inner.signature().process }
    }

    /// The model over any range, for one that is defined past its own.
    pub fn over(inner: &'a M, process: Process) -> Self {
        Self { inner, process }
    }

    /// The model with either end moved inward, as [`Process::narrowed`] does.
    pub fn new(inner: &'a M, lambda_min: Option<f64>, lambda_max: Option<f64>) -> Result<Self, RangeError> {
        Ok(Self { inner, process: inner.signature().process.narrowed(lambda_min, lambda_max)? })
    }
}

impl<M: Predictor + ?Sized> Predictor for Narrowed<'_, M> {
    fn signature(&self) -> Signature {
        Signature { process: self.process, ..self.inner.signature() }
    }

    fn identify(&self) -> String {
        self.inner.identify()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        self.inner.predict(query)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        self.inner.predict_with_gradient(query, direction)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        self.inner.predict_with_divergence(query)
    }

    fn closed_form(&self, condition: &Condition) -> Option<&Mixture> {
        self.inner.closed_form(condition)
    }
}
