//! One HTML page of any runs and results, with everything inside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::Environment;
use serde::Serialize;
use walkdir::WalkDir;

use crate::error::{check_replaceable, in_file};
use crate::plots::{self, Figure};
use crate::stored::extremes::Extreme;
use crate::stored::result;
use crate::text::{Table, comparison, ranking};
use crate::{Outcome, ReportError, ResultFile, write_whole};

/// How deep the folders are searched.
const DEPTH: usize = 3;
const BEGINNING: &str = "<!doctype html><!-- scorebound -->";

#[derive(Default, Serialize)]
struct Section {
    title: String,
    warnings: Vec<String>,
    tables: Vec<Table>,
    conclusion: Option<String>,
    /// Each picture's description and its data URL.
    pictures: Vec<[String; 2]>,
    /// Lists of items, each under its heading.
    galleries: Vec<(&'static str, Vec<Shown>)>,
    notes: Vec<String>,
    /// What reproduces it.
    settings: Vec<String>,
}

#[derive(Serialize)]
struct Shown {
    name: String,
    value: String,
    url: Option<String>,
}

struct Page {
    sections: Vec<Section>,
    /// Where the plots are also saved.
    plots: PathBuf,
}

impl Page {
    fn add(&mut self, mut section: Section, figures: Vec<Figure>, grids: Vec<PathBuf>) -> Result<(), ReportError> {
        let mut names = Vec::new();
        for figure in figures {
            let (svg, earlier) = (figure.svg(), names.iter().filter(|name| **name == figure.name).count());
            let number = if earlier > 0 { format!("-{}", earlier + 1) } else { String::new() };
            write_whole(&self.plots.join(format!("{:02}-{}{number}.svg", self.sections.len() + 1, figure.name)), &svg)?;
            names.push(figure.name);
            section.pictures.push([figure.title, format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(svg))]);
        }
        for path in grids {
            let png = fs::read(&path).map_err(in_file(&path))?;
            section
                .pictures
                .push([path.display().to_string(), format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))]);
        }
        self.sections.push(section);
        Ok(())
    }
}

/// The PNG files in a folder whose names start with `prefix`, in order.
fn pictures(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).max_depth(1).sort_by_file_name().into_iter().flatten();
    let is_wanted = |name: &str| name.starts_with(prefix) && name.ends_with(".png");
    entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).map(walkdir::DirEntry::into_path).collect()
}

struct Run {
    folder: PathBuf,
    recipe: String,
    source: String,
    /// What runs on the same data in the same units have in common.
    data: [Option<toml::Value>; 8],
}

