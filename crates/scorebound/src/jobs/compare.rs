//! `compare`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use scorebound_data::{Split, counted};
use scorebound_eval::{self as eval, Differences, Estimate, PairRow, Verdict};
use scorebound_report::{Cell, Figure, Section, Table, cell, distributions};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::likelihood::{Likelihood, ScoringChoice};
use crate::error::{Error, Result, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Returns, Takes};
use crate::results::{About, Finding, Intervals, ModelInfo, Output, RESULT, ResultKind, Row, View, of_both};
use crate::settings::{Out, Settings};
use crate::work::{Opened, known};
use crate::{Finished, Load, Model, Progress, ResultFile, Source};

/// The recorded settings that belong to a model and not to its measurement, or that change no value.
const MAY_DIFFER: [&str; 10] = [
    "class",
    "conditions",
    "forward",
    "given",
    "given_columns",
    "guidance",
    "labels",
    "precision",
    "resize",
    "transform",
];
/// Ends of λ that are this near are the same, as one that was copied from printed output is.
const SAME_END: f64 = 1e-3;

type Scores = Finished<eval::Likelihood>;

/// Say which of two models gives data the higher likelihood. Both score the same items with the same noise, over one range
/// of λ, so the error of their difference is far smaller than that of either.
#[derive(Clone, Debug, Default, Settings)]
pub struct Compare {
    /// The data that both models score. Without it, two saved results are compared.
    #[setting(no_method)]
    data: Option<Source>,
    /// Write one CSV row for each item.
    #[setting(value = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[setting(group)]
    out: Out,
    #[setting(group, no_method)]
    scoring: ScoringChoice,
}

impl Job for Compare {
    fn command(&self) -> Command {
        const INPUTS: &[InputSpec] = &[
            InputSpec {
                name: "a",
                help: "A model; or without ‘data’, a saved result of scoring data.",
                takes: Takes::ModelOrResult,
            },
            InputSpec { name: "b", help: "The other one. The result is A minus B.", takes: Takes::ModelOrResult },
        ];
        let kind = ResultKind::of::<Comparison>().with_overview(rankings);
        Command {
            positional: &["data"],
            main_flags: &["data", "limit", "out"],
            examples: &[
                "compare checkpoints/demo/elbo checkpoints/demo/quality --data digits",
                "compare results/first results/second",
            ],
            ..Command::new("compare", INPUTS, Returns::Result(Some(kind)))
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let is_result = |path: &&Path| path.join(RESULT).is_file() || path.extension().is_some_and(|it| it == "json");
        let Some(data) = &self.data else {
            let mut scoring = self.scoring.clone();
            // Every command takes these two.
            (scoring.usage.model.seed, scoring.usage.model.batch_size) = (None, None);
            scoring.refuse_all("‘data’").and(inputs.load.refuse_settings())?;
            let read = |at: usize| match inputs.path(at) {
                Some(path) if is_result(&path) => Scores::read(path).map(Finished::into_file),
                Some(path) => Err(refusal(format!("{} holds no saved result; two models need ‘data’", path.display()))),
                None => Err(refusal("two models need ‘data’")),
            };
            return self.run_on_results(&read(0)?, &read(1)?, progress).map(Answer::from);
        };
        let load = |at| match inputs.path(at).filter(is_result).filter(|path| !Load::new(path).is_model()) {
            Some(path) => {
                Err(refusal(format!("{} is a saved result, and those are compared without ‘data’", path.display())))
            }
            None => inputs.model(at),
        };
        let scoring = Likelihood { scoring: self.scoring.clone(), ..Likelihood::new(data.clone()) };
        self.run(&scoring, &load(0)?, &load(1)?, progress).map(Answer::from)
    }
}

impl Compare {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `scoring` on both models, and gives the first's scores minus the second's. With `out`, their own results are
    /// in its folders `a` and `b`, and a run that was stopped goes on where it was.
    pub fn run(&self, scoring: &Likelihood, a: &Model, b: &Model, progress: &Progress) -> Result<Finished<Comparison>> {
        let (job, output) = progress.job(scoring, || {
            scoring.rows.refuse_all("a single model").and(scoring.target.refuse_all("a single model"))?;
            let (mut job, choice) = (scoring.clone(), &scoring.scoring);
            let opened = [choice.open(a, progress)?, choice.open(b, progress)?];
            check_models(&opened)?;
            if opened[0].range() != opened[1].range() {
                let [lambda_min, lambda_max] = opened[0].range().shared_with(opened[1].range());
                job = job.lambda_min(lambda_min).lambda_max(lambda_max);
            }
            // What either was trained on is no test of both.
            let [first, second] = opened.each_ref().map(|opened| choice.selection.split_of(&scoring.data, opened));
            let job = job.split(if second == Split::Test { second } else { first });
            Ok((job, Output::claim(&self.out, self.per_sample.as_deref(), &scoring.data_paths(), progress)?))
        })?;
        let score = |model, name| {
            let mut job = job.clone();
            job.rows.out = Out { out: self.out.out.as_ref().map(|folder| folder.join(name)), ..self.out };
            job.run(model, progress)
        };
        output.check_and_save(paired(&score(a, "a")?, &score(b, "b")?)?).map(Finished::of)
    }

