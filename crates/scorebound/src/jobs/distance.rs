//! `distance`.

use std::ops::Deref;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use scorebound_data::{Transform, counted};
use scorebound_eval::{
    self as eval, Bridge, DistanceGroup, DistanceRow, Estimate, Evaluator, ModelPair, Samplers, Solve,
};
use scorebound_files::Folder;
use scorebound_report::{Cell, Figure, Grid, Table, cell, png};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Result, only_with, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Returns, Takes};
use crate::range::Range;
use crate::results::{
    About, Finding, Intervals, ModelInfo, ResultKind, Row, View, estimates, of_both, outward, strip, too_few_steps,
};
use crate::settings::{Budget, Choice, MOST_SAMPLES, MOST_STEPS, Rows, Settings, Steps, Usage};
use crate::work::{Opened, Work, status_cell};
use crate::{Finished, Model, Progress, Weights};

/// From this dimension on, the ODEs' divergences take one probe by default. Both models share it, so its noise cancels.
const PROBED: usize = 9;
/// The most conditions or columns in a table or a plot.
const LISTED: usize = 20;
const GRID: &str = "grid.png";

impl Choice for Samplers {}

/// Measure how far model B is from model A, as the KL between their samplers. It tells how much quantising, fine-tuning,
/// pruning, further training or guidance has changed a model, and needs no data.
#[derive(Clone, Debug, Default, Settings)]
pub struct Distance {
    /// How many of A's samples the distance is from. The default is 1,024, 256, 64 or 32, by dimension.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// Give only the upper bound for the SDE samplers, which needs no gradient, or only the KL between the ODE samplers.
    only: Option<Samplers>,
    /// The samplers' steps. The default is 512, 256 or 128, by dimension. Once they are given, the ODEs take even steps
    /// unless ‘accuracy’ is given too.
    #[setting(most = MOST_STEPS)]
    steps: Option<usize>,
    /// Hutchinson's probes for each divergence, or 0 for the exact one. The default is exact up to D = 8, and 1 above.
    probes: Option<usize>,
    /// The error in nats that the ODE may leave in each log-density.
    #[setting(value = "NATS")]
    accuracy: Option<f64>,
    /// The most evaluations of the ODE for one sample. The default is 2,000.
    max_calls: Option<usize>,
    #[setting(group)]
    each: EachModel,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    usage: Usage,
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "One of the two models")]
struct EachModel {
    /// ‘guidance’ for A alone.
    #[setting(value = "W")]
    guidance_a: Option<f64>,
    /// ‘guidance’ for B alone.
    #[setting(value = "W")]
    guidance_b: Option<f64>,
    /// ‘precision’ for A alone.
    precision_a: Option<scorebound_backend::ops::Products>,
    /// ‘precision’ for B alone.
    precision_b: Option<scorebound_backend::ops::Products>,
    /// ‘weights’ for A alone: best, last, or a checkpoint's step.
    #[setting(no_method, value = "WHICH")]
    weights_a: Option<Weights>,
    /// ‘weights’ for B alone.
    #[setting(no_method, value = "WHICH")]
    weights_b: Option<Weights>,
    /// ‘scheduler’ for A alone.
    #[setting(no_method)]
    scheduler_a: Option<PathBuf>,
    /// ‘scheduler’ for B alone.
    #[setting(no_method)]
    scheduler_b: Option<PathBuf>,
}

