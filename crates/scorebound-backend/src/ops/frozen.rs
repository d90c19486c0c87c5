//! Weights that do not change between calls.

use std::fmt;
use std::sync::Arc;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;

use super::bridge::{self, Floats};
use super::engine::Engine;
use crate::kernels::kept::{self, Form, Store};

/// A module's present weights, with what the CPU's kernels have made of them: transposes and Winograd's transforms. Those
/// take at most 288 MiB. They save time, and change no result.
#[derive(Clone)]
pub struct Frozen(Arc<Store>);

fn on_cpu<const D: usize>(tensor: Tensor<D>) -> Option<Floats> {
    matches!(Engine::of(&tensor), Some(Engine::Cpu(_))).then(|| bridge::values(tensor))
}

impl Frozen {
    /// The module's weights. Nothing is made of them until an operation needs it.
    pub fn of(module: &impl Module) -> Self {
        struct Matrices(Vec<Floats>);
        impl ModuleVisitor for Matrices {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                self.0.extend(Some(parameter.val()).filter(|_| D > 1).and_then(on_cpu));
            }
        }
        let mut matrices = Matrices(Vec::new());
        module.visit(&mut matrices);
        Self(Arc::new(Store::new(matrices.0)))
    }

    /// Runs `work`, in which this thread's operations on these weights reuse what earlier ones have made.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.during(work)
    }

    /// The weights and the bias of two linear layers merged into one, as `merge` computes them. `weights` belongs to
    /// one of the two layers, and identifies the pair. Inside [`Self::during`], the result is kept for later calls.
    pub fn merged(weights: Tensor<2>, merge: impl Fn() -> (Tensor<2>, Tensor<1>)) -> (Tensor<2>, Tensor<1>) {
        match on_cpu(weights) {
            Some(weights) => Arc::unwrap_or_clone(kept::get_or_make(&weights, Form::Merged, weights.len(), merge)),
            None => merge(),
        }
    }
}

impl fmt::Debug for Frozen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Frozen")
    }
}
