//! `scorebound landscape`.

use anyhow::Result;
use scorebound_data::{Item, Transform};
use scorebound_eval::SampleRow;
use scorebound_report::{Grid, Outcome, ResultFile};
use serde_json::json;

use super::sample::THRESHOLDS;
use crate::budget::{MOST_STEPS, Steps};
use crate::context::{Context, count};
use crate::failure::only_with;
use crate::model::ModelFlags;
use crate::output::Out;
use crate::source::{self, DataFlags};

/// Pictures in each row of the grid.
const COLUMNS: usize = 12;

/// Run the paper's experiments on where the density is high
#[derive(clap::Parser)]
#[command(mut_arg("out", |out| out.required(true)))]
#[command(after_help = "Example: scorebound landscape checkpoints/digits --data digits --out landscape")]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// Samples at each threshold [default: 256, 64, 16 or 8, by dimension]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_STEPS))]
    samples: Option<u64>,
    /// The thresholds [default: 8,6,4,2 for images, else 4,2,0,-2]
    #[arg(long, value_name = "LAMBDA", value_delimiter = ',', allow_hyphen_values = true)]
    threshold: Vec<f64>,
    /// Ordinary samples that each high-density one is compared with
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = count::<usize>(MOST_STEPS))]
    ordinary: usize,
    /// The widths of the blurs, in pixels. They apply to --data, or without it to the model's samples
    #[arg(long, value_name = "PIXELS", value_delimiter = ',', default_value = "0.5,1,2")]
    blur: Vec<f64>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    steps: Steps,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ResultFile> {
        let mut opened = self.model.open(context, None)?;
        let (samples, shape, range) =
            (self.samples.unwrap_or(opened.usual_samples() / 4), opened.model().shape(), opened.model().process());
        let is_picture = matches!(shape[..], [1 | 3, _, _]) && opened.transform.levels().is_some();
        let data = self.data.open(&mut opened, samples as usize)?;
        only_with("a model of grey or colour images with levels", &[("--data", data.is_some() && !is_picture)])?;
        let usual = THRESHOLDS.map(|threshold| if shape.len() == 3 { threshold } else { threshold - 4.0 });
        let usual = usual.into_iter().filter(|threshold| (range.lambda_min()..range.lambda_max()).contains(threshold));
        let thresholds = if self.threshold.is_empty() { usual.collect() } else { self.threshold.clone() };

        let (evaluator, about) = opened.evaluator(&self.steps.resolve(opened.about.dim), samples)?;
        let settings = json!({ "draws": samples, "thresholds": thresholds, "ordinary": self.ordinary, "blur": is_picture.then_some(&self.blur) });
        let mut about = about.with_settings(evaluator.estimators()).with_settings(settings);
        about.settings.retain(|key, _| !key.starts_with("elbo"));
        self.out.prepare(&about, &["grid.png"])?;

        let items = data.as_ref().map(source::items).transpose()?;
        let levels = evaluator.landscape(samples, &thresholds, self.ordinary)?;
        let items =
            items.unwrap_or_else(|| levels[0].per_sample.iter().map(|row| quantised(row, &opened.transform)).collect());
        let images =
            is_picture.then(|| evaluator.image_landscape(&items, &opened.transform, &self.blur)).transpose()?;
        self.out.clear()?;
        if let (Some(mut grid), Some(folder)) = (Grid::new(&opened.transform, &shape), &self.out.out) {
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
        self.out.save(ResultFile::new(about, evaluator.take_calls(), Outcome::Landscape { levels, points, images }))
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