impl Job for Distance {
    fn command(&self) -> Command {
        const INPUTS: &[InputSpec] = &[
            InputSpec {
                name: "a",
                help: "The model whose samples are taken, such as the original.",
                takes: Takes::Model,
            },
            InputSpec {
                name: "b",
                help: "The other model, of the same shape. The result is KL(A ‖ B).",
                takes: Takes::Model,
            },
        ];
        Command {
            positional: &["samples"],
            main_flags: &["samples", "out"],
            examples: &[
                "distance checkpoints/demo/elbo checkpoints/demo/quality",
                "distance checkpoints/digits checkpoints/digits --weights-a best --weights-b last",
                "distance checkpoints/classes checkpoints/classes --guidance-b 2",
            ],
            ..Command::new("distance", INPUTS, Returns::Result(Some(ResultKind::of::<ModelDistance>())))
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let open = |at: usize, weights: Option<Weights>, scheduler: &Option<PathBuf>| {
            if inputs.path(at).is_none() && (weights.is_some() || scheduler.is_some()) {
                return Err(refusal("a model that is open has its weights and its scheduler; choose those in `load`"));
            }
            Inputs { load: inputs.load.or_with(weights, scheduler.clone()), ..inputs.clone() }.model(at)
        };
        let each = &self.each;
        let (a, b) = (open(0, each.weights_a, &each.scheduler_a)?, open(1, each.weights_b, &each.scheduler_b)?);
        self.run(&a, &b, progress).map(Answer::from)
    }
}

impl Distance {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, a: &Model, b: &Model, progress: &Progress) -> Result<Finished<ModelDistance>> {
        progress.job(self, || {
            let (bridge, budget) = (bridge(a, b)?, self.budget(a.signature().dim()));
            let [of_a, of_b] = self.open([a, b], &bridge, &budget, progress)?;
            let (estimators, samples) = (budget.resolve(&of_a.about)?, self.samples.unwrap_or(of_a.usual_samples()));
            let output = self.rows.claim(self, progress)?;
            let mut work = Work::new(&of_a, &estimators, (&self.rows, &output), samples, 1)?;
            let (others, about_b) = of_b.evaluators(&estimators, samples)?;
            let has_pairs = of_a.about.model.shape.len() == 3 && !a.is_latent;
            output.folder().filter(|_| has_pairs).map(|folder| folder.check_free(GRID)).transpose()?;
            let (only, note) = self.possible(&bridge, [work.evaluator(), &others[0]])?;

            let used = work.evaluator().estimators().clone();
            work.about.record(json!({ "steps": used.steps, "only": only }));
            if only != Some(Samplers::Paths) {
                work.about.record(json!({ "ode": used.ode, "probes": used.probes }));
            }
            let mut settings_of_b = about_b.settings.clone();
            settings_of_b.insert("model".into(), about_b.model.fingerprint.clone().into());
            work.about.record(json!({ "b": settings_of_b }));
            work.about.absorb(&about_b);
            work.about.notes = of_both(&work.about.notes, &about_b.notes);
            // No density is reported.
            work.about.notes.retain(|note| !note.contains("Densities and points"));
            work.about.notes.extend(note);

            let compute = |evaluator: &Evaluator, indices: &[u64]| {
                let beside = others.iter().find(|other| other.signature().device == evaluator.signature().device);
                let mut rows = ModelPair::new(evaluator, beside.unwrap_or(&others[0]), &bridge).rows(indices, only)?;
                rows.iter_mut().for_each(|row| row.pictures = row.pair.take().and_then(|pair| pictures([a, b], pair)));
                Ok(rows)
            };
            let (about, columns) = (
                work.about.clone(),
                match a.transform.schema() {
                    Some(schema) => schema.numbers().map(|(at, _)| schema.columns()[at].name()).collect(),
                    None => a.transform.columns().to_vec(),
                },
            );
            work.on_samples(compute, |rows| ModelDistance::of(rows, &about, used.steps, about_b.model, columns))
        })
    }

    fn budget(&self, dim: usize) -> Budget {
        let probes = self.probes.or((dim >= PROBED && self.accuracy.is_none()).then_some(1));
        Steps { steps: self.steps, scheme: None, probes, accuracy: self.accuracy, max_calls: self.max_calls }.into()
    }

    /// Both models over the range of noise that they share, each with its own settings. A λ that is given is A's.
    fn open<'a>(
        &self,
        models: [&'a Model; 2],
        bridge: &Bridge,
        budget: &Budget,
        progress: &'a Progress,
    ) -> Result<[Opened<'a>; 2]> {
        let (each, offsets) = (&self.each, [0.0, bridge.log_snr_offset()]);
        let own_settings = [(each.guidance_a, each.precision_a), (each.guidance_b, each.precision_b)];
        let usages = [0, 1].map(|at| {
            let (mut usage, (guidance, precision)) = (self.usage.clone(), own_settings[at]);
            (usage.conditions.guidance, usage.model.precision) =
                (guidance.or(usage.conditions.guidance), precision.or(usage.model.precision));
            [&mut usage.model.lambda_min, &mut usage.model.lambda_max]
                .into_iter()
                .flatten()
                .for_each(|end| *end += offsets[at]);
            usage
        });
        let own_range = |at: usize| Result::Ok(usages[at].open_settled(models[at], None, budget, progress)?.range());
        let own = [own_range(0)?, own_range(1)?];
        let [low, high] = own[0].shared_with(own[1].moved(-offsets[1]));
        if low >= high {
            return Err(refusal(format!("the models share no range of λ: A has {}, and B has {}", own[0], own[1])));
        }
        let is_chosen = [0, 1].map(|end| own[0].is_chosen[end] && own[1].is_chosen[end]);
        let open = |at: usize| {
            let range = Range { lambda_min: low, lambda_max: high, is_chosen }.moved(offsets[at]).within(own[at]);
            let mut opened = usages[at].open_over(models[at], range, progress)?;
            opened.conditions.draw();
            opened.about.notes.extend(own[at].reaches_past(range).then(|| {
                format!(
                    "Its own range of λ is {}. Both samplers are run over the part that they share, {range}.",
                    own[at]
                )
            }));
            Result::Ok(opened)
        };
        let opened = [open(0)?, open(1)?];
        if opened[0].conditions.fixes_cells() {
            return Err(refusal(
                "a distance is between whole rows, so ‘given_data’ can have only a model's given columns",
            ));
        }
        check_classes(&opened).map(|()| opened)
    }

