//! The format version that every stored file carries.

/// A file of a format version that this release does not know.
#[derive(Debug, thiserror::Error)]
#[error("it has format version {found}, and this scorebound reads version {newest}: upgrade it")]
pub struct UnknownVersion {
    found: u32,
    newest: u32,
}

/// Accepts every version from 1 to the `newest`.
pub fn check_version(found: u32, newest: u32) -> Result<(), UnknownVersion> {
    if (1..=newest).contains(&found) { Ok(()) } else { Err(UnknownVersion { found, newest }) }
}
