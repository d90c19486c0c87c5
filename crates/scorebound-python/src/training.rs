//! The jobs that train.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use scorebound::{Demo, Train};

use crate::cli::commands::train::{Dequantize, summary};
use crate::errors::refused;
use crate::keywords::{Keywords, set};
use crate::model::Model;
use crate::result::Result;
use crate::watch;

/// The model, and what the command prints as JSON.
#[pyfunction]
pub fn train(settings: Bound<PyDict>, display: Bound<PyAny>) -> PyResult<(Model, String)> {
    let keywords = Keywords(settings);
    let (devices, out, threads) = (keywords.devices()?, keywords.path("out")?, keywords.count("threads")?);
    let job = set!(Train::default().devices(&devices[..]), keywords;
        config: path, data: source, valid_data: source, split: choice, columns: names, drop: names, image_size: count,
        resize: switch, weighting: choice, steps: count, patience: count, resume: switch, overwrite: switch, init: path,
        scheduler: path, learning_rate: number, batch_size: count, accumulate: count, precision: choice, dropout: number,
        flip: switch, lambda_min: number, lambda_max: number, seed: count, checkpoint_every: count,
        checkpoint_minutes: number, keep_checkpoints: count, given: names, prediction: choice, condition_dropout: number,
        optimizer: choice, fourier_features: numbers,
    );
    let job = out.iter().fold(job, Train::out);
    let job = keywords.text("id")?.as_deref().into_iter().fold(job, Train::id);
    let job = keywords.text("labels")?.as_deref().into_iter().fold(job, Train::labels);
    let job = keywords.text("recipe")?.as_deref().into_iter().fold(job, Train::recipe);
    let job = keywords.schedule()?.given().map_err(refused)?.into_iter().fold(job, Train::schedule);
    let dequantize = keywords.option::<Dequantize>("dequantize")?.map(|how| how == Dequantize::Uniform);
    let job = dequantize.into_iter().fold(job, Train::dequantize);
    keywords.finish()?;
    let trained = watch::run(display, threads, None, |progress| job.run(progress))?;
    let summary = summary(&trained, out.as_deref(), &devices[0]).to_string();
    Ok((Model { model: trained.model, line: None }, summary))
}

/// Each weighting's bounds.
#[pyfunction]
pub fn demo(settings: Bound<PyDict>, display: Bound<PyAny>) -> PyResult<BTreeMap<String, Result>> {
    let keywords = Keywords(settings);
    let job = Demo::new(keywords.path("out")?.unwrap_or_default()).devices(keywords.devices()?);
    let job = set!(job, keywords; steps: count, samples: count, seed: count, batch_size: count);
    let threads = keywords.count("threads")?;
    keywords.finish()?;
    let demo = watch::run(display, threads, None, |progress| job.run(progress))?;
    Ok(demo.bounds.into_iter().map(|(weighting, bounds)| (weighting.to_string(), Result(bounds.into_file()))).collect())
}
