//! `landscape`.

use scorebound_data::{Item, Transform};
use scorebound_eval::{ImageLandscape, Level, SampleRow};
use scorebound_report::{Grid, Outcome, ResultFile};
use serde_json::json;

use super::selection::Selection;
use crate::budget::{Budget, MOST_STEPS};
use crate::error::{Result, check_count, only_with, refusal};
use crate::memory::{self, Need};
use crate::opened::Usage;
use crate::out::Out;
use crate::settings::{data_setters, model_setters, sampler_setters, setters};
use crate::source::{self, Source};
use crate::{Finished, Model, Progress};

/// The thresholds that the paper uses on CIFAR-10.
const THRESHOLDS: [f64; 4] = [8.0, 6.0, 4.0, 2.0];
/// Pictures in each row of the grid.
const COLUMNS: usize = 12;

/// Runs the experiments of Karczewski et al. on where a model's density is high.
#[derive(Clone, Debug, Default)]
pub struct Landscape {
    samples: Option<u64>,
    thresholds: Option<Vec<f64>>,
    ordinary: Option<usize>,
    blur: Option<Vec<f64>>,
    data: Selection,
    usage: Usage,
    budget: Budget,
    out: Out,
}

/// What [`Landscape`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// Ordinary samples, and then those of each threshold.
    pub levels: Vec<Level>,
    /// Likelihood against blur and PNG size, for a model of pictures.
    pub images: Option<ImageLandscape>,
}

impl Landscape {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Samples at each threshold. The default is 256, 64, 16 or 8, by dimension.
        samples(u64) => samples;
        /// The thresholds. The default is 8, 6, 4 and 2 for images, and otherwise 4, 2, 0 and −2.
        threshold(impl Into<Vec<f64>>) => thresholds;
        /// Ordinary samples that each high-density one is compared with. The default is 4.
        ordinary(usize) => ordinary;
        /// The widths of the blurs, in pixels. The default is ½, 1 and 2.
        blur(impl Into<Vec<f64>>) => blur;
        /// The images to blur, in place of the model's samples.
        data(impl Into<Source>) => data.source;
    }
    data_setters!();
    model_setters!();
    sampler_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Survey>> {
        progress.job(|| self.survey(model, progress))
    }

    fn survey(&self, model: &Model, progress: &Progress) -> Result<Finished<Survey>> {
        check_count("samples", self.samples, MOST_STEPS)?;
        if model.is_latent {
            return Err(refusal("the landscape is of pictures and their bits/dim, and a model of latents has neither"));
        }
        let (mut opened, transform) = (self.usage.open(model, None, progress)?, &model.transform);
        let samples = self.samples.unwrap_or(opened.usual_samples() / 4);
        let (shape, range) = (opened.about.model.shape.clone(), opened.about.model.process);
        let is_picture = matches!(shape[..], [1 | 3, _, _]) && transform.levels().is_some();
        memory::check([Need::rows(samples, opened.about.dim, "lower ‘samples’")])?;
        let data = self.data.open(&mut opened, samples as usize)?;
        only_with("a model of grey or colour images with levels", "data", data.is_some() && !is_picture)?;
        let usual = THRESHOLDS.map(|threshold| if shape.len() == 3 { threshold } else { threshold - 4.0 });
        let usual = usual.into_iter().filter(|threshold| (range.lambda_min()..range.lambda_max()).contains(threshold));
        let thresholds = self.thresholds.clone().unwrap_or_else(|| usual.collect());
        let (ordinary, blur) = (self.ordinary.unwrap_or(4), self.blur.as_deref().unwrap_or(&[0.5, 1.0, 2.0]));

        let (evaluator, about) = opened.evaluator(&self.budget.resolve(&opened.about)?, samples)?;
        let settings = json!({ "draws": samples, "thresholds": thresholds, "ordinary": ordinary, "blur": is_picture.then_some(blur) });
        let mut about = about.with_settings(evaluator.estimators()).with_settings(settings);
        about.settings.retain(|key, _| !key.starts_with("elbo"));
        self.out.prepare(&about, &["grid.png"])?;

        let items = data.as_ref().map(source::items).transpose()?;
        let levels = evaluator.landscape(samples, &thresholds, ordinary)?;
        let items = items.unwrap_or_else(|| levels[0].per_sample.iter().map(|row| quantised(row, transform)).collect());
        let images = is_picture.then(|| evaluator.image_landscape(&items, transform, blur)).transpose()?;
        self.out.clear()?;
        if let (Some(mut grid), Some(folder)) = (Grid::new(transform, &shape), &self.out.folder) {
            for level in &levels {
                grid.push(
                    &level.threshold.map_or("ordinary".into(), |threshold| format!("log SNR {threshold}")),
                    level.per_sample.iter().take(COLUMNS),
                );
            }
            grid.write(&folder.join("grid.png"))?;
        }
        let points = levels
            .iter()
            .filter(|_| about.dim <= 2)
            .map(|level| level.per_sample.iter().map(|row| row.x.clone()).collect())
            .collect();
        let survey = Survey { levels: levels.clone(), images: images.clone() };
        let result = ResultFile::new(about, evaluator.take_calls(), Outcome::Landscape { levels, points, images });
        Ok(Finished::new(survey, self.out.save(result, progress)?))
    }
}

/// A sample as the picture that would be saved of it.
fn quantised(row: &SampleRow, transform: &Transform) -> Item {
    let top = transform.levels().map_or(f64::MAX, |levels| f64::from(levels - 1));
    Item::new(
        format!("sample {}", row.index),
        transform.invert(&row.x).iter().map(|level| level.round().clamp(0.0, top)).collect(),
    )
}
