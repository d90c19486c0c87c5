//! Finding a model's files on the Hugging Face hub, through its standard cache.

use std::path::Path;

use hf_hub::{HFClientSync, HFError};

use super::Files;
use crate::ModelError;

/// A model that is whole in the cache is used without asking the hub.
pub fn locate(name: &str, scheduler: Option<&Path>) -> Result<Files, ModelError> {
    let failure = |cause: &dyn std::fmt::Display| ModelError::Hub(format!("hf:{name}: {cause}"));
    let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.contains("..")
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let (owner, model) = (repository.split_once('/'))
        .filter(|(owner, model)| is_plain(owner) && is_plain(model) && revision.split('/').all(is_plain))
        .ok_or_else(|| failure(&"a model on the hub is named hf:OWNER/NAME or hf:OWNER/NAME@REVISION"))?;
    let repository = HFClientSync::new().map_err(|error| failure(&error))?.model(owner, model);

    let search = |cached_only: bool| {
        Files::locate(&format!("hf:{name}"), scheduler, |file| {
            match repository.download_file().filename(file).revision(revision).local_files_only(cached_only).send() {
                Ok(path) => Ok(Some(path)),
                Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
                Err(
                    error @ (HFError::AuthRequired { .. } | HFError::Forbidden { .. } | HFError::RepoNotFound { .. }),
                ) => Err(failure(&format_args!("{error}. Check the name; a private or gated model needs HF_TOKEN"))),
                Err(error) => Err(failure(&error)),
            }
        })
    };
    let is_offline = std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
    match search(true) {
        Ok(files) => Ok(files),
        Err(error) if is_offline => Err(failure(&format_args!("HF_HUB_OFFLINE is set, and in the cache {error}"))),
        Err(_) => search(false),
    }
}
