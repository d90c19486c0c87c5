//! Training through the library, on data whose best loss is known.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};
use scorebound_data::{Data, OpenOptions, Split, Transform};
use scorebound_diffusion::{Noise, Process, noise_variance, rows};
use scorebound_nets::{Architecture, Blueprint, Dropout, MlpConfig, Network, Prediction, UNetConfig};
use scorebound_train::{Output, Precision, RunLock, Settings, TrainError, Trainable, Training, Weighting};

fn settings(steps: u64, batch_size: usize) -> Settings {
    let mut settings = Settings::default();
    (settings.steps, settings.batch_size) = (steps, batch_size);
    settings
}

fn narrow_gaussian() -> Data {
    Data::generated("narrow", Split::Train, 1, 1 << 16, |row| {
        vec![0.3 * Noise::new(9).normal("data", &[row as u64], 0, 1)[0]]
    })
}

fn weights(network: &impl Module) -> Vec<f64> {
    struct All(Vec<f64>);
    impl ModuleVisitor for All {
        fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
            self.0.extend(parameter.val().into_data().iter::<f64>());
        }
    }
    let mut all = All(Vec::new());
    network.visit(&mut all);
    all.0
}

#[test]
fn each_weighting_reaches_its_least_loss() {
    for (weighting, weight) in [
        (Weighting::Elbo, (|_| 1.0) as fn(f64) -> f64),
        (Weighting::Quality, |log_snr| 1.0 / (1.0 + (log_snr - 2.0).exp())),
    ] {
        let least: f64 = (0..2000)
            .map(|at| f64::from(at) * 0.01 - 9.995)
            .map(|log_snr| 0.005 * weight(log_snr) * 0.09 / (0.09 + noise_variance(log_snr)))
            .sum();
        let mlp =
            Blueprint::new(vec![1], Architecture::Mlp(MlpConfig::new(32, 2)), Prediction::Velocity, Process::default());
        let mut settings = settings(1500, 512);
        settings.weighting = weighting;
        let trained = Training::new(
            mlp.init(0, &Device::flex()).unwrap(),
            Process::default(),
            narrow_gaussian(),
            Transform::Identity,
            settings,
        )
        .run()
        .unwrap();
        assert!(
            (trained.loss - least).abs() < 4.0 * trained.loss_stderr && trained.loss_stderr < 0.01 * least,
            "{} ± {} is not {least}",
            trained.loss,
            trained.loss_stderr
        );
    }
}

fn on_digits(mut settings: Settings) -> Training<Network> {
    let unet = Blueprint::new(
        vec![1, 8, 8],
        Architecture::UNet(UNetConfig::new(vec![8, 16], 1, &[1], 4)),
        Prediction::Velocity,
        Process::default(),
    );
    (settings.dropout, settings.flip) = (0.2, true);
    let data = Data::open("digits", Split::Train, &OpenOptions::default()).unwrap();
    Training::new(
        unet.init(0, &Device::flex()).unwrap(),
        Process::default(),
        data,
        Transform::Levels { levels: 17 },
        settings,
    )
}

/// The gradient of the last step, which is Adam's first moment when that has no memory.
fn last_gradient(devices: usize, accumulate: usize, precision: Precision) -> Vec<f32> {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), settings(3, 13));
    (settings.accumulate, settings.betas[0], settings.clip_norm, settings.precision) =
        (accumulate, 0.0, 0.5, precision);
    on_digits(settings)
        .on_devices(vec![Device::flex(); devices])
        .in_folder(RunLock::acquire(folder.path()).unwrap(), Output::default())
        .run()
        .unwrap();
    let bytes = std::fs::read(folder.path().join("checkpoints/step-000000003.safetensors")).unwrap();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let moments = (0..file.len() / 4).map(|slot| file.tensor(&format!("{slot}.first_moment")).unwrap());
    moments
        .flat_map(|moment| {
            moment.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect::<Vec<_>>()
        })
        .collect()
}

