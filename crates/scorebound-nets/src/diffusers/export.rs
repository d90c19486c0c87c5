//! Writing a model as a folder that diffusers' `DDPMPipeline` loads.

use std::fs;
use std::path::Path;

use scorebound_data::Transform;
use scorebound_diffusion::{Conditioning, Scaling, noise_variance};
use serde::Deserialize;
use serde_json::{Value, json};

use super::weight_files::{USUAL, is_weights};
use crate::clock::Clock;
use crate::error::require;
use crate::folder::read_json;
use crate::network::Edm;
use crate::{Architecture, Blueprint, Model, ModelError, Prediction, conditions, weights};

/// The version of diffusers whose format is written.
const DIFFUSERS_VERSION: &str = "0.43.0";

const CONFIGS: [&str; 3] = ["unet/config.json", "scheduler/scheduler_config.json", "model_index.json"];

/// How far diffusers' λ may be from the model's. Rounding ᾱ to `f32` alone moves λ = 13.3 by 0.018.
const MOST_ERROR: f64 = 0.02;

/// The name and the bytes of each file of the pipeline's folder. The network is exact, and
/// the betas give each timestep the λ that it was trained at, as nearly as `f32` can. A model for which
/// that is not within 0.02 is refused.
pub fn export(model: &Model) -> Result<Vec<(String, Vec<u8>)>, ModelError> {
    let blueprint = model.network().blueprint();
    let Architecture::UNet(unet) = &blueprint.architecture else {
        return refuse("diffusers has no MLP");
    };
    require!(
        blueprint.conditioning.given().is_none(),
        "this model cannot be exported: a UNet2DModel takes no given columns"
    );
    require!(
        unet.fourier_periods.is_empty(),
        "this model cannot be exported: a UNet2DModel has no Fourier features of its input; train without them"
    );
    let mut scheduler = scheduler(blueprint)?;
    scheduler["_diffusers_version"] = json!(DIFFUSERS_VERSION);

    let (channels, sides) = (blueprint.shape[0], &blueprint.shape[1..]);
    let mut config = json!(unet);
    config["_class_name"] = json!("UNet2DModel");
    config["_diffusers_version"] = json!(DIFFUSERS_VERSION);
    config["_scorebound_transform"] = json!(model.transform());
    config["sample_size"] = if sides[0] == sides[1] { json!(sides[0]) } else { json!(sides) };
    config["in_channels"] = json!(channels);
    config["out_channels"] = json!(channels);
    if !blueprint.conditioning.is_none() {
        config["num_class_embeds"] = json!(conditions::width(&blueprint.conditioning));
        config["_scorebound_conditioning"] = json!(blueprint.conditioning);
    }

    let index = json!({
        "_class_name": "DDPMPipeline",
        "_diffusers_version": DIFFUSERS_VERSION,
        "scheduler": ["diffusers", scheduler["_class_name"]],
        "unet": ["diffusers", "UNet2DModel"],
    });
    let weights = (format!("unet/{USUAL}"), weights::serialize(&model.network().tensors()));
    let configs = CONFIGS.into_iter().zip([config, scheduler, index]);
    Ok([weights].into_iter().chain(configs.map(|(name, keys)| (name.into(), format!("{keys:#}\n").into()))).collect())
}

/// The files in `folder` that are of a pipeline.
pub fn pipeline_files(folder: &Path) -> Vec<String> {
    let in_unet = fs::read_dir(folder.join("unet")).into_iter().flatten().flatten();
    let weights = in_unet.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_weights(name));
    let names = weights.map(|name| format!("unet/{name}")).chain(CONFIGS.map(String::from));
    names.filter(|name| folder.join(name).exists()).collect()
}

fn refuse<T>(why: &str) -> Result<T, ModelError> {
    Err(ModelError::Invalid(format!("only a variance-preserving U-Net can be exported: {why}")))
}

