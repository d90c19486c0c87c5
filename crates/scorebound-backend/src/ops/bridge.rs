//! Between burn's tensors, with or without autodiff, and the kernels' flat values.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Backend, DispatchKindConversion, DispatchTensor, Flex, TensorMetadata};
use burn::backend::{flex::FlexTensor, tensor::FloatTensor};
use burn::tensor::{DType, Shape, Tensor, TensorData};

use crate::kernels::attention::Attention;
use crate::kernels::geometry::Geometry;
use crate::kernels::group_norm::GroupNorm;
use crate::kernels::recycling;

/// Each operation and its backward pass, on flat values. `ops` documents what they compute.
pub trait Kernels: Copy + Send + Sync + 'static {
    type Values: Values;
    /// What a normalisation keeps for its backward pass.
    type Moments;
    /// What attention does.
    type Probabilities;
    /// Dropout's keys, wherever its kernel reads them.
    type Keys;

    /// The inputs are `x`, the weights and the bias.
    fn conv(self, conv: &Geometry, inputs: [&Self::Values; 3], residual: Option<&Self::Values>) -> Self::Values;
    fn conv_input_gradient(self, conv: &Geometry, upstream: &Self::Values, weights: &Self::Values) -> Self::Values;
    fn conv_weight_gradient(self, conv: &Geometry, upstream: &Self::Values, x: &Self::Values) -> Self::Values;
    fn conv_bias_gradient(self, conv: &Geometry, upstream: &Self::Values, rows: usize) -> Self::Values;

    /// The inputs are `x`, γ and β.
    fn norm(self, norm: &GroupNorm, inputs: [&Self::Values; 3]) -> (Self::Values, Self::Moments);
    fn norm_gradients(
        self,
        norm: &GroupNorm,
        upstream: &Self::Values,
        inputs: [&Self::Values; 3],
        moments: &Self::Moments,
        of_affine: bool,
    ) -> [Option<Self::Values>; 3];

    fn attention(self, attention: &Attention, inputs: [&Self::Values; 3]) -> (Self::Values, Self::Probabilities);
    fn attention_gradients(
        self,
        attention: &Attention,
        upstream: &Self::Values,
        inputs: [&Self::Values; 3],
        probabilities: &Self::Probabilities,
    ) -> [Self::Values; 3];

    /// The result, and the values to keep for [`Self::silu_gradient`]. Those are valid only with `needs_gradient`.
    fn silu(self, x: Self::Values, needs_gradient: bool) -> [Self::Values; 2];
    fn silu_gradient(self, upstream: Self::Values, kept: &Self::Values) -> Self::Values;
    fn keys(self, beside: &Self::Values, keys: &[u32]) -> Self::Keys;
    fn dropout(self, x: &Self::Values, keys: &Self::Keys, threshold: u32, scale: f32) -> Self::Values;

    /// `width` is that of the smaller image, in both.
    fn upsample(self, x: &Self::Values, width: usize, channels: usize) -> Self::Values;
    fn sum_pool(self, y: &Self::Values, width: usize, channels: usize) -> Self::Values;
    fn join_columns(self, left: &Self::Values, right: &Self::Values, rows: usize) -> Self::Values;
    fn split_columns(self, values: &Self::Values, rows: usize, at: usize) -> [Self::Values; 2];
}

/// The contiguous `f32` values of one backend's tensor. Clones share them.
pub trait Values: Clone + Send + Sync + 'static {
    type Backend: Backend;

    fn of(tensor: FloatTensor<Self::Backend>) -> Self;
    fn shaped(self, shape: Shape) -> FloatTensor<Self::Backend>;
}

/// Values on the CPU.
#[derive(Clone)]
pub struct Floats(FlexTensor);

impl Values for Floats {
    type Backend = Flex;

    fn of(tensor: FlexTensor) -> Self {
        Self(tensor.to_contiguous())
    }

    fn shaped(self, shape: Shape) -> FlexTensor {
        self.0.reshape(shape)
    }
}

impl Deref for Floats {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("every operand is f32, like the first")
    }
}

/// Values that another tensor shares are copied first.
impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        let (start, end) = self.0.layout().contiguous_offsets().expect("the values are contiguous");
        &mut self.0.storage_mut()[start..end]
    }
}

impl From<Vec<f32>> for Floats {
    fn from(values: Vec<f32>) -> Self {
        let len = values.len();
        Self(FlexTensor::from_data(TensorData::from_bytes(recycling::storage(values), [len], DType::F32)))
    }
}

