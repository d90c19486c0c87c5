//! Counting a model's calls, which are what an estimate costs, and where it can be cancelled.

use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use burn::tensor::Tensor;
use scorebound_diffusion::{Condition, Differentiated, Mixture, PredictError, Predictor, Query, Signature};
use serde::{Deserialize, Serialize};

/// Calls of a model, counted once for each sample in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calls {
    /// All calls.
    pub network_calls: u64,
    /// Those among them that also took an input gradient, which doubles their cost.
    pub gradient_calls: u64,
}

impl Add for Calls {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            network_calls: self.network_calls + other.network_calls,
            gradient_calls: self.gradient_calls + other.gradient_calls,
        }
    }
}

/// Clones share their counts.
#[derive(Clone)]
pub struct Counted<'a> {
    model: &'a dyn Predictor,
    pub cancel: Arc<AtomicBool>,
    calls: Arc<[AtomicU64; 2]>,
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync + 'a>>,
}

impl<'a> Counted<'a> {
    pub fn new(model: &'a dyn Predictor) -> Self {
        Self { model, calls: Default::default(), cancel: Default::default(), progress: None }
    }

    /// From now on, adds its calls to the counts of `other`.
    pub fn count_with(&mut self, other: &Self) {
        self.calls = other.calls.clone();
    }

    pub fn uncounted(&self) -> &dyn Predictor {
        self.model
    }

    pub fn take(&self) -> Calls {
        let [network_calls, gradient_calls] = self.calls.each_ref().map(|count| count.swap(0, Relaxed));
        Calls { network_calls, gradient_calls }
    }

    /// Runs `work`, and leaves its calls out of the counts if it fails.
    pub fn counting_success<T, E>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let before = self.calls.each_ref().map(|count| count.load(Relaxed));
        work().inspect_err(|_| self.calls.iter().zip(before).for_each(|(count, before)| count.store(before, Relaxed)))
    }

    fn check_cancel(&self) -> Result<(), PredictError> {
        if self.cancel.load(Relaxed) { Err(PredictError::Cancelled) } else { Ok(()) }
    }

    fn count(&self, rows: usize, with_gradient: bool) {
        for count in &self.calls[..=usize::from(with_gradient)] {
            count.fetch_add(rows as u64, Relaxed);
        }
        self.progress.as_ref().inspect(|progress| progress(rows as u64));
    }
}

impl Predictor for Counted<'_> {
    fn signature(&self) -> Signature {
        self.model.signature()
    }

    fn identify(&self) -> String {
        self.model.identify()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        self.check_cancel()?;
        self.count(query.log_snr.len(), false);
        self.model.predict(query)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        self.check_cancel()?;
        self.count(query.log_snr.len(), true);
        self.model.predict_with_gradient(query, direction)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        self.check_cancel()?;
        // Only a closed form does without a gradient for each dimension.
        let [rows, dim] = query.points.dims();
        let each = if self.model.closed_form(&query.conditions[0]).is_some() { 1 } else { dim };
        Ok(self.model.predict_with_divergence(query)?.inspect(|_| self.count(rows * each, true)))
    }

    fn closed_form(&self, condition: &Condition) -> Option<&Mixture> {
        self.model.closed_form(condition)
    }
}
