//! The forward process that a scheduler's config describes.

use std::f64::consts::FRAC_PI_2;
use std::path::Path;

use scorebound_data::Transform;
use scorebound_diffusion::{LARGEST_LOG_SNR, Process, Scaling};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config::Fields;
use super::export;
use crate::clock::Clock;
use crate::error::InFile;
use crate::folder::read_json;
use crate::network::Edm;
use crate::{ModelError, Prediction};

const MOST_TIMESTEPS: usize = 1 << 20;
/// A flow's ends are at λ = ±∞. At the first of these the prior's error is negligible.
const FLOW_RANGE: [f64; 2] = [-16.0, 10.0];

/// Schedulers that share DDPM's forward process and give the network its timestep index. They
/// differ only in how they sample.
const DDPM_FAMILY: [&str; 21] = [
    "DDPM",
    "DDPMParallel",
    "DDIM",
    "DDIMParallel",
    "PNDM",
    "DEISMultistep",
    "DPMSolverMultistep",
    "DPMSolverSinglestep",
    "UniPCMultistep",
    "EulerDiscrete",
    "EulerAncestralDiscrete",
    "HeunDiscrete",
    "LMSDiscrete",
    "KDPM2Discrete",
    "KDPM2AncestralDiscrete",
    "DDIMInverse",
    "DPMSolverMultistepInverse",
    "DPMSolverSDE",
    "SASolver",
    "RePaint",
    "UnCLIP",
];

/// These have DDPM's betas or a flow's times, but their networks jump to the end of the ODE.
const CONSISTENCY: [&str; 4] = ["LCM", "TCD", "FlowMatchLCM", "CMStochasticIterative"];

/// Those that only inherit `rescale_betas_zero_snr`, from the scheduler that the model was trained with.
const NEVER_RESCALED: [&str; 11] = [
    "PNDM",
    "DEIS",
    "DPMSolverSinglestep",
    "Heun",
    "LMS",
    "KDPM2",
    "DPMSolverMultistepInverse",
    "DPMSolverSDE",
    "SASolver",
    "RePaint",
    "UnCLIP",
];

/// Fields that steer diffusers' samplers and leave the model as it is.
const SAMPLER_FIELDS: [&str; 40] = [
    "algorithm_type",
    "clip_sample_range",
    "correct_steps",
    "corrector_order",
    "disable_corrector",
    "dynamic_thresholding_ratio",
    "eta",
    "euler_at_final",
    "final_sigmas_type",
    "flow_shift",
    "interpolation_type",
    "lambda_min_clipped",
    "lower_order_final",
    "noise_sampler_seed",
    "predict_x0",
    "predictor_order",
    "sample_max_value",
    "sampling_eps",
    "set_alpha_to_one",
    "set_alpha_to_zero",
    "shift_terminal",
    "sigma_max",
    "sigma_min",
    "skip_prk_steps",
    "snr",
    "solver_order",
    "solver_p",
    "solver_type",
    "steps_offset",
    "tau_func",
    "tensor_format",
    "time_shift_type",
    "timestep_spacing",
    "timestep_values",
    "use_beta_sigmas",
    "use_dynamic_shifting",
    "use_exponential_sigmas",
    "use_karras_sigmas",
    "use_lu_lambdas",
    "variance_type",
];

#[derive(Serialize)]
pub struct Scheduler {
    pub process: Process,
    pub timesteps: Clock,
    pub prediction: Prediction,
    /// The range that the scheduler's pipeline takes pixels to have.
    pub transform: Transform,
    pub notes: Vec<String>,
    pub edm: Option<Edm>,
    /// The range of λ that may be asked for, if it is wider than the default.
    pub widest: Option<Process>,
}

impl Scheduler {
    /// `listed` is the class that the pipeline's index names. diffusers builds that one, so its defaults hold.
    pub fn read(path: &Path, listed: Option<&str>) -> Result<Self, ModelError> {
        Self::parse(read_json(path)?, listed).in_file(path)
    }

    pub fn parse(config: Map<String, Value>, listed: Option<&str>) -> Result<Self, String> {
        let stored = export::Stored::deserialize(&config).map_err(|error| error.to_string())?;
        let (class, mut fields) = Fields::of(config)?;
        let class = class.as_deref().or(listed).unwrap_or("DDPMScheduler");
        let built = listed.and_then(|class| class.strip_suffix("Scheduler")).filter(|name| DDPM_FAMILY.contains(name));
        let scheduler = match class.strip_suffix("Scheduler") {
            Some("ScoreSdeVe") => Self::variance_exploding(&mut fields),
            Some("FlowMatchEulerDiscrete" | "FlowMatchHeunDiscrete") => {
                Self::flow(&mut fields, stored._scorebound_range)
            }
            Some("EDMEuler" | "EDMDPMSolverMultistep") => Self::edm(&mut fields),
            Some(name) if DDPM_FAMILY.contains(&name) => {
                Self::discrete(built.unwrap_or(name), &mut fields, stored._scorebound_log_snr)
            }
            Some(name) if CONSISTENCY.contains(&name) => Err(format!(
                "`_class_name` is {class}, which is for consistency models, whose network predicts no score and so gives no density"
            )),
            _ => Err(format!(
                "`_class_name` is {class}, which is not of DDPM's family, flow matching's or EDM's, nor ScoreSdeVeScheduler"
            )),
        };
        fields.discard(&SAMPLER_FIELDS);
        scheduler.and_then(|scheduler| fields.finish().map(|()| scheduler))
    }

