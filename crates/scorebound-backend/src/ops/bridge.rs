//! Between burn's tensors, with or without autodiff, and the kernels' slices.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Flex, TensorMetadata, flex::FlexTensor, tensor::FloatTensor};
use burn::tensor::{DType, Shape, Tensor, TensorData};

use crate::kernels::simd::InstructionSet;

type Differentiable = FloatTensor<Autodiff<Flex>>;

/// The instruction set for an operation on `tensor`, if the kernels can take it.
pub fn tuned<const D: usize>(tensor: &Tensor<D>) -> Option<InstructionSet> {
    let usable = tensor.dtype() == DType::F32 && tensor.shape().num_elements() > 0;
    (usable && Operand::try_new(tensor.clone()).is_some()).then(InstructionSet::best)
}

/// The contiguous values of a tensor on the CPU. Clones share them.
#[derive(Clone)]
pub struct Values(FlexTensor);

impl Deref for Values {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("every operand is f32, like the first")
    }
}

impl From<Vec<f32>> for Values {
    fn from(values: Vec<f32>) -> Self {
        let len = values.len();
        Self(FlexTensor::from_data(TensorData::new(values, [len])))
    }
}

/// An input of a kernel.
pub enum Operand {
    Plain(FlexTensor),
    Differentiable(Differentiable),
}

impl Operand {
    fn try_new<const D: usize>(tensor: Tensor<D>) -> Option<Self> {
        if tensor.is_autodiff() {
            tensor.try_into_primitive::<Autodiff<Flex>>().ok().map(Self::Differentiable)
        } else {
            tensor.try_into_primitive::<Flex>().ok().map(Self::Plain)
        }
    }

    /// Stands for an optional input that was not given.
    pub fn absent() -> Self {
        Self::Plain(Values::from(vec![0.0]).0)
    }

    pub fn values(&self) -> Values {
        Values(match self {
            Self::Plain(tensor) => tensor.to_contiguous(),
            Self::Differentiable(tensor) => tensor.primitive().to_contiguous(),
        })
    }

    fn needs_gradient(&self) -> bool {
        matches!(self, Self::Differentiable(tensor) if tensor.is_tracked())
    }
}

impl<const D: usize> From<Tensor<D>> for Operand {
    fn from(tensor: Tensor<D>) -> Self {
        Self::try_new(tensor).expect("every operand is on the CPU, like the first")
    }
}

/// Runs a kernel as a burn operation with a result of this `shape`.
///
/// `forward` gets the inputs and which of them need a gradient. It returns the result, and the
/// backward pass: a function from the result's gradient to those of the inputs.
pub fn operation<const N: usize, const D: usize, B>(
    operands: [Operand; N],
    shape: [usize; D],
    forward: impl FnOnce([Values; N], [bool; N]) -> (Vec<f32>, B),
) -> Tensor<D>
where
    B: Fn(Values) -> [Option<Values>; N] + Send + Sync + 'static,
{
    let inputs = operands.each_ref().map(Operand::values);
    let shapes = inputs.each_ref().map(|input| input.0.shape());
    let (result, backward) = forward(inputs, operands.each_ref().map(Operand::needs_gradient));
    let result = FlexTensor::from_data(TensorData::new(result, shape));
    if operands.iter().all(|operand| matches!(operand, Operand::Plain(_))) {
        return Tensor::from_primitive::<Flex>(result);
    }
    let parents = operands.map(|operand| match operand {
        Operand::Plain(tensor) => Differentiable::new(tensor),
        Operand::Differentiable(tensor) => tensor,
    });
    let step = Step.prepare::<NoCheckpointing>(parents.each_ref().map(Differentiable::node));
    Tensor::from_primitive::<Autodiff<Flex>>(match step.compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(Saved { shapes, backward: Arc::new(backward) }, result),
        OpsKind::UnTracked(step) => step.finish(result),
    })
}

#[derive(Debug)]
struct Step;

#[derive(Clone)]
struct Saved<const N: usize> {
    shapes: [Shape; N],
    backward: Arc<dyn Fn(Values) -> [Option<Values>; N] + Send + Sync>,
}

impl<const N: usize> fmt::Debug for Saved<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shapes.fmt(f)
    }
}

impl<const N: usize> Backward<Flex, N> for Step {
    type State = Saved<N>;

    fn backward(self, ops: Ops<Saved<N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = Values(gradients.consume::<Flex>(&ops.node).to_contiguous());
        let results = (ops.state.backward)(upstream);
        for ((parent, result), shape) in ops.parents.into_iter().zip(results).zip(ops.state.shapes) {
            if let Some(parent) = parent {
                let result = result.expect("the gradient of each tracked input is computed");
                gradients.register::<Flex>(parent.id, result.0.reshape(shape));
            }
        }
    }
}