/// An input of a kernel.
pub enum Operand<B: Backend> {
    Plain(FloatTensor<B>),
    Differentiable(FloatTensor<Autodiff<B>>),
}

impl<B: Backend, const D: usize> From<Tensor<D>> for Operand<B>
where
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
{
    fn from(tensor: Tensor<D>) -> Self {
        let operand = if tensor.is_autodiff() {
            tensor.try_into_primitive::<Autodiff<B>>().map(Self::Differentiable)
        } else {
            tensor.try_into_primitive::<B>().map(Self::Plain)
        };
        operand.expect("every operand is on the backend of the first")
    }
}

impl<B: Backend> Operand<B> {
    fn primitive(&self) -> FloatTensor<B> {
        match self {
            Self::Plain(tensor) => tensor.clone(),
            Self::Differentiable(tensor) => tensor.primitive().clone(),
        }
    }

    fn needs_gradient(&self) -> bool {
        matches!(self, Self::Differentiable(tensor) if tensor.is_tracked())
    }
}

/// A tensor's values, outside autodiff.
pub fn values<V: Values, const D: usize>(tensor: Tensor<D>) -> V
where
    Operand<V::Backend>: From<Tensor<D>>,
{
    V::of(Operand::from(tensor).primitive())
}

/// Values as a tensor, outside autodiff.
pub fn tensor<V: Values, const D: usize>(values: V, shape: [usize; D]) -> Tensor<D>
where
    DispatchTensor: DispatchKindConversion<V::Backend>,
{
    Tensor::from_primitive::<V::Backend>(values.shaped(shape.into()))
}

/// Runs a kernel as a burn operation with a result of this `shape`.
///
/// `forward` gets the inputs and which of them need a gradient. It returns the result, and the
/// backward pass: a function from the result's gradient to those of the inputs.
pub fn operation<K: Kernels<Values = V>, V: Values, const N: usize, const D: usize, Pass>(
    _: K,
    operands: [Operand<V::Backend>; N],
    shape: [usize; D],
    forward: impl FnOnce([V; N], [bool; N]) -> (V, Pass),
) -> Tensor<D>
where
    Pass: Fn(V) -> [Option<V>; N] + Send + Sync + 'static,
    DispatchTensor: DispatchKindConversion<V::Backend> + DispatchKindConversion<Autodiff<V::Backend>>,
{
    let inputs = operands.each_ref().map(Operand::primitive);
    let shapes = inputs.each_ref().map(TensorMetadata::shape);
    let (result, backward) = forward(inputs.map(V::of), operands.each_ref().map(Operand::needs_gradient));
    if operands.iter().all(|operand| matches!(operand, Operand::Plain(_))) {
        return tensor(result, shape);
    }
    let parents = operands.map(|operand| match operand {
        Operand::Plain(tensor) => FloatTensor::<Autodiff<V::Backend>>::new(tensor),
        Operand::Differentiable(tensor) => tensor,
    });
    let step = Step::<V>(PhantomData).prepare::<NoCheckpointing>(parents.each_ref().map(|parent| parent.node()));
    let result = result.shaped(shape.into());
    Tensor::from_primitive::<Autodiff<V::Backend>>(match step.compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(Saved { shapes, backward: Arc::new(backward) }, result),
        OpsKind::UnTracked(step) => step.finish(result),
    })
}

struct Step<V>(PhantomData<V>);

impl<V> fmt::Debug for Step<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Step")
    }
}

#[derive(Clone)]
struct Saved<V, const N: usize> {
    shapes: [Shape; N],
    backward: Arc<dyn Fn(V) -> [Option<V>; N] + Send + Sync>,
}

impl<V, const N: usize> fmt::Debug for Saved<V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shapes.fmt(f)
    }
}

impl<V: Values, const N: usize> Backward<V::Backend, N> for Step<V> {
    type State = Saved<V, N>;

    fn backward(self, ops: Ops<Saved<V, N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let results = (ops.state.backward)(V::of(gradients.consume::<V::Backend>(&ops.node)));
        for ((parent, result), shape) in ops.parents.into_iter().zip(results).zip(ops.state.shapes) {
            if let Some(parent) = parent {
                let result = result.expect("the gradient of each tracked input is computed");
                gradients.register::<V::Backend>(parent.id, result.shaped(shape));
            }
        }
    }
}
