//! The numbers that steer a run.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::{Precision, TrainError, Weighting};

/// The most samples in a batch.
const LARGEST_BATCH: usize = 1 << 20;

/// How a gradient becomes a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// AdamW (Loshchilov and Hutter, 2019).
    AdamW,
    /// Muon (Jordan et al., 2024) for each matrix or convolution whose outputs are its last axis, and AdamW for the rest.
    Muon,
}

/// All that decides the weights, besides the network and the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// How the loss weighs each λ: `elbo` or `quality`.
    pub weighting: Weighting,
    /// Optimizer steps.
    pub steps: u64,
    /// Samples in one step, over all devices.
    pub batch_size: usize,
    /// Each device takes its share of a batch in this many parts, to need less memory.
    pub accumulate: usize,
    /// The optimizer: `adamw` or `muon`.
    pub optimizer: Method,
    /// The peak learning rate.
    pub learning_rate: f64,
    /// Steps over which the rate rises to its peak.
    pub warmup_steps: u64,
    /// The share of the peak that is left at the last step, after a cosine decay.
    pub final_rate: f64,
    /// The decays of AdamW's two moments.
    pub betas: [f64; 2],
    /// AdamW's decoupled weight decay.
    pub weight_decay: f64,
    /// The largest global norm of the gradient of the loss per dimension.
    pub clip_norm: f64,
    /// The rate of dropout.
    pub dropout: f64,
    /// The share of samples that lose their condition, so that the network has a density without one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition_dropout: Option<f64>,
    /// Mirror half of the images left to right.
    pub flip: bool,
    /// Spread quantised values evenly over their bins. Without it the model learns the levels.
    pub dequantize: bool,
    /// The decay of the weights' moving average. Early on it is `(1 + step)/(10 + step)`.
    pub ema_decay: f64,
    /// The type in which the network multiplies.
    pub precision: Precision,
    /// Stop once the best weights are this many steps old, and the validation ELBO is a standard
    /// error below theirs. 0 means never.
    pub patience: u64,
    /// The seed of the data's order, the noise and the dropout.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            weighting: Weighting::Elbo,
            steps: 4000,
            batch_size: 256,
            accumulate: 1,
            optimizer: Method::AdamW,
            learning_rate: 2e-3,
            warmup_steps: 50,
            final_rate: 0.02,
            betas: [0.9, 0.99],
            weight_decay: 0.0,
            clip_norm: 5.0,
            dropout: 0.0,
            condition_dropout: None,
            flip: false,
            dequantize: true,
            ema_decay: 0.999,
            precision: Precision::F32,
            patience: 0,
            seed: 0,
        }
    }
}

impl Settings {
    /// Whether each is in its range.
    pub fn check(&self) -> Result<(), TrainError> {
        let share = |value: f64| (0.0..1.0).contains(&value);
        let rules = [
            (self.steps > 0, "`steps` must be positive"),
            ((1..=LARGEST_BATCH).contains(&self.batch_size), "`batch_size` must be 1 to 1048576"),
            ((1..=self.batch_size).contains(&self.accumulate), "`accumulate` must be 1 to `batch_size`"),
            (self.learning_rate > 0.0 && self.learning_rate.is_finite(), "`learning_rate` must be positive"),
            ((0.0..=1.0).contains(&self.final_rate), "`final_rate` must be 0 to 1"),
            (self.betas.into_iter().all(share), "`betas` must be at least 0 and below 1"),
            (self.weight_decay >= 0.0 && self.weight_decay.is_finite(), "`weight_decay` must not be negative"),
            (self.clip_norm > 0.0, "`clip_norm` must be positive"),
            (share(self.dropout), "`dropout` must be at least 0 and below 1"),
            (self.condition_dropout.is_none_or(share), "`condition_dropout` must be at least 0 and below 1"),
            (share(self.ema_decay), "`ema_decay` must be at least 0 and below 1"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(TrainError::Settings((*rule).into())))
    }

    /// The learning rate of a step, counted from 1.
    pub(crate) fn rate_at(&self, step: u64) -> f64 {
        let warmup = self.warmup_steps.min(self.steps / 2);
        if step <= warmup {
            return self.learning_rate * step as f64 / warmup as f64;
        }
        let done = (step - warmup - 1) as f64 / (self.steps - warmup) as f64;
        self.learning_rate * (self.final_rate + (1.0 - self.final_rate) * 0.5 * (1.0 + (PI * done).cos()))
    }
}

/// What a run writes, and how often. None of it changes a step, but the best weights are among those
/// that are validated. An interval of 0 means never, and all of them also act at the last step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Output {
    /// Steps between rows of `metrics.csv`.
    pub log_every: u64,
    /// Steps between validations, which score held-out data and draw samples.
    pub validate_every: u64,
    /// Held-out items that a validation scores.
    pub valid_samples: usize,
    /// Pictures that a validation draws, at most 1,024.
    pub grid_samples: usize,
    /// Steps between checkpoints.
    pub checkpoint_every: u64,
    /// Minutes between checkpoints.
    pub checkpoint_minutes: f64,
    /// Checkpoints that are kept.
    pub keep_checkpoints: usize,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            log_every: 50,
            validate_every: 1000,
            valid_samples: 64,
            grid_samples: 16,
            checkpoint_every: 0,
            checkpoint_minutes: 10.0,
            keep_checkpoints: 3,
        }
    }
}
