//! A frozen network as a score model.

use std::sync::{Arc, OnceLock};

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};
use scorebound_backend::ops::{Frozen, Products};
use scorebound_data::Transform;
use scorebound_diffusion::{
    Conditioning, Differentiated, PredictError, Predictor, Process, Query, RangeError, Signature,
};
use sha2::{Digest, Sha256};

use crate::clock::Clock;
use crate::{Dropout, ModelError, Network, pieces};

/// A network that is ready to evaluate, with the transform from its data to its `x`. As a [`Predictor`] it takes
/// its [conditions](crate::Blueprint::conditioning).
#[derive(Clone, Debug)]
pub struct Model {
    network: Network,
    /// What the CPU's kernels keep of the network's weights between calls.
    frozen: Frozen,
    transform: Transform,
    process: Process,
    /// The range within which that may be chosen, if it is wider.
    pub(crate) widest: Option<Process>,
    device: Device,
    fingerprint: Arc<OnceLock<String>>,
}

impl Model {
    /// Freezes a network.
    pub fn new(network: Network, transform: Transform) -> Self {
        let network = network.valid();
        let (process, device) = (network.blueprint().process, network.devices()[0].clone());
        Self {
            frozen: Frozen::of(&network),
            network,
            transform,
            process,
            widest: None,
            device,
            fingerprint: Arc::default(),
        }
    }

    /// The network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The forward process that it reverses.
    pub fn process(&self) -> Process {
        self.process
    }

    /// From the data's own units to `x`.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// The model over part of its range of λ.
    pub fn narrowed(self, lambda_min: Option<f64>, lambda_max: Option<f64>) -> Result<Self, RangeError> {
        let [lambda_min, lambda_max] =
            [lambda_min.or(Some(self.process.lambda_min())), lambda_max.or(Some(self.process.lambda_max()))];
        Ok(Self { process: self.widest.unwrap_or(self.process).narrowed(lambda_min, lambda_max)?, ..self })
    }

    /// The timestep that the network is given at this λ, if it has a table of them.
    pub fn timestep(&self, log_snr: f64) -> Option<f64> {
        let clock = &self.network().blueprint().timesteps;
        matches!(clock, Clock::Table(_)).then(|| clock.timestep(log_snr))
    }

    /// The model with [looser products](Network::with_products). Its fingerprint stays the same.
    pub fn with_products(self, products: Products) -> Self {
        Self { network: self.network.with_products(products), ..self }
    }

    /// The model with [other conditions](Network::with_conditioning).
    pub fn with_conditioning(&self, conditioning: Conditioning) -> Result<Self, ModelError> {
        let network = self.network.with_conditioning(conditioning)?.valid();
        Ok(Self { frozen: Frozen::of(&network), network, fingerprint: Arc::default(), ..self.clone() })
    }

    /// A copy on another device.
    pub fn on(&self, device: &Device) -> Self {
        let network = self.network.clone().fork(device);
        Self { frozen: Frozen::of(&network), network, device: device.clone(), ..self.clone() }
    }

    fn in_pieces<T: Send>(
        &self,
        query: Query,
        answer: impl Fn(Query, &dyn Fn(&Tensor<2>) -> Tensor<2>) -> Result<T, PredictError> + Sync,
    ) -> Result<Vec<T>, PredictError> {
        pieces::each(query, self.network.rows_per_thread(), |piece, cut| self.frozen.during(|| answer(piece, cut)))
            .into_iter()
            .collect()
    }

    fn at(&self, points: Tensor<2>, query: &Query) -> Result<Tensor<2>, PredictError> {
        self.network.predict_given(points, &query.log_snr, &query.conditions, &mut Dropout::off())
    }
}

impl Predictor for Model {
    fn signature(&self) -> Signature {
        let blueprint = self.network.blueprint();
        let mut signature = Signature::new(blueprint.shape.clone(), self.process, self.device.clone());
        signature.conditioning = blueprint.conditioning.clone();
        signature
    }

    fn identify(&self) -> String {
        struct Hasher(Sha256);
        impl ModuleVisitor for Hasher {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                self.0.update(scorebound_backend::read(parameter.val()).as_bytes());
            }
        }
        let compute = || {
            let settings =
                serde_json::to_vec(&(self.network().blueprint(), &self.transform)).expect("the settings are JSON");
            let mut hasher = Hasher(Sha256::new_with_prefix(settings));
            self.network().visit(&mut hasher);
            hasher.0.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
        };
        self.fingerprint.get_or_init(compute).clone()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        self.in_pieces(query, |piece, _| self.at(piece.points.clone(), &piece)).map(pieces::join)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let answers = self.in_pieces(query, |piece, cut| {
            Differentiated::by_autodiff(piece.points.clone(), cut(&direction), |points| self.at(points, &piece))
        });
        answers.map(joined)
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let answers = self.in_pieces(query, |piece, _| self.network.predict_with_divergence(piece))?;
        Ok(answers.into_iter().collect::<Option<_>>().map(joined))
    }
}

fn joined(pieces: Vec<Differentiated>) -> Differentiated {
    let (noise, derivative): (Vec<_>, Vec<_>) = pieces.into_iter().map(|it| (it.noise, it.derivative)).unzip();
    Differentiated { noise: pieces::join(noise), derivative: pieces::join(derivative) }
}
