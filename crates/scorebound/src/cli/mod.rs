//! The command line, which the binary and the Python package share. It is built from the [`catalog`], and
//! knows no job by name.

mod cluster;
mod commands;
mod dashboard;
mod device_check;
mod flags;
#[cfg(feature = "mpi")]
mod mpi;
mod shards;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::ArgMatches;
use serde_json::{Value as Json, json};

use crate::catalog::{self, DeviceChoice, Input, Inputs, Job, Kind, Product, Returns, Value, as_flags};
use crate::error::{Error, Result, in_file, refusal};
use crate::progress::on_device;
use crate::settings::Settings;
use cluster::Cluster;
pub use commands::command;
use flags::Common;
use terminal::say;

/// Runs a call, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    // CubeCL and wgpu give the details of a device's failure only to a logger.
    env_logger::init_from_env(env_logger::Env::new().filter_or("SCOREBOUND_LOG", "off"));
    let matches = command().get_matches_from(words);
    // A user who gives each process its shard has divided the work already.
    let has_shard = matches!(commands::chosen(&matches).1.try_get_raw("shard"), Ok(Some(_)));
    let cluster = match if has_shard { Ok(Cluster::default()) } else { Cluster::join() } {
        Ok(cluster) => cluster,
        Err(error) => return report(&error),
    };
    let outcome = on_device(|| run(&matches, &cluster));
    let ended = cluster.ranks.end(outcome.as_ref().err().map(Error::to_string).as_deref());
    // The first rank speaks for all, and a launcher passes its status on.
    let failure = outcome.and(ended.map_err(Error::from)).err().filter(|_| cluster.ranks.is_first());
    let status = failure.as_ref().map_or(0, report);
    cluster.leave();
    status
}

/// Prints the error, and returns its exit status.
fn report(error: &Error) -> u8 {
    say(&format!("error: {}", as_flags(&error.to_string())));
    if matches!(error, Error::Settings(_)) { 2 } else { 1 }
}

fn run(matches: &ArgMatches, cluster: &Cluster) -> Result<()> {
    let (words, matches) = commands::chosen(matches);
    cluster.check_same("their version", env!("CARGO_PKG_VERSION"))?;
    cluster.check_same("their command", &words)?;
    cluster.check_same(
        "‘out’",
        &matches.try_get_one::<PathBuf>("out").ok().flatten().cloned().unwrap_or_default().to_string_lossy(),
    )?;
    let mut common = Common::default();
    flags::apply(&mut common, matches, &[])?;
    common.check_counts()?;
    start_threads(common.threads.or(cluster.threads()), &common)?;
    let show = |(json, text): (Json, String)| match common.json {
        _ if !cluster.ranks.is_first() => Ok(()),
        true => print(&format!("{:#}\n", with_usual_keys(json, &common))),
        false => print(&text),
    };
    match words.as_str() {
        "devices" if matches.get_flag("check") => device_check::run(&common.devices, show),
        "devices" => show(catalog::list_devices(as_flags)),
        "completions" => print(&commands::completions(matches)),
        _ => call(commands::job(&words, matches)?, matches, &common, cluster)?.map_or(Ok(()), show),
    }
}

fn start_threads(count: Option<usize>, common: &Common) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count.unwrap_or(0));
    // A main thread that works in the pool is spared a hand-over in each operation. With several
    // devices it waits for their threads, and must not count as a worker.
    let pool = if common.devices.devices.is_none() { pool.use_current_thread() } else { pool };
    pool.build_global().map_err(|error| refusal(format!("cannot start the threads: {error}")))
}

/// What a job prints. Among several ranks, only the first is sure to have that.
fn call(
    mut job: Box<dyn Job>,
    matches: &ArgMatches,
    common: &Common,
    cluster: &Cluster,
) -> Result<Option<(Json, String)>> {
    let ranks = &cluster.ranks;
    let is_sharded = ranks.count() > 1 && shards::has_shards(&*job);
    if ranks.count() > 1 && !is_sharded && !matches!(job.command().returns, Returns::Model) {
        if !ranks.is_first() {
            return Ok(None);
        }
        say("note: this command has no shards, so it runs on the first rank alone.");
    }
    let given = commands::inputs(&*job, matches).into_iter().map(|path| Input::Source(path.into())).collect();
    let mut inputs = Inputs { given, ranks: ranks.clone(), ..Inputs::default() };
    let mut all: Vec<&mut dyn Settings> = Vec::from_iter(commands::opens_model(&*job).then_some(&mut inputs.load as _));
    all.push(&mut *job);
    let left_out: &[&str] = if is_sharded { &shards::OF_THE_WHOLE } else { &[] };
    all.iter_mut().try_for_each(|settings| flags::apply(*settings, matches, left_out))?;
    give_devices(&mut all, &common.devices, cluster)?;
    let progress = match ranks.is_first() {
        true => terminal::progress(commands::wants_dashboard(matches), ranks.count() == 1),
        false => terminal::silent_progress(),
    };
    let progress = progress.map_err(in_file("signals".as_ref()))?;
    let answer = match is_sharded {
        true => shards::run(&mut *job, &inputs, matches, ranks, &progress)?,
        false => Some(job.call(&inputs, &progress)?),
    };
    let Some(answer) = answer else { return Ok(None) };
    if let (true, Product::Result(result)) = (common.json, &answer.product) {
        result.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    }
    match answer.product {
        Product::Result(result) if common.verbose => Ok(Some((answer.json, format!("{result:#}")))),
        _ => Ok(Some((answer.json, answer.text))),
    }
}

/// Opens the devices once, if any of the settings takes them. The ranks of one machine take its cards in turn.
fn give_devices(all: &mut [&mut dyn Settings], choice: &DeviceChoice, cluster: &Cluster) -> Result<()> {
    let slots = all.iter_mut().flat_map(|settings| settings.slots());
    let slots = Vec::from_iter(slots.filter(|slot| slot.kind() == Kind::Devices));
    if slots.is_empty() {
        return Ok(());
    }
    let place = cluster.on_machine.filter(|_| choice.devices.is_none());
    let choice = DeviceChoice { devices: place.map(|_| vec!["all".into()]).or(choice.devices.clone()), ..*choice };
    let mut devices = choice.open(|warning| say(&format!("warning: {}", as_flags(&warning))))?;
    if let Some((place, _)) = place {
        devices = vec![devices.swap_remove(place % devices.len())];
    }
    slots.into_iter().try_for_each(|slot| slot.set(Value::Devices(devices.clone())))
}

/// Every object that is printed has these keys.
fn with_usual_keys(mut object: Json, common: &Common) -> Json {
    let usual = [
        ("settings", json!({})),
        ("seed", json!(common.seed.unwrap_or(0))),
        ("backend", json!("cpu")),
        ("network_calls", json!(0)),
        ("version", json!(env!("CARGO_PKG_VERSION"))),
    ];
    for (key, value) in usual {
        if object[key].is_null() {
            object[key] = value;
        }
    }
    object
}

/// A reader that has gone, as `head` does, is no failure.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(in_file("standard output".as_ref())(format!("cannot write to it: {error}")))
        }
        _ => Ok(()),
    }
}