    fn of_pixels(process: Process, timesteps: Clock, prediction: Prediction) -> Self {
        let transform = Transform::Levels { levels: 256 };
        Self { process, timesteps, prediction, transform, notes: Vec::new(), edm: None, widest: None }
    }

    /// `exported` is the range that a model was trained on. `shift` and the like only move a sampler's steps.
    fn flow(fields: &mut Fields, exported: Option<[f64; 2]>) -> Result<Self, String> {
        if fields.take("invert_sigmas")? == Some(true) {
            return Err("`invert_sigmas` is not supported".into());
        }
        fields.discard(&[
            "shift",
            "base_shift",
            "max_shift",
            "base_image_seq_len",
            "max_image_seq_len",
            "stochastic_sampling",
        ]);
        let count = timestep_count(fields)? as f64;
        let range =
            |[from, to]: [f64; 2]| Process::new(Scaling::VariancePreserving, from, to).map_err(|it| it.to_string());
        // The last of the scheduler's own timesteps is t = 1/count.
        let widest = range([FLOW_RANGE[0], FLOW_RANGE[1].max(2.0 * (count - 1.0).ln())])?;
        let scheduler = Self::of_pixels(range(exported.unwrap_or(FLOW_RANGE))?, Clock::Flow(count), Prediction::Flow);
        Ok(Self { widest: exported.is_none().then_some(widest), ..scheduler })
    }

    fn edm(fields: &mut Fields) -> Result<Self, String> {
        fields.discard(&["num_train_timesteps", "rho", "sigma_schedule", "thresholding"]);
        let is_negated = match fields.take::<String>("prediction_type")?.as_deref() {
            None | Some("epsilon") => false,
            Some("v_prediction") => true,
            Some(other) => return Err(format!("EDM has no `prediction_type` \"{other}\"")),
        };
        let edm = Edm { sigma_data: fields.take("sigma_data")?.unwrap_or(Edm::USUAL.sigma_data), is_negated };
        let process = between_sigmas(fields, Scaling::VariancePreserving, [80.0, 0.002])?;
        Ok(Self { edm: (edm != Edm::USUAL).then_some(edm), ..Self::of_pixels(process, Clock::Edm, Prediction::Edm) })
    }

    fn variance_exploding(fields: &mut Fields) -> Result<Self, String> {
        fields.discard(&["num_train_timesteps"]);
        let process = between_sigmas(fields, Scaling::VarianceExploding, [1348.0, 0.01])?;
        Ok(Self {
            transform: Transform::UnitLevels { levels: 256 },
            ..Self::of_pixels(process, Clock::Sigma, Prediction::Score)
        })
    }

