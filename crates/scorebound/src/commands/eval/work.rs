//! Working through an evaluation's samples: on each device, saved as they finish, until there are enough.

use std::ops::Range;
use std::thread;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use scorebound_eval::{Calls, Estimators, EvalError, Evaluator};
use scorebound_report::{About, Journal, Outcome, ResultFile, Row};

use super::Args;
use crate::failure::wrong_call;
use crate::model::Opened;
use crate::output;

/// A standard error from fewer samples is too uncertain to stop on.
const FEWEST: usize = 16;

pub struct Work<'a, R> {
    pub about: About,
    /// The indices to evaluate.
    pub range: Range<u64>,
    pub evaluators: Vec<Evaluator<'a>>,
    args: &'a Args,
    bar: ProgressBar,
    journal: Option<Journal<R>>,
    rows: Vec<R>,
    calls: Calls,
    warning: Option<String>,
}

impl<'a, R: Row> Work<'a, R> {
    /// Work on `total` inputs, of which the model sees `each` copies at once.
    pub fn new(args: &'a Args, opened: &'a Opened, estimators: &Estimators, total: u64, each: usize) -> Result<Self> {
        let bar = output::progress(None);
        let shard = args.shard.map(|mut shard| {
            shard.total = total;
            shard
        });
        if args.shard.is_some_and(|shard| u64::from(shard.count) > total) {
            return Err(wrong_call(format!("there are more shards than the {total} samples")));
        }
        let range = shard.map_or(0..total, |shard| shard.range());
        let (evaluators, about) =
            opened.evaluators(estimators, &bar, (range.end - range.start).saturating_mul(each as u64))?;
        let mut about = about.with_settings(evaluators[0].estimators());
        about.shard = shard;
        Ok(Self {
            about,
            range,
            evaluators,
            args,
            bar,
            journal: None,
            rows: Vec::new(),
            calls: Calls::default(),
            warning: None,
        })
    }

    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Takes up what `--out` holds of this evaluation, and returns those rows.
    pub fn resume(&mut self) -> Result<Vec<R>> {
        let Some(folder) = &self.args.out.out else { return Ok(Vec::new()) };
        let (journal, rows, calls) = Journal::open(folder, &mut self.about, self.args.out.overwrite)?;
        if rows.len() > self.len() {
            bail!(
                "{} holds {} samples, and only {} are asked for; choose another --out, or pass --overwrite",
                folder.display(),
                rows.len(),
                self.len()
            );
        } else if !rows.is_empty() {
            eprintln!("Continuing after the {} samples in {}.", rows.len(), folder.display());
        }
        (self.journal, self.rows, self.calls) = (Some(journal), rows.clone(), calls);
        Ok(rows)
    }

    /// Computes the rows of the remaining `inputs`, at about `calls` each. With a target, `stderr` is
    /// consulted at fixed counts, so where it stops does not depend on the batch size.
    pub fn run<I: Sync>(
        &mut self,
        calls: Option<u64>,
        mut inputs: impl Iterator<Item = Result<I>>,
        compute: impl Fn(&Evaluator, &[I]) -> Result<Vec<R>, EvalError> + Sync,
        stderr: impl Fn(&[R]) -> f64,
    ) -> Result<Outcome> {
        let target = self.args.target_stderr;
        if let Some(calls) = calls.filter(|_| target.is_none()) {
            self.bar.set_style(output::progress(Some(0)).style());
            self.bar.set_length(calls.saturating_mul((self.len() - self.rows.len()) as u64));
        }
        let mut goal = if target.is_some() { FEWEST } else { usize::MAX };
        loop {
            while self.rows.len() < goal.min(self.len()) {
                let size = (self.evaluators[0].batch_size() * self.evaluators.len())
                    .min(goal.min(self.len()) - self.rows.len());
                self.add(&inputs.by_ref().take(size).collect::<Result<Vec<I>>>()?, &compute)?;
            }
            let is_precise = target.is_none_or(|target| goal >= self.rows.len() && stderr(&self.rows) <= target);
            if !is_precise && goal >= self.len() {
                self.about.notes.push(format!("The target standard error was not reached in {} samples.", self.len()));
            }
            if is_precise && self.about.data.is_some() && self.rows.len() < self.len() {
                let counts = format!("the first {} of {} items", self.rows.len(), self.len());
                self.warning = Some(format!(
                    "The target was met on {counts}. If the data is sorted, they do not stand for the rest."
                ));
            }
            if is_precise || goal >= self.len() {
                return Ok(R::outcome(std::mem::take(&mut self.rows), &self.about));
            }
            goal = (goal + goal / 4).next_multiple_of(8);
        }
    }

    /// Each device takes an equal share of the inputs.
    fn add<I: Sync>(
        &mut self,
        inputs: &[I],
        compute: &(impl Fn(&Evaluator, &[I]) -> Result<Vec<R>, EvalError> + Sync),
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

    pub fn finish(self, outcome: Outcome) -> Result<ResultFile> {
        self.bar.finish_and_clear();
        let mut result = ResultFile::new(self.about, self.calls, outcome);
        result.warnings.extend(self.warning);
        let result = self.args.out.save(result)?;
        self.journal.map(Journal::close).transpose()?;
        Ok(result)
    }
}
