//! The ways in which diffusers and its training scripts lay a model out in files.

use std::fs;
use std::path::Path;

use burn::tensor::Device;
use safetensors::SafeTensors;
use scorebound_diffusion::Predictor;
use scorebound_nets::diffusers::{self, Imported};
use scorebound_nets::{Model, ModelError};
use serde_json::{Map, json};
use tempfile::TempDir;

use crate::cases::{SCHEDULER, UNET, WEIGHTS, assert_matches_diffusers, copy, fixture, open, read, write};

const INDEX: &str = "model_index.json";

fn import(folder: &Path, scheduler: Option<&Path>) -> Result<Imported, ModelError> {
    diffusers::open_folder(folder, scheduler, &Device::flex())
}

/// The plain case without its weights.
fn without_weights() -> TempDir {
    let folder = copy("plain", |_| ());
    fs::remove_file(folder.path().join(WEIGHTS)).unwrap();
    folder
}

/// Writes those of the plain case's tensors to which `rename` gives a name.
fn write_tensors(path: &Path, mut rename: impl FnMut(&str) -> Option<String>) {
    let bytes = fs::read(fixture("plain").join(WEIGHTS)).unwrap();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.sort_by(|one, other| one.0.cmp(&other.0));
    let renamed: Vec<_> = tensors.into_iter().filter_map(|(name, view)| Some((rename(&name)?, view))).collect();
    write(path, safetensors::serialize(renamed, None).unwrap());
}

fn write_plain(path: &Path) {
    write_tensors(path, |name| Some(name.into()));
}

/// Weights that fit the plain case's config, but are not its own.
fn write_other(path: &Path) {
    let swapped = |name: &str| match name {
        "conv_norm_out.weight" => "conv_norm_out.bias".into(),
        "conv_norm_out.bias" => "conv_norm_out.weight".into(),
        other => other.to_owned(),
    };
    write_tensors(path, |name| Some(swapped(name)));
}

/// Deals the plain case's tensors out to three shards.
fn write_shards(unet: &Path, stem: &str, index: &str) {
    let mut weight_map = Map::new();
    for shard in 1..=3 {
        let (file, mut turns) = (format!("{stem}-{shard:05}-of-00003.safetensors"), (1..=3).cycle());
        write_tensors(&unet.join(&file), |name| {
            (turns.next() == Some(shard)).then(|| {
                weight_map.insert(name.into(), json!(file));
                name.into()
            })
        });
    }
    write(&unet.join(index), json!({ "metadata": { "total_size": 1 }, "weight_map": weight_map }).to_string());
}

/// The fingerprint covers every weight, the config and the process.
fn is_plain(model: &Model) -> bool {
    model.identify() == open(&fixture("plain")).unwrap().identify()
}

#[track_caller]
fn assert_is_plain(model: &Model) {
    assert_matches_diffusers(model, "plain");
    assert!(is_plain(model));
}

