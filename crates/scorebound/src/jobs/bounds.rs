//! `eval --bounds`.

use scorebound_data::counted;
use scorebound_eval::{self as eval, Beyond, BoundsRow, CriticRow, Estimate, Exact, Features, Solve, Stage};
use scorebound_report::{Cell, Figure, Section, Table, cell, distributions, plain};

use crate::error::Result;
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Returns};
use crate::results::{About, Finding, Intervals, ResultKind, Row, View, estimates, outward, too_few_steps};
use crate::settings::{Budget, Choice, MOST_SAMPLES, Rows, ScheduleChoice, Settings, Target, Usage};
use crate::work::{Cost, Stderr, TRUE_DENSITY, Work, density_paths, status_cell};
use crate::{Finished, Model, Progress, Protocol, ResultFile};

/// Whether the bounds have a critic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Critic {
    /// The ODE is sampled too, and a critic tells the two samplers apart.
    On,
    /// Only the SDE is sampled.
    Off,
}

impl Choice for Critic {}

/// Say how far apart a model's two samplers are. It bounds the KL between the SDE and the ODE, from r₀, the ELBO and the
/// ODE's likelihood of the model's own samples.
#[derive(Clone, Debug, Default, Settings)]
pub struct Bounds {
    /// How many samples the bounds are from. The default is 1,024, 256, 64 or 32, by dimension. For data, use ‘limit’.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// Draw from the ODE too, and bound the KL from below by how well a critic tells the two samplers apart. That nearly
    /// doubles the network calls. The default is on, and off for the paper's ‘protocol’.
    critic: Option<Critic>,
    #[setting(group)]
    target: Target,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    usage: Usage,
    #[setting(group)]
    budget: Budget,
    #[setting(group)]
    schedule: ScheduleChoice,
}

impl Job for Bounds {
    fn command(&self) -> Command {
        let kind = ResultKind::of::<eval::Bounds>().with_overview(overview);
        Command {
            words: "eval --bounds",
            positional: &["samples"],
            main_flags: &["samples", "paths", "out"],
            examples: &["eval checkpoints/digits --bounds"],
            ..Command::new("bounds", &[InputSpec::MODEL], Returns::Result(Some(kind)))
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Bounds {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Bounds>> {
        progress.job(self, || {
            let target = self.target.resolve(&self.rows)?;
            let mut opened = self.usage.open_settled(model, self.schedule.given()?.as_ref(), &self.budget, progress)?;
            opened.conditions.draw();
            let mut estimators = self.budget.resolve(&opened.about)?;
            estimators.critic =
                self.critic.map_or(self.budget.protocol != Some(Protocol::Paper), |it| it == Critic::On);
            let samples = self.target.samples(self.samples, opened.usual_samples());
            let (output, paths) = (self.rows.claim(self, progress)?, estimators.paths.unwrap_or(1));
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), samples, paths)?;
            work.about.record(work.evaluator().estimators().clone());
            // A quarter of the samples are run again at half the steps. An adaptive ODE costs as much again on those.
            let ode_eighths = if matches!(estimators.ode, eval::OdeSolver::Adaptive { .. }) { 10 } else { 9 };
            work.calls_per_row = Cost::of(&estimators, opened.exact_divergence_calls()).map(|cost| {
                let solves = ((estimators.steps as u64 + 1) * 9 + cost.ode * ode_eighths) / 8;
                let of_critic = u64::from(estimators.critic) * (estimators.steps as u64 + 4 + cost.ode + cost.elbo);
                solves + cost.elbo + cost.own_path + cost.paths + of_critic
            });
            work.stop_at(target, |rows: &[BoundsRow]| {
                Stderr::of(rows, |rows| eval::Bounds::of(rows, None).kl_upper.stderr, |row| row.solve = None)
            });
            let exact = work.evaluator().exact();
            work.on_samples(|evaluator, indices| evaluator.bounds_rows(indices), |rows| eval::Bounds::of(rows, exact))
        })
    }
}

impl Row for BoundsRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn solve(&self) -> Option<Solve> {
        self.solve
    }

    fn beyond(&self) -> Option<Beyond> {
        self.beyond
    }
}