    /// Compares two results of [`Likelihood`], which must be of the same items, settings and seed.
    pub fn run_on_results(&self, a: &ResultFile, b: &ResultFile, progress: &Progress) -> Result<Finished<Comparison>> {
        progress.job(self, || {
            let scores = |result: &ResultFile| {
                result
                    .typed()
                    .ok_or_else(|| incomparable(format!("that of {} holds no scores of data", result.about.model.name)))
            };
            let result = paired(&scores(a)?, &scores(b)?)?;
            Output::claim(&self.out, self.per_sample.as_deref(), &[], progress)?
                .check_and_save(result)
                .map(Finished::of)
        })
    }
}

/// Refuses before any work what the results would be refused for.
fn check_models([a, b]: &[Opened; 2]) -> Result<()> {
    let kind = |opened: &Opened| match (&opened.about.model.shape, opened.model.transform.levels()) {
        (shape, Some(levels)) => format!("{shape:?} in {levels} levels"),
        (shape, None) => format!("continuous {shape:?}"),
    };
    if kind(a) != kind(b) {
        Err(refusal(format!(
            "these models' densities cannot be compared: one is of {} and the other of {}",
            kind(a),
            kind(b)
        )))
    } else if a.conditions.told.is_none() && a.conditions.takes.is_none() != b.conditions.takes.is_none() {
        Err(refusal("only one of these models is conditional, and p(x | c) is no rival of p(x); pass ‘unconditional’"))
    } else {
        Ok(())
    }
}

fn incomparable(why: String) -> Error {
    Error::Results(format!("these results cannot be compared: {why}"))
}

/// Why the difference of two results would not be that of their models.
fn obstacle(first: &View<eval::Likelihood>, second: &View<eval::Likelihood>) -> Option<String> {
    let ([a, b], [a_given, b_given]) = ([first.about, second.about], [first, second].map(|it| &it.settings.conditions));
    let differ = |what: &str, one: &dyn ToString, other: &dyn ToString| {
        format!("they differ in {what} ({} and {})", one.to_string(), other.to_string())
    };
    let by_name = |about: &About| about.data.as_ref()?.checksum_by_name.clone();
    let is_same_table = by_name(a).is_some() && by_name(a) == by_name(b);
    let other_item = first.rows.iter().zip(second.rows).find(|(one, other)| one.key != other.key && !is_same_table);
    // A function's conditions are recorded in its own form, which cannot be held against a class.
    let are_named = a_given.conditions.is_none() && b_given.conditions.is_none();
    let has_other_conditions = a_given.class != b_given.class || a_given.given != b_given.given && !is_same_table;
    let [a_range, b_range] = [a, b].map(|about| [about.model.process.lambda_min(), about.model.process.lambda_max()]);
    let mut settings = a.settings.keys().chain(b.settings.keys()).filter(|key| !MAY_DIFFER.contains(&key.as_str()));
    let values = |key: &str| [a, b].map(|about| about.settings.get(key).unwrap_or(&Value::Null));
    Some(if first.rows.len() != second.rows.len() {
        differ("their number of items", &first.rows.len(), &second.rows.len())
    } else if let Some((one, other)) = other_item {
        format!(
            "they are of other items, or of items in other units: `{}` and `{}` have different values",
            one.name, other.name
        )
    } else if a.model.bin_width.is_some() != b.model.bin_width.is_some() || a.model.latent != b.model.latent {
        "only one is of levels, or of latents, so their densities are in other units".into()
    } else if a_given.are_any() != b_given.are_any() {
        "only one is conditional, and p(x | c) is no rival of p(x); score that model with ‘unconditional’".into()
    } else if are_named && has_other_conditions {
        "their items had other conditions".into()
    } else if a_range.iter().zip(b_range).any(|(one, other)| (one - other).abs() > SAME_END) {
        let [one, other] = [a_range, b_range].map(|[low, high]| format!("{low:.3} to {high:.3}"));
        differ("their range of λ", &one, &other)
            + ", so their densities are blurred differently; compare the models on the data, or give both one ‘lambda_min’ and ‘lambda_max’"
    } else if let Some(key) = settings.find(|key| values(key)[0] != values(key)[1]) {
        differ(key, values(key)[0], values(key)[1])
    } else if a.estimand() != b.estimand() {
        differ("their estimators' version", &a.estimator_version, &b.estimator_version)
    } else {
        return (a.seed != b.seed).then(|| differ("their seed", &a.seed, &b.seed));
    })
}

/// The first result's scores minus the second's, item by item.
fn paired(first: &Scores, second: &Scores) -> Result<ResultFile> {
    obstacle(&first.view(), &second.view()).map_or(Ok(()), |why| Err(incomparable(why)))?;
    let (a, b) = (first.file(), second.file());
    // A level's probability is its density times its bin, which is narrower for a model whose pixels span [0, 1].
    let (widths, dim) = (a.about.model.bin_width.zip(b.about.model.bin_width), a.about.dim);
    let offset = widths.map_or(0.0, |(one, other)| dim as f64 * (one / other).ln());
    let pairs = first.per_sample().iter().zip(second.per_sample());
    let rows = Vec::from_iter(pairs.map(|(one, other)| PairRow::of(one, other, offset)));
    let differences = Differences::of(&rows);
    let bits = |nats: Option<Estimate>| widths.and(nats).map(|nats| nats.bits_per_dim(dim, 1.0));
    let side =
        |it: &Scores| ComparedModel { model: it.file().about.model.clone(), elbo: it.elbo, log_p_ode: it.log_p_ode };
    let summary = Comparison {
        bits_per_dim_elbo_difference: bits(differences.elbo_difference),
        bits_per_dim_ode_difference: bits(differences.log_p_ode_difference),
        differences,
        a: side(first),
        b: side(second),
    };

    let mut about = a.about.clone();
    about.record(json!({ "b": b.about.model.fingerprint }));
    about.absorb(&b.about);
    (about.notes, about.shard) = (of_both(&a.about.notes, &b.about.notes), None);
    Ok(ResultFile::new(about, a.calls + b.calls, summary, rows)?.with_warnings(of_both(&a.warnings, &b.warnings)))
}

/// The first model's scores minus the second's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// In nats, of the probability of the levels if the data is quantised.
    #[serde(flatten)]
    pub differences: Differences,
    /// For quantised data, the difference of the code lengths by the ELBO. The better model's code is the shorter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_elbo_difference: Option<Estimate>,
    /// The difference of the code lengths by the ODE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits_per_dim_ode_difference: Option<Estimate>,
    /// The first model.
    pub a: ComparedModel,
    /// The second model.
    pub b: ComparedModel,
}

