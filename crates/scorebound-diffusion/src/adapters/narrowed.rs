//! A model over part of its range of λ.

use burn::tensor::Tensor;

use crate::{Condition, Differentiated, Mixture, PredictError, Predictor, Process, Query, Signature};

/// A borrowed model over another range of λ. Its identity stays the same.
pub struct Narrowed<'a> {
    inner: &'a dyn Predictor,
    process: Process,
}

impl<'a> Narrowed<'a> {
    /// The model over this range. Where that is wider than its own, the model must be defined there.
    pub fn over(inner: &'a dyn Predictor, process: Process) -> Self {
        Self { inner, process }
    }
}

impl Predictor for Narrowed<'_> {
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
