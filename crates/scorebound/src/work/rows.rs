//! Any evaluation with one row for each sample or item: spread over devices, cut into shards, saved
//! as it goes, resumed, and stopped once it is precise enough.

use std::ops::Range;
use std::thread;

use scorebound_data::{Data, Dataset, Item};
use scorebound_eval::{Calls, Estimators, EvalError, Evaluator};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::Opened;
use crate::error::{Result, in_file};
use crate::memory::{self, Need};
use crate::results::{About, Finding, Finished, Journal, Output, ResultFile};
use crate::settings::{Rows, Settings};
use crate::{Event, Progress};

/// A standard error from fewer samples is too uncertain to stop on.
const FEWEST: usize = 16;

type Computed<R> = std::result::Result<Vec<R>, EvalError>;
type StderrOf<'a, R> = Box<dyn Fn(&[R]) -> Stderr + 'a>;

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

/// The most that a standard error from this many values is too small by, as a factor, in 99 cases of 100. A target is
/// checked often, and without this it would be met whenever the spread came out low.
fn stderr_inflation(count: usize) -> f64 {
    let freedom = count as f64 - 1.0;
    ChiSquared::new(freedom).map_or(f64::INFINITY, |spread| (freedom / spread.inverse_cdf(0.01)).sqrt())
}

impl Rows {
    /// Claims the output of this job.
    pub fn claim<'a>(&self, job: &impl Settings, progress: &'a Progress) -> Result<Output<'a>> {
        Output::claim(&self.out, self.per_sample.as_deref(), &job.data_paths(), progress)
    }
}

/// The work toward a result with the summary `S`.
pub struct Work<'a, S: Finding> {
    /// The job records its settings here before it starts.
    pub about: About,
    pub warnings: Vec<String>,
    /// About how many network calls a row takes, if that is known.
    pub calls_per_row: Option<u64>,
    /// The calls that were made besides those of the rows.
    pub other_calls: Calls,
    evaluators: Vec<Evaluator<'a>>,
    /// The indices to evaluate.
    range: Range<u64>,
    target: Option<(f64, StderrOf<'a, S::Row>)>,
    opened: &'a Opened<'a>,
    output: &'a Output<'a>,
}

impl<'a, S: Finding> Work<'a, S> {
    /// Work on the shard of `total` inputs, of which the model sees `each` copies at once.
    pub fn new(
        opened: &'a Opened,
        estimators: &Estimators,
        (settings, output): (&Rows, &'a Output),
        total: u64,
        each: usize,
    ) -> Result<Self> {
        let shard = settings.shard_of(total)?;
        let range = shard.map_or(0..total, |shard| shard.range());
        let (evaluators, mut about) =
            opened.evaluators(estimators, (range.end - range.start).saturating_mul(each as u64))?;
        about.shard = shard;
        let (warnings, calls_per_row, other_calls, target) = Default::default();
        Ok(Self { about, warnings, calls_per_row, other_calls, evaluators, range, target, opened, output })
    }

    /// The evaluator of the first device.
    pub fn evaluator(&self) -> &Evaluator<'a> {
        &self.evaluators[0]
    }

    /// With a target, stops once the rows' `stderr` meets it.
    pub fn stop_at(&mut self, target: Option<f64>, stderr: impl Fn(&[S::Row]) -> Stderr + 'a) {
        self.target = target.map(|target| (target, Box::new(stderr) as _));
    }

    /// Computes the rows of the model's own samples, and saves their result.
    pub fn on_samples(
        mut self,
        compute: impl Fn(&Evaluator, &[u64]) -> Computed<S::Row> + Sync,
        summarise: impl FnOnce(&[S::Row]) -> S,
    ) -> Result<Finished<S>> {
        let mut journal = self.resume()?;
        let indices = (self.range.start + journal.rows.len() as u64..).map(Ok);
        self.run(&mut journal, indices, compute)?;
        self.finish(journal, summarise, None)
    }

