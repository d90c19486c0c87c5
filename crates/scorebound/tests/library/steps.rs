//! The error of the ODE's steps on a real network, apart from the noise of its probes.

use scorebound::burn::tensor::Tensor;
use scorebound::diffusion::{Differentiated, Noise, PredictError, Query, Signature, rows};
use scorebound::eval::{Estimate, Only};
use scorebound::{Likelihood, Load, Model, Predictor, Progress};

/// A model whose every probe measures what one fixed probe does.
struct OneProbe(Model);

impl Predictor for OneProbe {
    fn signature(&self) -> Signature {
        self.0.signature()
    }

    fn identify(&self) -> String {
        "one probe".into()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        self.0.predictor().predict(query)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let [count, dim] = direction.dims();
        let probe = rows::like(&direction, Noise::new(0).signs("probe", &vec![0; count], 0, dim));
        let answer = self.0.predictor().predict_with_gradient(query, probe.clone())?;
        Ok(Differentiated { derivative: direction * rows::dot(&answer.derivative, &probe) / dim as f64, ..answer })
    }
}

#[test]
#[ignore = "it needs Debian's dataset-fashion-mnist"]
fn the_default_steps_leave_little_bias_on_fashion_mnist() {
    let network = Load::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../checkpoints/fashion-elbo")).run().unwrap();
    let model = Model::new("fashion", OneProbe(network.clone())).with_transform(network.transform().clone());
    let job = Likelihood::new("/usr/share/datasets/fashion-mnist").limit(8).only(Only::Ode);
    let [usual, even, fine] = [job.clone(), job.clone().steps(128), job.steps(1024).accuracy(1e3).probes(1)]
        .map(|job| job.run(&model, &Progress::new()).unwrap());
    let [bias, of_even] = [&usual, &even].map(|scores| {
        let pairs = scores.per_sample().iter().zip(fine.per_sample());
        Estimate::of(pairs.map(|(row, fine)| row.log_p_ode.mean - fine.log_p_ode.mean))
    });
    let calls = usual.file().calls.network_calls / 8;
    println!("a bias of {bias} nats in {calls} calls, and of {of_even} in 64 even steps");
    assert!(bias.mean.abs() < 0.3 && calls <= 71);
}
