//! The distance between two models, and how it is shown.

use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};
use scorebound_data::{Transform, counted};
use scorebound_eval::{self as eval, DistanceGroup, DistanceRow, Estimate, ModelPair, Solve};
use scorebound_files::Folder;
use scorebound_report::{Cell, Figure, Grid, Table, cell};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::results::{About, Finding, Intervals, ModelInfo, Row, View, estimates, outward, strip, too_few_steps};
use crate::work::status_cell;

/// The most conditions or columns in a table or a plot.
const LISTED: usize = 20;
pub(super) const GRID: &str = "grid.png";

/// What [`Distance`](super::Distance) finds. It dereferences to the estimates in nats, such as `kl_paths`.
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
    pub(super) fn of(
        rows: &[DistanceRow],
        about: &About,
        steps: usize,
        b: ModelInfo,
        mut columns: Vec<String>,
    ) -> Self {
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
