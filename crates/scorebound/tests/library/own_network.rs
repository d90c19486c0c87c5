//! A user's own network: its checkpoints, its frozen parameters and its running statistics.

use std::path::Path;

use scorebound::burn;
use scorebound::burn::module::{Module, Param, ParamId};
use scorebound::burn::nn::{BatchNorm, BatchNormConfig};
use scorebound::burn::tensor::{Device, Tensor};
use scorebound::diffusion::{Noise, rows};
use scorebound::{Backend, Condition, Data, Dropout, Error, Event, Progress, Train, Trainable, Trained};

fn job() -> Train {
    let data = Data::from_array(Noise::new(1).normal("data", &[0], 0, 400), &[2]).unwrap();
    Train::new(data).steps(20).batch_size(16).recipe("[training]\nweight_decay = 0.1\n[output]\nvalid_samples = 4")
}

#[test]
fn a_network_that_takes_no_condition_is_not_trained_on_labels() {
    let data = Data::from_array(Noise::new(1).normal("data", &[0], 0, 400), &[2]).unwrap();
    let job = Train::new(data.with_labels((0..200).map(|at| at % 2)).unwrap()).steps(4);
    let error =
        job.run_network(Shifted { shifts: weight(0.0, [3, 2]), takes_classes: false }, &Progress::new()).unwrap_err();
    assert!(error.to_string().contains("`predict_given`"), "{error}");
    let trained =
        job.run_network(Shifted { shifts: weight(0.0, [3, 2]), takes_classes: true }, &Progress::new()).unwrap();
    assert!(values(&trained.network.shifts).iter().all(|shift| *shift != 0.0));
    assert_eq!(trained.model.signature().conditioning.classes().unwrap().names, ["0", "1"]);
}

/// One shift for each of two classes, and one for none.
#[derive(Module, Debug)]
struct Shifted {
    shifts: Param<Tensor<2>>,
    takes_classes: bool,
}

impl Trainable for Shifted {
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], _: &mut Dropout) -> Tensor<2> {
        in_x(u, log_snr)
    }

    fn predict_given(
        &self,
        u: Tensor<2>,
        log_snr: &[f64],
        conditions: &[Condition],
        _: &mut Dropout,
    ) -> Option<Tensor<2>> {
        let all = [Condition::Class(0), Condition::Class(1), Condition::None];
        let chosen =
            rows::like(&u, conditions.iter().flat_map(|it| all.each_ref().map(|one| f64::from(one == it))).collect());
        self.takes_classes.then(|| in_x(u, log_snr) + chosen.matmul(self.shifts.val()))
    }
}

fn weight<const D: usize>(value: f64, shape: [usize; D]) -> Param<Tensor<D>> {
    Param::from_tensor(Tensor::full(shape, value, &Device::flex()))
}

fn values<const D: usize>(parameter: &Param<Tensor<D>>) -> Vec<f32> {
    parameter.val().try_into_vec_as().unwrap()
}

fn in_x(u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
    rows::scale(u, log_snr.iter().map(|log_snr| (1.0 + (-log_snr).exp()).sqrt().recip()))
}

/// A network of two parameters of one size, declared in this order.
macro_rules! network {
    ($name:ident { $first:ident, $second:ident }, $gain:ident, $shift:ident) => {
        #[derive(Module, Debug)]
        struct $name {
            $first: Param<Tensor<2>>,
            $second: Param<Tensor<2>>,
        }

        impl $name {
            fn new() -> Self {
                Self { $gain: weight(0.5, [1, 2]), $shift: weight(-0.25, [1, 2]) }
            }
        }

        impl Trainable for $name {
            fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], _: &mut Dropout) -> Tensor<2> {
                in_x(u, log_snr) * self.$gain.val() + self.$shift.val()
            }
        }
    };
}

network!(Affine { gain, shift }, gain, shift);
network!(Reordered { shift, gain }, gain, shift);
network!(Renamed { gain, bias }, gain, bias);

