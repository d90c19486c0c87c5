//! Times one kind of work on one model, for `compare.py`. It reads the task as JSON from standard
//! input, and prints the seconds of each repeat, the time when the last ended, and the values that it computed.

use std::cell::RefCell;
use std::hint::black_box;
use std::path::Path;
use std::rc::Rc;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, Result};
use scorebound_backend::{Backend, ops::Products};
use scorebound_data::{Data, Split, Transform};
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{Noise, Predictor, Query, rows};
use scorebound_nets::{Architecture, Blueprint, MlpConfig, Model, Prediction, diffusers};
use scorebound_train::{News, Output, Precision, RunLock, Settings, Training};
use serde_json::{Value, from_value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let task: Value = serde_json::from_reader(std::io::stdin().lock())?;
    let number =
        |key: &str| task[key].as_u64().map(|value| value as usize).with_context(|| format!("`{key}` is missing"));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(number("threads")?);
    // Apart from the pool, this thread does just the work that is not shared.
    if task["apart"] == true { pool } else { pool.use_current_thread() }.build_global()?;
    if task["work"] == "peak" {
        println!("{}", peak(number("repeats")?));
        return Ok(());
    }
    let backend =
        Backend::ALL.iter().find(|backend| task["backend"] == backend.to_string()).context("no such backend")?;
    let (device, repeats) = (backend.open()?, number("repeats")?);
    let model = match task["model"].as_str().context("`model` is missing")? {
        "mlp" => {
            let mlp = Architecture::Mlp(MlpConfig::new(number("width")?, number("blocks")?));
            let blueprint = Blueprint::new(vec![number("dim")?], mlp, Prediction::Noise, Default::default());
            Model::new(blueprint.init(0, device.burn())?, Transform::Identity)
        }
        folder => diffusers::open_folder(Path::new(folder), None, device.burn())?.model,
    };
    let precisions = [Products::Tf32, Products::Bf16];
    let products =
        precisions.into_iter().find(|products| task["precision"] == products.to_string()).unwrap_or_default();
    let (u, log_snr): (Vec<f64>, Vec<f64>) = (from_value(task["u"].clone())?, from_value(task["log_snr"].clone())?);
    let result = match task["work"].as_str() {
        Some("train") => train(model, u, log_snr.len(), repeats, products)?,
        work => {
            let model = model.with_products(products);
            let solver = Solver::new(&model, Noise::new(0), &[]);
            let (u, direction) = (solver.upload(u), solver.upload(from_value(task["direction"].clone())?));
            let (mut seconds, mut values) = (Vec::new(), Vec::new());
            for _ in 0..repeats {
                let (query, start) = (Query::new(u.clone(), log_snr.clone()), Instant::now());
                values = rows::read(match work {
                    Some("forward") => model.predict(query)?,
                    _ => model.predict_with_gradient(query, direction.clone())?.derivative,
                });
                seconds.push(start.elapsed().as_secs_f64());
            }
            json!({ "seconds": seconds, "end": now(), "values": values })
        }
    };
    println!("{result}");
    Ok(())
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The time between the steps of a real run, which includes its data, noise, clipping and average.
/// The last step's checkpoint counts toward the peak memory, but not toward the time.
fn train(model: Model, values: Vec<f64>, batch_size: usize, repeats: usize, products: Products) -> Result<Value> {
    let (dim, process, network) = (model.signature().dim(), model.process(), model.network().clone());
    drop(model);
    let clean = Vec::from_iter(values.iter().map(|u| u.tanh()));
    let data = Data::generated("inputs", Split::Train, dim, batch_size, move |row| clean[row * dim..][..dim].into());
    let mut settings = Settings::default();
    settings.steps = repeats as u64 + 1;
    settings.batch_size = batch_size;
    settings.learning_rate = 1e-5;
    if products == Products::Bf16 {
        settings.precision = Precision::Bf16;
    }
    let (folder, times) = (tempfile::tempdir()?, Rc::new(RefCell::new(Vec::new())));
    let ends = times.clone();
    let observer = move |news: News| ends.borrow_mut().extend(matches!(news, News::Step { .. }).then(now));
    Training::new(network, process, data, Transform::Identity, settings)
        .in_folder(RunLock::acquire(folder.path())?, Output::default())
        .with_observer(observer)
        .run()?;
    let times = times.take();
    Ok(json!({ "seconds": Vec::from_iter(times.windows(2).map(|ends| ends[1] - ends[0])), "end": times.last() }))
}

/// The seconds that all threads take for multiply-adds in registers, and the operations in them.
fn peak(repeats: usize) -> Value {
    struct Chains;
    impl pulp::WithSimd for Chains {
        type Output = usize;

        #[inline(always)]
        fn with_simd<S: pulp::Simd>(self, simd: S) -> usize {
            const ROUNDS: usize = 20_000_000;
            let half = simd.splat_f32s(black_box(0.5));
            let mut chains = black_box([half; 12]);
            for _ in 0..ROUNDS {
                for chain in &mut chains {
                    *chain = simd.mul_add_f32s(*chain, half, half);
                }
            }
            2 * S::F32_LANES * ROUNDS * black_box(chains).len()
        }
    }
    let arch = pulp::Arch::new();
    #[cfg(target_arch = "x86_64")]
    let arch = (pulp::x86::V3::try_new().map(pulp::Arch::V3))
        .filter(|_| scorebound_backend::ComputeDevice::cpu().name().contains("AVX2"))
        .unwrap_or(arch);
    let time = |_| {
        let start = Instant::now();
        let operations: usize = rayon::broadcast(|_| arch.dispatch(Chains)).iter().sum();
        (start.elapsed().as_secs_f64(), operations)
    };
    let (seconds, operations): (Vec<f64>, Vec<usize>) = (0..repeats).map(time).unzip();
    json!({ "seconds": seconds, "values": operations })
}
