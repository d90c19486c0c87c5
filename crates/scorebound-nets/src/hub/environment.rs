//! The variables that steer the hub's client, as Python's `huggingface_hub` reads them.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use ureq::Proxy;

/// Seconds without a byte from the hub, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const PATIENCE: u32 = 60;

pub fn is_offline() -> bool {
    is_true(first_of(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]))
}

pub fn endpoint() -> String {
    first_of(&["HF_ENDPOINT"]).unwrap_or("https://huggingface.co".into())
}

pub fn cache() -> PathBuf {
    path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home().join("hub"))
}

pub fn patience() -> Duration {
    let seconds = first_of(&["HF_HUB_DOWNLOAD_TIMEOUT"]).and_then(|seconds| seconds.trim().parse::<u32>().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(PATIENCE).into())
}

pub fn token() -> Option<String> {
    let stored = || fs::read_to_string(path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home().join("token"))).ok();
    let token = first_of(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(stored);
    token.filter(|_| !is_true(first_of(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]))).map(|token| token.trim().into())
}

/// The proxy of the endpoint's scheme, or else `all_proxy`. ureq's own choice is the other way round.
pub fn proxy() -> Result<Option<Proxy>, ureq::Error> {
    let own =
        if endpoint().starts_with("http:") { ["http_proxy", "HTTP_PROXY"] } else { ["https_proxy", "HTTPS_PROXY"] };
    let Some(address) = first_of(&own).or(first_of(&["all_proxy", "ALL_PROXY"])) else { return Ok(None) };
    let named = Proxy::new(&address)?;
    let mut proxy = Proxy::builder(named.protocol()).host(named.host()).port(named.port());
    proxy = named.username().into_iter().fold(proxy, ureq::ProxyBuilder::username);
    proxy = named.password().into_iter().fold(proxy, ureq::ProxyBuilder::password);
    let exempt = first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    exempt.split(',').map(str::trim).fold(proxy, ureq::ProxyBuilder::no_proxy).build().map(Some)
}

fn home() -> PathBuf {
    let caches = || path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
    path(&["HF_HOME"]).unwrap_or_else(|| caches().join("huggingface"))
}

/// A variable's path, with `~` and other variables in it expanded.
fn path(names: &[&str]) -> Option<PathBuf> {
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    Some(shellexpand::full_with_context_no_errors(&first_of(names)?, home, |name| env::var(name).ok()).as_ref().into())
}

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
