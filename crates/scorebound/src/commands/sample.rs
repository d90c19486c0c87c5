//! `scorebound sample`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use scorebound_data::{Data, Dataset, OpenOptions, Split};
use scorebound_diffusion::schedule::Integrator;
use scorebound_eval::{Sampler, Samples};
use scorebound_report::{DataInfo, Outcome, ResultFile, SampleFiles};
use serde_json::json;

use super::eval::MOST_SAMPLES;
use crate::budget::Steps;
use crate::context::{Context, count};
use crate::failure::{only_with, wrong_call};
use crate::model::ModelFlags;
use crate::output::Out;
use crate::schedule::{ScheduleFlags, cut_note};

/// The thresholds that the paper uses on CIFAR-10.
pub const THRESHOLDS: [f64; 4] = [8.0, 6.0, 4.0, 2.0];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// The reverse SDE, with r₀
    Sde,
    /// The probability flow ODE, with its likelihood
    Ode,
    /// The paper's Algorithm 1
    HighDensity,
    /// Strasman et al.'s Euler–Maruyama, on a schedule
    EulerMaruyama,
    /// Their exponential integrator
    Exponential,
}

/// Draw samples, each with its log-density
#[derive(clap::Parser)]
#[command(mut_arg("out", |out| out.required(true)))]
#[command(
    after_help = "Examples:\n  scorebound sample checkpoints/digits --samples 64 --out samples\n  scorebound sample checkpoints/digits --sampler high-density --threshold 4,2,0 --out cartoons"
)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// How many, for each threshold [default: 16, or 4 with --from]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_SAMPLES))]
    samples: Option<u64>,
    /// How they are drawn [default: sde, or what the other flags imply]
    #[arg(long)]
    sampler: Option<Kind>,
    #[command(flatten)]
    out: Out,
    /// The λ from which the high-density ODE takes over; several share their noise [default: 4]
    #[arg(long, value_name = "LAMBDA", value_delimiter = ',', allow_hyphen_values = true)]
    threshold: Vec<f64>,
    /// The sampler before the threshold [default: sde]
    #[arg(long, value_parser = crate::context::one_of(&[("sde", false), ("ode", true)]))]
    first_phase: Option<bool>,
    /// Noise this picture to the threshold, and show the high-density sample, the expectation and
    /// ordinary samples from there
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["first_phase", "guidance", "stochasticity"])]
    from: Option<PathBuf>,
    /// Scale that picture to cover the model's size, and keep the centre
    #[arg(long, requires = "from")]
    resize: bool,
    /// Density guidance of the ODE: above 0.5 for likelier samples, below it for less likely ones
    #[arg(long, value_name = "Q", conflicts_with = "stochasticity", allow_hyphen_values = true)]
    guidance: Option<f64>,
    /// The range of λ that is guided
    #[arg(
        long,
        value_name = "FROM,TO",
        requires = "guidance",
        value_delimiter = ',',
        allow_hyphen_values = true,
        default_value = "-4,1"
    )]
    guidance_window: Vec<f64>,
    /// The β of the general SDE: 0 is the ODE, and 0.5 the usual SDE
    #[arg(long, value_name = "BETA", allow_hyphen_values = true)]
    stochasticity: Option<f64>,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

impl Args {
    fn sampler(&self) -> Result<Sampler> {
        let high_density = [
            ("--threshold", !self.threshold.is_empty()),
            ("--first-phase", self.first_phase.is_some()),
            ("--from", self.from.is_some()),
        ];
        let implied = if high_density.iter().any(|flag| flag.1) {
            Kind::HighDensity
        } else if self.guidance.is_some() {
            Kind::Ode
        } else if self.stochasticity.is_none() && self.schedule.given()?.is_some() {
            Kind::Exponential
        } else {
            Kind::Sde
        };
        let kind = self.sampler.unwrap_or(implied);
        if kind != Kind::HighDensity {
            only_with("--sampler high-density", &high_density)?;
        }
        let is_ode =
            kind == Kind::Ode || kind == Kind::HighDensity && self.first_phase.unwrap_or(self.guidance.is_some());
        let is_sde = !is_ode && matches!(kind, Kind::Sde | Kind::HighDensity);
        only_with("the ODE", &[("--guidance", self.guidance.is_some() && !is_ode)])?;
        only_with("the SDE", &[("--stochasticity", self.stochasticity.is_some() && !is_sde)])?;
        only_with(
            "the usual SDE",
            &[("--scheme", self.steps.scheme.is_some() && (!is_sde || self.stochasticity.is_some()))],
        )?;
        let window =
            self.guidance_window[..].try_into().map_err(|_| wrong_call("--guidance-window takes two values of λ"))?;
        let plain = match (self.guidance, self.stochasticity) {
            (Some(quantile), _) => Sampler::Guided { quantile, window },
            (_, Some(stochasticity)) => Sampler::Stochastic { stochasticity },
            _ if is_ode => Sampler::Ode,
            _ => Sampler::Sde,
        };
        let mut thresholds = if self.threshold.is_empty() { vec![THRESHOLDS[2]] } else { self.threshold.clone() };
        let mut seen = std::collections::HashSet::new();
        thresholds.retain(|threshold| seen.insert(threshold.to_bits()));
        Ok(match kind {
            Kind::Sde | Kind::Ode => plain,
            Kind::HighDensity => Sampler::HighDensity { thresholds, first: plain.into() },
            Kind::EulerMaruyama => {
                Sampler::Scheduled { integrator: Integrator::EulerMaruyama, schedule: self.schedule.or_linear()? }
            }
            Kind::Exponential => {
                Sampler::Scheduled { integrator: Integrator::Exponential, schedule: self.schedule.or_linear()? }
            }
        })
    }

