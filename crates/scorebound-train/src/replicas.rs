//! A step's gradients, on one device or several.

use std::iter::repeat_n;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread;

use burn::tensor::{Device, Tensor};
use scorebound_backend::{is_gpu, share_out, threads};

use crate::Trainable;
use crate::buckets::{Gradient, Layout};
use crate::objective::Part;
use crate::optimizer::Optimizer;

/// Each piece of a batch has a gradient of its own, so only a network of up to this many weights takes pieces.
const MOST_COPIED: usize = 1 << 26;
/// Up to this many, a thread takes two pieces before they are summed, which evens out the threads' speeds.
const SMALL: usize = 1 << 22;

/// A network whose weights are still in their buckets, so that they reach another device in a few transfers.
#[derive(Clone)]
pub struct Replica<N> {
    frame: N,
    /// The device that the frame is on.
    home: Device,
    layout: Arc<Layout>,
    weights: Vec<Tensor<1>>,
}

/// A part's gradient, and each of its samples' losses.
type Answer = (Gradient, Tensor<1>);

impl<N: Trainable> Replica<N> {
    pub fn of(optimizer: &Optimizer<N>) -> Self {
        let (frame, weights) = (optimizer.training_frame.clone(), optimizer.weights());
        Self { frame, home: weights[0].device(), layout: optimizer.layout.clone(), weights }
    }

    fn on(self, device: &Device) -> Self {
        Self { weights: self.weights.into_iter().map(|bucket| bucket.to_device(device)).collect(), ..self }
    }

    fn weight_count(&self) -> usize {
        self.weights.iter().map(|bucket| bucket.dims()[0]).sum()
    }

    /// The number of pieces into which a part of these `rows` is cut, if it is cut.
    pub fn pieces(&self, rows: usize) -> Option<usize> {
        let may_be_cut = self.weight_count() <= MOST_COPIED && !is_gpu(&self.weights[0].device());
        let size = self.frame.rows_per_thread().filter(|size| may_be_cut && rows > (size / 2).max(1))?;
        Some(rows.div_ceil(size.max(1)).next_power_of_two().clamp(2, rows))
    }

    /// The pieces follow from the sizes alone and are summed in order, so the threads have no say in the rounding.
    fn differentiate(self, part: Part) -> Answer {
        let Some(count) = self.pieces(part.keys.len()) else { return self.whole(part) };
        let (device, at_once) =
            (self.weights[0].device(), threads() * if self.weight_count() <= SMALL { 2 } else { 1 });
        let mut pieces = repeat_n(self, count).enumerate();
        let (mut sum, mut losses) = (None, Vec::new());
        while pieces.len() > 0 {
            let round = pieces.by_ref().take(at_once).collect();
            let answers = share_out(&device, round, |(index, replica)| replica.whole(part.piece(index, count)));
            let (gradients, their_losses): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
            sum = Some(Gradient::sum(&device, sum.into_iter().chain(gradients).collect()));
            losses.extend(their_losses);
        }
        (sum.expect("there is a piece"), Tensor::cat(losses, 0))
    }

    fn whole(self, part: Part) -> Answer {
        let device = self.weights[0].device();
        let mut network = self.layout.fill(self.frame, &self.weights, true);
        // A network may hold tensors that are not parameters.
        if device != self.home {
            network = network.fork(&device.clone().autodiff());
        }
        let (gradients, losses) = part.differentiate(&network);
        (self.layout.flatten(&network, gradients, &device), losses)
    }
}

/// One device's thread. It lives as long as the run, because a GPU's streams and memory belong to a thread.
struct Worker<N> {
    parts: mpsc::Sender<(Replica<N>, Part)>,
    answers: mpsc::Receiver<thread::Result<Answer>>,
}

impl<N: Trainable> Worker<N> {
    fn on(device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let ((parts, inbox), (outbox, answers)) = (mpsc::channel::<(Replica<N>, Part)>(), mpsc::channel());
        thread::spawn(move || {
            inbox.iter().try_for_each(|(replica, part)| {
                outbox.send(catch_unwind(AssertUnwindSafe(|| replica.on(&device).differentiate(part)))).ok()
            })
        });
        Self { parts, answers }
    }
}

/// The workers of a run. A single device needs none.
pub struct Replicas<N>(Vec<Worker<N>>);

impl<N: Trainable> Replicas<N> {
    pub fn new(devices: &[Device]) -> Self {
        Self(devices.iter().filter(|_| devices.len() > 1).map(Worker::on).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len().max(1)
    }

    /// Gives `take` each round's gradients and losses in the parts' order, whichever finishes first,
    /// so that their sum is rounded the same way every time.
    pub fn differentiate(
        &self,
        replica: Replica<N>,
        parts: Vec<Part>,
        mut take: impl FnMut(Vec<Gradient>, Vec<Tensor<1>>),
    ) {
        let mut parts = repeat_n(replica, parts.len()).zip(parts);
        while parts.len() > 0 {
            let round: Vec<_> = parts.by_ref().take(self.len()).collect();
            let (gradients, losses) = match &self.0[..] {
                [] => round.into_iter().map(|(replica, part)| replica.differentiate(part)).unzip(),
                workers => {
                    let busy = &workers[..round.len()];
                    for (worker, part) in busy.iter().zip(round) {
                        worker.parts.send(part).expect("a worker outlives its run");
                    }
                    let answers: Vec<_> =
                        busy.iter().map(|worker| worker.answers.recv().expect("a worker answers")).collect();
                    answers.into_iter().map(|answer| answer.unwrap_or_else(|panic| resume_unwind(panic))).unzip()
                }
            };
            take(gradients, losses);
        }
    }
}

#[cfg(test)]
mod tests {
    use scorebound_diffusion::{Noise, Prediction, Process, rows};
    use scorebound_nets::{Architecture, Blueprint, MlpConfig};

    use super::*;
    use crate::{Precision, parameters};

    #[test]
    fn pieces_sum_to_the_whole_and_to_the_same_bits_on_any_threads() {
        let blueprint =
            Blueprint::new(vec![3], Architecture::Mlp(MlpConfig::new(24, 1)), Prediction::Velocity, Process::default());
        let network = blueprint.init(0, &Device::flex()).unwrap();
        let mut optimizer = Optimizer::new(network.clone(), parameters::list(&network), Device::flex());
        // Layers that start at zero would pass no gradient on.
        optimizer.slots.iter_mut().for_each(|slot| slot.weights = slot.weights.clone() + 0.05);
        let keys = Vec::from_iter(0..1301);
        let part = Part {
            clean: Noise::new(1).normal("clean", &keys, 0, 3),
            log_snr: keys.iter().map(|&key| key as f64 / 100.0 - 6.0).collect(),
            weights: keys.iter().map(|&key| (key % 7) as f64).collect(),
            conditions: Vec::new(),
            noise: Noise::new(2),
            dropout: 0.2,
            precision: Precision::F32,
            keys,
        };
        let flat = |(gradient, losses): Answer| {
            Vec::from_iter(gradient.buckets.into_iter().chain([losses]).map(|values| rows::read(values.unsqueeze())))
        };
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| flat(Replica::of(&optimizer).differentiate(part.clone())))
        });
        let whole = flat(Replica::of(&optimizer).whole(part));
        assert!(one == three && one != whole);
        for (pieces, whole) in one.iter().zip(whole) {
            let size = whole.iter().fold(0.0, |size, value| value.abs().max(size));
            assert!(size > 0.0 && pieces.iter().zip(whole).all(|(a, b)| (a - b).abs() < 1e-5 * size));
        }
    }
}