    /// The one distance to give, if not both, and a note if that was not the user's choice.
    fn possible(&self, bridge: &Bridge, evaluators: [&Evaluator; 2]) -> Result<(Option<Samplers>, Option<String>)> {
        let no_paths = (!bridge.has_one_scale())
            .then_some("the models scale their columns or channels differently, so their SDEs add different noise");
        let no_ode = evaluators.iter().zip(["A", "B"]).find(|(evaluator, _)| !evaluator.has_gradient());
        let no_ode =
            no_ode.map(|(_, letter)| format!("{letter} has no usable gradient, which the ODE's likelihood needs"));
        match (self.only, no_paths, no_ode) {
            (Some(Samplers::Paths), Some(why), _) => {
                Err(refusal(format!("the paths cannot be compared: {why}; use ‘only’ ode")))
            }
            (Some(Samplers::Ode), _, Some(why)) => {
                Err(refusal(format!("the ODEs cannot be compared: {why}; use ‘only’ paths")))
            }
            (None, Some(one), Some(other)) => Err(refusal(format!("there is no distance to give: {one}; and {other}"))),
            (None, Some(why), None) => {
                Ok((Some(Samplers::Ode), Some(format!("There is no bound for the SDEs: {why}."))))
            }
            (None, None, Some(why)) => {
                Ok((Some(Samplers::Paths), Some(format!("There is no KL for the ODEs: {why}."))))
            }
            (only, ..) => {
                let of_ode = [("probes", self.probes.is_some()), ("max_calls", self.max_calls.is_some())];
                let is_unused = |is_given| is_given && only == Some(Samplers::Paths);
                of_ode.into_iter().try_for_each(|(name, is_given)| only_with("the ODEs", name, is_unused(is_given)))?;
                Ok((only, None))
            }
        }
    }
}

fn bridge(a: &Model, b: &Model) -> Result<Bridge> {
    let [one, other] = [a, b].map(|model| model.signature().shape);
    if one != other {
        return Err(refusal(format!("the models must have one shape, and A has {one:?} where B has {other:?}")));
    } else if a.is_latent != b.is_latent {
        return Err(refusal("only one of the models is of latents, so their samples cannot be compared"));
    }
    [a, b].iter().try_for_each(|model| model.transform.check(&one))?;
    Ok(Bridge::between(&a.transform, &b.transform, one.iter().product())?)
}

/// Where A's samples draw their classes, B must have each of them.
fn check_classes([a, b]: &[Opened; 2]) -> Result<()> {
    let [of_a, of_b] = [a, b].map(|opened| opened.conditions.takes.classes().filter(|_| opened.conditions.are_drawn));
    match (of_a, of_b) {
        (None, None) => Ok(()),
        (Some(of_a), Some(of_b)) => match of_a.names.iter().find(|name| of_b.find(name).is_none()) {
            Some(name) => Err(refusal(format!(
                "B lacks A's class `{name}`; choose a ‘class’ that both have, or pass ‘unconditional’"
            ))),
            None => Ok(()),
        },
        _ => Err(refusal("only one of these models takes a class; pass ‘unconditional’")),
    }
}

/// A sample of each model as a PNG file in base 64. A model that does not say what its `x` is has the other's.
fn pictures(models: [&Model; 2], pair: [Vec<f64>; 2]) -> Option<[String; 2]> {
    let shape = models[0].signature().shape.try_into().ok().filter(|_| !models[0].is_latent)?;
    Some([0, 1].map(|at| {
        let has_none = models[at].transform == Transform::Identity && models[1 - at].transform.levels().is_some();
        BASE64_STANDARD.encode(png(&models[if has_none { 1 - at } else { at }].transform.picture(&pair[at], shape)))
    }))
}