#[derive(Debug, serde::Deserialize)]
pub struct Recorded {
    steps: usize,
}

impl Finding for eval::Bounds {
    const KIND: &str = "bounds";
    type Settings = Recorded;
    type Row = BoundsRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("bounds from {}", counted(self.samples, "sample"))
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        let exact =
            |name: &str, value, meaning: &str| [name, "", "", "", &plain(value), meaning].map(String::from).to_vec();
        let log_p =
            Line { name: "log p", key: "log_p_true", value: self.log_p_true, exact: None, meaning: TRUE_DENSITY };
        let main = lines(self).into_iter().take(MAIN_LINES).chain([log_p]);
        let kl = self.exact.map(|it| exact("KL", it.kl, "KL(SDE ‖ ODE) itself"));
        let stage = |it: &Stage| vec![it.paths.to_string(), it.kl_lower.to_string(), it.kl_upper.to_string()];
        let mut stages = Vec::from_iter(self.closing.iter().map(stage));
        stages.last_mut().into_iter().for_each(|last| last.push(cell(self.effective_paths)));
        vec![
            table(self, view, main, kl),
            Table::new(&["paths", "lower bound, nats", "upper bound, nats", "effective paths"], stages),
        ]
    }

    fn details(&self, view: &View<Self>) -> Vec<Table> {
        let last = ["correlation", &correlation(self), "", "", "", "of r₀ with log p_ODE; no unit"].map(String::from);
        vec![table(self, view, lines(self).into_iter().skip(MAIN_LINES), Some(last.into()))]
    }

    fn figures(&self, View { about, rows, .. }: &View<Self>) -> Vec<Figure> {
        let stages =
            |bound: fn(&Stage) -> Estimate| self.closing.iter().map(move |it| ((it.paths as f64).log2(), bound(it)));
        let log_ratios =
            |side: fn(CriticRow) -> Features| rows.iter().filter_map(|row| Some(side(row.critic?).log_ratio)).collect();
        let ends = [f64::min, f64::max].map(|end| [rows.iter().map(|row| row.log_p_ode).fold(f64::NAN, end); 2]);
        vec![
            bounds_figure(&[(about, self)]),
            Figure::new("closing", "The bounds as paths are added, ± 2 standard errors", "log₂ of the paths", "nats")
                .intervals("lower", stages(|stage| stage.kl_lower))
                .intervals("upper", stages(|stage| stage.kl_upper)),
            Figure::new("gap", "Where the gap arises, ± 2 standard errors", "λ at which sampling stops", "R^U, nats")
                .intervals("", self.gap_by_lambda.iter().map(|gap| (gap.lambda, gap.kl_upper))),
            // Figure 4 of Karczewski et al.
            Figure::new("scatter", "r₀ and the ELBO against the ODE", "log p_ODE, nats", "nats")
                .dots("r₀", rows.iter().map(|row| [row.log_p_ode, row.r0]))
                .dots("ELBO", rows.iter().map(|row| [row.log_p_ode, row.elbo]))
                .line("equality", ends),
            distributions(
                "critic",
                "What tells the samplers apart",
                "ELBO − log p_ODE, nats",
                [
                    ("SDE's samples".into(), log_ratios(|pair| pair.sde)),
                    ("ODE's samples".into(), log_ratios(|pair| pair.ode)),
                ],
            ),
            density_paths(rows.iter().map(|row| &row.path)),
        ]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        let tight = row.paths.as_ref().and_then(|paths| paths.stages.last());
        vec![
            Cell::number("index", row.index as f64),
            Cell::number("r0", row.r0),
            Cell::number("elbo", row.elbo),
            Cell::number("log_p_ode", row.log_p_ode),
            Cell::number("step_error", row.step_error),
            Cell::number("log_p_true", row.log_p_true),
            Cell::number("log_p_sde_lower", tight.map(|stage| stage.lower)),
            Cell::number("log_p_sde_upper", tight.map(|stage| stage.upper)),
            Cell::number("effective_paths", row.paths.as_ref().map(|paths| paths.effective_paths)),
            Cell::number("elbo_error", row.elbo_error),
            Cell::number("log_p_ode_error", row.log_p_ode_error),
            status_cell(row.solve),
        ]
    }

    /// The step error is from the samples that were run again at half the steps. `kl` is the best interval of all bounds.
    fn intervals(&self, view: &View<Self>) -> Intervals {
        let interval = |(key, estimate): (String, Estimate)| {
            let mut interval = estimate.interval(match key.as_str() {
                "step_error" => view.rows.iter().filter(|row| row.step_error.is_some()).count(),
                "kl_upper" | "kl_upper_tight" => Self::count_for_upper(view.rows),
                _ => self.samples,
            })?;
            if key == "told_apart" {
                (interval.low, interval.high) = (interval.low.max(0.0), interval.high.min(1.0));
            }
            Some((key, interval))
        };
        let best = self.kl_interval(view.rows).map(|interval| ("kl".into(), interval));
        estimates(self).into_iter().filter_map(interval).chain(best).collect()
    }

    fn conclusion(&self, _: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        let Some(kl) = intervals.get("kl") else {
            return Some("One sample has no standard error, so these numbers bound nothing.".into());
        };
        let (least, most) = (outward(kl.low, f64::floor), outward(kl.high, f64::ceil));
        Some(if kl.high <= kl.low {
            "The bounds leave no room for the KL, by chance or through the solvers' error, so take more samples or steps.".into()
        } else if kl.low > 0.0 {
            format!("{opening} the SDE and the ODE are different models, between {least} and {most} nats apart in KL.")
        } else {
            format!(
                "{opening} the SDE and the ODE are at most {most} nats apart in KL, and they may be the same model."
            )
        })
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        too_few_steps(view.settings.steps).into_iter().chain(self.warning()).collect()
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, shards[0].exact))
    }
}

