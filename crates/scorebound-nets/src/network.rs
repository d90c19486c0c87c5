//! A network with the rules that turn its output into a prediction of the noise.

use std::collections::HashMap;
use std::sync::Arc;

use burn::module::{Module, ParamId};
use burn::tensor::{Device, Tensor, TensorData};
use scorebound_backend::is_gpu;
use scorebound_backend::ops::{self, Products};
use scorebound_diffusion::{
    Condition, Conditioning, Differentiated, Dropout, PredictError, Prediction, Process, Query, noise_variance, rows,
};
use serde::{Deserialize, Serialize};

use crate::ModelError;
use crate::clock::{Clock, TIMESTEPS};
use crate::conditions;
use crate::error::require;
use crate::gaussian::{Fit, Gaussian};
use crate::mlp::{Mlp, MlpConfig, Tape};
use crate::unet::{UNet, UNetConfig, fourier};
use crate::weights::{self, Named, Source};

/// A new U-Net for up to this many values is smooth in λ. Its ODE takes the exact divergence, so each step is dear.
const SMOOTH: usize = 64;

/// The most values in one sample.
const MOST_DIMENSIONS: usize = 1 << 26;

/// The kind and size of a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// A U-Net, for images.
    UNet(UNetConfig),
    /// A residual MLP, for anything flattened.
    Mlp(MlpConfig),
}

/// All that defines a network but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub(crate) shape: Vec<usize>,
    pub(crate) architecture: Architecture,
    pub(crate) prediction: Prediction,
    pub(crate) process: Process,
    pub(crate) timesteps: Clock,
    #[serde(default, skip_serializing_if = "Conditioning::is_none")]
    pub(crate) conditioning: Conditioning,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) edm: Option<Edm>,
    /// For a table with a schema, how many features the network is told of each row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cells: Option<usize>,
}

/// An imported model's departures from [`Prediction::Edm`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edm {
    pub sigma_data: f64,
    /// Whether `c_out` has the other sign, which diffusers calls `v_prediction`.
    pub is_negated: bool,
}

impl Edm {
    pub const USUAL: Self = Self { sigma_data: 0.5, is_negated: false };
}

impl Blueprint {
    /// A network for samples of `shape`, whose timestep falls evenly from 999 to 0 as λ rises. A U-Net for a
    /// flow or for EDM has the timestep that diffusers' schedulers give those.
    pub fn new(shape: Vec<usize>, architecture: Architecture, prediction: Prediction, process: Process) -> Self {
        let timesteps = match (&architecture, prediction) {
            (Architecture::UNet(_), Prediction::Flow) => Clock::Flow(TIMESTEPS as f64),
            (Architecture::UNet(_), Prediction::Edm) => Clock::Edm,
            _ => Clock::even(process),
        };
        Self {
            shape,
            architecture,
            prediction,
            process,
            timesteps,
            conditioning: Conditioning::None,
            edm: None,
            cells: None,
        }
    }

    /// The network that takes these conditions.
    #[must_use]
    pub fn with_conditioning(self, conditioning: Conditioning) -> Self {
        Self { conditioning, ..self }
    }

    /// The network of a table with a schema. In place of its conditions it takes a [`Condition::Vector`] of this many
    /// features, whose first D are 1 for each value of x that is wanted. The other values are independent N(0, 1).
    #[must_use]
    pub fn with_cells(self, features: usize) -> Self {
        Self { cells: Some(features), ..self }
    }

    fn feature_count(&self) -> usize {
        self.cells.unwrap_or_else(|| conditions::width(&self.conditioning))
    }

    /// The conditions that the network takes.
    pub fn conditioning(&self) -> &Conditioning {
        &self.conditioning
    }

    /// The network with fresh weights, which depend on the seed alone.
    pub fn init(&self, seed: u64, device: &Device) -> Result<Network, ModelError> {
        self.build(Source::drawn(seed, device), None)
    }

