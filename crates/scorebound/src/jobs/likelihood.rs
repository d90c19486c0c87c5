//! `eval --data`.

use scorebound_data::{Data, Dataset, Schema, Spelling, Transform};
use scorebound_data::{counted, schema::Column};
use scorebound_diffusion::Condition;
use scorebound_eval::{
    self as eval, Beyond, Dequantization, ElboKind, Estimate, LikelihoodRow, OdeSolver, Only, Scoring, Solve,
};
use scorebound_report::{Cell, Figure, Table, cell, distributions};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Extreme, Finding, Intervals, LISTED, Row, View, estimates, intervals_of, lowest};
use crate::settings::{Choice, MOST_STEPS, Rows, Settings, Target};
use crate::work::{
    Cost, Opened, RecordedConditions, Stderr, TRUE_DENSITY, Work, density_table, known, short_hash, status_cell,
};
use crate::{Finished, Model, Progress, Source};

/// One item's standard error comes from at least this many repeats.
const LONE_REPEATS: usize = 4;
/// Below this many even steps of the ODE, a density means little.
const FEWEST_ODE_STEPS: usize = 16;
/// The most items that a warning names.
const MOST_NAMED: usize = 10;

impl Choice for Dequantization {}
impl Choice for Only {}

/// Say how likely data is under a model. It gives the ODE's log-likelihood and the ELBO.
#[derive(Clone, Debug, Default, Settings)]
pub struct Likelihood {
    /// The data to score: `digits`, a mixture file, an image or a folder of them, IDX, CIFAR-10 batches, .npy, .npz,
    /// Parquet, CSV or .xlsx.
    pub(super) data: Source,
    #[setting(group)]
    pub(super) target: Target,
    #[setting(group)]
    pub(super) rows: Rows,
    #[setting(group)]
    pub(super) scoring: ScoringChoice,
}

/// How each item is scored. `compare` has these settings too.
#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Scoring")]
pub struct ScoringChoice {
    /// How levels are spread over their bins. The default is uniform, for quantised data.
    dequantize: Option<Dequantization>,
    /// Points in each bin, for the tighter importance-weighted bound.
    #[setting(value = "K", most = MOST_STEPS)]
    importance_draws: Option<usize>,
    /// Score each item this many times, which gives each row a standard error.
    #[setting(value = "K", most = MOST_STEPS)]
    repeats: Option<usize>,
    /// Also estimate with the forward tracker ω (eq. 11).
    forward: bool,
    /// Estimate only the ELBO, which is cheaper, or only the ODE's likelihood.
    only: Option<Only>,
    #[setting(group)]
    pub selection: crate::settings::Selection,
    #[setting(group)]
    pub usage: crate::settings::Usage,
    #[setting(group)]
    budget: crate::settings::Budget,
    #[setting(group)]
    schedule: crate::settings::ScheduleChoice,
}

impl ScoringChoice {
    pub fn open<'a>(&self, model: &'a Model, progress: &'a Progress) -> Result<Opened<'a>> {
        self.usage.open_settled(model, self.schedule.given()?.as_ref(), &self.budget, progress)
    }

    fn resolve(&self, transform: &Transform, items: usize) -> Scoring {
        let mut scoring = Scoring::new(transform);
        scoring.dequantize = self.dequantize.unwrap_or(scoring.dequantize);
        scoring.importance_draws = self.importance_draws.unwrap_or(1);
        (scoring.forward, scoring.only, scoring.repeats) = (self.forward, self.only, self.repeats.unwrap_or(1));
        scoring.spare_repeats = if items == 1 { LONE_REPEATS.saturating_sub(scoring.repeats) } else { 0 };
        scoring
    }
}