/// The config of the scheduler that gives the network its own timesteps.
fn scheduler(blueprint: &Blueprint) -> Result<Value, ModelError> {
    let range = [blueprint.process.lambda_min(), blueprint.process.lambda_max()];
    Ok(match (&blueprint.timesteps, blueprint.process.scaling()) {
        (Clock::Flow(count), _) => json!({
            "_class_name": "FlowMatchEulerDiscreteScheduler",
            "num_train_timesteps": *count as usize,
            "_scorebound_range": range,
        }),
        (Clock::Edm, _) => {
            let Edm { sigma_data, is_negated } = blueprint.edm.unwrap_or(Edm::USUAL);
            let [sigma_max, sigma_min] = range.map(|log_snr| noise_variance(log_snr).sqrt());
            json!({
                "_class_name": "EDMEulerScheduler",
                "prediction_type": if is_negated { "v_prediction" } else { "epsilon" },
                "sigma_data": sigma_data,
                "sigma_min": sigma_min,
                "sigma_max": sigma_max,
            })
        }
        (Clock::Table(table), Scaling::VariancePreserving) => {
            let prediction = match blueprint.prediction {
                Prediction::Noise => "epsilon",
                Prediction::Velocity => "v_prediction",
                Prediction::Sample => "sample",
                _ => return refuse("DDPM has no prediction of the score"),
            };
            let betas = betas(table);
            check_betas(&betas, table)?;
            json!({
                "_class_name": "DDPMScheduler",
                "num_train_timesteps": table.len(),
                "prediction_type": prediction,
                "clip_sample": false,
                "variance_type": "fixed_small",
                "trained_betas": betas,
                "_scorebound_log_snr": table,
            })
        }
        _ => return refuse("this one is variance exploding"),
    })
}

/// The betas for a table of λ.
///
/// diffusers rounds each 1 − β to `f32`. So each β is one that survives the rounding, and makes up for what those
/// before it lost.
pub fn betas(table: &[f64]) -> Vec<f64> {
    let mut signal = 1.0;
    let beta = |&log_snr: &f64| {
        let alpha = rounded_alpha(1.0 - ((1.0 + noise_variance(log_snr)).recip() / signal).min(1.0));
        signal *= alpha;
        // Too small to count in `f32`, and keeps λ falling in `f64`.
        (1.0 - alpha).max(1e-12)
    };
    table.iter().map(beta).collect()
}

fn rounded_alpha(beta: f64) -> f64 {
    f64::from(1.0 - beta as f32)
}

/// Repeats diffusers' running product ᾱ, which PyTorch accumulates in `f64` and stores in `f32`.
fn check_betas(betas: &[f64], table: &[f64]) -> Result<(), ModelError> {
    let mut signal = 1.0;
    for (&beta, &log_snr) in betas.iter().zip(table) {
        signal *= rounded_alpha(beta);
        let stored = f64::from(signal as f32);
        let found = (stored / (1.0 - stored)).ln();
        require!(
            (found - log_snr).abs() <= MOST_ERROR,
            "this model cannot be exported: diffusers' f32 scheduler would turn its λ of {log_snr:.3} into {found:.3}. Train with a {}",
            if log_snr > 0.0 { "`lambda_max` of 13.3 or less" } else { "higher `lambda_min`" }
        );
    }
    Ok(())
}

/// What [`export`] leaves in a config that diffusers has no field for. It passes over those that start with an underscore.
#[derive(Deserialize)]
pub struct Stored {
    /// The table of λ, in a scheduler's config.
    pub _scorebound_log_snr: Option<Vec<f64>>,
    /// A flow's range of λ, in the same.
    pub _scorebound_range: Option<[f64; 2]>,
    _scorebound_transform: Option<Transform>,
    _scorebound_conditioning: Option<Conditioning>,
}

/// The data transform, in a U-Net's config.
pub fn stored_transform(config: &Path) -> Result<Option<Transform>, ModelError> {
    Ok(read_json::<Stored>(config)?._scorebound_transform)
}

/// The classes, in the same.
pub fn stored_conditioning(config: &Path) -> Result<Option<Conditioning>, ModelError> {
    Ok(read_json::<Stored>(config)?._scorebound_conditioning)
}
