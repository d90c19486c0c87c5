//! `modes`.

use scorebound_eval::{self as eval, Estimators, ModeCurves};
use scorebound_report::{Figure, Table};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::error::{Result, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Finding, Output, View, strip};
use crate::settings::{Out, Settings, Usage};
use crate::{Finished, Model, Progress, ResultFile};

/// Coordinates that are printed.
const SHOWN: usize = 8;

/// Follow the mode of the denoising density from a noisy point.
#[derive(Clone, Debug, Default, Settings)]
pub struct Modes {
    /// The noisy point: in x, or in the data's own units if training standardised them.
    #[setting(no_method)]
    from: Vec<f64>,
    /// The point's λ.
    #[setting(no_method, value = "LAMBDA")]
    lambda: f64,
    #[setting(group)]
    out: Out,
    #[setting(group)]
    usage: Usage,
}

impl Job for Modes {
    fn command(&self) -> Command {
        Command {
            positional: &["from", "lambda"],
            main_flags: &["out"],
            examples: &["modes datasets/three-peaks.toml --from -2.5 --lambda -8 --out jump"],
            ..Command::on_model::<eval::Modes>("modes")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Modes {
    /// The job for a point at this λ: in `x`, or in the data's own units if training standardised them.
    pub fn new(from: impl Into<Vec<f64>>, lambda: f64) -> Self {
        Self { from: from.into(), lambda, ..Self::default() }
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Modes>> {
        progress.job(self, || {
            let opened = self.usage.open(model, None, progress)?;
            if opened.conditions.listed.len() > 1 {
                return Err(refusal("one point has one condition, so give it as one row"));
            }
            // Sampling only finds the box that the search covers.
            let (evaluator, mut about) = opened.evaluator(&Estimators::new(opened.about.dim, Some(64)), 1)?;
            about.record(json!({ "from": self.from, "lambda": self.lambda }));
            about.notes.extend(model.table().map(|_| {
                "The points are of the table's numbers alone. They are modes in x, where each column is about N(0, 1), and are then put in the data's units.".into()
            }));
            let output = Output::claim(&self.out, None, &self.data_paths(), progress)?;
            output.check(&about, &[])?;
            let modes = if model.transform.levels().is_none() && self.from.len() == about.dim {
                let numbers = model.transform.schema().map(|it| it.numbers().zip(&self.from).map(|((_, it), &value)| it.span(value).at(0.5)).collect());
                evaluator.modes(&numbers.unwrap_or_else(|| model.transform.apply(&self.from)), self.lambda)?.in_units(&model.transform)
            } else {
                evaluator.modes(&self.from, self.lambda)?
            };
            output
                .save(ResultFile::new(about, evaluator.take_calls(), modes, Vec::new())?, Vec::new())
                .map(Finished::of)
        })
    }
}

impl Finding for eval::Modes {
    const KIND: &str = "modes";
    type Settings = IgnoredAny;
    type Row = ();

    fn title(&self, _: &View<Self>) -> String {
        "modes".into()
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let row = |(name, values, meaning): (&str, Option<&Vec<f64>>, &str)| {
            let mut shown: Vec<String> = values?.iter().take(SHOWN).map(|value| format!("{value:.5}")).collect();
            shown.extend((values?.len() > SHOWN).then(|| "…".into()));
            Some(vec![name.into(), if shown.is_empty() { "none".into() } else { shown.join(", ") }, meaning.into()])
        };
        let lines = [
            ("mode", self.mode.as_ref(), "x at the end of the mode-tracking ODE (eq. 16)"),
            ("high density", Some(&self.high_density), "x at the end of the high-density ODE (eq. 18)"),
            ("global mode", self.global_mode.as_ref(), "x by search"),
            ("jumps", self.jumps.as_ref(), "the λ at which the global mode jumps"),
        ];
        vec![Table::new(&["", "value", ""], lines.into_iter().filter_map(row))]
    }

    fn figures(&self, _: &View<Self>) -> Vec<Figure> {
        self.curves.iter().map(figure).collect()
    }

    fn conclusion(&self, _: &View<Self>, _: &crate::results::Intervals, _: &str) -> Option<String> {
        let Some(mode) = &self.mode else {
            return Some("The mode vanishes or splits on its way, so it has no end.".into());
        };
        let apart = mode.iter().zip(&self.high_density).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        Some(format!("The high-density ODE ends at a distance of {apart:.5} from the mode that was tracked."))
    }

    fn warnings(&self, _: &View<Self>) -> Vec<String> {
        Vec::from_iter(self.singular_at.map(|log_snr| {
            format!("A is singular at λ = {log_snr:.4}: the mode that eq. 16 followed vanishes or splits there, so it has no end.")
        }))
    }

    fn abridge(_: &View<Self>, printed: &mut Value) {
        strip(printed, &["curves"]);
    }
}

/// Figures 5 and 11 of Karczewski et al.: over λ in one dimension, and in the plane in two.
fn figure(curves: &ModeCurves) -> Figure {
    let is_line = curves.extent.len() == 1;
    // The two edges of the cell about node `at` of `count`.
    let edges = |[low, high]: [f64; 2], at: usize, count: usize| {
        [-0.5, 0.5].map(|half| low + (high - low) * (at as f64 + half) / (count - 1).max(1) as f64)
    };
    let across = curves.extent.first().copied().unwrap_or_default();
    let along =
        curves.extent.get(1).copied().unwrap_or_else(|| {
            [curves.lambda.get(1), curves.lambda.last()].map(|end| end.copied().unwrap_or_default())
        });
    let mut shades = Vec::new();
    for (row, values) in curves.density.iter().enumerate() {
        for (column, &value) in values.iter().enumerate().filter(|(_, value)| **value > 0.02) {
            let (first, second) = (edges(across, column, values.len()), edges(along, row, curves.density.len()));
            shades.push((
                [0, 1].map(|edge| if is_line { (second[edge], first[edge]) } else { (first[edge], second[edge]) }),
                f64::from(value),
            ));
        }
    }
    let trace = |curve: &[Vec<f64>]| {
        let point = |(x, &log_snr): (&Vec<f64>, &f64)| {
            Some(if is_line { [log_snr, *x.first()?] } else { [*x.first()?, *x.get(1)?] })
        };
        curve.iter().zip(&curves.lambda).filter_map(point).collect::<Vec<_>>()
    };
    let [x, y] = if is_line { ["λ", "x"] } else { ["x₁", "x₂"] };
    Figure::new("modes", "Modes over the denoising density", x, y)
        .shaded(shades)
        .line("mode tracking (eq. 16)", trace(&curves.mode))
        .line("high density (eq. 18)", trace(&curves.high_density))
        .dots("global mode", trace(&curves.global_mode))
}