#[track_caller]
fn assert_refused(folder: &Path, scheduler: Option<&Path>, cause: &str) {
    let error = import(folder, scheduler).map(drop).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn the_moving_average_opens_by_its_own_folder_and_the_raw_weights_point_to_it() {
    let run = without_weights();
    let at = |name: &str| run.path().join(name);
    let mut config = read(&at(UNET));
    let state = json!({
        "decay": 0.9999, "inv_gamma": 1.0, "min_decay": 0.0, "optimization_step": 500, "power": 0.75,
        "update_after_step": 0, "use_ema_warmup": true,
    });
    config.as_object_mut().unwrap().extend(state.as_object().unwrap().clone());
    write(&at("unet_ema/config.json"), config.to_string());
    write_plain(&at("unet_ema/diffusion_pytorch_model.safetensors"));
    write_other(&at(WEIGHTS));

    for scheduler in [SCHEDULER, "scheduler", ""] {
        assert_is_plain(&import(&at("unet_ema"), Some(&at(scheduler))).unwrap().model);
    }
    assert_refused(&at("unet_ema"), Some(&at("unet")), "no scheduler_config.json");
    let raw = import(run.path(), None).unwrap();
    assert!(!is_plain(&raw.model) && raw.notes.iter().any(|note| note.contains("unet_ema/")));
}

#[test]
fn shards_hold_the_same_function_as_one_file() {
    for (stem, index) in [
        ("diffusion_pytorch_model", "diffusion_pytorch_model.safetensors.index.json"),
        ("diffusion_pytorch_model.ema", "diffusion_pytorch_model.safetensors.index.ema.json"),
        ("diffusion_pytorch_model.ema", "diffusion_pytorch_model.safetensors.ema.index.json"),
    ] {
        let folder = without_weights();
        write_shards(&folder.path().join("unet"), stem, index);
        assert_is_plain(&open(folder.path()).unwrap());

        let shard = format!("unet/{stem}-00002-of-00003.safetensors");
        fs::remove_file(folder.path().join(&shard)).unwrap();
        assert_refused(folder.path(), None, &format!("{shard} is missing"));
        fs::remove_file(folder.path().join("unet").join(index)).unwrap();
        assert_refused(folder.path(), None, "the index.json that lists them is missing");
    }
}

#[test]
fn an_index_may_list_pickles() {
    let (folder, shard) = (copy("old-names-f16-bin", |_| ()), "diffusion_pytorch_model-00001-of-00001.bin");
    fs::rename(folder.path().join("diffusion_pytorch_model.bin"), folder.path().join(shard)).unwrap();
    let index = json!({ "weight_map": { "conv_in.weight": shard } });
    write(&folder.path().join("diffusion_pytorch_model.bin.index.json"), index.to_string());
    assert_matches_diffusers(&open(folder.path()).unwrap(), "old-names-f16-bin");
}

#[test]
fn the_prefixes_of_compiled_and_distributed_networks_are_dropped() {
    for prefix in ["_orig_mod.", "module.", "_orig_mod.module.", "module._orig_mod."] {
        let folder = without_weights();
        write_tensors(&folder.path().join(WEIGHTS), |name| Some(format!("{prefix}{name}")));
        assert_is_plain(&open(folder.path()).unwrap());
    }
}

#[test]
fn full_weights_win_over_every_variant_in_either_format() {
    for (case, unet) in [("plain", "unet"), ("old-names-f16-bin", "")] {
        let folder = copy(case, |_| ());
        for variant in ["fp16", "bf16", "ema"] {
            write_other(&folder.path().join(unet).join(format!("diffusion_pytorch_model.{variant}.safetensors")));
        }
        let imported = import(folder.path(), None).unwrap();
        assert_matches_diffusers(&imported.model, case);
        assert!(!imported.notes.iter().any(|note| note.contains("variant")));
    }
}

#[test]
fn a_lone_variant_opens_with_a_note_and_of_several_only_fp16() {
    let file = |folder: &TempDir, variant: &str| {
        folder.path().join(format!("unet/diffusion_pytorch_model.{variant}.safetensors"))
    };
    for variant in ["fp16", "bf16", "ema"] {
        let folder = without_weights();
        write_plain(&file(&folder, variant));
        let imported = import(folder.path(), None).unwrap();
        assert_is_plain(&imported.model);
        assert!(imported.notes.iter().any(|note| note.contains(&format!("`{variant}` variant"))));
    }
    let folder = without_weights();
    assert_refused(folder.path(), None, "its weights are missing");
    ["bf16", "ema"].into_iter().for_each(|variant| write_other(&file(&folder, variant)));
    assert_refused(folder.path(), None, "model.bf16.safetensors, diffusion_pytorch_model.ema.safetensors");
    write_plain(&file(&folder, "fp16"));
    assert_is_plain(&open(folder.path()).unwrap());
}

#[test]
fn a_latent_pipelines_unet_is_refused_however_it_is_named() {
    let index = json!({
        "_class_name": "LDMPipeline",
        "scheduler": ["diffusers", "DDIMScheduler"],
        "unet": ["diffusers", "UNet2DModel"],
        "vqvae": ["diffusers", "VQModel"],
    });
    // Either of these alone tells a latent pipeline.
    for (file, content) in [(INDEX, index), ("vqvae/config.json", json!({ "_class_name": "VQModel" }))] {
        let folder = copy("plain", |_| ());
        let at = |name: &str| folder.path().join(name);
        write(&at(file), content.to_string());
        for name in ["", "unet", "unet/", "unet/.", "scheduler/../unet"] {
            for scheduler in [None, Some(at(SCHEDULER))] {
                assert_refused(&at(name), scheduler.as_deref(), "`vqvae`, so its U-Net works on latents");
            }
        }
        #[cfg(unix)]
        {
            let elsewhere = TempDir::new().unwrap();
            std::os::unix::fs::symlink(at("unet"), elsewhere.path().join("link")).unwrap();
            assert_refused(&elsewhere.path().join("link"), Some(&at(SCHEDULER)), "works on latents");
        }
    }
}

#[test]
fn a_part_that_the_index_leaves_empty_is_no_part() {
    let folder = copy("plain", |_| ());
    let index = json!({
        "scheduler": ["diffusers", "DDPMScheduler"],
        "unet": ["diffusers", "UNet2DModel"],
        "vqvae": [null, null],
    });
    write(&folder.path().join(INDEX), index.to_string());
    assert_is_plain(&open(folder.path()).unwrap());
}