impl Job for Likelihood {
    fn command(&self) -> Command {
        Command {
            words: "eval --data",
            positional: &["data"],
            main_flags: &["data", "limit", "resize", "per_sample", "out"],
            examples: &["eval hf:google/ddpm-cifar10-32 --data photos/ --per-sample scores.csv"],
            ..Command::on_model::<eval::Likelihood>("likelihood")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Likelihood {
    /// The job with its defaults, on this data.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Runs the job. A measure that `only` leaves out is NaN.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Likelihood>> {
        progress.job(self, || {
            let (target, choice) = (self.target.resolve(&self.rows)?, &self.scoring);
            let mut opened = choice.open(model, progress)?;
            let estimators = choice.budget.resolve(&opened.about)?;
            let are_points = choice.dequantize == Some(Dequantization::None);
            let data = choice.selection.open_or_points(&self.data, &mut opened, are_points)?;
            opened.conditions.follow(&data)?;
            opened.about.notes.extend(model.table().and_then(|table| units_note(table.schema())));
            let checksum = checksum_by_name(&data, &opened)?;
            opened.about.data.iter_mut().for_each(|info| info.checksum_by_name.clone_from(&checksum));

            let (scoring, output) = (choice.resolve(opened.transform, data.len()), self.rows.claim(self, progress)?);
            let each = (scoring.repeats + scoring.spare_repeats) * scoring.importance_draws;
            let (total, copies) = (data.len() as u64, each * estimators.paths.unwrap_or(1));
            let recorded;
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), total, copies)?;
            let used = work.evaluator().estimators().clone();
            recorded = Recorded {
                conditions: opened.conditions.recorded(),
                ode: Some(used.ode),
                elbo: used.elbo,
                scoring: scoring.clone(),
                labels: choice.selection.labels.clone().filter(|_| !opened.conditions.are_any()),
            };
            work.about.record(used);
            // No SDE is solved, so its scheme changes no value.
            work.about.settings.shift_remove("scheme");
            work.about.record(&recorded);

            let passes = (each * scoring.importance_draws.min(2)) as u64;
            work.calls_per_row = Cost::of(&estimators, opened.exact_divergence_calls()).map(|cost| {
                let [odes, elbos] = [Only::Elbo, Only::Ode].map(|other| u64::from(scoring.only != Some(other)));
                let pass = cost.ode * odes + cost.forward * u64::from(scoring.forward) + cost.elbo * elbos + cost.paths;
                passes.saturating_mul(pass)
            });
            let summarise = |rows: &[LikelihoodRow]| summary(&View { about: &opened.about, settings: &recorded, rows });
            let stderr = |rows: &[LikelihoodRow]| match scoring.only {
                Some(Only::Elbo) => summarise(rows).elbo.stderr,
                _ => summarise(rows).log_p_ode.stderr,
            };
            work.stop_at(target, move |rows| Stderr::of(rows, stderr, |row| row.solve = None));
            work.on_items(
                &data,
                |row, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key()
                },
                |evaluator, items| evaluator.likelihood_rows(items, opened.transform, &scoring),
                summarise,
            )
        })
    }
}

/// What the log-likelihood of a table's row is made of, unless it is simply a density.
fn units_note(schema: &Schema) -> Option<String> {
    let is_plain = |column: &Column| column.kind_name() == "number" && column.gaps == 0.0;
    (!schema.columns()[..schema.modelled()].iter().all(is_plain)).then(|| {
        "A row's likelihood is the probability of its categories, counts and dates, times the density of its numbers in their own units. Gaps, constants and derived columns add nothing.".into()
    })
}

/// A hash of a table's rows with their given values, by which two models that have the columns in another order are
/// known to have scored the same rows.
fn checksum_by_name(data: &Data, opened: &Opened) -> Result<Option<String>> {
    let (conditions, columns) = (&opened.conditions, opened.transform.columns());
    let given = conditions.takes.given().filter(|_| conditions.are_any()).map_or(&[][..], |given| &given.columns);
    let mut order =
        Vec::from_iter(columns.iter().chain(given).enumerate().map(|(at, name)| (at >= columns.len(), name, at)));
    order.sort();
    if columns.is_empty() || order.iter().any(|(_, name, _)| name.is_empty()) {
        return Ok(None);
    }
    // Two models may number the same words differently.
    let spelling =
        |at: usize| opened.transform.schema().and_then(|it| it.columns().get(at)).map(|it| &it.field.spelling);
    let spelled = |at: usize, value: &f64| match spelling(at) {
        Some(spelling @ Spelling::Text { .. }) => Value::from(spelling.write(*value).to_lowercase()),
        _ => Value::from(*value),
    };
    let (mut hash, mut in_turn) =
        (short_hash(&Vec::from_iter(order.iter().map(|it| it.1))), conditions.listed.iter().cycle());
    for items in data.batches(256) {
        for mut item in items? {
            if let Some(Condition::Vector(values)) = in_turn.next() {
                item.values.extend(values.iter());
            }
            hash = short_hash(&[(
                hash,
                Vec::from_iter(order.iter().map(|it| item.values.get(it.2).map(|value| spelled(it.2, value)))),
            )]);
        }
    }
    Ok(Some(hash))
}