#[test]
fn replicas_and_accumulation_give_the_gradient_of_the_whole_batch() {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| value * value).sum::<f32>().sqrt();
    let whole = last_gradient(1, 1, Precision::F32);
    assert!((norm(&mut whole.iter().copied()) - 0.5).abs() < 1e-4, "the global norm is clipped");
    for (devices, accumulate) in [(2, 1), (1, 4), (2, 3)] {
        let split = last_gradient(devices, accumulate, Precision::F32);
        assert!(
            norm(&mut split.iter().zip(&whole).map(|(a, b)| a - b)) < 1e-4 * 0.5,
            "{devices} devices, {accumulate} parts"
        );
        assert_eq!(split, last_gradient(devices, accumulate, Precision::F32));
    }
}

#[test]
fn bf16_gives_the_gradient_of_f32_to_its_own_rounding() {
    let [exact, rounded] = [Precision::F32, Precision::Bf16].map(|precision| last_gradient(2, 1, precision));
    let distance = exact.iter().zip(&rounded).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt() / 0.5;
    // bf16 keeps eight bits, and the two steps before have been rounded too.
    assert!((1e-4..8.0 / 256.0).contains(&distance), "{distance}");
}

#[test]
fn a_run_that_is_stopped_resumes_to_the_same_bits() {
    let (folder, stop, mut output) =
        (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)), Output::default());
    output.validate_every = 5;
    let stopper = stop.clone();
    let stopped = on_digits(settings(12, 8))
        .in_folder(RunLock::acquire(folder.path()).unwrap(), output.clone())
        .with_stop(stop)
        .with_monitor(move |_, _| {
            stopper.store(true, Ordering::Relaxed);
            Ok(None)
        });
    assert_eq!(stopped.run().unwrap().steps, 6);
    let (resumed, undisturbed) = (
        on_digits(settings(12, 8)).in_folder(RunLock::acquire(folder.path()).unwrap(), output).run().unwrap(),
        on_digits(settings(12, 8)).run().unwrap(),
    );
    assert!(resumed.loss == undisturbed.loss && weights(&resumed.network) == weights(&undisturbed.network));
}

thread_local! {
    /// Bit n poisons the network's call n.
    static POISON: Cell<u64> = const { Cell::new(0) };
}

#[derive(Module, Debug)]
struct Fragile {
    gain: Param<Tensor<2>>,
}

impl Trainable for Fragile {
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], _: &mut Dropout) -> Tensor<2> {
        let is_poisoned = POISON.replace(POISON.get() >> 1) & 1 == 1;
        let highest = log_snr[log_snr.len() - 1];
        let factor =
            |&log_snr: &f64| if is_poisoned && log_snr == highest { f64::NAN } else { (0.5 * log_snr).exp().min(1.0) };
        rows::scale(u, log_snr.iter().map(factor)) * self.gain.val()
    }
}

#[test]
fn bf16_is_refused_for_a_network_that_does_not_offer_it() {
    let (fragile, mut settings) = (Fragile { gain: Param::from_data([[0.1]], &Device::flex()) }, settings(1, 1));
    settings.precision = Precision::Bf16;
    let training = Training::new(fragile, Process::default(), narrow_gaussian(), Transform::Identity, settings);
    assert!(training.run().unwrap_err().to_string().contains("with_bf16_products"));
}

#[test]
fn steps_that_are_not_finite_never_reach_the_weights() {
    let run = |poison: u64| {
        POISON.set(poison);
        let fragile = Fragile { gain: Param::from_data([[0.1]], &Device::flex()) };
        Training::new(fragile, Process::default(), narrow_gaussian(), Transform::Identity, settings(20, 64)).run()
    };
    let survived = run(0b1111_0100).unwrap();
    assert!(
        weights(&survived.network)[0] > 0.1
            && survived.loss.is_finite()
            && survived.warnings[0].starts_with("5 steps were skipped")
    );
    let error = run(u64::MAX << 3).unwrap_err();
    assert!(matches!(error, TrainError::NotFinite { step: 8, log_snr: 8.0.., .. }), "{error}");
}