/// What [`Distance`] finds. It dereferences to the estimates in nats, such as `kl_paths`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelDistance {
    #[serde(flatten)]
    nats: eval::Distance,
    /// `kl_paths` in bits for each dimension.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_paths: Option<Estimate>,
    /// `kl_ode` in bits for each dimension.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_ode: Option<Estimate>,
    /// Model B. The result's own model is A.
    pub b: ModelInfo,
    /// The names of the cells, if they are a table's columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
}

impl Deref for ModelDistance {
    type Target = eval::Distance;

    fn deref(&self) -> &eval::Distance {
        &self.nats
    }
}

impl ModelDistance {
    fn of(rows: &[DistanceRow], about: &About, steps: usize, b: ModelInfo, mut columns: Vec<String>) -> Self {
        let nats = eval::Distance::of(rows, &about.model.process.grid(steps));
        let per_dim = (about.dim as f64 * std::f64::consts::LN_2).recip();
        let bits = |nats: Option<Estimate>| {
            nats.filter(|_| !about.model.latent && !about.model.table).map(|nats| nats.affine(per_dim, 0.0))
        };
        if columns.len() != nats.by_cell.len() || columns.iter().any(String::is_empty) {
            columns.clear();
        }
        Self { bits_per_dim_paths: bits(nats.kl_paths), bits_per_dim_ode: bits(nats.kl_ode), nats, b, columns }
    }

    /// For an image a map of its pixels, and for a vector each value's part.
    fn cell_figure(&self, shape: &[usize]) -> Figure {
        let (cells, [rows, columns]) = (&self.by_cell, ModelPair::cells(shape));
        let most = cells.iter().map(|cell| cell.mean).fold(f64::MIN_POSITIVE, f64::max);
        if let [_, height, width] = *shape {
            let corner = |row: usize, column: usize| {
                ((column * width) as f64 / columns as f64, ((rows - row) * height) as f64 / rows as f64)
            };
            let shade = |(at, cell): (usize, &Estimate)| {
                ([0, 1].map(|step| corner(at / columns + step, at % columns + step)), cell.mean / most)
            };
            let title = format!("At which pixels the models differ; the darkest is {} nats", outward(most, f64::round));
            return Figure::new("cells", &title, "pixels from the left", "pixels from the bottom")
                .shaded(cells.iter().enumerate().map(shade).collect());
        }
        let names = if self.columns.len() <= LISTED { self.columns.clone() } else { Vec::new() };
        let first_column = |at: usize| (at * shape.iter().product::<usize>() / columns) as f64;
        Figure::new("cells", "In which columns the models differ, ± 2 standard errors", "column, from 0", "nats")
            .categories(names)
            .intervals("", cells.iter().enumerate().map(|(at, cell)| (first_column(at), *cell)))
    }
}

impl Row for DistanceRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn solve(&self) -> Option<Solve> {
        self.solve
    }
}

#[derive(Debug, Deserialize)]
pub struct Recorded {
    steps: usize,
}

impl Finding for ModelDistance {
    const KIND: &str = "distance";
    type Settings = Recorded;
    type Row = DistanceRow;

