//! `compare`.

use std::path::PathBuf;

use scorebound_data::Split;
use scorebound_report::{Compared, Outcome, ResultFile};

use super::likelihood::Likelihood;
use crate::error::{Result, only_with, refusal};
use crate::opened::Opened;
use crate::out::Out;
use crate::settings::{out_setters, setters};
use crate::{Finished, Model, Progress};

/// Says which of two models gives some data the higher likelihood. Both score the same items with the same noise, over
/// one range of λ, so the error of their difference is far smaller than that of either.
#[derive(Clone, Debug, Default)]
pub struct Compare {
    per_sample: Option<PathBuf>,
    out: Out,
}

impl Compare {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Writes one CSV row for each item.
        per_sample(impl Into<PathBuf>) => per_sample;
    }
    out_setters!();

    /// Runs `scoring` on both models, and gives the first's scores less the second's. With `out`, their own results are
    /// in its folders `a` and `b`, and a run that was stopped goes on where it was.
    pub fn run(&self, scoring: &Likelihood, a: &Model, b: &Model, progress: &Progress) -> Result<Finished<Compared>> {
        let rows = &scoring.rows;
        let has_own = rows.target_stderr.is_some() || rows.shard.is_some() || rows.per_sample.is_some();
        only_with(
            "a single model; ‘shard’, ‘target_stderr’ and ‘per_sample’ too",
            "out",
            has_own || scoring.out.folder.is_some(),
        )?;
        self.per_sample.iter().try_for_each(|path| ResultFile::prepare_per_sample(path))?;
        let mut jobs = [scoring.clone(), scoring.clone()];
        {
            let [first, second] = [a, b].map(|model| progress.job(|| scoring.open(model, progress)));
            let opened = [first?, second?];
            check(&opened, scoring.usage.asked.is_told())?;
            let [lambda_min, lambda_max] = opened[0].range().shared_with(opened[1].range());
            if opened[0].range() != opened[1].range() {
                jobs = jobs.map(|job| job.lambda_min(lambda_min).lambda_max(lambda_max));
            }
            // What either was trained on is no test of both.
            let splits = opened.each_ref().map(|opened| scoring.data.split(opened));
            let split = splits.into_iter().flatten().find(|split| *split == Split::Test).or(splits[0]);
            jobs.iter_mut().for_each(|job| job.data.split = split);
        }
        for (job, name) in jobs.iter_mut().zip(["a", "b"]) {
            job.out = Out { folder: self.out.folder.as_ref().map(|folder| folder.join(name)), ..self.out };
        }
        self.run_on_results(jobs[0].run(a, progress)?.file(), jobs[1].run(b, progress)?.file(), progress)
    }

    /// The same for two results of [`Likelihood`], which must be of the same items, settings and seed.
    pub fn run_on_results(&self, a: &ResultFile, b: &ResultFile, progress: &Progress) -> Result<Finished<Compared>> {
        progress.job(|| {
            let result = scorebound_report::compare(a, b)?;
            self.out.prepare(&result.about, &[])?;
            if let Some(path) = &self.per_sample {
                ResultFile::prepare_per_sample(path)?;
                result.write_per_sample(path)?;
            }
            self.out.clear()?;
            let result = self.out.save(result, progress)?;
            let Outcome::Comparison { summary, .. } = &result.outcome else { unreachable!("this is a comparison") };
            Ok(Finished::new(*summary.clone(), result))
        })
    }
}

/// Refuses before any work what the results would be refused for.
fn check([a, b]: &[Opened; 2], has_conditions: bool) -> Result<()> {
    let kind = |opened: &Opened| (opened.about.model.shape.clone(), opened.model.transform.levels());
    if kind(a) != kind(b) {
        let words = |opened: &Opened| match kind(opened) {
            (shape, Some(levels)) => format!("{shape:?} in {levels} levels"),
            (shape, None) => format!("continuous {shape:?}"),
        };
        Err(refusal(format!(
            "these models' densities cannot be compared: one is of {} and the other of {}",
            words(a),
            words(b)
        )))
    } else if !has_conditions && a.conditions.takes.is_none() != b.conditions.takes.is_none() {
        Err(refusal("only one of these models is conditional, and p(x | c) is no rival of p(x); pass ‘unconditional’"))
    } else {
        Ok(())
    }
}
