//! Which of a diffusers model's files the hub's cache must hold, and fetching the rest.

use std::ffi::OsStr;
use std::path::Path;

use super::files::{self, Files, INDEX, Imported};
use super::weight_files::FULL;
use crate::ModelError;
use crate::error::require;
use crate::hub::environment::is_offline;
use crate::hub::{Repository, check_readable, is_json};

/// Gives the model's files to `open`. A model that is whole in the cache is used without asking the hub.
pub fn open(name: &str, open: &dyn Fn(&Files) -> Result<Imported, ModelError>) -> Result<Imported, ModelError> {
    let repository = Repository::new(name)?;
    let (label, snapshot) = (&repository.label, repository.snapshot());
    let fetch = |file: &str| {
        let path = snapshot.join(file);
        // Weights are checked as they are read.
        if is_json(&path) { check_readable(&path).map(|()| path) } else { Ok(path) }
    };
    let cached = Files { label, names: files::names_in(&snapshot), fetch: &fetch };
    let commit = match check_whole(&cached, &snapshot, is_offline()).and_then(|()| open(&cached)) {
        Ok(imported) => return Ok(imported),
        Err(fault) => repository.list((!cached.names.is_empty()).then_some(fault))?,
    };
    let listed = Files { label, names: commit.names.clone(), fetch: &|file| repository.fetch(&commit, file) };
    let imported = open(&listed)?;
    let folder = listed.unet_folder()?;
    let telling = FULL.iter().map(|name| format!("{folder}{name}")).chain([INDEX.into()]);
    repository.remember(&commit, telling.filter(|file| !listed.has(file)));
    Ok(imported)
}

/// Refuses a cache that lacks a file which would change the answer: the index, which tells a latent pipeline, or
/// the full weights. Offline, a flat model needs no index.
fn check_whole(cached: &Files, snapshot: &Path, is_offline: bool) -> Result<(), ModelError> {
    let folder = cached.unet_folder()?;
    cached.check_pipeline()?;
    require!(
        is_known(snapshot, INDEX) || is_offline && folder.is_empty(),
        "{} lacks {INDEX}, which tells whether the U-Net works on pixels; open the model once online",
        cached.label
    );
    if let Some(variant) = cached.weights()?.variant {
        require!(
            FULL.iter().all(|name| is_known(snapshot, &format!("{folder}{name}"))),
            "{} has the `{variant}` variant without the full weights; open the model once online, or name the folder {} for that variant",
            cached.label,
            snapshot.display()
        );
    }
    Ok(())
}

/// Refuses a pipeline's folder if it is a snapshot in the cache, and its index was never fetched.
pub fn check_snapshot(folder: &Path) -> Result<(), ModelError> {
    let name = |up: usize| folder.ancestors().nth(up).and_then(Path::file_name).and_then(OsStr::to_str);
    if let (Some("snapshots"), Some(repository)) = (name(1), name(2).and_then(|name| name.strip_prefix("models--"))) {
        require!(
            is_known(folder, INDEX),
            "{}: this part of the hub's cache lacks {INDEX}, which tells whether the U-Net works on pixels; open hf:{} once online",
            folder.display(),
            repository.replacen("--", "/", 1)
        );
    }
    Ok(())
}

/// Whether a snapshot has a file, or its commit is known to lack it.
fn is_known(snapshot: &Path, file: &str) -> bool {
    let absent = || Some(snapshot.parent()?.with_file_name(".no_exist").join(snapshot.file_name()?).join(file));
    snapshot.join(file).is_file() || absent().is_some_and(|mark| mark.exists())
}