/// One of two models, with its own means in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComparedModel {
    /// The model.
    pub model: ModelInfo,
    /// Its ELBO.
    pub elbo: Estimate,
    /// Its ODE's log-likelihood.
    pub log_p_ode: Estimate,
}

impl Row for PairRow {
    fn index(&self) -> u64 {
        self.index
    }
}

impl Finding for Comparison {
    const KIND: &str = "comparison";
    type Settings = IgnoredAny;
    type Row = PairRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("compared with {} over {}", self.b.model.name, counted(self.differences.samples, "item"))
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        let sides = [("A", &self.a), ("B", &self.b)].map(|(letter, side)| {
            let [elbo, ode] = [side.elbo, side.log_p_ode].map(known);
            let bits = |nats: Option<Estimate>| Some(nats?.bits_per_dim(view.about.dim, side.model.bin_width?));
            vec![
                format!("{letter}: {}", side.model.name),
                cell(elbo),
                cell(ode),
                String::new(),
                cell(bits(elbo)),
                cell(bits(ode)),
            ]
        });
        let nats = |it: &Differences| [it.elbo_difference, it.log_p_ode_difference, it.log_p_sde_difference].map(cell);
        let bits = [self.bits_per_dim_elbo_difference, self.bits_per_dim_ode_difference].map(cell);
        let paired = [&["A minus B, paired".into()][..], &nats(&self.differences), &bits].concat();
        let headings = ["", "ELBO, nats", "log p_ODE, nats", "log p_SDE, nats", "ELBO, bits/dim", "ODE, bits/dim"];
        let groups = self.differences.groups.iter().map(|group| {
            let better = match group.verdict {
                Verdict::A => "A",
                Verdict::B => "B",
                _ => "undecided",
            };
            [&[cell(group.name.as_ref()), group.samples.to_string()][..], &nats(group), &[better.into()]].concat()
        });
        vec![
            Table::new(&headings, sides.into_iter().chain([paired])),
            Table::new(&["A minus B", "items", headings[1], headings[2], headings[3], "better"], groups),
        ]
    }

    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        let elbo = view.rows.iter().filter_map(|row| row.elbo_difference).collect();
        let ode = view.rows.iter().filter_map(|row| row.log_p_ode_difference).collect();
        vec![distributions(
            "differences",
            "A minus B, item by item",
            "nats",
            [("ELBO".into(), elbo), ("ODE".into(), ode)],
        )]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        vec![
            Cell::number("index", row.index as f64),
            Cell::text("name", &row.name),
            Cell::number("elbo_difference", row.elbo_difference),
            Cell::number("log_p_ode_difference", row.log_p_ode_difference),
            Cell::number("log_p_sde_difference", row.log_p_sde_difference),
            Cell::text("label", &row.label),
            Cell::number("log_p_ode_difference_error", row.log_p_ode_difference_error),
        ]
    }

    fn conclusion(&self, _: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        let measures = [("log_p_ode_difference", "log-likelihood under the ODE"), ("elbo_difference", "ELBO")];
        let Some((interval, measure)) = measures.iter().find_map(|(key, name)| Some((*intervals.get(*key)?, name)))
        else {
            return Some("Undecided: the difference has no standard error; compare more items.".into());
        };
        let better = |letter, side: &ComparedModel, [least, most]: [f64; 2]| {
            let (name, least, most) = (&side.model.name, interval.round(least), interval.round(most));
            format!(
                "{opening} {letter} ({name}) is the better model of items like these: its {measure} is {least} to {most} nats higher."
            )
        };
        Some(match self.differences.verdict {
            Verdict::A => better("A", &self.a, [interval.low, interval.high]),
            Verdict::B => better("B", &self.b, [-interval.high, -interval.low]),
            _ if interval.low > 0.0 || interval.high < 0.0 => {
                "Undecided: the ODE's likelihood prefers one model and the ELBO the other, so it depends on the sampler.".into()
            }
            _ => format!("Undecided: A's {measure} minus B's is {interval} nats, which may be 0. More items would narrow that."),
        })
    }
}

