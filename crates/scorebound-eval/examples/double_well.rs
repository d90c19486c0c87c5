//! Densities along a process with a non-linear drift: a particle in the potential `U = (x² − 1)²`.
//!
//! With `f = −U′` and `g = √2`, the density `e^(−U)/Z` is stationary. Taken as the prior, it is the
//! density at every time and its score is exact, so each estimate can be held to the truth.

use scorebound_diffusion::Noise;
use scorebound_eval::Estimate;
use scorebound_eval::nonlinear::{self, Diffusion};

/// `log Z`.
const LOG_NORMALISER: f64 = 0.679_926_242_894;

struct DoubleWell;

impl Diffusion for DoubleWell {
    fn horizon(&self) -> f64 {
        1.0
    }

    fn drift(&self, _: f64, x: &[f64]) -> Vec<f64> {
        vec![4.0 * x[0] * (1.0 - x[0] * x[0])]
    }

    fn drift_divergence(&self, _: f64, x: &[f64]) -> f64 {
        4.0 - 12.0 * x[0] * x[0]
    }

    fn diffusion(&self, _: f64) -> f64 {
        std::f64::consts::SQRT_2
    }

    fn score(&self, time: f64, x: &[f64]) -> Vec<f64> {
        self.drift(time, x)
    }

    fn score_divergence(&self, time: f64, x: &[f64]) -> f64 {
        self.drift_divergence(time, x)
    }

    fn log_prior(&self, x: &[f64]) -> f64 {
        -(x[0] * x[0] - 1.0).powi(2) - LOG_NORMALISER
    }
}

/// The RMS errors of r₀ and of the forward tracker, and the ELBO less the truth, in nats.
fn errors(steps: usize) -> (f64, f64, Estimate) {
    let (noise, x) = (Noise::new(0), [0.3]);
    let rms = |error: &dyn Fn(u64) -> f64| Estimate::of((0..200).map(|sample| error(sample).powi(2))).mean.sqrt();
    let reverse = rms(&|sample| {
        let (end, r0) = nonlinear::reverse(&DoubleWell, x.to_vec(), steps, noise, sample);
        r0 - DoubleWell.log_prior(&end)
    });
    let forward = rms(&|sample| nonlinear::forward(&DoubleWell, &x, steps, noise, sample) - DoubleWell.log_prior(&x));
    (reverse, forward, nonlinear::elbo(&DoubleWell, &x, steps, noise, 1000).affine(1.0, -DoubleWell.log_prior(&x)))
}

fn main() {
    println!("steps  RMS error of r₀  of ω   ELBO − log p  (nats)");
    for steps in [100, 400, 1600] {
        let (reverse, forward, elbo) = errors(steps);
        println!("{steps:5}  {reverse:15.3}  {forward:5.3}  {elbo}");
    }
}

#[test]
fn every_form_converges_to_the_stationary_density() {
    let mass: f64 = (-4000..4000).map(|at| DoubleWell.log_prior(&[f64::from(at) / 1000.0]).exp() / 1000.0).sum();
    assert!((mass - 1.0).abs() < 1e-9, "{mass}");
    let (coarse, fine) = (errors(200), errors(3200));
    // Sixteen times the steps leave a quarter of the noise.
    for (coarse, fine) in [(coarse.0, fine.0), (coarse.1, fine.1)] {
        assert!(fine < 0.25 && (3.0..6.0).contains(&(coarse / fine)), "{coarse} and {fine}");
    }
    assert!(fine.2.mean.abs() < 4.0 * fine.2.stderr, "{}", fine.2);
}
