//! The jobs that evaluate a model, and those on files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use scorebound::report::ResultFile;
use scorebound::{
    BoundSchedule, Bounds, Classify, Compare, Export, Landscape, Likelihood, Load, Merge, Modes, Outliers, Progress,
    Quality, Report, Sample, TuneSchedule,
};

use crate::cli::sampler::Choice;
use crate::errors::refused;
use crate::keywords::{Keywords, set};
use crate::model::Model;
use crate::result::Result;
use crate::source::Source;
use crate::watch::{self, briefly};

macro_rules! with_range {
    ($job:expr, $keywords:expr) => {
        set!($job, $keywords;
            out: path, overwrite: switch, lambda_min: number, lambda_max: number, precision: choice, seed: count,
            batch_size: count,
        )
    };
}

macro_rules! with_model {
    ($job:expr, $keywords:expr) => {
        set!(with_range!($job, $keywords), $keywords; classes: names, given_data: source, guidance: number)
    };
}

macro_rules! with_steps {
    ($job:expr, $keywords:expr) => {
        set!(with_model!($job, $keywords), $keywords; steps: count, scheme: choice, probes: count, accuracy: number, max_calls: count)
    };
}

macro_rules! with_data {
    ($job:expr, $keywords:expr) => {
        set!($job, $keywords; split: choice, limit: count, resize: switch, columns: names, drop: names, id: text, labels: text)
    };
}

macro_rules! with_estimators {
    ($job:expr, $keywords:expr) => {
        $keywords.schedule()?.given().map_err(refused)?.into_iter().fold(
            set!(with_steps!($job, $keywords), $keywords;
                protocol: choice, elbo: choice, elbo_draws: count, paths: count, ode_steps: count, ode_solver: choice,
                tolerance: number, target_stderr: number, shard: parsed, per_sample: path,
                conditions: conditions,
            ),
            |job, schedule| job.schedule(schedule),
        )
    };
}

macro_rules! with_schedule {
    ($job:expr, $keywords:expr) => {
        set!(with_data!(with_model!($job, $keywords), $keywords), $keywords;
            steps: count, samples: count, data: source, condition: condition,
        )
        .schedule($keywords.schedule()?.or_linear().map_err(refused)?)
    };
}

/// Takes the last of the keywords.
fn threads(keywords: Keywords) -> PyResult<Option<usize>> {
    let threads = keywords.count("threads")?;
    keywords.finish().map(|()| threads)
}

fn needed<T>(value: Option<T>, name: &str) -> PyResult<T> {
    value.ok_or_else(|| refused(format!("this job needs `{name}`")))
}

#[pyfunction]
pub fn evaluate(job: &str, model: &Model, settings: Bound<PyDict>, display: Bound<PyAny>) -> PyResult<Result> {
    let keywords = Keywords(settings);
    macro_rules! run {
        ($job:expr) => {{
            let job = $job;
            watch::run(display, threads(keywords)?, model.line.as_ref(), |progress| {
                Ok(job.run(&model.model, progress)?.into_file())
            })
        }};
    }
    let file: PyResult<ResultFile> = match job {
        "bounds" => run!(set!(with_estimators!(Bounds::new(), keywords), keywords; samples: count)),
        "likelihood" => run!(scoring(&keywords)?),
        "classify" => {
            let job = with_data!(Classify::new(needed(keywords.source("data")?, "data")?), keywords);
            run!(set!(with_range!(job, keywords), keywords;
                valid_data: source, draws: count, cutoff: number, temperature: number, shard: parsed, per_sample: path,
            ))
        }
        "outliers" => {
            let [data, reference] = ["data", "reference"].map(|name| needed(keywords.source(name)?, name));
            run!(set!(with_model!(with_data!(Outliers::new(data?, reference?), keywords), keywords), keywords;
                score: choice, level: number, reference_limit: count, elbo_draws: count, shard: parsed, per_sample: path,
                condition: condition,
            ))
        }
        "modes" => {
            let job = Modes::new(
                needed(keywords.numbers("point")?, "from_")?,
                needed(keywords.number("lambda_")?, "lambda_")?,
            );
            run!(set!(with_model!(job, keywords), keywords; condition: condition))
        }
        "landscape" => run!(set!(with_data!(with_steps!(Landscape::new(), keywords), keywords), keywords;
            samples: count, threshold: numbers, ordinary: count, blur: numbers, data: source, condition: condition,
        )),
        "bound" => run!(with_schedule!(BoundSchedule::new(), keywords)),
        "tune" => run!(with_schedule!(TuneSchedule::new(), keywords)),
        _ => Err(refused(format!("there is no job {job}"))),
    };
    file.map(Result)
}

/// How data is scored.
fn scoring(keywords: &Keywords) -> PyResult<Likelihood> {
    let job = with_estimators!(Likelihood::new(needed(keywords.source("data")?, "data")?), keywords);
    Ok(set!(with_data!(job, keywords), keywords;
        dequantize: choice, importance_draws: count, repeats: count, forward: switch, only: choice,
    ))
}

