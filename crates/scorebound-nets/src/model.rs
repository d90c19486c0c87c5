//! A frozen network as a score model.

use std::sync::OnceLock;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};
use scorebound_backend::ops::Products;
use scorebound_data::Transform;
use scorebound_diffusion::{Process, RangeError, ScoreModel};
use sha2::{Digest, Sha256};

use crate::clock::Clock;
use crate::{Dropout, Network};

/// A network that is ready to evaluate, with the transform from its data to its `x`.
#[derive(Clone, Debug)]
pub struct Model {
    network: Network,
    transform: Transform,
    process: Process,
    device: Device,
    fingerprint: OnceLock<String>,
}

impl Model {
    /// Freezes a network.
    pub fn new(network: Network, transform: Transform) -> Self {
        let network = network.valid();
        let (process, device) = (network.blueprint().process, network.devices()[0].clone());
        Self { network, transform, process, device, fingerprint: OnceLock::new() }
    }

    /// The network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// From the data's own units to `x`.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// The model over part of its range of λ.
    pub fn narrowed(self, lambda_min: Option<f64>, lambda_max: Option<f64>) -> Result<Self, RangeError> {
        Ok(Self { process: self.process.narrowed(lambda_min, lambda_max)?, ..self })
    }

    /// The timestep that the network is given at this λ, unless it is given σ.
    pub fn timestep(&self, log_snr: f64) -> Option<f64> {
        let clock = &self.network.blueprint().timesteps;
        (*clock != Clock::Sigma).then(|| clock.timestep(log_snr))
    }

    /// The model with [looser products](Network::with_products). Its fingerprint stays the same.
    pub fn with_products(self, products: Products) -> Self {
        Self { network: self.network.with_products(products), ..self }
    }

    /// A copy on another device.
    pub fn on(&self, device: &Device) -> Self {
        Self { network: self.network.clone().fork(device), device: device.clone(), ..self.clone() }
    }
}

impl ScoreModel for Model {
    fn shape(&self) -> Vec<usize> {
        self.network.blueprint().shape.clone()
    }

    fn process(&self) -> Process {
        self.process
    }

    fn fingerprint(&self) -> String {
        struct Hasher(Sha256);
        impl ModuleVisitor for Hasher {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                self.0.update(scorebound_backend::read(parameter.val()).as_bytes());
            }
        }
        let compute = || {
            let settings =
                serde_json::to_vec(&(self.network.blueprint(), &self.transform)).expect("the settings are JSON");
            let mut hasher = Hasher(Sha256::new_with_prefix(settings));
            self.network.visit(&mut hasher);
            hasher.0.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
        };
        self.fingerprint.get_or_init(compute).clone()
    }

    fn device(&self) -> Device {
        self.device.clone()
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        self.network.predict_noise(u, log_snr, &mut Dropout::off())
    }
}