    /// Computes the rows of the items of `data`, and saves their result. `claim` says whether a saved row is still an
    /// item's, and gives it the item's present name.
    pub fn on_items(
        mut self,
        data: &Data,
        claim: impl Fn(&mut S::Row, &Item) -> bool,
        compute: impl Fn(&Evaluator, &[(u64, Item)]) -> Computed<S::Row> + Sync,
        summarise: impl FnOnce(&[S::Row]) -> S,
    ) -> Result<Finished<S>> {
        let mut journal = self.resume()?;
        let batches = data.clone().skip(self.range.start as usize).batches(self.evaluator().batch_size());
        let items = batches
            .flat_map(|batch| batch.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect()));
        let mut items = (self.range.start..).zip(items).map(|(index, item)| Result::Ok((index, item?)));
        for (row, item) in journal.rows.iter_mut().zip(&mut items) {
            let (_, item) = item?;
            if let Some(folder) = self.output.folder().filter(|_| !claim(row, &item)) {
                return Err(in_file(folder.path())(format!(
                    "item {} has changed since these scores were saved; pass ‘overwrite’ to start again",
                    item.name
                )));
            }
        }
        self.run(&mut journal, items, compute)?;
        self.finish(journal, summarise, Some(data))
    }

    fn finish(
        self,
        journal: Journal<S::Row>,
        summarise: impl FnOnce(&[S::Row]) -> S,
        data: Option<&Data>,
    ) -> Result<Finished<S>> {
        let ((rows, calls), transform) = (journal.close(), self.opened.transform);
        let mut result = ResultFile::new(self.about, calls + self.other_calls, summarise(&rows), rows)?;
        result.warnings.extend(self.warnings);
        if let Some(data) = data.filter(|_| !self.opened.model.is_latent)
            && let Ok(shape) = data.shape().try_into()
        {
            result.illustrate(|at| Ok(transform.picture(&transform.apply(&data.get(at as usize)?.values), shape)))?;
        }
        self.output.save(result, Vec::new()).map(Finished::of)
    }

    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Takes up what the folder holds of this evaluation.
    fn resume(&mut self) -> Result<Journal<'a, S::Row>> {
        let kept = if self.target.is_some() { 0 } else { self.len() as u64 };
        memory::check([Need::rows(kept, 0, "lower ‘samples’ or ‘limit’, or divide the work with ‘shard’")])?;
        let (mut rows, mut calls) = Default::default();
        if let Some(earlier) = self.output.earlier::<S>(&mut self.about, &[])? {
            // A finished result has counted the other calls already.
            (rows, calls, self.other_calls) = (earlier.per_sample().into(), earlier.file().calls, Calls::default());
        }
        let journal = self.output.journal(&mut self.about, rows, calls)?;
        match self.output.folder().filter(|_| journal.rows.len() > self.len()) {
            Some(folder) => Err(in_file(folder.path())(format!(
                "it holds {} samples, and only {} are asked for; choose another ‘out’, or pass ‘overwrite’",
                journal.rows.len(),
                self.len()
            ))),
            None => Ok(journal),
        }
    }

    /// Computes the rows of the remaining `inputs`. A target is checked at fixed counts, so where the work stops does not
    /// depend on the batch size.
    fn run<I: Sync>(
        &mut self,
        journal: &mut Journal<S::Row>,
        mut inputs: impl Iterator<Item = Result<I>>,
        compute: impl Fn(&Evaluator, &[I]) -> Computed<S::Row> + Sync,
    ) -> Result<()> {
        let (all, calls) = (self.len(), self.calls_per_row.filter(|_| self.target.is_none()));
        let left = (all - journal.rows.len()) as u64;
        self.opened.progress.tell(Event::Estimating(calls.map(|calls| calls.saturating_mul(left))));
        let mut goal = if self.target.is_some() { FEWEST } else { usize::MAX };
        loop {
            while let left @ 1.. = goal.min(all).saturating_sub(journal.rows.len()) {
                let size = left.min(self.evaluator().batch_size() * self.evaluators.len());
                self.add(journal, &inputs.by_ref().take(size).collect::<Result<Vec<I>>>()?, &compute)?;
            }
            let done = journal.rows.len();
            let is_precise = goal >= done && self.meets_target(&journal.rows);
            if !is_precise && goal >= all {
                self.about.notes.push(format!("The target standard error was not reached in {all} samples."));
            }
            if is_precise && self.about.data.is_some() && done < all {
                self.warnings.push(format!(
                    "The target was met on the first {done} of {all} items. If the data is sorted, they do not stand for the rest."
                ));
            }
            if is_precise || goal >= all {
                return Ok(());
            }
            goal = (goal + goal / 4).next_multiple_of(8);
        }
    }

    /// Whether to stop. If the ODE's own error all but fills the target, only the rest is held to it.
    fn meets_target(&mut self, rows: &[S::Row]) -> bool {
        let Some((target, stderr)) = self.target.as_ref().map(|(target, of)| (*target, of(rows))) else { return true };
        let (sampling, floor) = (stderr.sampling * stderr_inflation(rows.len()), stderr.floor());
        let is_stuck = floor > 0.9 * target && sampling <= target && stderr.whole > target;
        self.warnings.extend(is_stuck.then(|| {
            format!("The ODE's steps alone give a standard error of {floor:.1e} nats, which more samples would not lower: ask for a finer ‘accuracy’.")
        }));
        is_stuck || sampling.hypot(floor) <= target
    }

    /// Each device takes an equal share of the inputs.
    fn add<I: Sync>(
        &self,
        journal: &mut Journal<S::Row>,
        inputs: &[I],
        compute: &(impl Fn(&Evaluator, &[I]) -> Computed<S::Row> + Sync),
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
        parts.into_iter().zip(&self.evaluators).try_for_each(|(rows, it)| journal.append(rows?, it.take_calls()))
    }
}
