//! From what a network outputs to ε̂.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::predictor::shaped;
use crate::{Differentiated, PredictError, Predictor, Process, Query, Signature, noise_variance, rows};

/// The spread of the data that [`Prediction::Edm`] assumes.
const SIGMA_DATA: f64 = 0.5;

/// What a network's output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Prediction {
    /// The noise ε.
    #[serde(rename = "epsilon")]
    #[strum(serialize = "epsilon")]
    Noise,
    /// `α·ε − σ·x₀`.
    #[serde(rename = "v", alias = "v_prediction")]
    #[strum(serialize = "v")]
    Velocity,
    /// The clean sample `x₀`.
    Sample,
    /// The score, `−ε/σ`.
    Score,
    /// The velocity `ε − x₀` of flow matching, at `x = (1 − t)·x₀ + t·ε`.
    Flow,
    /// The F of EDM's denoiser `c_skip·u + c_out·F(c_in·u)`, with σ_data = ½ (Karras et al., 2022, table 1).
    Edm,
}

impl Prediction {
    /// What multiplies `u` in the network's input: α, a flow's `1 − t`, or EDM's `c_in`.
    pub fn input_scale(self, process: Process, log_snr: f64) -> f64 {
        let variance = noise_variance(log_snr);
        match self {
            Self::Flow => (1.0 + variance.sqrt()).recip(),
            Self::Edm => (variance + SIGMA_DATA * SIGMA_DATA).sqrt().recip(),
            _ => process.alpha(log_snr),
        }
    }

    /// ε̂, from this kind of `output` at the network's inputs `x`. It is linear in the two together.
    pub fn to_noise(self, process: Process, x: Tensor<2>, output: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        let times = |values: Tensor<2>, factor: fn(f64, f64) -> f64| {
            let at = |&log_snr: &f64| match self {
                Self::Flow | Self::Edm => {
                    let scale = self.input_scale(process, log_snr);
                    factor(scale, scale * noise_variance(log_snr).sqrt())
                }
                _ => factor(process.alpha(log_snr), process.sigma(log_snr)),
            };
            rows::scale(values, log_snr.iter().map(at))
        };
        match self {
            Self::Noise => output,
            Self::Velocity => {
                times(x, |alpha, sigma| sigma / (alpha * alpha + sigma * sigma))
                    + times(output, |alpha, sigma| alpha / (alpha * alpha + sigma * sigma))
            }
            Self::Sample => times(x - times(output, |alpha, _| alpha), |_, sigma| sigma.recip()),
            Self::Score => times(output, |_, sigma| -sigma),
            Self::Flow => x + times(output, |alpha, _| alpha),
            Self::Edm => times(x, |_, sigma| sigma) - times(output, |alpha, _| SIGMA_DATA * alpha),
        }
    }
}

/// A model in its own terms, as one that predicts ε̂ from `u`. The inner model is asked about `x`,
/// answers with its kind of [`Prediction`], and gives its derivatives in `x`.
#[derive(Clone, Debug)]
pub struct Converted<M> {
    inner: M,
    prediction: Prediction,
    process: Process,
}

impl<M: Predictor> Converted<M> {
    /// `inner`, whose output is a `prediction`.
    pub fn new(inner: M, prediction: Prediction) -> Self {
        Self { process: inner.signature().process, inner, prediction }
    }

    fn times_alpha(&self, values: Tensor<2>, query: &Query) -> Tensor<2> {
        rows::scale(values, query.log_snr.iter().map(|&log_snr| self.prediction.input_scale(self.process, log_snr)))
    }

    fn in_x(&self, query: Query) -> Query {
        Query { points: self.times_alpha(query.points.clone(), &query), ..query }
    }

    fn convert(&self, x: Tensor<2>, output: Tensor<2>, query: &Query) -> Result<Tensor<2>, PredictError> {
        let output = shaped(output, x.dims())?;
        Ok(self.prediction.to_noise(self.process, x, output, &query.log_snr))
    }

    /// The conversion is linear, so it also takes the same derivative `of_x` and of the output to ε̂'s.
    fn convert_both(
        &self,
        query: &Query,
        inner: Differentiated,
        of_x: Tensor<2>,
    ) -> Result<Differentiated, PredictError> {
        Ok(Differentiated {
            noise: self.convert(query.points.clone(), inner.noise, query)?,
            derivative: self.times_alpha(self.convert(of_x, inner.derivative, query)?, query),
        })
    }
}

impl<M: Predictor> Predictor for Converted<M> {
    fn signature(&self) -> Signature {
        self.inner.signature()
    }

    fn identify(&self) -> String {
        format!("{} as {:?}", self.inner.identify(), self.prediction)
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        let query = self.in_x(query);
        self.convert(query.points.clone(), self.inner.predict(query.clone())?, &query)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let query = self.in_x(query);
        self.convert_both(&query, self.inner.predict_with_gradient(query.clone(), direction.clone())?, direction)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let query = self.in_x(query);
        let Some(inner) = self.inner.predict_with_divergence(query.clone())? else { return Ok(None) };
        let [count, dim] = query.points.dims();
        self.convert_both(&query, inner, rows::like(&query.points, vec![dim as f64; count])).map(Some)
    }
}
