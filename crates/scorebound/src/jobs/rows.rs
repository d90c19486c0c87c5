//! Any evaluation with one row for each sample or item: spread over devices, cut into shards, saved
//! as it goes, resumed, and stopped once it is precise enough.

use std::ops::Range;
use std::path::PathBuf;
use std::thread;

use scorebound_data::{Data, Dataset, Item, Transform};
use scorebound_diffusion::schedule::Schedule;
use scorebound_eval::{Calls, Estimators, EvalError, Evaluator};
use scorebound_report::{About, Journal, Outcome, ResultFile, Row, Shard};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::budget::MOST_SAMPLES;
use crate::error::{Result, check_count, in_file, only_with, refusal};
use crate::memory::{self, Need};
use crate::opened::Opened;
use crate::out::Out;
use crate::{Event, Progress};

/// A standard error from fewer samples is too uncertain to stop on.
const FEWEST: usize = 16;
/// The most samples that a target takes unless told.
const PATIENCE: u64 = 1 << 16;

type Computed<R> = std::result::Result<Vec<R>, EvalError>;

/// The standard error that a target is for.
pub struct Stderr {
    pub whole: f64,
    /// The part that more rows would lower.
    pub sampling: f64,
}

impl Stderr {
    /// One that is all sampling.
    pub fn plain(stderr: f64) -> Self {
        Self { whole: stderr, sampling: stderr }
    }

    /// That of some rows, and of the same rows once `forget` has taken the ODE's systematic error from each.
    pub fn of<R: Clone>(rows: &[R], stderr: impl Fn(&[R]) -> f64, forget: impl Fn(&mut R)) -> Self {
        let mut plain = rows.to_vec();
        plain.iter_mut().for_each(forget);
        Self { whole: stderr(rows), sampling: stderr(&plain) }
    }

    fn floor(&self) -> f64 {
        (self.whole.powi(2) - self.sampling.powi(2)).max(0.0).sqrt()
    }
}

#[derive(Clone, Debug, Default)]
pub struct RowSettings {
    pub schedule: Option<Schedule>,
    pub target_stderr: Option<f64>,
    pub shard: Option<Shard>,
    pub per_sample: Option<PathBuf>,
}

impl RowSettings {
    pub fn check(&self) -> Result<()> {
        if self.target_stderr.is_some_and(|target| target.is_nan() || target <= 0.0) {
            return Err(refusal("‘target_stderr’ must be positive"));
        }
        only_with(
            "a whole evaluation, not a ‘shard’",
            "target_stderr",
            self.target_stderr.is_some() && self.shard.is_some(),
        )?;
        Ok(self.per_sample.iter().try_for_each(|path| ResultFile::prepare_per_sample(path))?)
    }

    /// How many of the model's own samples are drawn, at most.
    pub fn samples(&self, given: Option<u64>, opened: &Opened) -> Result<u64> {
        check_count("samples", given, MOST_SAMPLES)?;
        Ok(given.unwrap_or(if self.target_stderr.is_some() { PATIENCE } else { opened.usual_samples() }))
    }
}

/// The most that a standard error from this many values is too small by, as a factor, in 99 cases of 100. A target is
/// checked often, and without this it would be met whenever the spread came out low.
fn doubt(count: usize) -> f64 {
    let freedom = count as f64 - 1.0;
    ChiSquared::new(freedom).map_or(f64::INFINITY, |spread| (freedom / spread.inverse_cdf(0.01)).sqrt())
}

/// The shard as a part of `total` samples.
pub fn shard_of(shard: Option<Shard>, total: u64) -> Result<Option<Shard>> {
    let Some(mut shard) = shard else { return Ok(None) };
    shard.total = total;
    if !(1..=shard.count).contains(&shard.index) {
        Err(refusal("a ‘shard’ is I/N, with I from 1 to N"))
    } else if u64::from(shard.count) > total {
        Err(refusal(format!("there are more shards than the {total} samples")))
    } else {
        Ok(Some(shard))
    }
}

