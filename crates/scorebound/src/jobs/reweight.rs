//! Weighting a model's samples toward a target that the caller computes.

use scorebound_diffusion::PredictError;
use scorebound_eval::{Solve, Weighted, WeightedRow};
use scorebound_report::{Cell, Figure, Table, cell};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::{Error, Result, refusal};
use crate::memory::{self, Need};
use crate::results::{Finding, Intervals, Row, View};
use crate::settings::{MOST_SAMPLES, Out, Rows, Sampling, Settings, Steps, Usage};
use crate::work::{Drawing, stored_values};
use crate::{Finished, Model, Progress, ResultFile, SamplerKind};

const USUAL_SAMPLES: u64 = 2048;
/// It is always given, so that it holds for the probes too: noise of variance s² would lift the log evidence by s²/2.
const USUAL_ACCURACY: f64 = 0.01;
const UNSEEN: &str = "No weight can show a mode of the target that the model never visits.";
const HEAVY: &str = "Pareto's k is above 0.5, so the evidence's standard error is likely too small.";

/// Weight the ODE's samples toward an unnormalised target, such as a prior times a likelihood. That corrects the model,
/// and gives the target's integral.
#[derive(Clone, Debug, Default, Settings)]
pub struct Reweight {
    /// How many samples are drawn. The default is 2,048.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// The error in nats that each log-density may have. The default is 0.01.
    accuracy: Option<f64>,
    /// The most evaluations of the ODE for one sample. The default is 2,000.
    max_calls: Option<usize>,
    #[setting(group)]
    usage: Usage,
    #[setting(group)]
    out: Out,
}

impl Reweight {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job. `log_target` takes a sample as [`Sample`](crate::Sample) gives it, and may return −∞.
    pub fn run(
        &self,
        model: &Model,
        log_target: impl Fn(&[f64]) -> f64,
        progress: &Progress,
    ) -> Result<Finished<Weighted>> {
        self.run_batched(model, |points| Ok(points.iter().map(|point| log_target(point)).collect()), progress)
    }

    /// [`Self::run`] for a target that takes a batch of samples, and may fail.
    pub fn run_batched(
        &self,
        model: &Model,
        log_target: impl Fn(&[Vec<f64>]) -> std::result::Result<Vec<f64>, PredictError>,
        progress: &Progress,
    ) -> Result<Finished<Weighted>> {
        progress.job(self, || {
            let accuracy = self.accuracy.or(Some(USUAL_ACCURACY));
            let sampling = Sampling {
                sampler: Some(SamplerKind::Ode.into()),
                usage: self.usage.clone(),
                steps: Steps { accuracy, max_calls: self.max_calls, ..Steps::default() },
                ..Sampling::default()
            };
            let (drawing, samples) =
                (Drawing::open(&sampling, false, model, progress)?, self.samples.unwrap_or(USUAL_SAMPLES));
            let conditions = &drawing.opened.conditions;
            if conditions.are_drawn || conditions.listed.len() > 1 {
                return Err(refusal("weights are toward one target, so they need exactly one ‘condition’"));
            }
            memory::check([Need::rows(samples, drawing.opened.about.dim, "lower ‘samples’")])?;
            let output = Rows { out: self.out.clone(), ..Rows::default() }.claim(self, progress)?;
            let (evaluator, mut about) = drawing.evaluator(samples, None)?;
            let mut rows = Vec::new();
            for indices in Vec::from_iter(0..samples).chunks(evaluator.batch_size()) {
                let mut drawn = evaluator.sample(&drawing.sampler, indices)?;
                let points = Vec::from_iter(drawn.iter_mut().map(|row| stored_values(&model.transform, row)));
                let targets = log_target(&points).map_err(Error::Predict)?;
                if targets.len() != points.len() {
                    return Err(refusal(format!(
                        "the log-target gave {} values for {} samples",
                        targets.len(),
                        points.len()
                    )));
                }
                rows.extend(drawn.iter().zip(points).zip(targets).map(|((row, x), it)| WeightedRow::new(row, x, it)));
            }
            let weighted = Weighted::of(&mut rows, about.seed)?;
            about.notes.extend(weighted.is_heavy().then_some(HEAVY).into_iter().chain([UNSEEN]).map(String::from));
            // The result of another target must not pass for this one's.
            let targets = Vec::from_iter(rows.iter().map(|row| row.log_target as f32));
            about.record(serde_json::json!({ "target": crate::work::short_hash(&targets) }));
            output.check_and_save(ResultFile::new(about, evaluator.take_calls(), weighted, rows)?).map(Finished::of)
        })
    }
}

impl Row for WeightedRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn solve(&self) -> Option<Solve> {
        self.solve
    }
}

impl Finding for Weighted {
    const KIND: &str = "reweighted";
    type Settings = IgnoredAny;
    type Row = WeightedRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("{} samples, weighted toward a target", self.samples)
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let lines = [
            ("log evidence", format!("{} nats", self.log_evidence), "the log of the target's integral"),
            ("effective samples", format!("{:.0}", self.effective_samples), "what the weighted samples are worth"),
            ("Pareto's k", cell(self.pareto_k.map(|k| format!("{k:.2}"))), "the weights' tail; it should be below 0.7"),
        ];
        vec![Table::new(
            &["", "value", ""],
            lines.map(|(name, value, meaning)| vec![name.into(), value, meaning.into()]),
        )]
    }

    fn figures(&self, View { rows, .. }: &View<Self>) -> Vec<Figure> {
        let points = rows.iter().map(|row| [row.log_density, row.log_target - self.log_evidence.mean]);
        let ends = [f64::min, f64::max].map(|end| rows.iter().map(|row| row.log_density).fold(f64::NAN, end));
        let figure = Figure::new("weights", "The target beside the model", "model, nats", "normalised target, nats");
        vec![figure.dots("samples", points).line("equal weights", ends.map(|end| [end, end]))]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        vec![
            Cell::number("index", row.index as f64),
            Cell::number("weight", row.weight),
            Cell::number("log_density", row.log_density),
            Cell::log_density("log_target", row.log_target),
        ]
    }

    fn conclusion(&self, _: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        Some(match self.fault() {
            Some(_) => "The model is too far from the target for these weights to be trusted.".into(),
            None => format!("{opening} the log evidence is {} nats.", intervals.get("log_evidence")?),
        })
    }

    fn warnings(&self, _: &View<Self>) -> Vec<String> {
        self.fault().into_iter().collect()
    }

    fn abridge(_: &View<Self>, printed: &mut Value) {
        crate::results::strip(printed, &["resampled"]);
    }
}

impl ResultFile {
    /// If this is a result of weighted samples, the values of all of them, and the places of the resampled ones.
    pub fn weighted_samples(&self) -> Option<(Vec<f64>, Vec<usize>)> {
        let weighted = self.typed::<Weighted>()?;
        Some((weighted.per_sample().iter().flat_map(|row| row.x.clone()).collect(), weighted.resampled.clone()))
    }
}
