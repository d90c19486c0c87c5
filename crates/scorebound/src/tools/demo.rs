//! `demo`: the other jobs, run as a user would run them.

use std::path::PathBuf;

use scorebound_backend::ComputeDevice;
use scorebound_eval as eval;
use scorebound_train::Weighting;
use serde_json::json;

use crate::error::Result;
use crate::job::{Answer, Command, Inputs, Job, Product, Returns};
use crate::load::or_best;
use crate::settings::{MOST_SAMPLES, Settings};
use crate::{Bounds, Event, Finished, Progress, Report, Sample, Train};

const STEPS: u64 = 1500;
const SAMPLES: u64 = 128;
/// The steps of the bounds and of the samples.
const SOLVER_STEPS: usize = 128;

/// Train two small models on the built-in digits, one for likelihood and one for quality, and compare their bounds.
#[derive(Clone, Debug, Default, Settings)]
pub struct Demo {
    /// Where the two runs and the report go. A demo that is there is continued. The default is checkpoints/demo.
    #[setting(value = "DIR")]
    out: Option<PathBuf>,
    /// Training steps for each model. The default is 1,500.
    #[setting(most = u32::MAX.into())]
    steps: Option<u64>,
    /// Samples for each model's bounds. The default is 128.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// The seed of all randomness. The default is 0.
    seed: Option<u64>,
    /// Samples in a training step, and in one call of a model.
    batch_size: Option<usize>,
    /// The devices. The default is the best one.
    devices: Option<Vec<ComputeDevice>>,
}

impl Job for Demo {
    fn command(&self) -> Command {
        Command {
            positional: &["out"],
            main_flags: &["out"],
            examples: &["demo --out my-demo"],
            ..Command::new("demo", &[], Returns::Results)
        }
    }

    fn call(&self, _: &Inputs, progress: &Progress) -> Result<Answer> {
        let (demo, out, samples) = (self.run(progress)?, self.folder(), self.samples.unwrap_or(SAMPLES));
        let (mut json, mut lines, mut abouts) = (json!({ "out": out.to_string_lossy() }), String::new(), Vec::new());
        let mut answers = String::new();
        for (weighting, bounds) in &demo.bounds {
            let (name, mut about) = (weighting.to_string(), bounds.file().about.clone());
            json[&name] = bounds.file().summary();
            json["backend"] = json!(about.backend);
            answers.extend(bounds.file().conclusion.iter().map(|conclusion| format!("{name}: {conclusion}\n")));
            lines += &format!("Samples: {}\n", out.join(&name).join("drawn/grid.png").display());
            lines.extend(bounds.warnings().iter().map(|warning| format!("warning: {name}: {warning}\n")));
            about.model.name = name;
            abouts.push(about);
        }
        json["settings"] = json!({ "steps": self.steps.unwrap_or(STEPS), "samples": samples });
        json["network_calls"] = json!(demo.bounds.iter().map(|(_, it)| it.file().calls.network_calls).sum::<u64>());
        let table = Bounds::side_by_side(&Vec::from_iter(abouts.iter().zip(demo.bounds.iter().map(|(_, it)| &**it))));
        let title = format!(
            "Two models of digits, trained for likelihood (elbo) and for quality: bounds from {samples} samples each"
        );
        let text = format!("{answers}\n{title}\n\n{table}\n{lines}Report:  {}\n", demo.report.display());
        let results = demo.bounds.into_iter().map(|(weighting, bounds)| (weighting.to_string(), bounds.into_file()));
        Ok(Answer { json, text, product: Product::Results(results.collect()) })
    }
}

/// What [`Demo`] makes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Demonstration {
    /// Each weighting and the bounds of its model. Its run is in the folder of its name, with
    /// samples in `drawn`.
    pub bounds: Vec<(Weighting, Finished<eval::Bounds>)>,
    /// The HTML page.
    pub report: PathBuf,
}

impl Demo {
    /// The job that writes into this folder. A demo that is there is continued.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self::default().out(out)
    }

    fn folder(&self) -> PathBuf {
        self.out.clone().unwrap_or("checkpoints/demo".into())
    }

    /// Runs the job.
    pub fn run(&self, progress: &Progress) -> Result<Demonstration> {
        self.check_counts()?;
        let out = self.folder();
        let mut train = Train::new("digits")
            .steps(self.steps.unwrap_or(STEPS))
            .resume(true)
            .devices(or_best(self.devices.as_deref())?);
        let mut bound = Bounds::new().samples(self.samples.unwrap_or(SAMPLES)).steps(SOLVER_STEPS).overwrite(true);
        let mut sample = Sample::new().samples(36).steps(SOLVER_STEPS).overwrite(true);
        if let Some(seed) = self.seed {
            train = train.seed(seed);
            bound = bound.seed(seed);
            sample = sample.seed(seed);
        }
        if let Some(size) = self.batch_size {
            train = train.batch_size(size);
            bound = bound.batch_size(size);
            sample = sample.batch_size(size);
        }
        let mut bounds = Vec::new();
        for weighting in [Weighting::Elbo, Weighting::Quality] {
            let run = out.join(weighting.to_string());
            progress.tell(Event::Status(&format!(
                "Training on digits with the {weighting} weighting, then bounding and sampling."
            )));
            let model = train.clone().weighting(weighting).out(&run).run(progress)?.model;
            bounds.push((weighting, bound.clone().out(run.join("bounds")).run(&model, progress)?));
            sample.clone().out(run.join("drawn")).run(&model, progress)?;
        }
        Ok(Demonstration { bounds, report: Report::new([&out]).out(out.join("report.html")).run(progress)? })
    }
}