/// One of the estimates, as a table shows it.
struct Line {
    name: &'static str,
    key: &'static str,
    value: Option<Estimate>,
    exact: Option<f64>,
    meaning: &'static str,
}

/// How many of the [`lines`] are always printed. The rest are details.
const MAIN_LINES: usize = 8;

fn lines(it: &eval::Bounds) -> [Line; 12] {
    let line = |name, key, value, meaning| Line { name, key, value, exact: None, meaning };
    let with_exact = |name, key, value, exact: fn(Exact) -> f64, meaning| Line {
        exact: it.exact.map(exact),
        ..line(name, key, Some(value), meaning)
    };
    [
        line("critic", "kl_lower_critic", it.kl_lower_critic, "lower bound on the KL, from telling samples apart"),
        with_exact("R^L", "kl_lower", it.kl_lower, |it| it.kl_lower, "lower bound on the KL, from the ELBO"),
        with_exact("R^U", "kl_upper", it.kl_upper, |it| it.kl_upper, "upper bound on the KL, from r₀"),
        line("tight lower", "kl_lower_tight", it.kl_lower_tight, "lower bound from all forward paths"),
        line("tight upper", "kl_upper_tight", it.kl_upper_tight, "upper bound from all forward paths"),
        with_exact("r₀", "r0", it.r0, |it| it.r0, "on average above the SDE's log-likelihood"),
        with_exact("ELBO", "elbo", it.elbo, |it| it.elbo, "below the SDE's log-likelihood"),
        with_exact("log p_ODE", "log_p_ode", it.log_p_ode, |it| it.log_p_ode, "the ODE's log-likelihood"),
        with_exact("R", "bias_bound", it.bias_bound, |it| it.bias_bound, "bounds the bias of r₀ and of the ELBO"),
        line("told apart", "told_apart", it.told_apart, "the critic's AUC, where 0.5 is chance; no unit"),
        line("reverse", "kl_reverse_upper", it.kl_reverse_upper, "upper bound on KL(ODE ‖ SDE)"),
        line("step error", "step_error", Some(it.step_error), "r₀ − log p_ODE minus its value at half the steps"),
    ]
}