    /// [`Self::init`] for data of which these are some rows, in `x`. An MLP that corrects a
    /// [Gaussian](MlpConfig::gaussian) starts as the one that fits them.
    pub fn init_for(&self, rows: &[Vec<f64>], seed: u64, device: &Device) -> Result<Network, ModelError> {
        let dim: usize = self.shape.iter().product();
        require!(rows.iter().all(|row| row.len() == dim), "each row must have the network's {dim} values");
        let has_gaussian = matches!(&self.architecture, Architecture::Mlp(config) if config.gaussian);
        self.build(Source::drawn(seed, device), (has_gaussian && !rows.is_empty()).then(|| Fit::to(rows)).as_ref())
    }

    pub(crate) fn load(&self, tensors: Named, device: &Device) -> Result<Network, ModelError> {
        self.build(Source::stored(tensors, device), None)
    }

    fn build(&self, mut source: Source, fit: Option<&Fit>) -> Result<Network, ModelError> {
        let body = self.body(&mut source, fit)?;
        let (blueprint, names) = (Arc::new(self.clone()), Arc::new(source.finish()?));
        Ok(Network { body, blueprint, names, products: Products::F32 })
    }

    pub(crate) fn body(&self, source: &mut Source, fit: Option<&Fit>) -> Result<Body, ModelError> {
        let dim = self.shape.iter().fold(1, |dim: usize, &side| dim.saturating_mul(side));
        require!(
            (1..=MOST_DIMENSIONS).contains(&dim),
            "a sample has 1 to {MOST_DIMENSIONS} values, not {:?}",
            self.shape
        );
        require!(self.timesteps.is_valid(), "λ must fall from each timestep to the next");
        require!(self.conditioning.is_valid(), "its `conditioning` needs a positive share or std for each name");
        require!(
            self.edm.is_none_or(|edm| edm.sigma_data.is_normal() && edm.sigma_data > 0.0),
            "`sigma_data` must be positive"
        );
        require!(self.cells.is_none_or(|cells| cells >= dim), "its `cells` must be at least D");
        let conditions = self.feature_count();
        self.process.narrowed(None, None).map_err(|error| ModelError::Invalid(error.to_string()))?;
        Ok(match (&self.architecture, self.shape.as_slice()) {
            (Architecture::UNet(config), &[channels, height, width]) => {
                let has_thousand = matches!(self.timesteps, Clock::Table(_) | Clock::Flow(_));
                let is_smooth = has_thousand && channels.saturating_mul(height).saturating_mul(width) <= SMOOTH;
                Body::UNet(UNet::new(source, config, [channels, height, width], conditions, is_smooth)?)
            }
            (Architecture::UNet(_), _) => {
                return Err(ModelError::Invalid("a U-Net needs images; vectors take an MLP".into()));
            }
            (Architecture::Mlp(config), _) if config.gaussian => Body::Table(Table {
                mlp: Mlp::new(source, config, dim, conditions)?,
                gaussian: Gaussian::new(source, dim, fit)?,
            }),
            (Architecture::Mlp(config), _) => Body::Mlp(Mlp::new(source, config, dim, conditions)?),
        })
    }
}

#[derive(Module, Debug)]
pub struct Table {
    gaussian: Gaussian,
    mlp: Mlp,
}

#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Body {
    UNet(UNet),
    Mlp(Mlp),
    Table(Table),
}

/// A score network, made by [`Blueprint::init`] or taken from a [`Model`](crate::Model).
#[derive(Module, Debug)]
pub struct Network {
    body: Body,
    #[module(skip)]
    blueprint: Arc<Blueprint>,
    #[module(skip)]
    names: Arc<HashMap<ParamId, String>>,
    #[module(skip)]
    products: Products,
}

impl Network {
    /// How the network is built.
    pub fn blueprint(&self) -> &Blueprint {
        &self.blueprint
    }