    pub fn run(&self, context: &Context) -> Result<ResultFile> {
        let (sampler, folder) = (self.sampler()?, self.out.out.as_deref().context("--out is required")?);
        let ends = self.schedule.given()?.filter(|_| !matches!(sampler, Sampler::Scheduled { .. }));
        let opened = self.model.open(context, ends.as_ref())?;
        let mut estimators = self.steps.resolve(opened.about.dim);
        if let Sampler::Scheduled { schedule, .. } = &sampler {
            self.model.check_scheduled(&opened)?;
            estimators.steps = self.steps.steps.or(schedule.steps()).unwrap_or(estimators.steps);
        }
        let samples = self.samples.unwrap_or(if self.from.is_some() { 4 } else { 16 });
        let (evaluator, about) = opened.evaluator(&estimators, samples)?;
        let settings = json!({ "sampler": sampler, "steps": evaluator.estimators().steps, "scheme": estimators.scheme, "probes": estimators.probes, "draws": samples });
        let mut about = about.with_settings(settings);
        let mut thresholds = &[][..];
        match &sampler {
            Sampler::HighDensity { thresholds: given, .. } => {
                thresholds = given;
                about
                    .notes
                    .push("The density along the high-density ODE (eq. 22) is exact only for an exact score.".into());
            }
            Sampler::Scheduled { schedule, .. } => {
                about.settings["steps"] = estimators.steps.into();
                about
                    .notes
                    .extend(opened.network().map(|_| cut_note(schedule, about.model.process)).transpose()?.flatten());
                about.notes.push("The density that this sampler tracks lies above its own on average, by more when its steps are few.".into());
            }
            _ => {}
        }

        let item = self.from.as_ref().map(|path| {
            let mut options = OpenOptions::default();
            (options.shape, options.resize) = (Some(about.model.shape.clone()), self.resize);
            let data = opened.transform.admit(Data::open(path, Split::All, &options)?)?;
            about.data = Some(DataInfo::new(data.name(), Split::All, data.fingerprint()?));
            if data.len() == 1 {
                Ok(data.get(0)?)
            } else {
                Err(wrong_call(format!("--from takes one picture, and {} holds {}", data.name(), data.len())))
            }
        });
        let item = item.transpose()?;
        self.out.prepare(&about, SampleFiles::NAMES)?;

        // The first batch finds any wrong setting before a file is touched.
        let indices: Vec<u64> = (0..samples).collect();
        let mut batches = indices.chunks(evaluator.batch_size()).map(|indices| evaluator.sample(&sampler, indices));
        let (first, count) = match &item {
            Some(item) => (
                evaluator.variations(item, &opened.transform, thresholds, samples)?,
                (3 + samples) * thresholds.len() as u64,
            ),
            None => (batches.next().context("there are no samples")??, samples * thresholds.len().max(1) as u64),
        };
        self.out.clear()?;
        let mut files = SampleFiles::create(folder, &opened.transform, &about.model.shape, count)?;
        for rows in [Ok(first)].into_iter().chain(batches.take(if item.is_some() { 0 } else { usize::MAX })) {
            rows?.into_iter().try_for_each(|row| files.push(row))?;
        }
        let per_sample = files.finish()?;
        let result = ResultFile::new(
            about,
            evaluator.take_calls(),
            Outcome::Samples { summary: Samples::of(&per_sample), per_sample },
        );
        result.write_per_sample(&folder.join("samples.csv"))?;
        self.out.save(result)
    }
}
