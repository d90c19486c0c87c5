//! The claim on a run folder, which keeps it from being shared or overwritten by accident.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use scorebound_files::{Folder, Proof};
use scorebound_nets::RunFolder;
use toml::Table;

use crate::checkpoint::{self, Checkpoints};
use crate::{Recipe, TrainError, metrics};

const CONFIG: &str = "config.toml";

/// While this or a clone lives, no other process can train into its folder.
#[derive(Clone, Debug)]
pub struct RunLock(Arc<Folder>);

impl RunLock {
    /// Claims `folder`, and creates it if need be.
    pub fn acquire(folder: &Path) -> Result<Self, TrainError> {
        let run = Self(Folder::claim(folder, "run", Proof::Name)?.into());
        // A run that came without its record, as a copy may, is known by its recipe.
        if run.has_run() && !run.0.owns(CONFIG) {
            run.contents().iter().try_for_each(|name| run.0.adopt(name))?;
        }
        Ok(run)
    }

    /// What all of the run's files are written through.
    pub fn folder(&self) -> &Folder {
        &self.0
    }

    /// The keys of the recipe in `folder`, if a run has been started there.
    pub fn stored_recipe(folder: &Path) -> Result<Option<Table>, TrainError> {
        let path = folder.join(CONFIG);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Recipe::parse(&text.map_err(TrainError::file(&path))?).map(Some).map_err(TrainError::file(&path)),
        }
    }

    /// The name of the grid of a step's samples.
    pub fn grid_name(step: u64) -> String {
        format!("samples/step-{step:09}.png")
    }

    /// Whether the run in `folder` has a checkpoint. Its model is saved only once it has.
    pub fn has_checkpoint(folder: &Path) -> bool {
        !Checkpoints::of(folder).list().is_empty()
    }

    /// The files here that have the name of one of a run's, with the recipe last.
    fn contents(&self) -> Vec<String> {
        let within = |folder: &'static str| {
            let entries = fs::read_dir(self.0.path().join(folder)).into_iter().flatten().flatten();
            entries.map(move |entry| format!("{folder}/{}", entry.file_name().display()))
        };
        let is_of_step = |name: &String| {
            let step = name.split(['-', '.']).nth(1).and_then(|step| step.parse().ok());
            step.is_some_and(|step| [checkpoint::name(step), Self::grid_name(step)].contains(name))
        };
        let of_steps = within("checkpoints").chain(within("samples")).filter(is_of_step);
        let events = within(metrics::EVENTS).filter(|name| name.ends_with(".scorebound"));
        let names = RunFolder::FILES.map(String::from).into_iter().chain(of_steps).chain(events);
        let names = names.chain([checkpoint::BEST, metrics::TABLE, CONFIG].map(String::from));
        names.filter(|name| self.0.path().join(name).exists()).collect()
    }

    /// Whether the folder has a run's recipe, which is written first and removed last.
    fn has_run(&self) -> bool {
        let text = fs::read_to_string(self.0.path().join(CONFIG)).unwrap_or_default();
        text.parse::<Table>().is_ok_and(|table| table.contains_key("format_version"))
    }

    /// Whether a model is here whose checkpoints were removed.
    fn is_model_alone(&self) -> bool {
        RunFolder::new(self.0.path()).has_model() && !Self::has_checkpoint(self.0.path())
    }

    /// Begins a new run of this recipe. One that is there is removed if `overwrite` says so.
    pub fn begin(&self, recipe: &Recipe, overwrite: bool) -> Result<(), TrainError> {
        self.check_free(overwrite)?;
        self.contents().iter().try_for_each(|name| self.0.remove(name))?;
        self.store(recipe)
    }

    /// Whether a new run can [begin](Self::begin) here.
    pub fn check_free(&self, overwrite: bool) -> Result<(), TrainError> {
        if self.has_run() && !overwrite {
            let resume = if self.is_model_alone() { "" } else { "continue it with ‘resume’, " };
            return Err(TrainError::file(self.0.path())(format!(
                "a run is here already: {resume}replace it with ‘overwrite’, or choose another ‘out’"
            )));
        }
        Ok(self.contents().iter().try_for_each(|name| self.0.check_free(name))?)
    }

    /// Goes on with the run that is here, if its recipe is this one but for more steps, `accumulate`
    /// and the output. With no run here, begins one.
    pub fn resume(&self, recipe: &Recipe) -> Result<(), TrainError> {
        let Some(stored) = Self::stored_recipe(self.0.path())?.filter(|_| self.has_run()) else {
            return self.begin(recipe, false);
        };
        if self.is_model_alone() {
            let why = "this run has a model but no checkpoint to resume from; fine-tune it with ‘init’, or replace it with ‘overwrite’";
            return Err(TrainError::file(self.0.path())(why));
        }
        match recipe.conflicts(&Recipe::default().overridden(&[stored])?).join("; ").as_str() {
            "" => self.store(recipe),
            conflicts => Err(TrainError::Settings(format!(
                "the run in {} cannot resume with a changed config: {conflicts}",
                self.0.path().display()
            ))),
        }
    }

    fn store(&self, recipe: &Recipe) -> Result<(), TrainError> {
        Ok(self.0.write(CONFIG, recipe.text())?)
    }
}