    fn title(&self, _: &View<Self>) -> String {
        let weights = cell(self.b.weights.as_ref().map(|weights| format!(", {weights}")));
        format!("distance to B ({}{weights}) from {}", self.b.name, counted(self.samples, "sample"))
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        let intervals = self.intervals(view);
        let lines = [
            (
                "paths",
                "kl_paths",
                self.kl_paths,
                self.bits_per_dim_paths,
                "upper bound on KL(A ‖ B) for the SDE samplers",
            ),
            ("ODE", "kl_ode", self.kl_ode, self.bits_per_dim_ode, "KL(A ‖ B) for the ODE samplers"),
        ];
        let lines = lines.into_iter().filter_map(|(name, key, nats, bits, meaning)| {
            Some(vec![name.into(), nats?.to_string(), cell(intervals.get(key)), cell(bits), meaning.into()])
        });
        let size = |group: &DistanceGroup| group.kl_paths.or(group.kl_ode).map_or(0.0, |kl| kl.mean);
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let heading = if groups.len() > LISTED { "the conditions that differ most" } else { "condition" };
        let group =
            |it: &DistanceGroup| vec![it.name.clone(), it.samples.to_string(), cell(it.kl_paths), cell(it.kl_ode)];
        vec![
            Table::new(&["", "nats", "95% interval", "bits/dim", ""], lines),
            Table::new(&[heading, "samples", "paths, nats", "ODE, nats"], groups.into_iter().take(LISTED).map(group)),
        ]
    }

    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        let rates = self.by_lambda.iter().map(|band| {
            (
                0.5 * (band.lambda_min + band.lambda_max),
                band.kl_paths.affine((band.lambda_max - band.lambda_min).recip(), 0.0),
            )
        });
        let title = "At which λ the models differ, ± 2 standard errors";
        vec![
            Figure::new("by-lambda", title, "λ, from noisy to clean", "nats for each unit of λ").intervals("", rates),
            self.cell_figure(&view.about.model.shape),
        ]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        vec![
            Cell::number("index", row.index as f64),
            Cell::text("condition", &row.condition),
            Cell::number("kl_paths", row.kl_paths),
            Cell::number("kl_ode", row.kl_ode),
            status_cell(row.solve),
        ]
    }

    /// The step correction has some of the paths' error, and only some samples have one.
    fn intervals(&self, view: &View<Self>) -> Intervals {
        let repeated = view.rows.iter().filter(|row| row.step_correction.is_some()).count();
        let interval = |(key, estimate): (String, Estimate)| {
            let count = if key.ends_with("paths") && repeated > 0 { repeated } else { self.samples };
            Some((key, estimate.interval(count)?))
        };
        estimates(self).into_iter().filter_map(interval).collect()
    }

    fn conclusion(&self, view: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        if view.rows.iter().flat_map(|row| [row.kl_paths, row.kl_ode]).flatten().all(|nats| nats == 0.0) {
            return Some("A and B gave the same answers on every sample, so their distance is 0.".into());
        }
        let of_paths = intervals
            .get("kl_paths")
            .map(|it| format!("the SDE samplers are at most {} nats apart in KL", outward(it.high, f64::ceil)));
        let of_ode =
            intervals.get("kl_ode").map(|it| match [outward(it.low, f64::floor), outward(it.high, f64::ceil)] {
                [least, most] if it.low > 0.0 => format!("the ODE samplers are {least} to {most} nats apart in KL"),
                [_, most] if it.high > 0.0 => format!("the ODE samplers are at most {most} nats apart in KL"),
                _ => "the ODEs' KL came out below 0, by chance or through the solvers' error".into(),
            });
        Some(match &Vec::from_iter(of_paths.into_iter().chain(of_ode))[..] {
            [] => "These samples give no standard error; take more.".into(),
            parts => format!("{opening} {}.", parts.join(", and ")),
        })
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        let correction = Estimate::of(view.rows.iter().filter_map(|row| row.step_correction));
        let is_coarse =
            self.kl_paths.is_some_and(|kl| correction.mean.abs() > (0.05 * kl.mean).max(2.0 * correction.stderr));
        let coarse = is_coarse.then(|| {
            format!("The steps' correction ({correction} nats) is large beside the paths' distance: raise ‘steps’.")
        });
        too_few_steps(view.settings.steps).into_iter().chain(coarse).collect()
    }

    fn abridge(view: &View<Self>, printed: &mut Value) {
        if view.about.model.shape.len() > 1 {
            strip(printed, &["by_cell"]);
        }
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, view.about, view.settings.steps, shards[0].b.clone(), shards[0].columns.clone()))
    }

    /// A's first samples above B's from the same noise.
    fn write_files(&self, view: &View<Self>, folder: &Folder) -> Result<Vec<String>> {
        let pairs = Vec::from_iter(view.rows.iter().filter_map(|row| row.pictures.as_ref()));
        let Some(mut grid) = Grid::new(&Transform::Identity, &view.about.model.shape).filter(|_| !pairs.is_empty())
        else {
            return Ok(Vec::new());
        };
        for (side, letter) in ["A", "B"].into_iter().enumerate() {
            let picture =
                |pair: &&[String; 2]| image::load_from_memory(&BASE64_STANDARD.decode(&pair[side]).ok()?).ok();
            grid.push_pictures(
                letter,
                pairs.iter().filter_map(picture).map(|picture| (picture, String::new())).collect(),
            );
        }
        folder.write(GRID, grid.png())?;
        Ok(vec![GRID.into()])
    }
}
