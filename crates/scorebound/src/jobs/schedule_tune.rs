//! `schedule tune`.

use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_eval::{Candidate, Comparison, Evaluator, Sampler, ScheduleBound, Tuning};
use scorebound_report::{Figure, Grid, Table, cell, plain};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Result;
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Finding, Intervals, Output, View, estimates};
use crate::settings::Settings;
use crate::work::{Study, StudyChoice, term_cell, term_intervals};
use crate::{Finished, Model, Progress, ResultFile};

/// What tuning writes: the best a, the free grid, its timesteps, and samples under each schedule.
const FILES: [&str; 4] = ["schedule.toml", "free-grid.toml", "timesteps.json", "grid.png"];
/// Samples under each schedule.
const COLUMNS: u64 = 8;

/// Find the noise schedule with the least error. It searches the exponential family of schedules, and free grids.
#[derive(Clone, Debug, Default, Settings)]
pub struct TuneSchedule {
    #[setting(group)]
    study: StudyChoice,
}

impl Job for TuneSchedule {
    fn command(&self) -> Command {
        Command {
            words: "schedule tune",
            positional: &["data"],
            main_flags: &["data", "steps", "out"],
            examples: &["schedule tune checkpoints/digits --data digits --steps 20 --out tuned"],
            ..Command::on_model::<Tuned>("schedule_tune")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl TuneSchedule {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Tuned>> {
        progress.job(self, || self.search(model, progress))
    }

    fn search(&self, model: &Model, progress: &Progress) -> Result<Finished<Tuned>> {
        let study = Study::new(&self.study, model, true, progress)?;
        let (evaluator, mut about) = study.evaluator()?;
        let output = Output::claim(&self.study.out, None, &self.data_paths(), progress)?;
        output.check(&about, &FILES)?;
        let tuning = evaluator.tune_schedule(&study.schedule, study.target(true), study.target(false))?;
        let (network, lambda_min) =
            (model.network().filter(|_| about.model.shape.len() == 3), about.model.process.lambda_min());
        let timesteps = network.map(|network| timesteps(network, &evaluator, &tuning.schedules[3], lambda_min));
        let timesteps = timesteps.transpose()?.flatten();
        about.notes.push(
            "Tuning lowers this sampler's KL from the data, which is not FID: pictures may look no better.".into(),
        );
        if tuning.comparison.iter().map(|schedule| schedule.gain.mean).fold(0.0, f64::max)
            > tuning.comparison[3].gain.mean
        {
            about.notes.push(
                "The free grid is not the best on fresh samples. More ‘samples’ leave its search less noise to fit."
                    .into(),
            );
        }

        let mut files = Vec::from_iter(
            FILES.into_iter().zip(&tuning.schedules[2..]).map(|(name, it)| (name, it.to_string().into())),
        );
        files.extend(timesteps.as_ref().map(|timesteps| (FILES[2], format!("{}\n", json!(timesteps)).into())));
        if output.folder().is_none() {
            about.notes.push("With ‘out’, the best a and the free grid are saved as files for ‘schedule’.".into());
        } else if let Some(mut grid) = Grid::new(&model.transform, &about.model.shape).filter(|_| !about.model.latent) {
            for (schedule, measured) in tuning.schedules.iter().zip(&tuning.comparison) {
                let sampler = Sampler::Scheduled { integrator: Integrator::Exponential, schedule: schedule.clone() };
                grid.push(&measured.name, &evaluator.sample(&sampler, &Vec::from_iter(0..COLUMNS))?);
            }
            files.push((FILES[3], grid.png()));
        }
        let result = ResultFile::new(about, evaluator.take_calls(), Tuned { tuning, timesteps }, Vec::new())?;
        output.save(result, files).map(Finished::of)
    }
}

/// The network's whole timesteps nearest to a schedule's calls, falling strictly as diffusers needs,
/// if it has that many.
fn timesteps(
    network: &scorebound_nets::Model,
    evaluator: &Evaluator,
    schedule: &Schedule,
    lambda_min: f64,
) -> Result<Option<Vec<u32>>> {
    let mut nodes = evaluator.grid(schedule)?.log_snr();
    nodes.pop();
    let mut above = u32::MAX;
    let timestep = |(node, &log_snr): (usize, &f64)| {
        let nearest = network.timestep(log_snr)?.round() as u32;
        above = nearest.max((nodes.len() - 1 - node) as u32).min(above.checked_sub(1)?);
        Some(above)
    };
    let last = network.timestep(lambda_min).unwrap_or(0.0).round() as u32;
    Ok(nodes.iter().enumerate().map(timestep).collect::<Option<Vec<u32>>>().filter(|timesteps| timesteps[0] <= last))
}

/// What [`TuneSchedule`] finds. It dereferences to the search's own result, such as the best `a`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tuned {
    #[serde(flatten)]
    tuning: Tuning,
    /// For an image network, the free grid as diffusers takes it.
    pub timesteps: Option<Vec<u32>>,
}

impl std::ops::Deref for Tuned {
    type Target = Tuning;

    fn deref(&self) -> &Tuning {
        &self.tuning
    }
}

impl Finding for Tuned {
    const KIND: &str = "schedule-tune";
    type Settings = IgnoredAny;
    type Row = ();

    fn title(&self, _: &View<Self>) -> String {
        format!("tuned schedule, a = {}", self.a)
    }

    fn conclusion(&self, _: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let gain = self.comparison.iter().find(|it| it.name == "tuned")?.gain;
        let gain = if gain.stderr == 0.0 { plain(gain.mean) } else { gain.to_string() };
        Some(format!("The best exponential schedule has a = {}, and gains {gain} nats on the linear one.", self.a))
    }

    fn tables(&self, View { about, .. }: &View<Self>) -> Vec<Table> {
        let row = |Comparison { name, bound, gain, .. }: &Comparison| {
            vec![
                if name == "tuned" { format!("a = {}", self.a) } else { name.clone() },
                term_cell(bound, "path_bound", bound.path_bound),
                term_cell(bound, "kl_exact", bound.kl_exact),
                cell(bound.elbo),
                cell(bound.elbo.map(|elbo| about.bits_cell(about.bits(elbo)))),
                if gain.stderr == 0.0 { plain(gain.mean) } else { gain.to_string() },
            ]
        };
        let headings =
            ["schedule", "path bound, nats", "true KL, nats", "ELBO, nats", "bits/dim", "gain on linear, nats"];
        vec![Table::new(&headings, self.comparison.iter().map(row))]
    }

    /// Each term against a, beside its value under the other schedules.
    fn figures(&self, _: &View<Self>) -> Vec<Figure> {
        type Term = fn(&ScheduleBound) -> Option<f64>;
        let along =
            |term: Term| self.candidates.iter().filter_map(move |Candidate { a, bound, .. }| Some([*a, term(bound)?]));
        let beside_baselines = |figure: Figure, term: Term| {
            let ends = [self.candidates.first(), self.candidates.last()].into_iter().flatten();
            let baselines = self.comparison.iter().filter(|other| other.name != "tuned");
            baselines.fold(figure.line("family β_a", along(term)), |figure, other| {
                figure.line(&other.name, ends.clone().filter_map(|end| Some([end.a, term(&other.bound)?])))
            })
        };
        let terms: [(&str, &str, Term); 8] = [
            ("tune-path-bound", "Path bound", |bound| bound.path_bound),
            ("tune-kl", "True KL", |bound| bound.kl_exact),
            ("tune-theorem", "The theorem's bound", |bound| bound.theorem_bound),
            ("tune-e1", "Mixing, by the theorem", |bound| bound.e1),
            ("tune-e1-exact", "Mixing, as in the proof", |bound| bound.e1_exact),
            ("tune-e2", "Approximation", |bound| bound.e2),
            ("tune-e3", "Discretisation, by the theorem", |bound| bound.e3),
            ("tune-e3-exact", "Discretisation, as in the proof", |bound| bound.e3_exact),
        ];
        let elbo = Figure::new("tune-elbo", "ELBO: the family on the search's data, others held out", "a", "nats");
        let figures = terms
            .map(|(name, title, term)| beside_baselines(Figure::new(name, title, "a", "nats").logarithmic(), term));
        figures.into_iter().chain([beside_baselines(elbo, |bound| Some(bound.elbo?.mean))]).collect()
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        let each = self.comparison.iter().enumerate();
        each.flat_map(|(at, it)| term_intervals(&format!("comparison.{at}."), estimates(it), &it.bound)).collect()
    }

    fn warnings(&self, _: &View<Self>) -> Vec<String> {
        let is_at_edge = [self.candidates.first(), self.candidates.last()].iter().flatten().any(|end| end.a == self.a);
        let warning =
            "The best a lies at the edge of the search, so the family may suit this data badly; see the free grid.";
        Vec::from_iter(is_at_edge.then(|| warning.into()))
    }

    fn follows_schedule(_: &View<Self>) -> bool {
        true
    }
}
