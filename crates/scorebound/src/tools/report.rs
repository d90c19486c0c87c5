//! `report`.

use std::fs;
use std::path::{Path, PathBuf};

use scorebound_files::{Folder, LoneFile, Proof};
use scorebound_report::{Page, Section, data_url};
use serde_json::json;
use walkdir::WalkDir;

use super::any_result::kinds;
use super::titles::{Titles, add_paths};
use crate::error::{Result, in_file};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Product, Returns, Takes};
use crate::jobs::{is_run, training_sections};
use crate::results::{RESULT, write_plots};
use crate::settings::Settings;
use crate::{Progress, ResultFile};

/// How deep the folders are searched.
const DEPTH: usize = 3;

/// Turn runs and results into one HTML page that works offline, and their plots into SVG files.
#[derive(Clone, Debug, Default, Settings)]
pub struct Report {
    #[setting(skip)]
    folders: Vec<PathBuf>,
    /// The page, or a folder for it. The default is report.html.
    #[setting(value = "FILE.html|DIR")]
    out: Option<PathBuf>,
}

impl Job for Report {
    fn command(&self) -> Command {
        const INPUTS: &[InputSpec] = &[InputSpec {
            name: "parts",
            help: "Runs and saved results, or folders that hold them.",
            takes: Takes::Folders,
        }];
        Command {
            main_flags: &["out"],
            examples: &["report checkpoints/demo landscape --out report.html"],
            ..Command::new("report", INPUTS, Returns::Path)
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let page = Self { folders: inputs.folders(), ..self.clone() }.run(progress)?;
        let (json, text) = (json!({ "out": page.to_string_lossy() }), format!("Wrote {}\n", page.display()));
        Ok(Answer { json, text, product: Product::Path(page) })
    }
}

impl Report {
    /// The job for folders of runs and results, or folders that hold them.
    pub fn new(folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { folders: folders.into_iter().map(Into::into).collect(), out: None }
    }

    /// Runs the job, and returns the page's path.
    pub fn run(&self, progress: &Progress) -> Result<PathBuf> {
        progress.job(self, || {
            let out = self.out.clone().unwrap_or_default();
            let is_page = out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
            let path = if is_page { out } else { out.join("report.html") };
            write(&Page::of(&self.sections()?), &path, progress).map(|()| path)
        })
    }

    fn sections(&self) -> Result<Vec<Section>> {
        let mut found: Vec<PathBuf> = Vec::new();
        for folder in &self.folders {
            fs::metadata(folder).map_err(in_file(folder))?;
            let below = WalkDir::new(folder).max_depth(DEPTH).sort_by_file_name().into_iter();
            let mut below =
                below.map(|entry| Ok(entry.map_err(in_file(folder))?.into_path())).collect::<Result<Vec<_>>>()?;
            below.retain(|path| is_run(path) || path.join(RESULT).is_file());
            if below.is_empty() {
                return Err(in_file(folder)("there is no run and no result.json in this folder"));
            }
            below.retain(|path| found.iter().all(|other| other.canonicalize().ok() != path.canonicalize().ok()));
            found.extend(below);
        }
        let of_results = Vec::from_iter(found.iter().filter(|path| path.join(RESULT).is_file()));
        let results = of_results.iter().map(|path| ResultFile::read(path)).collect::<Result<Vec<_>>>()?;
        let mut sections = Vec::from_iter(kinds().iter().flat_map(|kind| (kind.overview)(&results)));
        sections.extend(training_sections(&found)?);
        for (folder, result) in of_results.into_iter().zip(&results) {
            let grid = fs::read(folder.join("grid.png")).ok();
            sections.push(Section {
                galleries: result.galleries(),
                pictures: Vec::from_iter(grid.map(|png| ("Samples, each above its bits/dim.".into(), png))),
                settings: vec![format!("{:#}", json!(result.about))],
                ..result.section(true)
            });
        }
        let mut paths = found.iter().filter(|path| is_run(path)).map(|path| path.display().to_string()).collect();
        results.iter().for_each(|result| add_paths(&result.summary(), &mut paths));
        let titles = Titles::of(paths);
        sections.iter_mut().for_each(|section| section.rewrite(|text| titles.apply(text)));
        Ok(sections)
    }
}

/// Writes the page, and its plots into a folder beside it whose name ends in `-plots`.
fn write(page: &Page, path: &Path, progress: &Progress) -> Result<()> {
    // A page says in its first line that it is scorebound's, and holds each of its plots. That is proof of both
    // where they came without their record.
    let earlier = path
        .is_file()
        .then(|| fs::read_to_string(path).ok())
        .flatten()
        .filter(|text| text.starts_with(Page::BEGINNING));
    let file = LoneFile::claim(path, earlier.is_some())?;
    let folder = path.with_file_name(format!("{}-plots", path.file_stem().unwrap_or_default().display()));
    if !page.plots.is_empty() || folder.exists() {
        let folder = Folder::claim(&folder, "plots", Proof::Contents)?;
        for (name, _) in &page.plots {
            let is_in_page =
                |svg: Vec<u8>| earlier.as_ref().is_some_and(|page| page.contains(&data_url("svg+xml", &svg)));
            if fs::read(folder.path().join(name)).is_ok_and(is_in_page) {
                folder.adopt(name)?;
            }
        }
        let written = write_plots(&folder, page.plots.clone(), progress)?;
        folder.recorded().iter().filter(|name| !written.contains(name)).try_for_each(|name| folder.remove(name))?;
    }
    Ok(file.stream(|file| file.write_all(page.html.as_bytes()))?)
}
