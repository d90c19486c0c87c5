//! How the odd items are shown.

use scorebound_data::counted;
use scorebound_eval::{self as eval, Beyond, ElboKind, OddRow, Oddness};
use scorebound_report::{Cell, Figure, Table, cell, distributions, plain};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::results::{Extreme, Finding, Intervals, LISTED, Row, View, lowest};

/// The oddest items that are printed.
pub const PRINTED: usize = 10;

/// An ordinary row of a table has a higher score about once in a thousand.
const SELDOM_PASSED: f64 = 8.0;

impl Row for OddRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn beyond(&self) -> Option<Beyond> {
        self.beyond
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    /// A table's rows are scored without the ELBO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elbo: Option<ElboKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elbo_draws: Option<usize>,
    pub score: Oddness,
    pub level: f64,
    pub reference: Value,
}

impl Finding for eval::Outliers {
    const KIND: &str = "outliers";
    type Settings = Recorded;
    type Row = OddRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("outliers among {}", counted(self.samples, "item"))
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        if view.settings.elbo.is_none() {
            let oddest = lowest(view.rows, PRINTED, |row| -row.score).map(|row| {
                let cells = row.cell.iter().flat_map(|it| [&it.column, &it.value, &it.expected]).cloned();
                [row.name.clone(), format!("{:.1}", row.score), format!("{:.4}", row.p_value)]
                    .into_iter()
                    .chain(cells)
                    .collect()
            });
            return vec![Table::new(&["oddest", "score, nats", "p-value", "column", "value", "expected"], oddest)];
        }
        let oddest = lowest(view.rows, PRINTED, |row| -row.score).map(|row| {
            let values = [plain(row.score), format!("{:.1}", row.log_likelihood), format!("{:.1}", row.dimension)];
            let [score, elbo, dimension] =
                if row.has_overflowed() { ["∞", "−∞", "?"].map(String::from) } else { values };
            vec![row.name.clone(), score, format!("{:.4}", row.p_value), elbo, dimension]
        });
        let counts = |name: String, it: &Self| {
            vec![
                name,
                it.samples.to_string(),
                it.flagged.to_string(),
                it.log_likelihood.to_string(),
                it.dimension.to_string(),
            ]
        };
        let groups = self.groups.iter().map(|group| counts(cell(group.name.as_ref()), group));
        vec![
            Table::new(&["oddest", "score", "p-value", "ELBO, nats", "dimension"], oddest),
            Table::new(
                &["", "items", "flagged", "ELBO, nats", "dimension"],
                [counts("all".into(), self)].into_iter().chain(groups),
            ),
        ]
    }

    /// The oddest rows of a table with their cells, of which the oddest is in brackets.
    fn details(&self, view: &View<Self>) -> Vec<Table> {
        let oddest = Vec::from_iter(lowest(view.rows, PRINTED, |row| -row.score));
        let names = oddest.first().into_iter().flat_map(|row| &row.written).map(|[name, _]| name.as_str());
        let cells = |row: &&OddRow| {
            let marked = |[name, value]: &[String; 2]| {
                if row.cell.as_ref().is_some_and(|cell| cell.column == *name) {
                    format!("[{value}]")
                } else {
                    value.clone()
                }
            };
            Some([row.name.clone()].into_iter().chain(row.written.iter().map(marked)).collect())
                .filter(|_| !row.written.is_empty())
        };
        vec![Table::new(&Vec::from_iter(["row"].into_iter().chain(names)), oddest.iter().filter_map(cells))]
    }

    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        if view.settings.elbo.is_none() {
            let scores = view.rows.iter().map(|row| row.score).collect();
            return vec![distributions("scores", "The rows' scores", "score, nats", [("rows".into(), scores)])];
        }
        let values = view.rows.iter().map(|row| row.p_value).collect();
        let figure = distributions("p-values", "The items' p-values", "p-value", [("items".into(), values)]);
        vec![figure.line("items like the reference's", [[0.0; 2], [1.0; 2]])]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        vec![
            Cell::number("index", row.index as f64),
            Cell::text("name", &row.name),
            Cell::number("score", row.score),
            Cell::number("p_value", row.p_value),
            Cell::number("log_likelihood", row.log_likelihood),
            Cell::number("dimension", row.dimension),
            Cell::text("label", &row.label),
            Cell::number("log_likelihood_error", row.log_likelihood_error),
            Cell::text("column", row.cell.as_ref().map(|cell| &cell.column)),
            Cell::text("value", row.cell.as_ref().map(|cell| &cell.value)),
            Cell::text("expected", row.cell.as_ref().map(|cell| &cell.expected)),
        ]
    }

    fn extremes(&self, view: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        let shown = |row: &OddRow| Extreme {
            index: row.index,
            name: row.name.clone(),
            value: format!("p = {:.4}", row.p_value),
        };
        // A table's rows are shown with their cells instead.
        Vec::from_iter(
            view.settings.elbo.map(|_| ("Oddest", lowest(view.rows, LISTED, |row| -row.score).map(shown).collect())),
        )
    }

    fn conclusion(&self, view: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let Self { flagged, samples, expected, .. } = self;
        let Some((row, odd)) = lowest(view.rows, 1, |row| -row.score).find_map(|row| Some((row, row.cell.as_ref()?)))
        else {
            return Some(format!(
                "{flagged} of {samples} items are flagged. Chance alone would flag up to about {expected:.1}."
            ));
        };
        let far = view.rows.iter().filter(|row| row.score > SELDOM_PASSED).count();
        Some(format!(
            "{far} of {samples} rows score above {SELDOM_PASSED}, which ordinary rows seldom do. The oddest is row {}, whose `{}` is {} where {} was expected.",
            row.name, odd.column, odd.value, odd.expected
        ))
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        let count = view.rows.iter().filter(|row| row.has_overflowed()).count();
        Vec::from_iter((count > 0).then(|| {
            format!("The model's numbers overflow on {count} of the items, which are far out. Those count as the oddest, and are left out of the means.")
        }))
    }

    fn is_of_model(view: &View<Self>) -> bool {
        view.settings.elbo.is_some()
    }

    fn join(_: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, view.settings.level))
    }
}