/// The runs in these folders, those on the same data together.
fn by_data(folders: Vec<PathBuf>) -> Result<Vec<Vec<Run>>, ReportError> {
    let mut groups: Vec<Vec<Run>> = Vec::new();
    for folder in folders {
        let recipe = fs::read_to_string(folder.join("config.toml")).map_err(in_file(&folder))?;
        let keys: toml::Table = recipe.parse().map_err(in_file(&folder))?;
        let key = |name: &str| keys.get("data")?.get(name).cloned();
        let source = key("source").and_then(|source| source.try_into().ok()).unwrap_or_else(|| "data in memory".into());
        let mut data = ["source", "image_size", "columns", "drop", "id", "levels", "labels", "given"].map(key);
        data[0] = key("source").or(key("fingerprint"));
        let run = Run { folder, source, data, recipe };
        match groups.iter_mut().find(|group| group[0].data == run.data) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    Ok(groups)
}

/// The scores of data that share their items with others.
fn on_same_data<'a>(results: impl Iterator<Item = &'a ResultFile>) -> Vec<Vec<&'a ResultFile>> {
    let mut groups = BTreeMap::<Vec<u64>, Vec<_>>::new();
    for result in results {
        if let Outcome::Likelihood { per_sample, .. } = &result.outcome {
            groups.entry(per_sample.iter().map(|row| row.key).collect()).or_default().push(result);
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

impl ResultFile {
    fn galleries(&self) -> Vec<(&'static str, Vec<Shown>)> {
        let shown =
            |item: Extreme| Shown { name: item.name.into(), value: item.value, url: self.picture_url(item.index) };
        self.extremes().into_iter().map(|(heading, items)| (heading, items.into_iter().map(shown).collect())).collect()
    }

    /// Its tables and notes as a piece of HTML, such as a notebook shows.
    pub fn to_html(&self) -> String {
        let html = Environment::new().render_named_str("result.html", include_str!("result.html"), self.section());
        html.expect("the template is valid")
    }

    fn section(&self) -> Section {
        Section {
            title: self.title(),
            warnings: self.warnings.clone(),
            tables: self.tables(),
            conclusion: self.conclusion.clone(),
            notes: self.about.notes.iter().cloned().chain(self.provenance()).collect(),
            ..Section::default()
        }
    }
}

/// Writes the page of all runs and results in and below `folders`. Its plots are also saved as SVG,
/// in a folder beside it whose name ends in `-plots`.
pub fn write_page(folders: &[PathBuf], path: &Path) -> Result<(), ReportError> {
    check_replaceable(path, BEGINNING, "a report")?;
    let (mut runs, mut results) = (Vec::new(), Vec::<(PathBuf, ResultFile)>::new());
    for folder in folders {
        fs::metadata(folder).map_err(in_file(folder))?;
        let mut is_empty = true;
        for entry in WalkDir::new(folder).max_depth(DEPTH).sort_by_file_name() {
            let found = entry.map_err(in_file(folder))?.into_path();
            let (is_run, is_result) = (
                found.join("config.toml").is_file() && found.join("metrics.csv").is_file(),
                found.join(result::NAME).is_file(),
            );
            is_empty &= !is_run && !is_result;
            if is_result && results.iter().all(|(seen, _)| *seen != found) {
                results.push((found.clone(), ResultFile::read(&found)?));
            }
            if is_run && !runs.contains(&found) {
                runs.push(found);
            }
        }
        if is_empty {
            return Err(in_file(folder)("there is no run and no result.json in this folder"));
        }
    }

    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut page = Page { sections: Vec::new(), plots: path.with_file_name(format!("{stem}-plots")) };
    let bounds: Vec<&ResultFile> = results
        .iter()
        .map(|(_, result)| result)
        .filter(|result| matches!(result.outcome, Outcome::Bounds { .. }))
        .collect();
    if bounds.len() > 1 {
        let section = Section {
            title: "Bounds side by side".into(),
            tables: comparison(&bounds).into_iter().collect(),
            ..Section::default()
        };
        // Nats of models of other data have another scale.
        let mut alike: Vec<Vec<&ResultFile>> = Vec::new();
        for result in bounds {
            let kind = |result: &ResultFile| (result.about.model.shape.clone(), result.about.model.bin_width);
            match alike.iter_mut().find(|group| kind(group[0]) == kind(result)) {
                Some(group) => group.push(result),
                None => alike.push(vec![result]),
            }
        }
        page.add(section, alike.iter().map(|group| plots::bounds(group)).collect(), Vec::new())?;
    }
    for alike in on_same_data(results.iter().map(|(_, result)| result)) {
        let title = format!("Models side by side on {}", alike[0].about.data.as_ref().map_or("", |data| &data.source));
        page.add(Section { title, tables: vec![ranking(&alike)], ..Section::default() }, Vec::new(), Vec::new())?;
    }
    let groups = by_data(runs)?;
    for runs in &groups {
        let title = if groups.len() > 1 { format!("Training on {}", runs[0].source) } else { "Training".into() };
        let recipes = runs.iter().map(|run| format!("# {}\n{}", run.folder.display(), run.recipe));
        let folders: Vec<&PathBuf> = runs.iter().map(|run| &run.folder).collect();
        page.add(
            Section { title, settings: recipes.collect(), ..Section::default() },
            plots::training::of(&folders)?,
            folders.iter().filter_map(|run| pictures(&run.join("samples"), "step-").pop()).collect(),
        )?;
    }
    for (folder, result) in &results {
        let settings = vec![serde_json::to_string_pretty(&result.about).map_err(in_file(folder))?];
        let section = Section { settings, galleries: result.galleries(), ..result.section() };
        page.add(section, plots::of(result), pictures(folder, "grid"))?;
    }
    // A template whose name ends in `.html` escapes every value.
    let html = Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        minijinja::context! { sections => page.sections },
    );
    write_whole(path, html.map_err(in_file(path))?)
}
