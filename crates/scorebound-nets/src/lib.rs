//! scorebound's networks, and the folders that hold them.
//!
//! A [`Network`] is a U-Net or an MLP together with its [`Blueprint`], which says how it is built,
//! how λ becomes its timestep and what its output means. A [`Model`] is a frozen network with the
//! transform of its data; it is a [`Predictor`](scorebound_diffusion::Predictor), and it is what
//! a run folder or a diffusers folder opens as.
//!
//! ```
//! use burn::tensor::Device;
//! use scorebound_data::Transform;
//! use scorebound_diffusion::{Predictor, Process};
//! use scorebound_nets::{Architecture, Blueprint, MlpConfig, Model, Prediction};
//!
//! let mlp = Architecture::Mlp(MlpConfig::new(32, 2));
//! let blueprint = Blueprint::new(vec![2], mlp, Prediction::Velocity, Process::default());
//! let model = Model::new(blueprint.init(0, &Device::flex())?, Transform::Identity);
//! assert_eq!(model.signature().dim(), 2);
//! # Ok::<(), scorebound_nets::ModelError>(())
//! ```

mod clock;
mod conditions;
pub mod diffusers;
mod dino;
mod error;
mod folder;
mod footprint;
mod gaussian;
mod hub;
mod layers;
mod mlp;
mod model;
mod network;
mod pieces;
mod unet;
mod weights;

pub use dino::Dino;
pub use error::ModelError;
pub use folder::{Calibration, RunFolder, TrainedOn};
pub use footprint::Footprint;
pub use mlp::MlpConfig;
pub use model::Model;
pub use network::{Architecture, Blueprint, Network};
pub use scorebound_diffusion::{Dropout, Prediction};
pub use unet::UNetConfig;
