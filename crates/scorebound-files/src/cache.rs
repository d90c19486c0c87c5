//! Files of a cache, which any process may write at any time because all would write the same.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

/// Puts all that `source` gives at `path`, whole or not at all. The folders above it are created.
pub fn write_to_cache(path: &Path, mut source: impl Read) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // A download may be killed, and a file without a name leaves nothing behind.
    let mut whole = tempfile::tempfile_in(folder)?;
    io::copy(&mut source, &mut whole)?;
    whole.rewind()?;
    let mut named = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    io::copy(&mut whole, &mut named)?;
    named.as_file().sync_all()?;
    named.persist(path).map(drop).map_err(|failure| failure.error)
}