impl Row for LikelihoodRow {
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    #[serde(flatten)]
    pub conditions: RecordedConditions,
    ode: Option<OdeSolver>,
    elbo: ElboKind,
    #[serde(flatten)]
    scoring: Scoring,
    /// Labels that only group the items.
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<String>,
}

fn summary(View { about, settings, rows }: &View<eval::Likelihood>) -> eval::Likelihood {
    let mut summary = eval::Likelihood::of(rows, about.dim, about.model.bin_width);
    summary.runaways.retain(|_| settings.scoring.only.is_none());
    summary
}

/// How many independent values the errors come from.
fn count(view: &View<eval::Likelihood>) -> usize {
    if view.rows.len() == 1 { view.settings.scoring.repeats.max(LONE_REPEATS) } else { view.rows.len() }
}

impl Finding for eval::Likelihood {
    const KIND: &str = "likelihood";
    type Settings = Recorded;
    type Row = LikelihoodRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("likelihood of {}", counted(self.samples, "item"))
    }

    fn tables(&self, view @ View { about, settings, .. }: &View<Self>) -> Vec<Table> {
        let [has_elbo, has_ode] = [Only::Ode, Only::Elbo].map(|other| settings.scoring.only != Some(other));
        let lines = [
            ("log p_ODE", has_ode.then_some(self.log_p_ode), "the log-likelihood under the ODE sampler: quote this"),
            ("median", self.median_log_p_ode.filter(|_| !self.runaways.is_empty()), "of the items' log p_ODE"),
            ("ELBO", has_elbo.then_some(self.elbo), "a lower bound on that under the SDE sampler"),
            ("log p_SDE", self.log_p_sde, "a tighter lower bound, from forward paths"),
            ("gain", self.gain, "over a model of independent columns"),
            ("forward", self.log_p_forward, "tracked along the forward process; its mean is the pointwise ELBO"),
            ("log p", self.log_p_true, TRUE_DENSITY),
        ];
        let mut stages =
            Vec::from_iter(self.closing.iter().map(|it| vec![it.paths.to_string(), it.log_p_sde.to_string()]));
        stages.last_mut().into_iter().for_each(|last| last.push(cell(self.effective_paths)));
        let groups = self.groups.iter().map(|group| {
            let [elbo, ode] = [group.elbo, group.log_p_ode].map(known);
            let bits = ode.or(elbo).and_then(|nats| about.code_length(nats));
            vec![group.name.clone(), group.samples.to_string(), cell(elbo), cell(ode), cell(bits)]
        });
        vec![
            density_table(about, count(view), lines),
            Table::new(&["paths", "log p_SDE, nats", "effective paths"], stages),
            Table::new(&["", "items", "ELBO, nats", "log p_ODE, nats", "bits/dim"], groups),
        ]
    }

    fn details(&self, view @ View { about, settings, .. }: &View<Self>) -> Vec<Table> {
        let [has_elbo, has_ode] = [Only::Ode, Only::Elbo].map(|other| settings.scoring.only != Some(other));
        let lines = [
            ("median log p_ODE", self.median_log_p_ode.filter(|_| has_ode), "of the items"),
            ("median ELBO", self.median_elbo.filter(|_| has_elbo), "of the items"),
            ("baseline", self.baseline, "the log-likelihood if the columns were independent"),
        ];
        vec![density_table(about, count(view), lines)]
    }

    fn figures(&self, View { about, rows, .. }: &View<Self>) -> Vec<Figure> {
        let is_in_nats = about.model.bin_width.is_none();
        let shown = |value| if is_in_nats { value } else { about.bits(value) }.mean;
        let (elbo, ode) = rows.iter().map(|row| (shown(row.elbo), shown(row.log_p_ode))).unzip();
        let unit = if is_in_nats { "nats" } else { "bits/dim" };
        vec![distributions(
            "likelihoods",
            "Likelihood of the items",
            unit,
            [("ELBO".into(), elbo), ("ODE".into(), ode)],
        )]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let (row, bits) = (&view.rows[at], |nats| view.about.code_length(nats));
        let estimates = [
            ("elbo", Some(row.elbo)),
            ("log_p_ode", Some(row.log_p_ode)),
            ("log_p_forward", row.log_p_forward),
            ("bits_per_dim_elbo", bits(row.elbo)),
            ("bits_per_dim_ode", bits(row.log_p_ode)),
            ("log_p_sde", row.log_p_sde),
            ("bits_per_dim_sde", row.log_p_sde.and_then(bits)),
        ];
        let mut cells = vec![Cell::number("index", row.index as f64), Cell::text("name", &row.name)];
        for (name, estimate) in estimates {
            cells.push(Cell::log_density(name, estimate.map(|it| it.mean)));
            cells.push(Cell::number(&format!("{name}_stderr"), estimate.map(|it| it.stderr)));
        }
        cells.extend([
            Cell::number("log_p_true", row.log_p_true),
            Cell::number("baseline", row.baseline),
            Cell::number("effective_paths", row.effective_paths),
            Cell::text("label", &row.label),
            Cell::number("elbo_error", row.elbo_error),
            Cell::number("log_p_ode_error", row.log_p_ode_error),
            status_cell(row.solve),
        ]);
        cells
    }

    fn extremes(&self, View { about, settings, rows }: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        let score = |row: &LikelihoodRow| -> Estimate {
            if settings.scoring.only == Some(Only::Elbo) { row.elbo } else { row.log_p_ode }
        };
        let shown = |row: &LikelihoodRow| {
            let bits = about.code_length(score(row)).map(|bits| format!("{:.2} bits/dim", bits.mean));
            Extreme {
                index: row.index,
                name: row.name.clone(),
                value: bits.unwrap_or(format!("{:.2} nats", score(row).mean)),
            }
        };
        let list = |sign: f64| lowest(rows, LISTED, |row| sign * score(row).mean.max(f64::MIN)).map(shown).collect();
        if rows.len() > 1 { vec![("Least likely", list(1.0)), ("Most likely", list(-1.0))] } else { Vec::new() }
    }

    fn intervals(&self, view: &View<Self>) -> Intervals {
        intervals_of("", estimates(self), count(view))
    }

    fn conclusion(&self, View { about, .. }: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        let what = if self.samples == 1 { "this item has a" } else { "items like these have a mean" };
        let (value, estimate) = match intervals.get("log_p_ode") {
            Some(interval) => (format!("{interval} nats under the ODE"), self.log_p_ode),
            None => {
                let bound =
                    intervals.get("log_p_sde").or(intervals.get("elbo")).filter(|_| self.runaways.is_empty())?;
                (format!("at least {} nats under the SDE", bound.round(bound.low)), self.log_p_sde.unwrap_or(self.elbo))
            }
        };
        let bits = about.code_length(estimate).map(|bits| format!(" That is {bits} bits/dim."));
        let gain =
            intervals.get("gain").map(|gain| format!(" That is {gain} nats above a baseline of independent columns."));
        Some(format!("{opening} {what} log-likelihood of {value}.{}", cell(bits.or(gain))))
    }

    fn warnings(&self, View { about, settings, .. }: &View<Self>) -> Vec<String> {
        let (named, more) = self.runaways.split_at(self.runaways.len().min(MOST_NAMED));
        let runaways = (!named.is_empty()).then(|| {
            format!(
                "The ODE ran away on {} of {} items, so its mean says little: read the median. They are {}{}. Where their `log_p_ode_error` is large, the solver is at fault; otherwise the model is poor so far from its training data.",
                self.runaways.len(),
                self.samples,
                named.join(", "),
                if more.is_empty() { "" } else { " and more, which the result's `runaways` lists" }
            )
        });
        let has_few_steps = matches!(settings.ode, Some(OdeSolver::AdamsBashforth { steps: ..FEWEST_ODE_STEPS }));
        let steps = (has_few_steps && settings.scoring.only != Some(Only::Elbo)).then(|| {
            format!("With fewer than {FEWEST_ODE_STEPS} steps of the ODE, which takes half of ‘steps’, these numbers mean little: raise ‘steps’ or ‘ode_steps’.")
        });
        let on_levels = (about.model.bin_width.is_some() && settings.scoring.dequantize == Dequantization::None).then(|| {
            "Without dequantisation a density is taken at the levels themselves, so its bits/dim bound no code length.".into()
        });
        [runaways, steps, on_levels].into_iter().flatten().collect()
    }

    /// The keys of a measure that was left out would only hold NaN.
    fn abridge(view: &View<Self>, printed: &mut Value) {
        if let (Some(only), Value::Object(fields)) = (view.settings.scoring.only, printed) {
            fields.retain(|key, _| !key.ends_with(if only == Only::Ode { "elbo" } else { "_ode" }));
        }
    }

    fn join(_: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(summary(view))
    }
}
