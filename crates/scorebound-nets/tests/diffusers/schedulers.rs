//! The λ that a scheduler's config gives each timestep, on the way in and on the way out.

use std::fs;
use std::path::Path;

use burn::tensor::Device;
use scorebound_data::Transform;
use scorebound_diffusion::{Predictor, Process, Scaling};
use scorebound_nets::{Architecture, Blueprint, Model, Prediction, UNetConfig, diffusers};
use serde_json::{Value, from_value, json};
use tempfile::TempDir;

use crate::cases::{SCHEDULER, copy, export, fixture, open, read, write};

/// For each scheduler, the config that diffusers saves by default and the λ of some timesteps.
fn defaults() -> Vec<Value> {
    let lines = fs::read_to_string(fixture("default-schedulers.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// diffusers computes in `f32`, which moves its first λ by 3e-4.
#[track_caller]
fn assert_has_the_range(model: &Model, scheduler: &Value) {
    let (class, truth) = (&scheduler["class"], &scheduler["log_snr"]);
    for (key, found) in [("first", model.process().lambda_max()), ("last", model.process().lambda_min())] {
        assert!((found - truth[key].as_f64().unwrap()).abs() < 1e-3, "{class}: {found} is not the {key} of {truth}");
    }
    if let Some(log_snr) = truth["500"].as_f64() {
        assert!((model.timestep(log_snr).unwrap() - 500.0).abs() < 0.01, "{class}");
    }
}

#[test]
fn missing_keys_take_that_schedulers_own_defaults() {
    assert_eq!(defaults().len(), 16);
    for scheduler in defaults() {
        let (whole, class) = (scheduler["saved"].as_str().unwrap(), &scheduler["class"]);
        let folder = copy(if class == "ScoreSdeVeScheduler" { "ncsnpp" } else { "plain" }, |_| ());
        let [saved, bare] = [whole, &json!({ "_class_name": class }).to_string()].map(|config| {
            write(&folder.path().join(SCHEDULER), config);
            diffusers::open_folder(folder.path(), None, &Device::flex()).unwrap()
        });
        assert_has_the_range(&bare.model, &scheduler);
        assert_eq!((bare.model.identify(), bare.notes), (saved.model.identify(), saved.notes), "{class}");
    }
}

#[test]
fn the_class_that_the_index_names_gives_the_defaults() {
    let heun = defaults().into_iter().find(|one| one["class"] == "HeunDiscreteScheduler").unwrap();
    let index = json!({ "scheduler": ["diffusers", "HeunDiscreteScheduler"], "unet": ["diffusers", "UNet2DModel"] });
    for config in [json!({}), json!({ "_class_name": "DDPMScheduler" })] {
        let folder = copy("plain", |_| ());
        write(&folder.path().join("model_index.json"), index.to_string());
        write(&folder.path().join(SCHEDULER), config.to_string());
        assert_has_the_range(&open(folder.path()).unwrap(), &heun);
    }
}

fn model(lambda_min: f64, lambda_max: f64) -> Model {
    let process = Process::new(Scaling::VariancePreserving, lambda_min, lambda_max).unwrap();
    let unet = Architecture::UNet(UNetConfig::new(vec![4, 4], 1, &[], 2));
    let blueprint = Blueprint::new(vec![1, 4, 4], unet, Prediction::Velocity, process);
    Model::new(blueprint.init(0, &Device::flex()).unwrap(), Transform::Levels { levels: 256 })
}

/// The λ of `DDPMScheduler.alphas_cumprod`: β and 1 − β are `f32`, and `torch.cumprod` rounds an `f64` product.
fn log_snr_in_diffusers(folder: &Path) -> Vec<f64> {
    let betas: Vec<f64> = from_value(read(&folder.join(SCHEDULER))["trained_betas"].take()).unwrap();
    let signals = betas.into_iter().scan(1.0, |product, beta| {
        *product *= f64::from(1.0 - beta as f32);
        Some(f64::from(*product as f32))
    });
    signals.map(|signal| signal.ln() - (1.0 - signal).ln()).collect()
}

#[test]
fn an_export_gives_each_timestep_its_lambda_or_is_refused() {
    let high = (130..=160).map(|tenths| f64::from(tenths) / 10.0);
    for lambda_max in [5.0, 10.0, 12.0, 20.0].into_iter().chain(high) {
        for lambda_min in [-20.0, -10.0, -5.0] {
            let (model, out) = (model(lambda_min, lambda_max), TempDir::new().unwrap());
            let range = format!("{lambda_min} to {lambda_max}");
            if let Err(error) = export(&model, out.path()) {
                assert!(lambda_max > 13.3 && error.to_string().contains("`lambda_max` of 13.3"), "{range}: {error}");
                continue;
            }
            let table = log_snr_in_diffusers(out.path());
            assert_eq!(table.len(), 1000);
            for (timestep, found) in table.into_iter().enumerate() {
                let trained = lambda_max - (lambda_max - lambda_min) * timestep as f64 / 999.0;
                assert!((found - trained).abs() <= 0.02, "{range}: timestep {timestep} has {found} for {trained}");
            }
            assert_eq!(open(out.path()).unwrap().identify(), model.identify(), "{range}");
        }
    }
}

#[test]
fn betas_that_were_edited_win_over_the_exported_table() {
    let out = TempDir::new().unwrap();
    export(&model(-10.0, 10.0), out.path()).unwrap();
    let mut config = read(&out.path().join(SCHEDULER));
    config["trained_betas"][0] = json!(0.5);
    write(&out.path().join(SCHEDULER), config.to_string());
    assert!(open(out.path()).unwrap().process().lambda_max().abs() < 1e-12);
}
