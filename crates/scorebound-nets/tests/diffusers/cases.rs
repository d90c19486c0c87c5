//! The tiny models of `fixtures/make.py`, and what diffusers computes from them.

use std::fs;
use std::path::{Path, PathBuf};

use burn::tensor::Device;
use safetensors::tensor::{Dtype, TensorView};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{Condition, Noise, Predictor, Query, rows};
use scorebound_nets::{Model, ModelError, diffusers};
use serde_json::{Value, from_value};
use tempfile::TempDir;

pub const UNET: &str = "unet/config.json";
pub const SCHEDULER: &str = "scheduler/scheduler_config.json";
pub const WEIGHTS: &str = "unet/diffusion_pytorch_model.safetensors";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn export(model: &Model, folder: &Path) -> Result<(), ModelError> {
    diffusers::export(model)?.into_iter().for_each(|(name, bytes)| write(&folder.join(name), bytes));
    Ok(())
}

/// A copy of a case, with the weights of `make.py`'s formula if it stores none.
pub fn copy(name: &str, change: impl Fn(&mut Vec<(String, Vec<usize>)>)) -> TempDir {
    let (from, to) = (fixture(name), TempDir::new().unwrap());
    for file in [UNET, SCHEDULER, WEIGHTS, "config.json", "scheduler_config.json", "diffusion_pytorch_model.bin"] {
        if from.join(file).exists() {
            write(&to.path().join(file), fs::read(from.join(file)).unwrap());
        }
    }
    if let Some(shapes) = read(&from.join("expected.json"))["shapes"].as_object() {
        let mut shapes =
            shapes.iter().map(|(name, shape)| (name.clone(), from_value(shape.clone()).unwrap())).collect();
        change(&mut shapes);
        let scattered = |(name, shape): &(String, Vec<usize>)| -> Vec<f32> {
            let first: usize = name.bytes().enumerate().map(|(place, byte)| place * usize::from(byte)).sum();
            let value = |index: usize| {
                (((index * index * 31 + index * 7919) % 2003) as f32 / 1001.0 - 1.0)
                    / (shape[1..].iter().product::<usize>() as f32).sqrt()
            };
            (first..first + shape.iter().product::<usize>()).map(value).collect()
        };
        let values: Vec<_> = shapes.iter().map(scattered).collect();
        let views = shapes.iter().zip(&values).map(|((name, shape), values)| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
        });
        fs::write(to.path().join(WEIGHTS), safetensors::serialize(views, None).unwrap()).unwrap();
    }
    to
}

pub fn open(folder: &Path) -> Result<Model, ModelError> {
    Ok(diffusers::open_folder(folder, None, &Device::flex())?.model)
}

/// Holds each sample's ε̂ and input gradient to 1e-4 of its largest value.
pub fn assert_matches_diffusers(model: &Model, case: &str) {
    let expected = read(&fixture(case).join("expected.json"));
    let values = |key: &str| from_value::<Vec<f64>>(expected[key].clone()).unwrap();
    let solver = Solver::new(model, Noise::new(0), &[]);
    let mut query = Query::new(solver.upload(values("u")), values("log_snr"));
    if !model.signature().conditioning.is_none() {
        query = query.given([2, 0, 1].map(Condition::Class).into());
    }
    let answer = model.predict_with_gradient(query, solver.upload(values("direction"))).unwrap();
    let computed = [answer.noise, answer.derivative];
    for (key, computed) in ["noise", "gradient"].into_iter().zip(computed.map(rows::read)) {
        for (computed, truth) in
            computed.chunks(model.signature().dim()).zip(values(key).chunks(model.signature().dim()))
        {
            let error = computed
                .iter()
                .zip(truth)
                .map(|(computed, truth)| (computed - truth).abs())
                .max_by(f64::total_cmp)
                .unwrap();
            let size = truth.iter().fold(0.0, |size, value| value.abs().max(size));
            assert!(error <= 1e-4 * size, "{case}: the {key} is off by {error} in {size}");
        }
    }
}
