//! The function that a network computes, and the configs and tensors that are refused.

use std::fs;

use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{DType, Device, Tensor};
use scorebound_data::{Split, Transform};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{Condition, Noise, Predictor, Process, Query, noise_variance, rows};
use scorebound_files::{Folder, Proof};
use scorebound_nets::{
    Architecture, Blueprint, MlpConfig, Model, Prediction, RunFolder, TrainedOn, UNetConfig, diffusers,
};
use serde_json::json;
use tempfile::TempDir;

use crate::cases::{SCHEDULER, UNET, WEIGHTS, assert_matches_diffusers, copy, export, fixture, open, read};

#[test]
fn every_supported_option_matches_diffusers() {
    for case in [
        "plain",
        "old-names-f16-bin",
        "scale-shift",
        "resnet-resampling",
        "no-attention",
        "no-middle",
        "six-levels",
        "ncsnpp",
        "classes",
        "classes-as-timesteps",
        "flow",
        "flow-multistep",
        "edm",
        "edm-v",
    ] {
        assert_matches_diffusers(&open(copy(case, |_| ()).path()).unwrap(), case);
    }
}

#[test]
fn ranges_follow_the_scheduler() {
    let range = |case| open(copy(case, |_| ()).path()).unwrap().process();
    assert!((range("plain").lambda_min() + 10.118).abs() < 1e-3 && (range("plain").lambda_max() - 9.210).abs() < 1e-3);
    assert!((range("resnet-resampling").lambda_min() + 19.8).abs() < 0.05);
    assert!(range("no-middle").lambda_min().is_finite());
    assert_eq!(range("ncsnpp").alpha(0.0), 1.0);
}

#[test]
fn an_imported_flow_may_go_on_to_its_last_timestep() {
    let model = open(copy("flow", |_| ()).path()).unwrap();
    assert_eq!([model.process().lambda_min(), model.process().lambda_max()], [-16.0, 10.0]);
    assert_eq!(model.clone().narrowed(None, Some(13.8)).unwrap().process().lambda_max(), 13.8);
    assert!(model.narrowed(None, Some(14.0)).is_err());
}

#[test]
fn an_export_and_a_run_folder_hold_the_same_function() {
    for case in [
        "old-names-f16-bin",
        "scale-shift",
        "resnet-resampling",
        "classes",
        "classes-as-timesteps",
        "flow",
        "edm",
        "edm-v",
    ] {
        let (model, out) = (open(copy(case, |_| ()).path()).unwrap(), TempDir::new().unwrap());
        export(&model, out.path()).unwrap();
        assert_matches_diffusers(&open(out.path()).unwrap(), case);
        let scheduler = read(&out.path().join(SCHEDULER));
        assert!(scheduler["_class_name"] != "DDPMScheduler" || scheduler["clip_sample"] == false);

        let run = RunFolder::new(out.path());
        RunFolder::save(
            &Folder::claim(out.path(), "run", Proof::Name).unwrap(),
            &Model::new(model.network().clone(), Transform::Levels { levels: 17 }),
            &TrainedOn::new("digits".into(), Split::Train, String::new()),
        )
        .unwrap();
        let (reopened, _) = run.open(&Device::flex()).unwrap();
        assert_matches_diffusers(&reopened, case);
        export(&reopened, out.path()).unwrap();
        assert_eq!(open(out.path()).unwrap().transform().levels(), Some(17));
    }
}

#[test]
fn a_field_that_is_not_supported_is_named() {
    let fields = [
        (UNET, "act_fn", json!("mish")),
        (UNET, "num_class_embeds", json!(1u64 << 40)),
        (UNET, "class_embed_type", json!("identity")),
        (UNET, "class_embed_type", json!("timestep")),
        (UNET, "time_embedding_type", json!("learned")),
        (UNET, "down_block_types", json!(["DownBlock2D", "CrossAttnDownBlock2D"])),
        (UNET, "resnet_time_scale_shift", json!("ada_group")),
        (UNET, "out_channels", json!(2)),
        (UNET, "sample_size", json!(null)),
        (UNET, "layers_per_block", json!(1u64 << 40)),
        (UNET, "a_later_option", json!(true)),
        (UNET, "_class_name", json!("UNet2DConditionModel")),
        (SCHEDULER, "beta_schedule", json!("laplace")),
        (SCHEDULER, "prediction_type", json!("flow_prediction")),
        (SCHEDULER, "trained_betas", json!([0.5, 2.0])),
        (SCHEDULER, "num_train_timesteps", json!(1u64 << 40)),
        (SCHEDULER, "snr_shift_scale", json!(3.0)),
        (SCHEDULER, "_class_name", json!("CMStochasticIterativeScheduler")),
        (SCHEDULER, "prediction_type", json!("flow")),
    ];
    for (file, key, value) in fields {
        let folder = copy("plain", |_| ());
        let mut config = read(&folder.path().join(file));
        config[key] = value;
        fs::write(folder.path().join(file), config.to_string()).unwrap();
        let error = open(folder.path()).unwrap_err().to_string();
        assert!(error.contains(key), "{key}: {error}");
    }
}

#[test]
fn a_missing_spare_or_misshapen_tensor_is_named() {
    let error =
        |change: fn(&mut Vec<(String, Vec<usize>)>)| open(copy("no-middle", change).path()).unwrap_err().to_string();
    assert!(error(|tensors| tensors.retain(|tensor| tensor.0 != "conv_out.bias")).contains("conv_out.bias"));
    assert!(
        error(|tensors| tensors.push(("class_embedding.weight".into(), vec![2]))).contains("class_embedding.weight")
    );
    assert!(error(|tensors| tensors[0].1[0] += 1).contains("conv_in.weight"));
}