/// The table of some lines, and of a `last` row.
fn table(
    bounds: &eval::Bounds,
    view: &View<eval::Bounds>,
    lines: impl Iterator<Item = Line>,
    last: Option<Vec<String>>,
) -> Table {
    let (about, intervals) = (view.about, bounds.intervals(view));
    let row = |Line { name, key, value, exact, meaning }| {
        let (value, is_density) = (value?, ["r0", "elbo", "log_p_ode", "log_p_true"].contains(&key));
        let bits = cell(about.code_length(value).filter(|_| is_density));
        Some(vec![
            name.into(),
            value.to_string(),
            cell(intervals.get(key)),
            bits,
            cell(exact.map(plain)),
            meaning.into(),
        ])
    };
    Table::new(&["", "nats", "95% interval", "bits/dim", "exact, nats", ""], lines.filter_map(row).chain(last))
}

/// One sample has none.
fn correlation(bounds: &eval::Bounds) -> String {
    if bounds.correlation.is_nan() { "?".into() } else { format!("{:.4}", bounds.correlation) }
}

fn bounds_figure(results: &[(&About, &eval::Bounds)]) -> Figure {
    let figure = Figure::new("bounds", "The bounds, ± 2 standard errors", "", "nats")
        .categories(["critic", "R^L", "R^U", "R"].map(String::from).into());
    results.iter().enumerate().fold(figure, |figure, (place, (about, it))| {
        let shift = 0.5 * ((place as f64 + 0.5) / results.len() as f64 - 0.5);
        let bounds = (0..).zip([it.kl_lower_critic, Some(it.kl_lower), Some(it.kl_upper), Some(it.bias_bound)]);
        figure.intervals(&about.model.name, bounds.filter_map(|(at, bound)| Some((f64::from(at) + shift, bound?))))
    })
}

impl Bounds {
    /// The bounds of one model or more, a column each.
    pub(crate) fn side_by_side(results: &[(&About, &eval::Bounds)]) -> Table {
        let row = |name: &str, value: &dyn Fn(&About, &eval::Bounds) -> String, meaning: &str| {
            let values = results.iter().map(|(about, bounds)| value(about, bounds));
            Vec::from_iter([name.into()].into_iter().chain(values).chain([meaning.into()]))
        };
        let first = lines(results[0].1);
        let filled = (0..MAIN_LINES).filter(|&at| results.iter().any(|(_, bounds)| lines(bounds)[at].value.is_some()));
        let rows = filled.map(|at| row(first[at].name, &|_, bounds| cell(lines(bounds)[at].value), first[at].meaning));
        let headings = row("nats", &|about, _| about.model.name.clone(), "");
        Table::new(&Vec::from_iter(headings.iter().map(String::as_str)), rows)
    }
}

/// For each kind of data that has several models, their bounds side by side.
fn overview(results: &[ResultFile]) -> Vec<Section> {
    let mut results = Vec::from_iter(results.iter().filter_map(ResultFile::typed::<eval::Bounds>));
    // Of several results of one model, that of the most samples stands for it.
    results.sort_by_key(|result| std::cmp::Reverse(result.samples));
    let mut groups: Vec<Vec<(&About, &eval::Bounds)>> = Vec::new();
    for (about, bounds) in results.iter().map(|result| (&result.file().about, &**result)) {
        let kind = |about: &About| (about.model.shape.clone(), about.model.bin_width);
        match groups.iter_mut().find(|group| kind(group[0].0) == kind(about)) {
            Some(group) if group.iter().any(|(other, _)| other.model.fingerprint == about.model.fingerprint) => {}
            Some(group) => group.push((about, bounds)),
            None => groups.push(vec![(about, bounds)]),
        }
    }
    let section = |group: &Vec<(&About, &eval::Bounds)>| {
        let upper = group.iter().map(|(about, bounds)| format!("{} for {}", bounds.kl_upper, about.model.name));
        Section {
            title: "Bounds side by side".into(),
            conclusion: Some(format!(
                "The upper bound on the KL between the SDE and the ODE is, in nats, {}.",
                Vec::from_iter(upper).join("; ")
            )),
            tables: vec![Bounds::side_by_side(group)],
            figures: vec![bounds_figure(group)],
            ..Section::default()
        }
    };
    groups.iter().filter(|group| group.len() > 1).map(section).collect()
}
