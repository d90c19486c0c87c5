//! The contract between models and solvers.

use burn::tensor::{DType, Device, Tensor};

use crate::{Mixture, Process};

/// A deterministic prediction of the noise in a point: `ε̂(u, λ) = −σ·score(x)`, with `u = x/α`.
///
/// Tensors are `[batch, D]`, with images flattened channels first, and each row has its own λ. A
/// row's result must not depend on the other rows.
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

    /// ε̂, and the gradient of `⟨ε̂, direction⟩` with respect to `u`.
    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        input_gradient(u, direction, |u| self.predict_noise(u, log_snr))
    }

    /// ε̂ and its divergence in `u`, as `[batch, 1]`, if that has a formula.
    fn predict_noise_with_divergence(&self, _u: Tensor<2>, _log_snr: &[f64]) -> Option<[Tensor<2>; 2]> {
        None
    }

    /// The mixture behind this model, if its true density is known.
    fn as_mixture(&self) -> Option<&Mixture> {
        None
    }

    /// D, the number of values in one sample.
    fn dim(&self) -> usize {
        self.shape().iter().product()
    }
}

/// `function(u)`, and the gradient of its inner product with `direction`, by autodiff. Weights
/// that are not on an autodiff device get no gradient, which saves a third of the work.
pub fn input_gradient(
    u: Tensor<2>,
    direction: Tensor<2>,
    function: impl FnOnce(Tensor<2>) -> Tensor<2>,
) -> [Tensor<2>; 2] {
    let u = u.autodiff().require_grad();
    let result = function(u.clone());
    // A backward pass starts from ones, so it differentiates the sum without forming it.
    let mut gradients = (result.clone() * direction).backward();
    let gradient = u.grad_remove(&mut gradients).expect("the prediction is differentiable in its input");
    [result.without_autodiff(), gradient]
}
