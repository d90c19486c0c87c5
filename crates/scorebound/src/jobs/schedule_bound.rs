//! `schedule bound`.

use scorebound_eval::ScheduleBound;
use scorebound_report::Table;
use serde::de::IgnoredAny;

use crate::error::Result;
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Finding, Intervals, Output, View, estimates};
use crate::settings::Settings;
use crate::work::{Study, StudyChoice, term_cell, term_intervals};
use crate::{Finished, Model, Progress, ResultFile};

/// Bound a sampler's error under a noise schedule. It says where the exponential integrator's error comes from, after
/// Strasman et al.
#[derive(Clone, Debug, Default, Settings)]
pub struct BoundSchedule {
    #[setting(group)]
    study: StudyChoice,
}

impl Job for BoundSchedule {
    fn command(&self) -> Command {
        Command {
            words: "schedule bound",
            positional: &["data"],
            main_flags: &["data", "steps", "schedule", "out"],
            examples: &["schedule bound configs/heteroscedastic.toml --a 5 --steps 500"],
            ..Command::on_model::<ScheduleBound>("schedule_bound")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl BoundSchedule {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<ScheduleBound>> {
        progress.job(self, || {
            let study = Study::new(&self.study, model, false, progress)?;
            let (evaluator, mut about) = study.evaluator()?;
            let output = Output::claim(&self.study.out, None, &self.data_paths(), progress)?;
            output.check(&about, &[])?;
            let bound = evaluator.schedule_bound(&study.schedule, study.target(false))?;
            if bound.path_bound.is_some() && bound.theorem_bound.is_none() {
                about.notes.push("The theorem needs a stationary distribution and a continuous β, so some of its terms are not defined here.".into());
            }
            output.save(ResultFile::new(about, evaluator.take_calls(), bound, Vec::new())?, Vec::new()).map(Finished::of)
        })
    }
}

impl Finding for ScheduleBound {
    const KIND: &str = "schedule-bound";
    type Settings = IgnoredAny;
    type Row = ();

    fn title(&self, _: &View<Self>) -> String {
        "error of the exponential integrator".into()
    }

    fn conclusion(&self, _: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        Some(match self.path_bound {
            Some(_) => format!(
                "The KL from the data to this sampler is at most {} nats.",
                term_cell(self, "path_bound", self.path_bound)
            ),
            None => format!("Under this sampler the data has an ELBO of {} nats.", self.elbo?),
        })
    }

    fn tables(&self, View { about, .. }: &View<Self>) -> Vec<Table> {
        let lines = [
            ("e1", self.e1, "mixing, by the theorem"),
            ("e2", self.e2, "approximation of the score"),
            ("e3", self.e3, "discretisation, by the theorem"),
            ("theorem_bound", self.theorem_bound, "their sum, a bound on KL(data ‖ sampler)"),
            ("e1_exact", self.e1_exact, "mixing, as in the proof"),
            ("e3_exact", self.e3_exact, "discretisation, as in the proof"),
            ("path_bound", self.path_bound, "the tight bound on that KL"),
            ("total_variation", self.total_variation, "bound by Pinsker's inequality; no unit"),
            ("kl_exact", self.kl_exact, "that KL itself"),
        ];
        let term = |(key, value, meaning): (&str, _, &str)| {
            vec![key.into(), term_cell(self, key, value), String::new(), meaning.into()]
        };
        let elbo = self.elbo.map(|elbo| {
            vec![
                "elbo".into(),
                elbo.to_string(),
                about.bits_cell(about.bits(elbo)),
                "of the sampler's chain; higher is better".into(),
            ]
        });
        vec![Table::new(
            &["", "nats", "bits/dim", ""],
            lines.into_iter().filter(|line| line.1.is_some()).map(term).chain(elbo),
        )]
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        term_intervals("", estimates(self), self)
    }

    fn follows_schedule(_: &View<Self>) -> bool {
        true
    }
}