/// For each set of items that several results have scored, those results, the best first, each with its paired difference
/// from the best.
fn rankings(results: &[ResultFile]) -> Vec<Section> {
    let mut by_items = BTreeMap::<Vec<u64>, Vec<Scores>>::new();
    for scores in results.iter().filter_map(ResultFile::typed::<eval::Likelihood>) {
        by_items.entry(scores.per_sample().iter().map(|row| row.key).collect()).or_default().push(scores);
    }
    let section = |mut alike: Vec<Scores>| {
        let source = cell(alike[0].file().about.data.as_ref().map(|data| &data.source));
        let best_estimate = |it: &Scores| known(it.log_p_ode).or(known(it.elbo));
        let cost = |it: &Scores| best_estimate(it).map_or(f64::INFINITY, |nats| it.file().about.bits(nats).mean);
        alike.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        let row = |(place, scores): (usize, &Scores)| {
            let [difference, verdict] = match paired(scores, &alike[0]).map(Finished::<Comparison>::of) {
                _ if place == 0 => Default::default(),
                Ok(compared) => {
                    let it = &compared.differences;
                    let verdict = if it.verdict == Verdict::B { "worse" } else { "undecided" };
                    [cell(it.log_p_ode_difference.or(it.elbo_difference)), verdict.into()]
                }
                Err(_) => [String::new(), "not comparable: other settings, conditions or units".into()],
            };
            let (about, [elbo, ode]) = (&scores.file().about, [scores.elbo, scores.log_p_ode].map(known));
            let bits = cell(best_estimate(scores).and_then(|nats| about.code_length(nats)));
            vec![about.model.name.clone(), cell(elbo), cell(ode), bits, difference, verdict]
        };
        let headings = ["", "ELBO, nats", "log p_ODE, nats", "bits/dim", "minus the first, paired, nats", ""];
        let tables = vec![Table::new(&headings, alike.iter().enumerate().map(row))];
        Section { title: format!("Models side by side on {source}"), tables, ..Section::default() }
    };
    by_items.into_values().filter(|alike| alike.len() > 1).map(section).collect()
}
