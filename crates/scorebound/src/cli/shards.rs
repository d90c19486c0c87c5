//! A job that has shards, on several ranks: each computes one shard, and the first merges them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use scorebound_backend::Ranks;
use scorebound_files::{Folder, Proof};

use crate::catalog::{Answer, Inputs, Job, Value};
use crate::error::{Result, in_file};
use crate::results::{Output, RESULT};
use crate::settings::{Out, Settings};
use crate::{Event, Merge, Progress};

/// The flags that are for the merged result, and not for a shard.
pub const OF_THE_WHOLE: [&str; 2] = ["out", "per_sample"];
/// The bytes of a file that travel at once.
const PIECE: u64 = 1 << 24;

pub fn has_shards(job: &dyn Job) -> bool {
    job.fields().iter().any(|field| field.name == "shard")
}

/// Runs a `job` that has none of the flags [of the whole](OF_THE_WHOLE). Only the first rank has an answer. The ranks
/// need no file system in common.
pub fn run(
    job: &mut dyn Job,
    inputs: &Inputs,
    matches: &ArgMatches,
    ranks: &Ranks,
    progress: &Progress,
) -> Result<Option<Answer>> {
    let [out, table] = OF_THE_WHOLE.map(|name| matches.get_one::<PathBuf>(name).cloned());
    let whole = Out { out, overwrite: matches.get_flag("overwrite") };
    if ranks.is_first() {
        let output = Output::claim(&whole, table.as_deref(), &job.data_paths(), progress)?;
        if let Some(folder) = output.folder().filter(|it| it.path().join(RESULT).exists() && !whole.overwrite) {
            return Err(in_file(folder.path())("it holds a result; choose another ‘out’, or pass ‘overwrite’"));
        }
    }
    ranks.exchange(&[])?;

    // Under `out`, a shard outlives a job that is stopped, and the same command goes on with it.
    let scratch = tempfile::tempdir().map_err(in_file(&std::env::temp_dir()))?;
    let (number, count) = (ranks.rank() + 1, ranks.count());
    let own = whole.out.as_deref().unwrap_or(scratch.path()).join(format!("shard-{number}-of-{count}"));
    job.set("shard", Value::Text(format!("{number}/{count}")))?;
    job.set("out", Value::Path(own.clone()))?;
    job.call(inputs, &without_saving(progress))?;

    let shard = Folder::claim(&own, "result", Proof::Contents)?;
    let copies = Vec::from_iter((1..count).map(|rank| scratch.path().join(format!("rank-{rank}"))));
    for (rank, copy) in (1..).zip(&copies) {
        send(ranks, rank, &shard, copy)?;
    }
    let merge = || {
        let mut merge = Merge::new([own.clone()].into_iter().chain(copies)).overwrite(whole.overwrite);
        for (name, path) in OF_THE_WHOLE.into_iter().zip([whole.out, table]) {
            path.into_iter().try_for_each(|path| merge.set(name, Value::Path(path)))?;
        }
        merge.run(progress).map(Answer::from)
    };
    let answer = ranks.is_first().then(merge).transpose()?;
    ranks.exchange(&[])?;
    shard.discard()?;
    Ok(answer)
}

/// Where a shard is saved is of no use to the user.
fn without_saving(progress: &Progress) -> Progress {
    let listener = progress.clone();
    progress.clone().with_listener(move |event| {
        if !matches!(event, Event::Status(text) if text.starts_with("Saved ")) {
            listener.tell(event);
        }
    })
}

/// Gives the first rank a `copy` of the `shard` of the rank `from`, without the pictures, which a merge draws anew.
fn send(ranks: &Ranks, from: usize, shard: &Folder, copy: &Path) -> Result<()> {
    let is_sender = ranks.rank() == from;
    let names =
        shard.recorded().into_iter().filter(|name| is_sender && !name.ends_with(".png") && !name.ends_with(".svg"));
    let names = ranks.exchange(Vec::from_iter(names).join("\n").as_bytes())?.swap_remove(from);
    let copy = ranks.is_first().then(|| Folder::claim(copy, "result", Proof::Name)).transpose()?;
    for name in String::from_utf8_lossy(&names).lines() {
        let path = shard.path().join(name);
        let mut source: Option<File> = is_sender.then(|| fs::File::open(&path)).transpose().map_err(in_file(&path))?;
        let mut target = copy.as_ref().map(|copy| copy.open_growing(name)).transpose()?;
        loop {
            let mut piece = Vec::new();
            source.as_mut().map(|file| file.take(PIECE).read_to_end(&mut piece)).transpose().map_err(in_file(&path))?;
            let piece = ranks.exchange(&piece)?.swap_remove(from);
            if piece.is_empty() {
                break;
            }
            target.iter_mut().try_for_each(|file| std::io::Write::write_all(file, &piece)).map_err(in_file(&path))?;
        }
    }
    Ok(())
}
