//! `landscape`.

use scorebound_data::{Item, Transform};
use scorebound_eval::{Estimate, ImageLandscape, Level, SampleRow};
use scorebound_report::{Figure, Grid, Table, cell, distributions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Result, only_with, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::memory::{self, Need};
use crate::results::{Finding, Intervals, Output, View, estimates, intervals_of, strip, too_few_steps};
use crate::settings::{Budget, MOST_STEPS, Out, Selection, Settings, Steps, Usage};
use crate::source::{self, Source};
use crate::{Finished, Model, Progress, ResultFile};

/// The thresholds that Karczewski et al. use on CIFAR-10.
const THRESHOLDS: [f64; 4] = [8.0, 6.0, 4.0, 2.0];
/// Pictures in each row of the grid.
const COLUMNS: usize = 12;
const GRID: &str = "grid.png";

/// Explore where a model's density is high. These are the experiments of Karczewski et al.
#[derive(Clone, Debug, Default, Settings)]
pub struct Landscape {
    /// Samples at each threshold. The default is 256, 64, 16 or 8, by dimension.
    #[setting(most = MOST_STEPS)]
    samples: Option<u64>,
    /// The thresholds. The default is 8, 6, 4 and 2 for images, and otherwise 4, 2, 0 and −2.
    #[setting(value = "LAMBDA")]
    threshold: Option<Vec<f64>>,
    /// Ordinary samples that each high-density one is compared with. The default is 4.
    #[setting(most = MOST_STEPS)]
    ordinary: Option<usize>,
    /// The widths of the blurs, in pixels. The default is 0.5, 1 and 2.
    #[setting(value = "PIXELS")]
    blur: Option<Vec<f64>>,
    /// The images to blur. The default is the model's own samples.
    data: Option<Source>,
    #[setting(group)]
    out: Out,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    usage: Usage,
    #[setting(group)]
    steps: Steps,
}

impl Job for Landscape {
    fn command(&self) -> Command {
        Command {
            positional: &["data"],
            required_flags: &["out"],
            main_flags: &["data", "samples", "out"],
            examples: &["landscape checkpoints/digits --data digits --out landscape"],
            ..Command::on_model::<Survey>("landscape")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Landscape {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Survey>> {
        progress.job(self, || self.survey(model, progress))
    }

    fn survey(&self, model: &Model, progress: &Progress) -> Result<Finished<Survey>> {
        if model.is_latent {
            return Err(refusal("the landscape is of pictures and their bits/dim, and a model of latents has neither"));
        }
        let (mut opened, transform) = (self.usage.open(model, None, progress)?, &model.transform);
        let samples = self.samples.unwrap_or(opened.usual_samples() / 4);
        let (shape, range) = (opened.about.model.shape.clone(), opened.about.model.process);
        let is_picture = matches!(shape[..], [1 | 3, _, _]) && transform.levels().is_some();
        memory::check([Need::rows(samples, opened.about.dim, "lower ‘samples’")])?;
        let data = self.selection.open_any(self.data.as_ref(), &mut opened, samples as usize)?;
        only_with("a model of grey or colour images with levels", "data", data.is_some() && !is_picture)?;
        let usual = THRESHOLDS.map(|threshold| if shape.len() == 3 { threshold } else { threshold - 4.0 });
        let usual = usual.into_iter().filter(|threshold| (range.lambda_min()..range.lambda_max()).contains(threshold));
        let thresholds = self.threshold.clone().unwrap_or_else(|| usual.collect());
        let (ordinary, blur) = (self.ordinary.unwrap_or(4), self.blur.as_deref().unwrap_or(&[0.5, 1.0, 2.0]));

        let (evaluator, mut about) =
            opened.evaluator(&Budget::from(self.steps.clone()).resolve(&opened.about)?, samples)?;
        about.record(evaluator.estimators());
        about.settings.retain(|key, _| !key.starts_with("elbo"));
        about.record(json!({ "draws": samples, "thresholds": thresholds, "ordinary": ordinary, "blur": is_picture.then_some(blur) }));
        let (output, grid) =
            (Output::claim(&self.out, None, &self.data_paths(), progress)?, Grid::new(transform, &shape));
        output.check(&about, if grid.is_some() { &[GRID] } else { &[] })?;

        let items = data.as_ref().map(source::items).transpose()?;
        let levels = evaluator.landscape(samples, &thresholds, ordinary)?;
        let items = items.unwrap_or_else(|| levels[0].per_sample.iter().map(|row| quantised(row, transform)).collect());
        let images = is_picture.then(|| evaluator.image_landscape(&items, transform, blur)).transpose()?;
        let files = Vec::from_iter(grid.map(|mut grid| {
            for level in &levels {
                let title = level.threshold.map_or("ordinary".into(), |threshold| format!("log SNR {threshold}"));
                grid.push(&title, level.per_sample.iter().take(COLUMNS));
            }
            (GRID, grid.png())
        }));
        let points =
            levels.iter().filter(|_| about.dim <= 2).map(|it| it.per_sample.iter().map(|row| row.x.clone()).collect());
        let survey = Survey { points: points.collect(), levels, images };
        output.save(ResultFile::new(about, evaluator.take_calls(), survey, Vec::new())?, files).map(Finished::of)
    }
}

/// A sample as the picture that would be saved of it.
fn quantised(row: &SampleRow, transform: &Transform) -> Item {
    let top = transform.levels().map_or(f64::MAX, |levels| f64::from(levels - 1));
    let levels = transform.invert(&row.x).into_iter().map(|level| level.round().clamp(0.0, top));
    Item::new(format!("sample {}", row.index), levels.collect())
}

/// What [`Landscape`] finds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// Ordinary samples, and then those of each threshold.
    pub levels: Vec<Level>,
    /// The samples of each level, if they have one or two dimensions.
    points: Vec<Vec<Vec<f64>>>,
    /// Likelihood against blur and PNG size, for a model of pictures.
    pub images: Option<ImageLandscape>,
}

#[derive(Debug, Deserialize)]
pub struct Recorded {
    steps: usize,
}

fn name(level: &Level) -> String {
    level.threshold.map_or("ordinary".into(), |threshold| format!("λ = {threshold}"))
}

impl Finding for Survey {
    const KIND: &str = "landscape";
    type Settings = Recorded;
    type Row = ();

    fn title(&self, _: &View<Self>) -> String {
        "landscape".into()
    }

    fn conclusion(&self, _: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let densest = crate::results::lowest(&self.levels, 1, |level| -level.log_density.mean).next()?;
        Some(format!(
            "The densest samples are those of the threshold {}, with a log-density of {} nats.",
            name(densest),
            densest.log_density
        ))
    }

    fn tables(&self, View { about, .. }: &View<Self>) -> Vec<Table> {
        let levels = self.levels.iter().map(|level| {
            vec![
                name(level),
                level.log_density.to_string(),
                about.bits(level.log_density).to_string(),
                level.diversity.to_string(),
                cell(level.contest.as_ref().map(|contest| format!("{} of {}", contest.winners, contest.ordinary))),
                cell(level.contest.as_ref().map(|contest| contest.margin)),
            ]
        });
        let blurs = self.images.iter().flat_map(|images| &images.blurs).map(|blur| {
            let change = [blur.gain.to_string(), format!("{} of {}", blur.raised, blur.per_image.len())];
            let change = change.into_iter().filter(|_| blur.sigma > 0.0);
            [blur.sigma.to_string(), about.bits(blur.log_p_ode).to_string()].into_iter().chain(change).collect()
        });
        let correlation = self.images.iter().map(|images| vec![images.png_correlation.to_string()]);
        vec![
            Table::new(
                &["threshold", "log-density, nats", "bits/dim", "variance of x", "beaten by ordinary", "margin, nats"],
                levels,
            ),
            Table::new(&["blur, pixels", "bits/dim (ODE)", "gain, nats", "likelihood rose"], blurs),
            Table::new(&["correlation of bits/dim with PNG size"], correlation),
        ]
    }

    /// Figures 6 to 10 of Karczewski et al.
    fn figures(&self, View { about, .. }: &View<Self>) -> Vec<Figure> {
        let Self { levels, points, images } = self;
        let bits = |log_density: f64| about.bits(Estimate::of([log_density])).mean;
        let contests = levels.iter().filter_map(|level| level.threshold.zip(level.contest.as_ref()));
        let trade_off = Figure::new("trade-off", "Likelihood against diversity", "variance of x", "bits/dim");
        let samples = Figure::new(
            "points",
            "Samples by threshold",
            "x₁",
            if about.dim == 1 { "log-density, nats" } else { "x₂" },
        );
        let mut figures = vec![
            Figure::new("contest", "Ordinary samples that beat the high-density one", "threshold λ", "share")
                .intervals("", contests.clone().map(|(at, contest)| (at, contest.share))),
            Figure::new("margin", "Lead of the high-density sample (eq. 20)", "threshold λ", "nats")
                .intervals("", contests.map(|(at, contest)| (at, contest.margin))),
            levels.iter().fold(trade_off, |figure, level| {
                figure.intervals(&name(level), [(level.diversity.mean, about.bits(level.log_density))])
            }),
            distributions(
                "distributions",
                "Samples by threshold",
                "bits/dim",
                levels
                    .iter()
                    .map(|level| (name(level), level.per_sample.iter().map(|row| bits(row.log_density)).collect())),
            ),
            levels.iter().zip(points).fold(samples, |figure, (level, points)| {
                figure.dots(
                    &name(level),
                    points
                        .iter()
                        .zip(&level.per_sample)
                        .filter_map(|(x, row)| Some([*x.first()?, *x.get(1).unwrap_or(&row.log_density)])),
                )
            }),
        ];
        if let Some(ImageLandscape { blurs, png_bytes, .. }) = images {
            let groups = blurs.iter().map(|blur| {
                (format!("blur {} pixels", blur.sigma), blur.per_image.iter().copied().map(bits).collect())
            });
            figures.push(distributions("blur", "Likelihood under blur", "bits/dim", groups));
            let sizes = png_bytes
                .iter()
                .zip(blurs.iter().flat_map(|blur| &blur.per_image))
                .map(|(&bytes, &score)| [bytes as f64, bits(score)]);
            figures.push(
                Figure::new("png-size", "Likelihood against PNG size", "PNG size, bytes", "bits/dim").dots("", sizes),
            );
        }
        figures
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        let mut intervals = Intervals::new();
        for (at, level) in self.levels.iter().enumerate() {
            let count = level.per_sample.len();
            intervals.extend(intervals_of(&format!("levels.{at}."), estimates(level), count));
            intervals.extend(intervals_of(&format!("levels.{at}.contest."), estimates(&level.contest), count));
        }
        for (at, blur) in self.images.iter().flat_map(|images| images.blurs.iter().enumerate()) {
            intervals.extend(intervals_of(&format!("images.blurs.{at}."), estimates(blur), blur.per_image.len()));
        }
        intervals
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        too_few_steps(view.settings.steps)
    }

    fn abridge(_: &View<Self>, printed: &mut Value) {
        strip(printed, &["per_sample", "per_image", "points"]);
    }
}