pub struct Work<'a, R> {
    pub about: About,
    pub evaluators: Vec<Evaluator<'a>>,
    /// The indices to evaluate.
    range: Range<u64>,
    settings: &'a RowSettings,
    out: &'a Out,
    progress: &'a Progress,
    journal: Option<Journal<R>>,
    rows: Vec<R>,
    calls: Calls,
    pub warnings: Vec<String>,
    /// That of the model, unless its items are no pictures.
    transform: Option<&'a Transform>,
    data: Option<Data>,
}

impl<'a, R: Row> Work<'a, R> {
    /// Work on `total` inputs, of which the model sees `each` copies at once.
    pub fn new(
        settings: &'a RowSettings,
        out: &'a Out,
        opened: &'a Opened,
        estimators: &Estimators,
        total: u64,
        each: usize,
    ) -> Result<Self> {
        let shard = shard_of(settings.shard, total)?;
        let range = shard.map_or(0..total, |shard| shard.range());
        out.check_writable()?;
        let kept = if settings.target_stderr.is_some() { 0 } else { range.end - range.start };
        memory::check([Need::rows(kept, 0, "lower ‘samples’ or ‘limit’, or divide the work with ‘shard’")])?;
        let (evaluators, about) =
            opened.evaluators(estimators, (range.end - range.start).saturating_mul(each as u64))?;
        let mut about = about.with_settings(evaluators[0].estimators());
        about.shard = shard;
        Ok(Self {
            about,
            evaluators,
            range,
            settings,
            out,
            progress: opened.progress,
            journal: None,
            rows: Vec::new(),
            calls: Calls::default(),
            warnings: Vec::new(),
            transform: Some(opened.transform).filter(|_| !opened.model.is_latent),
            data: None,
        })
    }

    /// Computes the rows of the model's own samples, at about `calls` each.
    pub fn on_samples(
        &mut self,
        calls: Option<u64>,
        compute: impl Fn(&Evaluator, &[u64]) -> Computed<R> + Sync,
        stderr: impl Fn(&[R]) -> Stderr,
    ) -> Result<Outcome> {
        self.resume()?;
        self.run(calls, (self.range.start + self.rows.len() as u64..).map(Ok), compute, stderr)
    }

