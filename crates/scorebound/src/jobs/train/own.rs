//! Training a user's own network.

use burn::module::{ModuleVisitor, Param};
use burn::tensor::Tensor;
use scorebound_diffusion::{Dropout, PredictError, Predictor, Query, Signature};
use scorebound_train::{NetworkSection, Trainable};
use sha2::{Digest, Sha256};

use super::Train;
use super::plan::Plan;
use super::run::{Start, Trained, run};
use crate::error::{Result, refusal};
use crate::load::or_best;
use crate::model::described;
use crate::{ComputeDevice, Model, Process, Progress};

impl Train {
    /// Trains your own network, under the variance-preserving process. It sees quantised data in
    /// [−1, 1], and other data standardised. With `out` and `resume`, the same call continues the run,
    /// or gives its trained network back at once if it has finished.
    pub fn run_network<N: Trainable + Sync>(&self, network: N, progress: &Progress) -> Result<Trained<N>> {
        progress.job(self, || {
            let own: Vec<_> = network.valid().devices().iter().take(1).map(described).collect();
            if own.is_empty() {
                return Err(refusal("the network has no parameters to train"));
            }
            let devices = or_best(Some(self.devices.as_deref().unwrap_or(&own)))?;
            let mut plan = Plan::new(self, &self.layers()?, None, false)?;
            if plan.recipe.network != NetworkSection::default() {
                return Err(refusal("‘init’ and a recipe's [network] describe one of scorebound's networks, and this run is of your own"));
            }
            let (transform, name) = (plan.transform()?, self.model_name());
            let process = plan.process(&transform)?;
            let mut signature = Signature::new(plan.data.shape().into(), process, devices[0].burn().clone());
            signature.conditioning = plan.conditioning.clone();
            let plan = self.admit(plan, transform.clone(), progress)?;
            let model_of = Box::new(move |network| {
                Model::new(&name, Fixed { network, signature: signature.clone() }).with_transform(transform.clone())
            });
            run(self, plan, Start { network, process, devices, model_of, table: None }, progress)
        })
    }
}

impl Model {
    /// A network that was trained in a loop of your own, such as burn's `Learner` with a [`Loss`](scorebound_train::Loss)
    /// of this process. `shape` is that of one sample.
    pub fn of_trainable<N: Trainable + Sync>(name: &str, network: N, shape: &[usize], process: Process) -> Self {
        let network = network.valid();
        let device = network.devices().into_iter().next().unwrap_or_else(|| ComputeDevice::cpu().burn().clone());
        Self::new(name, Fixed { network, signature: Signature::new(shape.into(), process, device) })
    }
}

/// A network whose weights no longer change.
struct Fixed<N> {
    network: N,
    signature: Signature,
}

impl<N: Trainable + Sync> Predictor for Fixed<N> {
    fn signature(&self) -> Signature {
        self.signature.clone()
    }

    fn identify(&self) -> String {
        struct Hasher(Sha256);
        impl ModuleVisitor for Hasher {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                self.0.update(scorebound_backend::read(parameter.val()).as_bytes());
            }
        }
        let mut hasher = Hasher(Sha256::new());
        self.network.visit(&mut hasher);
        hasher.0.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn predict(&self, query: Query) -> std::result::Result<Tensor<2>, PredictError> {
        let (Query { points, log_snr, conditions, .. }, dropout) = (query, &mut Dropout::off());
        match conditions.iter().find(|condition| !self.signature.conditioning.takes(condition)) {
            Some(condition) => Err(PredictError::Condition(condition.clone())),
            None if self.signature.conditioning.is_none() => Ok(self.network.predict_noise(points, &log_snr, dropout)),
            None => (self.network.predict_given(points, &log_snr, &conditions, dropout))
                .ok_or_else(|| PredictError::Condition(conditions[0].clone())),
        }
    }
}
