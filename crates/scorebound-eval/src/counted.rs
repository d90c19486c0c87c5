//! Counting a model's calls, which are what an estimate costs.

use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use burn::tensor::{DType, Device, Tensor};
use scorebound_diffusion::{Mixture, Process, ScoreModel};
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
    model: &'a dyn ScoreModel,
    calls: Arc<[AtomicU64; 2]>,
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync + 'a>>,
}

impl<'a> Counted<'a> {
    pub fn new(model: &'a dyn ScoreModel) -> Self {
        Self { model, calls: Default::default(), progress: None }
    }

    pub fn uncounted(&self) -> &'a dyn ScoreModel {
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

    fn count(&self, rows: usize, with_gradient: bool) {
        for count in &self.calls[..=usize::from(with_gradient)] {
            count.fetch_add(rows as u64, Relaxed);
        }
        self.progress.as_ref().inspect(|progress| progress(rows as u64));
    }
}

impl ScoreModel for Counted<'_> {
    fn shape(&self) -> Vec<usize> {
        self.model.shape()
    }

    fn process(&self) -> Process {
        self.model.process()
    }

    fn fingerprint(&self) -> String {
        self.model.fingerprint()
    }

    fn device(&self) -> Device {
        self.model.device()
    }

    fn dtype(&self) -> DType {
        self.model.dtype()
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        self.count(log_snr.len(), false);
        self.model.predict_noise(u, log_snr)
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        self.count(log_snr.len(), true);
        self.model.predict_noise_with_gradient(u, log_snr, direction)
    }

    fn predict_noise_with_divergence(&self, u: Tensor<2>, log_snr: &[f64]) -> Option<[Tensor<2>; 2]> {
        self.model.predict_noise_with_divergence(u, log_snr).inspect(|_| self.count(log_snr.len(), true))
    }

    fn as_mixture(&self) -> Option<&Mixture> {
        self.model.as_mixture()
    }
}
