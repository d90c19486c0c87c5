//! `sample`.

use scorebound_data::{Dataset, Item, Split};
use scorebound_diffusion::Condition;
use scorebound_diffusion::schedule::Schedule;
use scorebound_eval::{Estimate, OdeSolver, SampleRow, Sampler, Samples};
use scorebound_report::{DataInfo, Outcome, ResultFile, SampleJournal, Shard};
use serde_json::json;

use super::rows::shard_of;
use super::selection::Selection;
use crate::budget::{Budget, MOST_SAMPLES};
use crate::error::{Result, check_count, only_with, refusal};
use crate::memory::{self, Need};
use crate::opened::{Opened, Usage};
use crate::out::Out;
use crate::settings::{model_setters, sampler_setters, setters};
use crate::{Event, Finished, Model, Progress, Source};

const TRACKED: &str = "Each log-density is r₀, which is tracked along one random path and lies above the sample's own on average. It is not fit for importance weights: ‘sampler’ ode gives those.";
const PROBED: &str = "Each log-density holds the noise of the probes, which would bias importance weights. For those, give an ‘accuracy’ such as 0.01.";

/// Draws samples, each with its log-density. With `out`, a run that was stopped goes on where it was.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    samples: Option<u64>,
    pub(super) sampler: Option<Sampler>,
    schedule: Option<Schedule>,
    shard: Option<Shard>,
    from: Selection,
    usage: Usage,
    budget: Budget,
    out: Out,
}

/// What [`Sample`] draws.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Drawn {
    /// The mean log-density, in nats.
    pub log_density: Estimate,
    /// Each sample's.
    pub log_densities: Vec<f64>,
    /// Each sample: in `x`, or in the data's own units if those were standardised. With `out` they
    /// go to `samples.npy`, and this is empty.
    pub values: Vec<Vec<f64>>,
}

