//! The simple way to be a model: no condition, and no failure.

use burn::tensor::{DType, Device, Tensor};

use crate::{Condition, Differentiated, PredictError, Predictor, Process, Query, Signature};

/// A deterministic prediction of the noise in a point: `ε̂(u, λ) = −σ·score(x)`, with `u = x/α`.
///
/// Tensors are `[batch, D]`, with images flattened channels first, and each row has its own λ. A
/// row's result must not depend on the other rows. A model that takes a condition, or can fail,
/// implements [`Predictor`] instead.
pub trait ScoreModel: Send + Sync {
    /// The shape of one sample: `[D]`, or `[channels, height, width]`.
    fn shape(&self) -> Vec<usize>;

    /// The forward process that the model reverses.
    fn process(&self) -> Process;

    /// A text that differs between models that compute different functions.
    fn fingerprint(&self) -> String;

    /// Where the model's tensors live.
    fn device(&self) -> Device;

    /// The type of the tensors that it takes and returns.
    fn dtype(&self) -> DType {
        DType::F32
    }

    /// ε̂.
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2>;

    /// ε̂, and the gradient of `⟨ε̂, direction⟩` with respect to `u`. The default takes it by burn's autodiff, and
    /// panics if the prediction does not follow from `u` by that.
    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        let answer = Differentiated::by_autodiff(u, direction, |u| Ok(self.predict_noise(u, log_snr)));
        answer.map_or_else(|error| panic!("{error}"), |answer| [answer.noise, answer.derivative])
    }

    /// ε̂ and its divergence in `u`, as `[batch, 1]`, if that has a formula.
    fn predict_noise_with_divergence(&self, _u: Tensor<2>, _log_snr: &[f64]) -> Option<[Tensor<2>; 2]> {
        None
    }

    /// D, the number of values in one sample.
    fn dim(&self) -> usize {
        self.shape().iter().product()
    }
}

fn unconditional(query: &Query) -> Result<(), PredictError> {
    match query.conditions.iter().find(|condition| **condition != Condition::None) {
        Some(condition) => Err(PredictError::Condition(condition.clone())),
        None => Ok(()),
    }
}

impl<T: ScoreModel + ?Sized> Predictor for T {
    fn signature(&self) -> Signature {
        Signature { dtype: self.dtype(), ..Signature::new(self.shape(), self.process(), self.device()) }
    }

    fn identify(&self) -> String {
        self.fingerprint()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        unconditional(&query)?;
        Ok(self.predict_noise(query.points, &query.log_snr))
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        unconditional(&query)?;
        let [noise, derivative] = self.predict_noise_with_gradient(query.points, &query.log_snr, direction);
        Ok(Differentiated { noise, derivative })
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        unconditional(&query)?;
        let answer = self.predict_noise_with_divergence(query.points, &query.log_snr);
        Ok(answer.map(|[noise, derivative]| Differentiated { noise, derivative }))
    }
}
