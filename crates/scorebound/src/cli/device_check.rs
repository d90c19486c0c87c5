//! `devices --check`: the same small jobs on a device and on the CPU, compared and timed.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use scorebound_backend::{Backend, ComputeDevice};
use scorebound_report::Table;
use serde::Serialize;
use serde_json::{Value, json};

use super::terminal::say;
use crate::catalog::{DeviceChoice, as_flags};
use crate::error::{Error, Result, in_file};
use crate::{Bounds, Critic, Event, Load, Progress, Train};

/// Between them these have every kind of layer, both optimizers, Fourier features, dropout and classes.
const NETWORKS: [(&str, &str); 2] = [
    (
        "U-Net",
        "data.image_size = 16\nnetwork = { channels = [32, 32], fourier_features = [1.0] }\ntraining.optimizer = 'muon'",
    ),
    ("MLP", "network = { width = 256, blocks = 2 }"),
];
const STEPS: u64 = 12;
const BATCH: usize = 16;
/// How far a device may be from the CPU: the training loss, relatively, and any one sample's estimate, in nats.
const LOSS_TOLERANCE: f64 = 1e-3;
const NATS_TOLERANCE: f64 = 0.05;

/// What a job gave on one device, and the seconds of a training step or of a whole evaluation.
struct Measured {
    values: Vec<f64>,
    seconds: f64,
}

#[derive(Serialize)]
struct Check {
    device: String,
    work: String,
    difference: f64,
    tolerance: f64,
    unit: &'static str,
    agrees: bool,
    seconds: f64,
    cpu_seconds: f64,
}

/// Gives `show` the checks as JSON and as text, and then fails if a device disagrees.
pub fn run(choice: &DeviceChoice, show: impl FnOnce((Value, String)) -> Result<()>) -> Result<()> {
    let devices = if choice.backend.is_some() || choice.devices.is_some() {
        choice.open(|warning| say(&format!("warning: {}", as_flags(&warning))))?
    } else {
        Backend::Auto.devices()?.into_iter().filter(|it| it.backend() != Backend::Cpu && !it.is_software()).collect()
    };
    if devices.is_empty() {
        return Err(Error::Results("there is no GPU to check; `scorebound devices` says why".into()));
    }
    let (folder, mut checks) = (tempfile::tempdir().map_err(in_file(&std::env::temp_dir()))?, Vec::new());
    for (network, keys) in NETWORKS {
        // Every device evaluates the model that the CPU trained.
        let (run, cpu) = (folder.path().join(network), ComputeDevice::cpu());
        let expected = [train(keys, Some(&run), &cpu)?, evaluate(&run, &cpu)?];
        for device in &devices {
            say(&format!("Checking the {network} on {}.", device.name()));
            let found = [train(keys, None, device)?, evaluate(&run, device)?];
            let works = [
                ("training step", "of the loss", expected[0].values[0], LOSS_TOLERANCE),
                ("bounds", "nats", 1.0, NATS_TOLERANCE),
            ];
            for ((found, expected), (work, unit, scale, tolerance)) in found.iter().zip(&expected).zip(works) {
                let differences = found.values.iter().zip(&expected.values).map(|(a, b)| ((a - b) / scale).abs());
                let difference = differences.max_by(f64::total_cmp).unwrap_or(f64::NAN);
                checks.push(Check {
                    device: format!("{} ({})", device.name(), device.backend()),
                    work: format!("{network}, {work}"),
                    agrees: difference <= tolerance,
                    seconds: found.seconds,
                    cpu_seconds: expected.seconds,
                    difference,
                    tolerance,
                    unit,
                });
            }
        }
    }
    let agrees = checks.iter().all(|check| check.agrees);
    show((json!({ "agrees": agrees, "checks": checks }), text(&checks, agrees)))?;
    if agrees {
        Ok(())
    } else {
        Err(Error::Results("do not trust that device's results; use another ‘backend’".into()))
    }
}

fn train(keys: &str, out: Option<&Path>, device: &ComputeDevice) -> Result<Measured> {
    let recipe =
        format!("data.labels = 'auto'\ntraining.dropout = 0.1\n{keys}\n[output]\nvalid_samples = 0\ngrid_samples = 0");
    let job = Train::new("digits").recipe(recipe).steps(STEPS).batch_size(BATCH).devices([device.clone()]);
    let ends = Arc::new(Mutex::new(Vec::new()));
    let noted = ends.clone();
    let progress = Progress::new().with_listener(move |event| {
        noted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(matches!(event, Event::Step { .. }).then(Instant::now));
    });
    let loss = out.into_iter().fold(job, Train::out).run(&progress)?.loss.mean;
    // The median leaves out the first steps, which compile the kernels.
    let ends = ends.lock().unwrap_or_else(PoisonError::into_inner);
    let mut times = Vec::from_iter(ends.windows(2).map(|pair| pair[1] - pair[0]));
    times.sort();
    Ok(Measured { values: vec![loss], seconds: times[times.len() / 2].as_secs_f64() })
}

fn evaluate(run: &Path, device: &ComputeDevice) -> Result<Measured> {
    let model = Load::new(run).devices([device.clone()]).run()?;
    let job = Bounds::new().samples(4).steps(8).critic(Critic::Off);
    // The first run compiles the kernels.
    job.run(&model, &Progress::new())?;
    let start = Instant::now();
    let result = job.run(&model, &Progress::new())?;
    let values = result.per_sample().iter().flat_map(|row| [row.r0, row.elbo, row.log_p_ode]).collect();
    Ok(Measured { values, seconds: start.elapsed().as_secs_f64() })
}

fn text(checks: &[Check], agrees: bool) -> String {
    let row = |check: &Check| {
        vec![
            check.device.clone(),
            check.work.clone(),
            format!("{:.0e} {}", check.difference, check.unit),
            if check.agrees { "yes" } else { "NO" }.into(),
            format!("{:.1}", 1e3 * check.seconds),
            format!("{:.1}", 1e3 * check.cpu_seconds),
        ]
    };
    let table = Table::new(&["device", "work", "difference", "agrees", "ms", "ms on the CPU"], checks.iter().map(row));
    let verdict = if agrees { "Every result agrees with the CPU's." } else { "Some results differ from the CPU's." };
    format!("{verdict}\n\n{table}\nnote: These networks and batches are small. A GPU gains more on larger ones.\n")
}
