//! A report's sections on runs: their curves from `metrics.csv`, their last samples and their recipes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use scorebound_report::{Figure, Section, cell};
use scorebound_train::{DataSection, Recipe};

use crate::error::{Result, in_file};

/// The most points of a curve that are drawn.
const MOST_POINTS: usize = 500;

type Row = HashMap<String, Option<f64>>;

struct Run<'a> {
    folder: &'a Path,
    recipe: String,
    /// The keys that say which data it had, and in what units.
    data: DataSection,
    /// Those of `metrics.csv`.
    rows: Vec<Row>,
}

impl Run<'_> {
    /// How far it got, in a sentence.
    fn outcome(&self) -> String {
        let values = |column: &'static str| self.rows.iter().filter_map(move |row| *row.get(column)?);
        let best = values("held_out_elbo")
            .reduce(f64::max)
            .map(|best| format!(", and its best held-out ELBO during training was {best:.2} nats"));
        format!(
            "`{}` was trained for {} steps{}.",
            self.folder.display(),
            values("step").fold(0.0, f64::max),
            cell(best)
        )
    }
}

/// One section for the runs on each data set among these folders. A folder that holds no run is passed over.
pub fn training_sections(folders: &[PathBuf]) -> Result<Vec<Section>> {
    let mut groups: Vec<Vec<Run>> = Vec::new();
    for folder in folders.iter().filter(|folder| is_run(folder)) {
        let recipe = fs::read_to_string(folder.join("config.toml")).map_err(in_file(folder))?;
        let keys = Recipe::parse(&recipe).and_then(|keys| Recipe::default().overridden(&[keys]));
        let mut data = keys.map_err(in_file(folder))?.data;
        (data.schema, data.hold_out) = (None, None);
        (data.split, data.valid_source, data.resize, data.class_names, data.held_back, data.checksum) =
            Default::default();
        data.fingerprint.take_if(|_| data.source.is_some());
        let path = folder.join("metrics.csv");
        let rows = csv::Reader::from_path(&path)
            .and_then(|reader| reader.into_deserialize().collect())
            .map_err(in_file(&path))?;
        let run = Run { folder, recipe, data, rows };
        match groups.iter_mut().find(|group| group[0].data == run.data) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    let section = |runs: &Vec<Run>| {
        let source = runs[0].data.source.as_ref().and_then(|source| source.file_name());
        let grid = |run: &Run| {
            let caption = format!("Samples of {} during training, each above its bits/dim.", run.folder.display());
            Some(fs::read(last_grid(run.folder)?).map(|png| (caption, png)).map_err(in_file(run.folder)))
        };
        Ok(Section {
            title: format!("Training on {}", source.map_or("data in memory".into(), |name| name.to_string_lossy())),
            conclusion: Some(runs.iter().map(Run::outcome).collect::<Vec<_>>().join(" ")),
            figures: curves(runs),
            pictures: runs.iter().filter_map(grid).collect::<Result<_>>()?,
            settings: runs.iter().map(|run| format!("# {}\n{}", run.folder.display(), run.recipe)).collect(),
            ..Section::default()
        })
    };
    groups.iter().map(section).collect()
}

/// Whether a folder holds a run that has taken a step.
pub fn is_run(folder: &Path) -> bool {
    folder.join("config.toml").is_file() && folder.join("metrics.csv").is_file()
}

fn last_grid(run: &Path) -> Option<PathBuf> {
    let names =
        fs::read_dir(run.join("samples")).ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Some(run.join("samples").join(names.filter(|name| name.starts_with("step-") && name.ends_with(".png")).max()?))
}

fn curves(runs: &[Run]) -> Vec<Figure> {
    let mut loss =
        Figure::new("loss", "Training loss, each under its own weighting", "step", "nats per sample").logarithmic();
    let mut elbo = Figure::new("held-out", "Held-out ELBO", "step", "nats per sample");
    let mut by_bin =
        Figure::new("loss-by-lambda", "Loss by noise level, at the last step", "λ", "½‖ε̂ − ε‖², nats per unit of λ");
    for run in runs {
        let (name, rows) = (run.folder.display().to_string(), &run.rows);
        let curve = |column: &str| {
            let points: Vec<[f64; 2]> =
                rows.iter().filter_map(|row| Some([(*row.get("step")?)?, (*row.get(column)?)?])).collect();
            let stride = points.len() / MOST_POINTS + 1;
            points.into_iter().step_by(stride)
        };
        let bins = rows
            .last()
            .into_iter()
            .flatten()
            .filter_map(|(column, value)| Some([column.strip_prefix("loss_at_lambda/")?.parse().ok()?, (*value)?]));
        let mut bins: Vec<[f64; 2]> = bins.collect();
        bins.sort_by(|a, b| a[0].total_cmp(&b[0]));
        loss = loss.line(&name, curve("loss"));
        elbo = elbo.line(&name, curve("held_out_elbo"));
        by_bin = by_bin.line(&name, bins);
    }
    [loss, elbo, by_bin].into_iter().filter(|figure| !figure.is_empty()).collect()
}