impl Sample {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How many, for each threshold. The default is 16, 4 with `from`, or one for each of several rows of `given_data`.
        samples(u64) => samples;
        /// How they are drawn. The default is the reverse SDE.
        sampler(Sampler) => sampler;
        /// Takes the range of λ from this schedule's ends. [`Sampler::Scheduled`] also follows its steps.
        schedule(Schedule) => schedule;
        /// Noises this one picture to each threshold of [`Sampler::HighDensity`], and draws the high-density
        /// sample, the expectation and ordinary samples from there.
        from(impl Into<Source>) => from.source;
        /// Whether to scale that picture to cover the model's size, and keep the centre.
        resize(bool) => from.resize;
        /// Draws only one part, such as `"2/8".parse()?`, for [`Merge`](crate::Merge) to join.
        shard(Shard) => shard;
        /// Conditions that the samples take in turn.
        conditions(impl Into<Vec<Condition>>) => usage.asked.conditions;
    }
    model_setters!();
    sampler_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Drawn>> {
        progress.job(|| self.draw(model, progress))
    }

    /// Whether it returns all of a model's own samples.
    pub(super) fn is_plain(&self) -> bool {
        self.shard.is_none() && self.from.source.is_none() && self.out.folder.is_none()
    }

    fn draw(&self, model: &Model, progress: &Progress) -> Result<Finished<Drawn>> {
        check_count("samples", self.samples, MOST_SAMPLES)?;
        let (sampler, transform) = (self.sampler.as_ref().unwrap_or(&Sampler::Sde), &model.transform);
        let mut opened = match sampler {
            Sampler::Scheduled { .. } => self.usage.open(model, self.schedule.as_ref(), progress),
            _ => self.usage.open_settled(model, self.schedule.as_ref(), &self.budget, progress),
        }?;
        let mut estimators = self.budget.resolve(&opened.about)?;
        let solves_ode = *sampler == Sampler::Ode || self.from.source.is_some();
        only_with("‘sampler’ ode, or ‘from’", "accuracy", self.budget.accuracy.is_some() && !solves_ode)?;
        only_with("‘sampler’ ode, or ‘from’", "max_calls", self.budget.max_calls.is_some() && !solves_ode)?;
        let mut thresholds = &[][..];
        match sampler {
            Sampler::HighDensity { thresholds: given, .. } => {
                thresholds = given;
                opened
                    .about
                    .notes
                    .push("The density along the high-density ODE (eq. 22) is exact only for an exact score.".into());
            }
            Sampler::Scheduled { schedule, .. } => {
                only_with("a sampler that has none of its own", "schedule", self.schedule.is_some())?;
                opened.follow(schedule)?;
                estimators.steps = self.budget.steps.or(schedule.steps()).unwrap_or(estimators.steps);
                opened.about.notes.push("The density that this sampler tracks lies above its own on average, by more when its steps are few.".into());
            }
            Sampler::Sde => opened.about.notes.push(TRACKED.into()),
            Sampler::Ode if estimators.probes.is_some() => opened.about.notes.push(PROBED.into()),
            _ => {}
        }
        only_with("‘sampler’ high-density", "from", self.from.source.is_some() && thresholds.is_empty())?;
        let item = self.from.source.as_ref().map(|source| self.picture(source, &mut opened)).transpose()?;
        let given = if self.usage.asked.given_data.is_some() { opened.conditions.listed.len() as u64 } else { 0 };
        let samples = self.samples.unwrap_or(if item.is_some() {
            4
        } else if given > 1 {
            given
        } else {
            16
        });
        if item.is_none() {
            opened.conditions.draw();
        }
        only_with("a model's own samples, not ‘from’", "shard", self.shard.is_some() && item.is_some())?;
        let shard = shard_of(self.shard, samples)?;
        let range = shard.map_or(0..samples, Shard::range);
        let rows = (range.end - range.start) * thresholds.len().max(1) as u64;
        let kept = if self.out.folder.is_some() && item.is_none() { 0 } else { opened.about.dim };
        memory::check([Need::rows(rows, kept, "lower ‘samples’, or divide them with ‘shard’ and ‘out’")])?;
        self.out.check_writable()?;
        let (evaluator, mut about) = opened.evaluator(&estimators, range.end - range.start)?;
        evaluator.sample(sampler, &[])?;
        about.shard = shard;
        about.model.transform = Some(transform.clone());
        let steps =
            if matches!(sampler, Sampler::Scheduled { .. }) { estimators.steps } else { evaluator.estimators().steps };
        let probes = if *sampler == Sampler::Ode { estimators.probes } else { estimators.other_probes() };
        let settings = json!({ "sampler": sampler, "steps": steps, "scheme": estimators.scheme, "probes": probes, "draws": samples });
        let mut about = about.with_settings(settings);
        if solves_ode && matches!(estimators.ode, OdeSolver::Adaptive { .. }) {
            about.settings.insert("ode".into(), json!(estimators.ode));
        }

        // The variations of a picture are one draw.
        let (range, size) = (if item.is_some() { 0..1 } else { range }, evaluator.batch_size());
        let batches = |done: u64| {
            (range.start + done..range.end).step_by(size).map(|first| match &item {
                Some(item) => evaluator.variations(item, transform, thresholds, samples),
                None => evaluator.sample(sampler, &Vec::from_iter((first..range.end).take(size))),
            })
        };
        let mut values = Vec::new();
        let result = if let Some(folder) = &self.out.folder {
            let mut journal = SampleJournal::open(folder, about, self.out.overwrites())?;
            if let done @ 1.. = journal.done() {
                progress.tell(Event::Status(&format!("Continuing after the {done} samples in {}.", folder.display())));
            }
            for rows in batches(journal.done()) {
                journal.append(rows?, evaluator.take_calls())?;
            }
            journal.finish(|result| self.out.save(result, progress))?
        } else {
            let mut per_sample = Vec::<SampleRow>::new();
            for rows in batches(0) {
                per_sample.extend(rows?);
            }
            let xs = per_sample.iter_mut().map(|row| std::mem::take(&mut row.x));
            values.extend(xs.map(|x| if transform.levels().is_some() { x } else { transform.invert(&x) }));
            let outcome = Outcome::Samples { summary: Samples::of(&per_sample), per_sample };
            self.out.save(ResultFile::new(about, evaluator.take_calls(), outcome), progress)?
        };
        let Outcome::Samples { summary, per_sample } = &result.outcome else { unreachable!("these are samples") };
        let log_densities = per_sample.iter().map(|row| row.log_density).collect();
        Ok(Finished::new(Drawn { log_density: summary.log_density, log_densities, values }, result))
    }

    fn picture(&self, source: &Source, opened: &mut Opened) -> Result<Item> {
        let data = self.from.open_split(opened, source, Split::All)?;
        if data.len() != 1 {
            return Err(refusal(format!("‘from’ takes one picture, and {} holds {}", data.name(), data.len())));
        }
        opened.about.data = Some(DataInfo::new(data.name(), Split::All, data.fingerprint()?));
        Ok(data.get(0)?)
    }
}