    /// Computes the rows of the items of `data`. `claim` says whether a saved row is still an item's, and gives
    /// it the item's present name.
    pub fn on_items(
        &mut self,
        data: Data,
        claim: impl Fn(&mut R, &Item) -> bool,
        calls: Option<u64>,
        compute: impl Fn(&Evaluator, &[(u64, Item)]) -> Computed<R> + Sync,
        stderr: impl Fn(&[R]) -> Stderr,
    ) -> Result<Outcome> {
        self.resume()?;
        self.data = Some(data.clone());
        let batches = data.skip(self.range.start as usize).batches(self.evaluators[0].batch_size());
        let items = batches
            .flat_map(|batch| batch.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect()));
        let mut items = (self.range.start..).zip(items).map(|(index, item)| Result::Ok((index, item?)));
        for (row, item) in self.rows.iter_mut().zip(&mut items) {
            let (_, item) = item?;
            if let Some(folder) = self.out.folder.as_ref().filter(|_| !claim(row, &item)) {
                return Err(in_file(folder)(format!(
                    "item {} has changed since these scores were saved; pass ‘overwrite’ to start again",
                    item.name
                )));
            }
        }
        self.run(calls, items, compute, stderr)
    }

    /// Counts calls that were made beside the rows.
    pub fn add_calls(&mut self, calls: Calls) {
        self.calls = self.calls + calls;
    }

    pub fn finish(self, outcome: Outcome) -> Result<ResultFile> {
        let mut result = ResultFile::new(self.about, self.calls, outcome);
        result.warnings.extend(self.warnings);
        if let Some((data, transform)) = self.data.as_ref().zip(self.transform)
            && let Ok(shape) = data.shape().try_into()
        {
            result.illustrate(|index| {
                data.get(index as usize).map(|item| transform.picture(&transform.apply(&item.values), shape))
            })?;
        }
        let result = self.out.save(result, self.progress)?;
        self.journal.map(Journal::close).transpose()?;
        self.settings.per_sample.iter().try_for_each(|path| result.write_per_sample(path))?;
        Ok(result)
    }

    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Takes up what the folder holds of this evaluation.
    fn resume(&mut self) -> Result<()> {
        let Some(folder) = &self.out.folder else { return Ok(()) };
        let (journal, rows, calls) = Journal::open(folder, &mut self.about, self.out.overwrites())?;
        if rows.len() > self.len() {
            return Err(in_file(folder)(format!(
                "it holds {} samples, and only {} are asked for; choose another ‘out’, or pass ‘overwrite’",
                rows.len(),
                self.len()
            )));
        } else if !rows.is_empty() {
            self.progress.tell(Event::Status(&format!(
                "Continuing after the {} samples in {}.",
                rows.len(),
                folder.display()
            )));
        }
        self.journal = Some(journal);
        self.rows = rows;
        self.calls = calls;
        Ok(())
    }

    /// Computes the rows of the remaining `inputs`, at about `calls` each. With a target, `stderr` is
    /// consulted at fixed counts, so where it stops does not depend on the batch size.
    fn run<I: Sync>(
        &mut self,
        calls: Option<u64>,
        mut inputs: impl Iterator<Item = Result<I>>,
        compute: impl Fn(&Evaluator, &[I]) -> Computed<R> + Sync,
        stderr: impl Fn(&[R]) -> Stderr,
    ) -> Result<Outcome> {
        let target = self.settings.target_stderr;
        let left = (self.len() - self.rows.len()) as u64;
        self.progress
            .tell(Event::Estimating(calls.filter(|_| target.is_none()).map(|calls| calls.saturating_mul(left))));
        let mut goal = if target.is_some() { FEWEST } else { usize::MAX };
        loop {
            while self.rows.len() < goal.min(self.len()) {
                let size = (self.evaluators[0].batch_size() * self.evaluators.len())
                    .min(goal.min(self.len()) - self.rows.len());
                self.add(&inputs.by_ref().take(size).collect::<Result<Vec<I>>>()?, &compute)?;
            }
            let is_precise =
                target.is_none_or(|target| goal >= self.rows.len() && self.meets(target, stderr(&self.rows)));
            if !is_precise && goal >= self.len() {
                self.about.notes.push(format!("The target standard error was not reached in {} samples.", self.len()));
            }
            if is_precise && self.about.data.is_some() && self.rows.len() < self.len() {
                let counts = format!("the first {} of {} items", self.rows.len(), self.len());
                self.warnings.push(format!(
                    "The target was met on {counts}. If the data is sorted, they do not stand for the rest."
                ));
            }
            if is_precise || goal >= self.len() {
                return Ok(R::outcome(std::mem::take(&mut self.rows), &self.about));
            }
            goal = (goal + goal / 4).next_multiple_of(8);
        }
    }

    /// Whether to stop for a target. If the ODE's own error all but fills it, only the rest is held to it.
    fn meets(&mut self, target: f64, stderr: Stderr) -> bool {
        let (sampling, floor) = (stderr.sampling * doubt(self.rows.len()), stderr.floor());
        let is_stuck = floor > 0.9 * target && sampling <= target && stderr.whole > target;
        self.warnings.extend(is_stuck.then(|| {
            format!("The ODE's steps alone give a standard error of {floor:.1e} nats, which more samples would not lower: ask for a finer ‘accuracy’.")
        }));
        is_stuck || sampling.hypot(floor) <= target
    }

    /// Each device takes an equal share of the inputs.
    fn add<I: Sync>(
        &mut self,
        inputs: &[I],
        compute: &(impl Fn(&Evaluator, &[I]) -> Computed<R> + Sync),
    ) -> Result<()> {
        let mut shares = self.evaluators.iter().zip(inputs.chunks(inputs.len().div_ceil(self.evaluators.len())));
        let (first, its_inputs) = shares.next().expect("there is a device");
        let parts: Vec<_> = thread::scope(|scope| {
            let others: Vec<_> =
                shares.map(|(evaluator, inputs)| scope.spawn(move || compute(evaluator, inputs))).collect();
            let others =
                others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            [compute(first, its_inputs)].into_iter().chain(others).collect()
        });
        for (rows, evaluator) in parts.into_iter().zip(&self.evaluators) {
            let (rows, calls) = (rows?, evaluator.take_calls());
            self.journal.as_mut().map(|journal| journal.append(&rows, calls)).transpose()?;
            self.rows.extend(rows);
            self.calls = self.calls + calls;
        }
        Ok(())
    }
}