#[test]
fn a_bare_unet_takes_its_scheduler_from_a_file() {
    let (unet, scheduler) = (fixture("plain/unet"), fixture("plain").join(SCHEDULER));
    assert!(open(&unet).unwrap_err().to_string().contains("‘scheduler’"));
    let imported = diffusers::open_folder(&unet, Some(&scheduler), &Device::flex()).unwrap();
    assert_matches_diffusers(&imported.model, "plain");
    assert!(imported.notes[0].contains("clipping"));
}

#[test]
fn damaged_files_never_panic() {
    let files = [
        ("plain", WEIGHTS),
        ("plain", UNET),
        ("plain", SCHEDULER),
        ("old-names-f16-bin", "diffusion_pytorch_model.bin"),
    ];
    for (case, file) in files {
        let folder = copy(case, |_| ());
        let (path, noise) = (folder.path().join(file), Noise::new(0));
        let whole = fs::read(&path).unwrap();
        for trial in 0..100 {
            // The square favours the headers.
            let at = (noise.uniform("place", trial, 0).powi(2) * (whole.len() - 2) as f64) as usize;
            fs::write(&path, &whole[..at]).unwrap();
            assert!(open(folder.path()).is_err(), "{file} cut at {at}");
            let mut altered = whole.clone();
            altered[at] = (256.0 * noise.uniform("byte", trial, 0)) as u8;
            fs::write(&path, altered).unwrap();
            open(folder.path()).ok();
        }
    }
}

/// Adds `spread` times a fixed noise to each weight, and casts it.
struct Shake {
    spread: f64,
    dtype: DType,
}

impl ModuleMapper for Shake {
    fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
        parameter.map(|value| {
            let noise = Noise::new(1).normal("shake", &[0], 0, value.shape().num_elements());
            let noise = Tensor::<1>::from_data(&noise[..], (&value.device(), value.dtype())).reshape(value.dims());
            (value + noise * self.spread).cast(self.dtype)
        })
    }
}

/// Holds the input gradient of the `f32` kernels to central differences of the same network in `f64`.
fn assert_gradient_is_the_slope(model: &Model, case: &str) {
    let exact = model.network().clone().map(&mut Shake { spread: 0.0, dtype: DType::F64 });
    let (log_snr, solver) = (&model.process().grid(4)[1..4], Solver::new(model, Noise::new(0), &[0, 1, 2]));
    let deviations = || log_snr.iter().map(|&log_snr| noise_variance(log_snr).sqrt());
    let u = solver.normal("clean", 0) * 0.5 + rows::scale(solver.normal("noise", 0), deviations());
    let direction = solver.normal("upstream", 0);
    let has_classes = model.signature().conditioning.classes().is_some();
    let conditions = [2, 0, 1].map(|class| if has_classes { Condition::Class(class) } else { Condition::None });
    let query = Query::new(u.clone(), log_snr.into()).given(conditions.to_vec());
    let gradient = model.predict_with_gradient(query, direction.clone()).unwrap().derivative;
    for step in solver.normals("step", 3).map(|step| rows::scale(step, deviations())) {
        let at = |share: f64| {
            let moved = u.clone().cast(DType::F64) + step.clone().cast(DType::F64) * share;
            let noise = exact.predict_given(moved, log_snr, &conditions, &mut scorebound_nets::Dropout::off()).unwrap();
            rows::dot(&noise, &direction.clone().cast(DType::F64))
        };
        let slopes = rows::read((at(1e-6) - at(-1e-6)) / 2e-6);
        let sizes = rows::read((gradient.clone() * step.clone()).square().sum_dim(1).sqrt());
        for ((computed, slope), size) in rows::read(rows::dot(&gradient, &step)).into_iter().zip(slopes).zip(sizes) {
            assert!(
                size > 0.0 && (computed - slope).abs() < 1e-3 * size,
                "{case}: {computed} is not {slope} ± 1e-3·{size}"
            );
        }
    }
}

#[test]
fn input_gradients_are_the_finite_differences_of_every_network() {
    for case in fs::read_dir(fixture("")).unwrap().flatten().filter(|entry| entry.path().join("expected.json").exists())
    {
        let case = case.file_name().into_string().unwrap();
        assert_gradient_is_the_slope(&open(copy(&case, |_| {}).path()).unwrap(), &case);
    }
    let unet = Architecture::UNet(UNetConfig::new(vec![8, 16], 1, &[1], 4));
    let waves = Architecture::UNet(UNetConfig::new(vec![8, 16], 1, &[], 4).with_fourier_features(vec![0.3, 2.0]));
    let (plain, mut for_tables) = (MlpConfig::new(32, 2), MlpConfig::new(32, 2));
    for_tables.gaussian = true;
    let mlps = [plain, for_tables].map(|config| (vec![5], Architecture::Mlp(config)));
    for (shape, architecture) in [(vec![3, 8, 8], unet), (vec![1, 8, 8], waves)].into_iter().chain(mlps) {
        for prediction in [
            Prediction::Noise,
            Prediction::Velocity,
            Prediction::Sample,
            Prediction::Score,
            Prediction::Flow,
            Prediction::Edm,
        ] {
            let blueprint = Blueprint::new(shape.clone(), architecture.clone(), prediction, Process::default());
            // A fresh network's last layers are zero.
            let network =
                blueprint.init(0, &Device::flex()).unwrap().map(&mut Shake { spread: 0.1, dtype: DType::F32 });
            assert_gradient_is_the_slope(
                &Model::new(network, Transform::Identity),
                &format!("{shape:?} {prediction:?}"),
            );
        }
    }
}
