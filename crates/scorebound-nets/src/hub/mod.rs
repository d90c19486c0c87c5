//! Files from the Hugging Face hub, through its standard cache: `refs/REVISION` holds a commit, and
//! `snapshots/COMMIT` holds the files. `.no_exist/COMMIT` has an empty file for each that the commit is known to lack.

pub mod environment;
mod request;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use serde::Deserialize;

use self::environment::{cache, is_offline};
use self::request::{explain, get};
use crate::error::InFile;
use crate::folder::read_json;
use crate::{ModelError, weights};

/// One revision of a repository.
pub struct Repository<'a> {
    /// What messages call it.
    pub label: String,
    name: &'a str,
    revision: &'a str,
    cache: PathBuf,
}

/// A commit and its files, as the hub lists them.
pub struct Commit {
    sha: String,
    pub names: Vec<String>,
}

impl<'a> Repository<'a> {
    /// `OWNER/NAME` or `OWNER/NAME@REVISION`.
    pub fn new(name: &'a str) -> Result<Self, ModelError> {
        let label = format!("hf:{name}");
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (owner, model) = (name.split_once('/'))
            .filter(|(owner, model)| is_plain(owner) && is_plain(model) && revision.split('/').all(is_plain))
            .ok_or_else(|| {
                ModelError::Hub(format!("{label}: a model on the hub is named hf:OWNER/NAME or hf:OWNER/NAME@REVISION"))
            })?;
        Ok(Self { label, name, revision, cache: cache().join(format!("models--{owner}--{model}")) })
    }

    /// Where the cache would have its files.
    pub fn snapshot(&self) -> PathBuf {
        let commit = fs::read_to_string(self.cache.join("refs").join(self.revision)).unwrap_or(self.revision.into());
        self.cache.join("snapshots").join(commit.trim())
    }

    /// Asks the hub. `fault` is why the cache does not serve, if it has any files.
    pub fn list(&self, fault: Option<ModelError>) -> Result<Commit, ModelError> {
        let in_cache =
            fault.as_ref().map_or(format!("the cache has no {}", self.label), |fault| format!("in the cache, {fault}"));
        if is_offline() {
            return Err(ModelError::Hub(format!("TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set, and {in_cache}")));
        }
        let Listing { sha, siblings } = list(self.name, self.revision).map_err(|error| {
            let more = fault.map(|_| format!(". And {in_cache}")).unwrap_or_default();
            ModelError::Hub(format!("{}: {}{more}", self.label, explain(error)))
        })?;
        let names = siblings.into_iter().map(|file| file.rfilename).filter(|file| file.split('/').all(is_plain));
        Ok(Commit { sha, names: names.collect() })
    }

    /// The path of a file, which is downloaded unless the cache has it whole.
    pub fn fetch(&self, Commit { sha, .. }: &Commit, file: &str) -> Result<PathBuf, ModelError> {
        let path = self.cache.join("snapshots").join(sha).join(file);
        if check_readable(&path).is_err() {
            download(&format!("{}/resolve/{sha}/{file}", self.name), &self.cache, &path)
                .map_err(|error| ModelError::Hub(format!("{}: {file}: {}", self.label, explain(error))))?;
        }
        Ok(path)
    }

    /// Records the commit, and files that it lacks. That only saves asking again, so a cache that is read-only will do.
    pub fn remember(&self, Commit { sha, .. }: &Commit, absent: impl IntoIterator<Item = String>) {
        for file in absent {
            scorebound_files::write_to_cache(&self.cache.join(".no_exist").join(sha).join(file), std::io::empty()).ok();
        }
        if self.revision != sha {
            scorebound_files::write_to_cache(&self.cache.join("refs").join(self.revision), sha.as_bytes()).ok();
        }
    }
}

pub fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// The hub words its errors in JSON too, and one must not pass for an index with no parts.
pub fn check_readable(path: &Path) -> Result<(), ModelError> {
    if !is_json(path) {
        return weights::read(path).map(drop);
    }
    match read_json::<serde_json::Map<_, _>>(path)?.get("error") {
        Some(error) => Err(format!("it holds an error from the hub, {error}, in place of the file")).in_file(path),
        None => Ok(()),
    }
}

#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

fn list(repository: &str, revision: &str) -> Result<Listing, Box<dyn Error>> {
    let address = format!("api/models/{repository}/revision/{}", revision.replace('/', "%2F"));
    let listing: Listing = serde_json::from_str(&get(&address, |answer| io::read_to_string(answer))?)
        .map_err(|error| format!("what the hub sent is unusable as a list of files: {error}"))?;
    if is_plain(&listing.sha) { Ok(listing) } else { Err("the hub names no commit".into()) }
}

/// Python shares the cache, so nothing takes a file's place there but a whole file of the kind that was asked for.
fn download(address: &str, cache: &Path, path: &Path) -> Result<(), Box<dyn Error>> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let unique = format!("unchecked-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let unchecked = cache.join("blobs").join(unique).with_extension(path.extension().unwrap_or_default());
    get(address, |answer| scorebound_files::write_to_cache(&unchecked, answer))?;
    let keep = || -> Result<(), Box<dyn Error>> {
        check_readable(&unchecked).map_err(|error| match error {
            ModelError::File { cause, .. } => format!("what the hub sent is unusable, and was not kept: {cause}"),
            other => other.to_string(),
        })?;
        fs::create_dir_all(path.parent().unwrap_or(cache))?;
        Ok(fs::rename(&unchecked, path)?)
    };
    keep().inspect_err(|_| drop(fs::remove_file(&unchecked)))
}

/// Whether `part` can be one part of a path and of an address as it is.
fn is_plain(part: &str) -> bool {
    !part.is_empty()
        && !part.contains("..")
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}
