//! The contract between models and solvers.

use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};

use burn::tensor::{DType, Device, Tensor};

use crate::{Condition, Conditioning, Mixture, Process, Query};

/// What a model takes, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Signature {
    /// The shape of one sample: `[D]`, or `[channels, height, width]`.
    pub shape: Vec<usize>,
    /// The forward process that the model reverses.
    pub process: Process,
    /// Where its tensors live.
    pub device: Device,
    /// The type of the tensors that it takes and returns.
    pub dtype: DType,
    /// Whether it computes in `f32` even if its tensors are `f64`.
    pub rounds_to_f32: bool,
    /// Its conditions.
    pub conditioning: Conditioning,
}

impl Signature {
    /// That of a model in `f32`.
    pub fn new(shape: Vec<usize>, process: Process, device: Device) -> Self {
        Self { shape, process, device, dtype: DType::F32, rounds_to_f32: false, conditioning: Conditioning::None }
    }

    /// D, the number of values in one sample.
    pub fn dim(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Why a model gave no answer. It ends the evaluation, and reaches the caller as it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PredictError {
    /// The caller asked for the work to stop.
    #[error("cancelled")]
    Cancelled,
    /// The model does not take a row's condition.
    #[error("the model does not take the condition {0:?}")]
    Condition(Condition),
    /// The answer has the wrong shape.
    #[error("the model answered with shape {found:?} where {wanted:?} is needed")]
    Shape {
        /// The answer's shape.
        found: [usize; 2],
        /// The right one.
        wanted: [usize; 2],
    },
    /// The model has no gradient in its input, for this reason. What needs none can go on.
    #[error(
        "the model's {0}. Without a gradient there are still the SDE's samples, the ELBO (‘only’ elbo), classify, and the distance between SDEs"
    )]
    NoGradient(String),
    /// The model's own error, which `downcast` gives back.
    #[error("the model failed: {0}")]
    Failed(Box<dyn Error + Send + Sync>),
}

// Errors that hold this one have these traits, and a boxed error is only ever read.
impl UnwindSafe for PredictError {}
impl RefUnwindSafe for PredictError {}

/// ε̂, and one of its derivatives in `u`.
#[derive(Clone, Debug)]
pub struct Differentiated {
    /// ε̂, as `[batch, D]`.
    pub noise: Tensor<2>,
    /// A gradient as `[batch, D]`, or a divergence as `[batch, 1]`.
    pub derivative: Tensor<2>,
}

impl Differentiated {
    /// `function(u)`, and the gradient of its inner product with `direction`. Weights that are not
    /// on an autodiff device get no gradient, which saves a third of the work.
    pub fn by_autodiff(
        u: Tensor<2>,
        direction: Tensor<2>,
        function: impl FnOnce(Tensor<2>) -> Result<Tensor<2>, PredictError>,
    ) -> Result<Self, PredictError> {
        let u = u.autodiff().require_grad();
        let noise = shaped(function(u.clone())?, direction.dims())?;
        let detached =
            || PredictError::NoGradient("prediction does not follow from its input by burn's autodiff".into());
        if !noise.is_tracked() {
            return Err(detached());
        }
        // A backward pass starts from ones, so it differentiates the sum without forming it.
        let mut gradients = (noise.clone() * direction).backward();
        Ok(Self { derivative: u.grad_remove(&mut gradients).ok_or_else(detached)?, noise: noise.without_autodiff() })
    }
}

/// A deterministic prediction of the noise in each row of a [`Query`]: `ε̂ = −σ·score(x | condition)`.
/// A row's result must not depend on the other rows.
///
/// Every [`ScoreModel`](crate::ScoreModel) is one.
pub trait Predictor: Send + Sync {
    /// What the model takes.
    fn signature(&self) -> Signature;

    /// A text that differs between models that compute different functions.
    fn identify(&self) -> String;

    /// ε̂.
    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError>;

    /// ε̂, and the gradient of `⟨ε̂, direction⟩` with respect to the points.
    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        Differentiated::by_autodiff(query.points.clone(), direction, |points| self.predict(Query { points, ..query }))
    }

    /// ε̂ and its divergence, if that has a formula.
    fn predict_with_divergence(&self, _query: Query) -> Result<Option<Differentiated>, PredictError> {
        Ok(None)
    }

    /// The density behind the model under this condition, if it is known. Results then give the
    /// truth beside each estimate, and use formulas where there are any.
    fn closed_form(&self, _condition: &Condition) -> Option<&Mixture> {
        None
    }
}

/// burn would broadcast some wrong shapes into plausible numbers.
pub fn shaped(answer: Tensor<2>, wanted: [usize; 2]) -> Result<Tensor<2>, PredictError> {
    if answer.dims() == wanted { Ok(answer) } else { Err(PredictError::Shape { found: answer.dims(), wanted }) }
}