fn stop_at_step_8(run: &Path) {
    let stopper = Progress::new();
    let progress = stopper.clone().with_listener(move |event| {
        if let Event::Step { step: 8, .. } = event {
            stopper.cancel();
        }
    });
    let stopped = job().out(run).run_network(Affine::new(), &progress);
    assert!(matches!(stopped, Err(Error::Stopped { step: 8, steps: 20, is_saved: true, .. })), "{stopped:?}");
}

fn resumed<N: Trainable + Sync>(run: &Path, network: N) -> Result<Trained<N>, Error> {
    job().out(run).resume(true).run_network(network, &Progress::new())
}

#[test]
fn a_checkpoint_is_matched_by_name_and_shape() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), job().run_network(Affine::new(), &Progress::new()).unwrap());
    stop_at_step_8(folder.path());
    let error = resumed(folder.path(), Renamed::new()).unwrap_err().to_string();
    assert!(error.contains("no parameter `bias`"), "{error}");
    let error = resumed(folder.path(), Affine { shift: weight(0.0, [1, 1]), ..Affine::new() }).unwrap_err().to_string();
    assert!(error.contains("`shift` had shape [1, 2] and now has [1, 1]"), "{error}");

    // The second time, the run has finished, and only gives its network back.
    for _ in 0..2 {
        let network = resumed(folder.path(), Reordered::new()).unwrap().network;
        for (now, expected) in [(&network.gain, &whole.network.gain), (&network.shift, &whole.network.shift)] {
            assert!(values(now).iter().zip(values(expected)).all(|(now, expected)| (now - expected).abs() < 1e-6));
        }
    }
    let error = scorebound::load(folder.path(), &Backend::Cpu.open().unwrap()).unwrap_err().to_string();
    assert!(error.contains("own network"), "{error}");
}

#[test]
fn a_frozen_parameter_neither_learns_nor_decays_and_stays_frozen() {
    for devices in [1, 2] {
        let mut network = Affine { shift: weight(-0.25, [1, 2]).no_grad(), ..Affine::new() };
        for _ in 0..2 {
            let job = job().devices(vec![Backend::Cpu.open().unwrap(); devices]);
            let trained = job.run_network(network.clone(), &Progress::new()).unwrap();
            assert!(trained.warnings.is_empty() && values(&trained.network.gain)[0] > values(&network.gain)[0]);
            assert_eq!(values(&trained.network.shift), [-0.25; 2]);
            network = trained.network;
        }
    }
}

#[test]
fn a_network_of_plain_tensors_is_trained_whole_with_a_warning() {
    let plain = || Param::initialized(ParamId::new(), Tensor::zeros([1, 2], &Device::flex()));
    let trained = job().run_network(Affine { gain: plain(), shift: plain() }, &Progress::new()).unwrap();
    assert!(values(&trained.network.gain)[0] > 0.0 && trained.warnings[0].contains("all are trained"));
}

#[derive(Module, Debug)]
struct Normalised {
    norm: BatchNorm,
    gain: Param<Tensor<2>>,
}

impl Trainable for Normalised {
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], _: &mut Dropout) -> Tensor<2> {
        self.norm.forward(in_x(u, log_snr)) * self.gain.val()
    }
}

#[test]
fn running_statistics_are_refused_by_name_unless_they_are_frozen() {
    let mut norm = BatchNormConfig::new(2).init(&Device::flex());
    norm.running_mean = burn::module::RunningState::new(Tensor::full([2], 0.125, &Device::flex()));
    let network = Normalised { norm, gain: weight(0.5, [1, 2]) };
    let refused = job().run_network(network.clone(), &Progress::new());
    assert!(matches!(&refused, Err(Error::Settings(why)) if why.contains("`norm.running_mean`")), "{refused:?}");

    let frozen = Normalised { norm: network.norm.freeze(), ..network };
    let trained = job().run_network(frozen, &Progress::new()).unwrap().network;
    assert_eq!(trained.norm.running_mean.value().try_into_vec_as::<f32>().unwrap(), [0.125; 2]);
    assert!(values(&trained.norm.gamma) == [1.0; 2] && values(&trained.gain)[0] > 0.5);
}
