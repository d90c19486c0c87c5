//! r₀, ω and the ELBO for a forward process with any drift, `dx = f(t, x) dt + g(t) dW`
//! (eq. 23 and 24, Theorems 3 and 4, and Proposition 3).
//!
//! No change of variables makes such a process simple, so these take Euler–Maruyama steps in t. Their
//! bias is proportional to the step, and the noise of r₀ and ω to its square root.
//! `examples/double_well.rs` shows them on a process whose density is known.

use scorebound_diffusion::Noise;

use crate::Estimate;

/// A forward process and a model of its score.
pub trait Diffusion {
    /// T.
    fn horizon(&self) -> f64;

    /// `f(t, x)`.
    fn drift(&self, time: f64, x: &[f64]) -> Vec<f64>;

    /// `div f(t, x)`.
    fn drift_divergence(&self, time: f64, x: &[f64]) -> f64;

    /// `g(t)`.
    fn diffusion(&self, time: f64) -> f64;

    /// `s(t, x)`.
    fn score(&self, time: f64, x: &[f64]) -> Vec<f64>;

    /// `div s(t, x)`, or an unbiased estimate of it. [`reverse`] does not call it.
    fn score_divergence(&self, time: f64, x: &[f64]) -> f64;

    /// `log p_T(x)`.
    fn log_prior(&self, x: &[f64]) -> f64;
}

/// Follows the reverse SDE from `x`, a draw from the prior. Returns where it ends, and r₀ in nats.
/// `sample` addresses the path's noise.
pub fn reverse(process: &impl Diffusion, mut x: Vec<f64>, steps: usize, noise: Noise, sample: u64) -> (Vec<f64>, f64) {
    let delta = process.horizon() / steps as f64;
    let mut log_density = process.log_prior(&x);
    for step in (1..=steps).rev() {
        let time = step as f64 * delta;
        let (drift, score, spread) =
            (process.drift(time, &x), process.score(time, &x), process.diffusion(time) * delta.sqrt());
        log_density += process.drift_divergence(time, &x) * delta;
        for (at, z) in noise.normal("reverse", &[sample], step as u64, x.len()).into_iter().enumerate() {
            log_density += spread * score[at] * (0.5 * spread * score[at] + z);
            x[at] += spread * (spread * score[at] + z) - drift[at] * delta;
        }
    }
    (x, log_density)
}

/// `log p_T(x_T) − ω_T` along one forward path from `x`, in nats. Its mean is the ELBO, and for an
/// exact score it is `log p₀(x)` on every path.
pub fn forward(process: &impl Diffusion, x: &[f64], steps: usize, noise: Noise, sample: u64) -> f64 {
    let [bound, martingale] = forward_terms(process, x.to_vec(), steps, noise, sample);
    bound - martingale
}

/// The ELBO of `x` (eq. 52), from this many forward paths, in nats.
pub fn elbo(process: &impl Diffusion, x: &[f64], steps: usize, noise: Noise, paths: u64) -> Estimate {
    Estimate::of((0..paths).map(|path| forward_terms(process, x.to_vec(), steps, noise, path)[0]))
}

/// `log p_T(x_T) + ∫(div f − g²(½‖s‖² + div s)) dt`, and `∫g⟨s, dW⟩`.
fn forward_terms(process: &impl Diffusion, mut x: Vec<f64>, steps: usize, noise: Noise, sample: u64) -> [f64; 2] {
    let delta = process.horizon() / steps as f64;
    let (mut integral, mut martingale) = (0.0, 0.0);
    for step in 0..steps {
        let time = step as f64 * delta;
        let (drift, score, spread) =
            (process.drift(time, &x), process.score(time, &x), process.diffusion(time) * delta.sqrt());
        integral += process.drift_divergence(time, &x) * delta - spread * spread * process.score_divergence(time, &x);
        for (at, z) in noise.normal("forward", &[sample], step as u64, x.len()).into_iter().enumerate() {
            integral -= 0.5 * (spread * score[at]).powi(2);
            martingale += spread * score[at] * z;
            x[at] += drift[at] * delta + spread * z;
        }
    }
    [process.log_prior(&x) + integral, martingale]
}
