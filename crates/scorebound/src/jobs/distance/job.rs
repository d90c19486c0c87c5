//! Measures the KL between two models' samplers.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use scorebound_data::Transform;
use scorebound_eval::{Bridge, Evaluator, ModelPair, Samplers};
use scorebound_report::png;
use serde_json::json;

use super::finding::{GRID, ModelDistance};
use crate::error::{Result, only_with, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Returns, Takes};
use crate::range::Range;
use crate::results::{ResultKind, of_both};
use crate::settings::{Budget, Choice, MOST_SAMPLES, MOST_STEPS, Rows, Settings, Steps, Usage};
use crate::work::{Opened, Work};
use crate::{Finished, Model, Progress, Weights};

/// From this dimension on, the ODEs' divergences take one probe by default. Both models share it, so its noise cancels.
const PROBED: usize = 9;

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