    /// [`Self::predict_given`] no condition.
    ///
    /// # Panics
    ///
    /// If the network needs one.
    pub fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], dropout: &mut Dropout) -> Tensor<2> {
        let conditions = vec![Condition::None; log_snr.len()];
        self.predict_given(u, log_snr, &conditions, dropout).unwrap_or_else(|error| panic!("{error}"))
    }

    /// ε̂ at `u = x/α`. The network itself sees `x`, the timestep and the condition.
    ///
    /// # Shapes
    ///
    /// - u and result: `[batch, D]`, with one λ and one condition for each row
    pub fn predict_given(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        conditions: &[Condition],
        dropout: &mut Dropout,
    ) -> Result<Tensor<2>, PredictError> {
        self.taped(u, log_snr, conditions, dropout, None)
    }

    /// ε̂ and its exact divergence, for an MLP in f32 on the CPU.
    pub(crate) fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let Blueprint { prediction, process, edm, .. } = self.blueprint();
        let (Body::Mlp(mlp) | Body::Table(Table { mlp, .. })) = &self.body else { return Ok(None) };
        let is_partial =
            self.blueprint.cells.is_some() && conditions::wanted(&query.conditions, query.points.dims()[1]).is_some();
        if is_partial || is_gpu(&query.points.device()) || self.products != Products::F32 || edm.is_some() {
            return Ok(None);
        }
        let (mut tape, [count, dim], log_snr) = (Tape::default(), query.points.dims(), &query.log_snr);
        let noise = self.taped(query.points, log_snr, &query.conditions, &mut Dropout::off(), Some(&mut tape))?;
        let derivative = match &self.body {
            Body::Table(Table { gaussian, .. }) => {
                mlp.diagonal(tape, gaussian.axes()).map(|diagonal| gaussian.divergence(diagonal, log_snr))
            }
            // The conversion to ε̂ is linear, so it also takes the traces of x and of the output to that of ε̂.
            _ => mlp.diagonal(tape, None).map(|diagonal| {
                let of_x = rows::like(&noise, vec![dim as f64; count]);
                let in_x = prediction.to_noise(*process, of_x, diagonal.sum_dim(1), log_snr);
                rows::scale(in_x, log_snr.iter().map(|&log_snr| prediction.input_scale(*process, log_snr)))
            }),
        };
        Ok(derivative.map(|derivative| Differentiated { noise, derivative }))
    }

    /// The rows that keep one thread busy for long enough to pay for reading all weights, and still fit its cache.
    pub fn rows_per_thread(&self) -> usize {
        match (&self.body, &self.blueprint().shape[..]) {
            (Body::UNet(_), [_, height, width]) => (4096 / (height * width)).clamp(1, 16),
            _ => 256,
        }
    }

    fn taped(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        conditions: &[Condition],
        dropout: &mut Dropout,
        tape: Option<&mut Tape>,
    ) -> Result<Tensor<2>, PredictError> {
        let shape @ [count, dim] = u.dims();
        let Some(wanted) = self.blueprint.cells.and_then(|_| conditions::wanted(conditions, dim)) else {
            return self.of_wanted(u, log_snr, conditions, dropout, tape, None);
        };
        let are_whole = wanted.chunks(dim).map(|row| f32::from(!row.contains(&0.0))).collect();
        let (are_whole, wanted) =
            (ops::upload(are_whole, [count, 1], &u.device()), ops::upload(wanted, shape, &u.device()));
        let own = self.of_wanted(u.clone() * wanted.clone(), log_snr, conditions, dropout, tape, Some(are_whole))?;
        let normal = rows::scale(u, log_snr.iter().map(|&it| noise_variance(it)).map(|v| v.sqrt() / (1.0 + v)));
        Ok(normal.clone() + (own - normal) * wanted)
    }

    /// ε̂ of the values that are wanted. `are_whole` has a 1 for each row in which all are, unless that is every row.
    fn of_wanted(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        conditions: &[Condition],
        dropout: &mut Dropout,
        tape: Option<&mut Tape>,
        are_whole: Option<Tensor<2>>,
    ) -> Result<Tensor<2>, PredictError> {
        let Blueprint { prediction, process, timesteps, conditioning, edm, cells, .. } = self.blueprint();
        // Where all rows share their λ and condition, as on a solver's grid, those are embedded once.
        let is_shared =
            log_snr.iter().all(|other| *other == log_snr[0]) && conditions.iter().all(|it| *it == conditions[0]);
        let distinct = if is_shared { &log_snr[..1] } else { log_snr };
        let timesteps: Vec<f64> = distinct.iter().map(|&log_snr| timesteps.timestep(log_snr)).collect();
        let features = match cells {
            Some(width) => conditions::of_cells(&conditions[..distinct.len()], u.dims()[1], *width),
            None => conditions::features(conditioning, &conditions[..distinct.len()]),
        }?;
        let shape = [distinct.len(), self.blueprint.feature_count()];
        let features = (shape[1] > 0).then(|| ops::upload(features, shape, &u.device()).cast(u.dtype()));
        let forward = |x| match &self.body {
            Body::UNet(unet) => unet.forward(x, &timesteps, features, dropout, self.products),
            Body::Mlp(mlp) | Body::Table(Table { mlp, .. }) => {
                mlp.forward(x, &timesteps, features, dropout, self.products, tape)
            }
        };
        if let Body::Table(Table { gaussian, .. }) = &self.body {
            return Ok(gaussian.predict_noise(u, distinct, are_whole, forward));
        }
        let waves = match &self.blueprint().architecture {
            Architecture::UNet(config) => fourier::features(&u, log_snr, &config.fourier_periods),
            _ => Vec::new(),
        };
        // Another σ_data is the usual one for data in other units.
        let unit = edm.map_or(1.0, |edm| edm.sigma_data / Edm::USUAL.sigma_data);
        let log_snr: Vec<f64> = log_snr.iter().map(|log_snr| log_snr + 2.0 * unit.ln()).collect();
        let x = rows::scale(u, log_snr.iter().map(|&log_snr| prediction.input_scale(*process, log_snr) / unit));
        let output =
            forward(if waves.is_empty() { x.clone() } else { Tensor::cat([vec![x.clone()], waves].concat(), 1) });
        let output = if edm.is_some_and(|edm| edm.is_negated) { -output } else { output };
        Ok(prediction.to_noise(*process, x, output, &log_snr))
    }

    /// These weights in a network that takes other conditions. Any weights that those add start at zero, so an
    /// unconditional network goes on computing what it did.
    pub fn with_conditioning(&self, conditioning: Conditioning) -> Result<Self, ModelError> {
        let (blueprint, mut tensors) = (self.blueprint().clone().with_conditioning(conditioning), self.tensors());
        for (name, fresh) in blueprint.init(0, &Device::flex())?.tensors() {
            let shape = fresh.shape().to_vec();
            tensors.entry(name).or_insert_with(|| TensorData::new(vec![0.0f32; shape.iter().product()], shape));
        }
        blueprint.load(tensors, &self.devices()[0])
    }

    /// A copy whose inner convolutions and linear layers multiply at this precision, and whose
    /// gradients flow back to this one.
    ///
    /// The layers that read the input, write the output or embed λ stay in f32: at λ = 13 the noise
    /// is 0.15% of the signal, and bf16 rounds by up to 0.4%. So do normalisations and attention's weights.
    pub fn with_products(&self, products: Products) -> Self {
        Self { products, ..self.clone() }
    }

    /// [`Self::with_products`] in bf16.
    pub fn with_bf16_products(&self) -> Self {
        self.with_products(Products::Bf16)
    }

    /// The name under which a parameter is stored.
    pub fn parameter_name(&self, id: ParamId) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }

    pub(crate) fn tensors(&self) -> Named {
        weights::collect(self, &self.names)
    }
}