    /// `exported` is the table of λ that an export made the betas from.
    fn discrete(name: &str, fields: &mut Fields, exported: Option<Vec<f64>>) -> Result<Self, String> {
        if fields.take("use_flow_sigmas")? == Some(true) {
            if fields.take::<String>("prediction_type")?.is_none_or(|kind| kind != "flow_prediction") {
                return Err(
                    "`use_flow_sigmas` is supported only with a `prediction_type` of \"flow_prediction\"".into()
                );
            }
            fields.discard(&[
                "beta_start",
                "beta_end",
                "beta_schedule",
                "trained_betas",
                "rescale_betas_zero_snr",
                "thresholding",
            ]);
            return Self::flow(fields, None);
        }
        if fields.take::<String>("timestep_type")?.is_some_and(|kind| kind != "discrete") {
            return Err("only a `timestep_type` of \"discrete\" is supported".into());
        }
        // Versions before `prediction_type` had this switch.
        let usual = if fields.take("predict_epsilon")? == Some(false) { Prediction::Sample } else { Prediction::Noise };
        let prediction = fields.take("prediction_type")?.unwrap_or(usual);
        if matches!(prediction, Prediction::Flow | Prediction::Edm) {
            return Err(format!("a `prediction_type` of \"{prediction}\" does not go with betas"));
        }

        let mut notes = Vec::new();
        let clips = fields.take("clip_sample")?.unwrap_or(name.starts_with("DDPM") || name.starts_with("DDIM"));
        if fields.take("thresholding")?.unwrap_or(false) || clips {
            notes.push(
                "The scheduler's clipping and thresholding belong to diffusers' sampler and are not applied.".into(),
            );
        }

        let betas = betas(name, fields)?;
        // ᾱ stays near 1 for many steps, so it is kept as its logarithm.
        let mut log_signal = 0.0;
        let mut log_signals: Vec<f64> = betas.iter().map(|beta| (-beta).ln_1p()).collect();
        log_signals.iter_mut().for_each(|term| (log_signal, *term) = (log_signal + *term, log_signal + *term));
        let is_rescaled = fields.take("rescale_betas_zero_snr")? == Some(true);
        if is_rescaled {
            if NEVER_RESCALED.iter().any(|start| name.starts_with(start)) {
                notes.push(format!(
                    "`rescale_betas_zero_snr` is applied, though diffusers' {name}Scheduler ignores it."
                ));
            }
            let root = |log_signal: f64| (0.5 * log_signal).exp();
            let (first, last) = (root(log_signals[0]), root(log_signal));
            log_signals
                .iter_mut()
                .for_each(|value| *value = 2.0 * ((root(*value) - last) * first / (first - last)).ln());
        }
        let mut table: Vec<f64> = log_signals.iter().map(|value| value - (-value.exp_m1()).ln()).collect();
        if table.pop_if(|last| *last == f64::NEG_INFINITY).is_some() {
            notes.push("The last timestep has no signal (λ = −∞), so the range ends at the one before it.".into());
        }
        let table = exported.filter(|exact| !is_rescaled && export::betas(exact) == betas).unwrap_or(table);
        // Thousands of timesteps go on long after the signal is gone.
        let process = Process::new(Scaling::VariancePreserving, table[table.len() - 1].max(-LARGEST_LOG_SNR), table[0]);
        let process = process.map_err(|error| format!("the betas are unusable: {error}"))?;
        Ok(Self { notes, ..Self::of_pixels(process, Clock::Table(table), prediction) })
    }
}

/// The range from `sigma_max` to `sigma_min`, which have these defaults.
fn between_sigmas(fields: &mut Fields, scaling: Scaling, usual: [f64; 2]) -> Result<Process, String> {
    let sigmas: [f64; 2] =
        [fields.take("sigma_max")?.unwrap_or(usual[0]), fields.take("sigma_min")?.unwrap_or(usual[1])];
    let [lambda_min, lambda_max] = sigmas.map(|sigma| -2.0 * sigma.ln());
    Process::new(scaling, lambda_min, lambda_max).map_err(|error| format!("`sigma_min` and `sigma_max`: {error}"))
}

fn timestep_count(fields: &mut Fields) -> Result<usize, String> {
    let count = Some(fields.take("num_train_timesteps")?.unwrap_or(1000));
    (count.filter(|count| (2..=MOST_TIMESTEPS).contains(count)))
        .ok_or_else(|| format!("`num_train_timesteps` must be 2 to {MOST_TIMESTEPS}"))
}

fn betas(name: &str, fields: &mut Fields) -> Result<Vec<f64>, String> {
    let count = timestep_count(fields)?;
    let usual = if ["Heun", "KDPM2", "DPMSolverSDE"].iter().any(|start| name.starts_with(start)) {
        (0.00085, 0.012)
    } else {
        (1e-4, 0.02)
    };
    let (start, end): (f64, f64) =
        (fields.take("beta_start")?.unwrap_or(usual.0), fields.take("beta_end")?.unwrap_or(usual.1));
    let schedule = fields
        .take("beta_schedule")?
        .unwrap_or(if name == "UnCLIP" { "squaredcos_cap_v2" } else { "linear" }.to_owned());
    let spaced = |from: f64, to: f64| (0..count).map(move |step| from + (to - from) * step as f64 / (count - 1) as f64);
    let cosine = |step: usize| ((step as f64 / count as f64 + 0.008) / 1.008 * FRAC_PI_2).cos().powi(2);
    let betas: Vec<f64> = match (fields.take("trained_betas")?, schedule.as_str()) {
        (Some(listed), _) => listed,
        (_, "linear") => spaced(start, end).collect(),
        (_, "scaled_linear") => spaced(start.sqrt(), end.sqrt()).map(|root| root * root).collect(),
        (_, "squaredcos_cap_v2") => (0..count).map(|step| (1.0 - cosine(step + 1) / cosine(step)).min(0.999)).collect(),
        (_, "sigmoid") => spaced(-6.0, 6.0).map(|logit| start + (end - start) / (1.0 + (-logit).exp())).collect(),
        (_, other) => return Err(format!("`beta_schedule` \"{other}\" is not supported")),
    };
    let usable = |(step, &beta): (usize, &f64)| beta > 0.0 && (beta < 1.0 || beta == 1.0 && step + 1 == betas.len());
    if betas.len() < 2 || !betas.iter().enumerate().all(usable) {
        return Err(
            "`trained_betas`, or `beta_start` and `beta_end`, must give at least two betas between 0 and 1".into()
        );
    }
    Ok(betas)
}
