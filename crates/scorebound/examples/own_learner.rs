//! Trains a network on scorebound's loss in burn's `Learner`, and evaluates it with scorebound's jobs.

use burn_optim::AdamConfig;
use burn_optim::lr_scheduler::linear::LinearLrSchedulerConfig;
use burn_train::{InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep};
use scorebound::burn::data::dataloader::{DataLoaderBuilder, batcher::Batcher};
use scorebound::burn::data::dataset::InMemDataset;
use scorebound::burn::nn::{Linear, LinearConfig};
use scorebound::burn::tensor::{Device, Tensor, activation::gelu};
use scorebound::burn::{self, module::Module};
use scorebound::diffusion::{Noise, log_normal, rows};
use scorebound::train::{Loss, NoisyBatch, Weighting};
use scorebound::{Bounds, Data, Dropout, Likelihood, Model, Prediction, Process, Progress, Trainable};

#[derive(Module, Debug)]
struct Mine {
    layers: [Linear; 3],
}

impl Trainable for Mine {
    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64], _: &mut Dropout) -> Tensor<2> {
        let (process, [first, second, last]) = (Process::default(), &self.layers);
        let x = rows::scale(u, log_snr.iter().map(|&log_snr| process.alpha(log_snr)));
        let input = Tensor::cat(vec![x.clone(), rows::like(&x, log_snr.to_vec()) / 5.0], 1);
        let velocity = last.forward(gelu(second.forward(gelu(first.forward(input)))));
        Prediction::Velocity.to_noise(process, x, velocity, log_snr)
    }
}

/// Gives each sample of a batch its λ and its noise.
struct Noising(Loss);

impl Batcher<Vec<f64>, NoisyBatch> for Noising {
    fn batch(&self, samples: Vec<Vec<f64>>, _: &Device) -> NoisyBatch {
        self.0.batch(&samples)
    }
}

impl TrainStep for Mine {
    type Input = NoisyBatch;
    type Output = ();

    fn step(&self, batch: NoisyBatch) -> TrainOutput<()> {
        TrainOutput::new(self, batch.loss(self).backward(), ())
    }
}

// A `Learner` needs a validation step. Return the loss from both steps to use burn's metrics.
impl InferenceStep for Mine {
    type Input = NoisyBatch;
    type Output = ();

    fn step(&self, _: NoisyBatch) {}
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let draw = |seed, count: usize| {
        Vec::from_iter(Noise::new(seed).normal("data", &[0], 0, 2 * count).iter().map(|z| 0.5 * z))
    };
    let loader = |seed, count| {
        let samples = draw(seed, count).chunks(2).map(Vec::from).collect();
        let noising = Noising(Loss::new(Process::default(), Weighting::Elbo, seed));
        DataLoaderBuilder::new(noising).batch_size(256).shuffle(seed).build(InMemDataset::new(samples))
    };
    let (device, folder) = (Device::flex().autodiff(), tempfile::tempdir()?);
    device.seed(0);
    let network =
        Mine { layers: [(3, 32), (32, 32), (32, 2)].map(|(from, to)| LinearConfig::new(from, to).init(&device)) };
    let trained = SupervisedTraining::new(folder.path(), loader(1, 25_600), loader(2, 1))
        .num_epochs(10)
        .with_application_logger(None)
        .launch(Learner::new(
            network,
            AdamConfig::new().init(),
            LinearLrSchedulerConfig::new(1e-2, 1e-4, 1000).init()?,
        ));

    let (model, progress) = (Model::of_trainable("mine", trained.model, &[2], Process::default()), Progress::new());
    let scores = Likelihood::new(Data::from_array(draw(3, 512), &[2])?).run(&model, &progress)?;
    let bounds = Bounds::new().samples(512).run(&model, &progress)?;
    println!("{scores}\n{} ≤ KL(SDE ‖ ODE) ≤ {} nats", bounds.kl_lower, bounds.kl_upper);

    // The items' true mean log-density.
    let truth = draw(3, 512).iter().map(|x| log_normal(&[*x], 0.25)).sum::<f64>() / 512.0;
    assert!((scores.log_p_ode.mean - truth).abs() < 0.03, "the truth is {truth}");
    Ok(())
}
