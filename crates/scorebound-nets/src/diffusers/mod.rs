//! Models in diffusers' format: a `UNet2DModel`, with or without classes, with its scheduler.
//!
//! Every field of either config is used, known not to change the function, or refused by name.
//! Clipping and thresholding belong to diffusers' sampler, not to the model, and are not applied.

mod config;
mod export;
mod files;
mod hub;
mod scheduler;
mod weight_files;

use std::ffi::OsStr;
use std::path::Path;

use burn::tensor::Device;

use crate::ModelError;
pub use export::{export, pipeline_files};
use files::Files;
pub use files::Imported;

/// Opens a folder that is flat, or has `unet/` and `scheduler/`. A `scheduler` config or its folder, if
/// given, replaces the folder's.
pub fn open_folder(folder: &Path, scheduler: Option<&Path>, device: &Device) -> Result<Imported, ModelError> {
    // The pipeline may be around a link, or around what it leads to.
    for place in [std::path::absolute(folder), folder.canonicalize()].into_iter().flatten() {
        check_surroundings(&place)?;
    }
    with_files_of(folder, |files| files.open(scheduler, device))
}

/// A U-Net that is named directly still belongs to the pipeline around it, and a snapshot to its repository.
fn check_surroundings(folder: &Path) -> Result<(), ModelError> {
    let is_pipeline = folder.join("unet/config.json").is_file();
    let (Some(name), Some(parent)) = (folder.file_name().map(OsStr::to_string_lossy), folder.parent()) else {
        return Ok(());
    };
    if is_pipeline {
        return hub::check_snapshot(folder);
    }
    let is_listed = config::parts(&parent.join(files::INDEX)).is_ok_and(|parts| parts.contains_key(name.as_ref()));
    if is_listed || name.to_lowercase().starts_with("unet") {
        with_files_of(parent, |files| files.check_pipeline())?;
        hub::check_snapshot(parent)?;
    }
    Ok(())
}

fn with_files_of<T>(folder: &Path, then: impl FnOnce(Files) -> T) -> T {
    then(Files {
        label: &folder.to_string_lossy(),
        names: files::names_in(folder),
        fetch: &|name| Ok(folder.join(name)),
    })
}

/// What a scheduler's config says of its model, as JSON: the `process` and its `widest` range, the `timesteps`, the
/// `prediction`, the pixels' `transform`, and `notes`. The error says why the config is refused.
pub fn describe_scheduler(config: serde_json::Map<String, serde_json::Value>) -> Result<serde_json::Value, String> {
    scheduler::Scheduler::parse(config, None).map(|scheduler| serde_json::json!(scheduler))
}

/// Opens `OWNER/NAME` or `OWNER/NAME@REVISION` from the Hugging Face hub or its cache.
pub fn open_hub(name: &str, scheduler: Option<&Path>, device: &Device) -> Result<Imported, ModelError> {
    hub::open(name, &|files| files.open(scheduler, device))
}
