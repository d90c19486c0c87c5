//! Classifier-free guidance (Ho and Salimans, 2022).

use burn::tensor::Tensor;

use crate::{Condition, Differentiated, PredictError, Predictor, Query, Signature};

/// `ε̂ = ε̂_∅ + w·(ε̂_c − ε̂_∅)`, where ε̂_∅ is the inner model's answer without a condition. It is the score of no
/// known density, but like any ε̂ it defines an SDE and an ODE.
pub struct Guided<'a> {
    inner: Box<dyn Predictor + 'a>,
    weight: f64,
}

impl<'a> Guided<'a> {
    /// `inner` under guidance of this weight. 1 is none.
    pub fn new(inner: Box<dyn Predictor + 'a>, weight: f64) -> Self {
        Self { inner, weight }
    }

    fn mix(&self, plain: Tensor<2>, given: Tensor<2>) -> Tensor<2> {
        plain.clone() + (given - plain) * self.weight
    }

    fn mix_both(&self, plain: Differentiated, given: Differentiated) -> Differentiated {
        Differentiated {
            noise: self.mix(plain.noise, given.noise),
            derivative: self.mix(plain.derivative, given.derivative),
        }
    }
}

fn plain(query: &Query) -> Query {
    query.clone().given(query.conditions.iter().map(Condition::dropped).collect())
}

impl Predictor for Guided<'_> {
    fn signature(&self) -> Signature {
        self.inner.signature()
    }

    fn identify(&self) -> String {
        format!("{} guided by {}", self.inner.identify(), self.weight)
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        Ok(self.mix(self.inner.predict(plain(&query))?, self.inner.predict(query)?))
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let plain = self.inner.predict_with_gradient(plain(&query), direction.clone())?;
        Ok(self.mix_both(plain, self.inner.predict_with_gradient(query, direction)?))
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let Some(plain) = self.inner.predict_with_divergence(plain(&query))? else { return Ok(None) };
        Ok(self.inner.predict_with_divergence(query)?.map(|given| self.mix_both(plain, given)))
    }
}
