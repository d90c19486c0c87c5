//! The range of λ past which a mixture's density no longer moves.

use nalgebra::DVector;

use super::components::{Component, Mixture};
use crate::Process;
use crate::process::LARGEST_LOG_SNR;

impl Mixture {
    /// Whether its noisy and its clean end may move: the file does not set them, and the score is the true one. A
    /// scaled score has another density on each range.
    pub fn open_ends(&self) -> [bool; 2] {
        self.set_ends.map(|is_set| !is_set && self.score_scale == 1.0)
    }

    /// Its process, widened to whole values of λ past which a log-density moves by far less than `accuracy` nats.
    pub fn settled(&self, accuracy: f64) -> Process {
        let dim = self.components[0].mean.len() as f64;
        let mean: DVector<f64> = self.components.iter().map(|it| &it.mean * it.weight).sum();
        let most = |of: &dyn Fn(&Component) -> f64| self.components.iter().map(of).fold(0.0, f64::max);
        let energy = most(&|it| it.mean.norm_squared() + 2.0 * it.variances.sum());
        // The prior is off by the mean over σ, times a normal number, and by the second moment over σ². A class has a
        // mean of its own.
        let offset = if self.labelled.is_some() { most(&|it| it.mean.norm()) } else { mean.norm() };
        let noisy = (40.0 * offset / accuracy).powi(2).max(1000.0 * energy / accuracy);
        // Blur moves a log-density by v times its curvature and its squared slope, and α by v times the slope and the
        // point. The slope is steepest between the modes.
        let curvature = most(&|it| it.variances.map(f64::recip).sum());
        let between = most(&|it| (&it.mean - &mean).norm() / it.variances.min());
        let clean =
            (100.0 * (2.0 * curvature + (curvature * energy).sqrt() + dim)).max(4.0 * between * between) / accuracy;
        let [noisy, clean] = [noisy, clean].map(|end| end.ln().ceil().min(LARGEST_LOG_SNR));
        let own = self.process;
        Process::new(own.scaling(), own.lambda_min().min(-noisy), own.lambda_max().max(clean)).expect("it only widens")
    }
}