#[pyclass(frozen, module = "scorebound._native")]
pub struct Range(scorebound::Range);

#[pymethods]
impl Range {
    /// The ends on which the two models are compared, unless each has them anyway.
    fn shared_with(&self, other: &Self) -> Option<[f64; 2]> {
        (self.0 != other.0).then(|| self.0.shared_with(other.0))
    }
}

/// The range of λ over which `likelihood` would evaluate the model.
#[pyfunction]
pub fn range(model: &Model, settings: Bound<PyDict>, display: Bound<PyAny>) -> PyResult<Range> {
    let keywords = Keywords(settings);
    let job = scoring(&keywords)?;
    watch::run(display, threads(keywords)?, model.line.as_ref(), |progress| job.range_for(&model.model, progress))
        .map(Range)
}

/// How samples are drawn.
fn sampling(keywords: &Keywords) -> PyResult<Sample> {
    let has_scheme = keywords.0.contains("scheme")?;
    let picture = keywords.source("from_")?;
    let choice = Choice {
        sampler: keywords.option("sampler")?,
        threshold: keywords.numbers("threshold")?.unwrap_or_default(),
        first_phase: keywords.option("first_phase")?,
        has_picture: picture.is_some(),
        guidance: keywords.number("density_guidance")?,
        guidance_window: keywords.numbers("guidance_window")?,
        stochasticity: keywords.number("stochasticity")?,
        has_scheme,
        schedule: &keywords.schedule()?,
    };
    let (sampler, ends) = choice.resolve().map_err(refused)?;
    let job =
        picture.into_iter().fold(ends.into_iter().fold(Sample::new().sampler(sampler), Sample::schedule), Sample::from);
    Ok(set!(with_steps!(job, keywords), keywords; conditions: conditions))
}

/// `samples` is a model or a source.
#[pyfunction]
pub fn quality(samples: Bound<PyAny>, settings: Bound<PyDict>, display: Bound<PyAny>) -> PyResult<Result> {
    let keywords = Keywords(settings);
    let job = set!(with_data!(Quality::new(needed(keywords.source("data")?, "data")?), keywords), keywords;
        samples: count, features: path, cache: path, train_data: source, per_sample: path, out: path, overwrite: switch,
    );
    let job = job.devices(keywords.devices()?);
    let judged = if let Ok(source) = samples.cast::<Source>() {
        let source = &source.get().0;
        watch::run(display, threads(keywords)?, None, |progress| job.run_on_source(source.clone(), progress))
    } else {
        let (model, job) = (samples.cast::<Model>()?.get(), job.sampling(sampling(&keywords)?));
        watch::run(display, threads(keywords)?, model.line.as_ref(), |progress| job.run(&model.model, progress))
    };
    Ok(Result(judged?.into_file()))
}

#[pyfunction]
pub fn is_model(path: PathBuf) -> bool {
    Load::new(path).is_model()
}

/// The result, and without `out` the samples in f64.
#[pyfunction]
pub fn sample<'py>(
    model: &Model,
    settings: Bound<'py, PyDict>,
    display: Bound<'py, PyAny>,
) -> PyResult<(Result, Bound<'py, PyByteArray>)> {
    let (py, keywords) = (settings.py(), Keywords(settings));
    let job = set!(sampling(&keywords)?, keywords; samples: count, shard: parsed, resize: switch);
    let drawn =
        watch::run(display, threads(keywords)?, model.line.as_ref(), |progress| job.run(&model.model, progress))?;
    let values = PyByteArray::new(py, bytemuck::cast_slice(&drawn.values.concat()));
    Ok((Result(drawn.into_file()), values))
}

#[pyfunction]
pub fn default_split(py: Python, model: &Model, data: PathBuf) -> PyResult<String> {
    briefly(py, || Likelihood::new(data).split_for(&model.model)).map(|split| split.to_string())
}

#[pyfunction]
pub fn compare(py: Python, a: &Result, b: &Result, settings: Bound<PyDict>) -> PyResult<Result> {
    let keywords = Keywords(settings);
    let job = set!(Compare::new(), keywords; out: path, overwrite: switch, per_sample: path);
    keywords.finish()?;
    briefly(py, || job.run_on_results(&a.0, &b.0, &Progress::new())).map(|it| Result(it.into_file()))
}

#[pyfunction]
pub fn export(py: Python, model: &Model, out: PathBuf, overwrite: bool) -> PyResult<()> {
    briefly(py, || Export::new(out).overwrite(overwrite).run(&model.model, &Progress::new()))
}

#[pyfunction]
pub fn merge(py: Python, shards: Vec<PathBuf>, settings: Bound<PyDict>) -> PyResult<Result> {
    let keywords = Keywords(settings);
    let job = set!(Merge::new(shards), keywords; out: path, overwrite: switch, per_sample: path);
    briefly(py, || job.run(&Progress::new())).map(Result)
}

#[pyfunction]
pub fn report(py: Python, folders: Vec<PathBuf>, out: PathBuf) -> PyResult<PathBuf> {
    briefly(py, || Report::new(folders).out(out).run(&Progress::new()))
}
