//! The command line, which the binary and the Python package share. It is built from the [`catalog`], and
//! knows no job by name.

mod commands;
mod dashboard;
mod flags;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::ArgMatches;
use serde_json::{Value as Json, json};

use crate::catalog::{self, DeviceChoice, Input, Inputs, Job, Kind, Product, Value, as_flags};
use crate::error::{Error, Result, in_file, refusal};
use crate::progress::on_device;
use crate::settings::Settings;
pub use commands::command;
use flags::Common;
use terminal::say;

/// Runs a call, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    // CubeCL and wgpu give the details of a device's failure only to a logger.
    env_logger::init_from_env(env_logger::Env::new().filter_or("SCOREBOUND_LOG", "off"));
    let matches = command().get_matches_from(words);
    let Err(error) = on_device(|| run(&matches)) else { return 0 };
    say(&format!("error: {}", as_flags(&error.to_string())));
    if matches!(error, Error::Settings(_)) { 2 } else { 1 }
}

fn run(matches: &ArgMatches) -> Result<()> {
    let (words, matches) = commands::chosen(matches);
    let mut common = Common::default();
    flags::apply(&mut common, matches)?;
    common.check_counts()?;
    start_threads(&common)?;
    let (json, text) = match words.as_str() {
        "devices" => catalog::list_devices(as_flags),
        "completions" => return print(&commands::completions(matches)),
        _ => call(commands::job(&words, matches)?, matches, &common)?,
    };
    if common.json { print(&format!("{:#}\n", with_usual_keys(json, &common))) } else { print(&text) }
}

fn start_threads(common: &Common) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(common.threads.unwrap_or(0));
    // A main thread that works in the pool is spared a hand-over in each operation. With several
    // devices it waits for their threads, and must not count as a worker.
    let pool = if common.devices.devices.is_none() { pool.use_current_thread() } else { pool };
    pool.build_global().map_err(|error| refusal(format!("cannot start the threads: {error}")))
}

fn call(mut job: Box<dyn Job>, matches: &ArgMatches, common: &Common) -> Result<(Json, String)> {
    let paths = commands::inputs(&*job, matches).into_iter();
    let mut inputs = Inputs { given: paths.map(|path| Input::Source(path.into())).collect(), ..Inputs::default() };
    let mut all: Vec<&mut dyn Settings> = Vec::from_iter(commands::opens_model(&*job).then_some(&mut inputs.load as _));
    all.push(&mut *job);
    all.iter_mut().try_for_each(|settings| flags::apply(*settings, matches))?;
    give_devices(&mut all, &common.devices)?;
    let progress = terminal::progress(commands::wants_dashboard(matches)).map_err(in_file("signals".as_ref()))?;
    let answer = job.call(&inputs, &progress)?;
    if let (true, Product::Result(result)) = (common.json, &answer.product) {
        result.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    }
    match answer.product {
        Product::Result(result) if common.verbose => Ok((answer.json, format!("{result:#}"))),
        _ => Ok((answer.json, answer.text)),
    }
}

/// Opens the devices once, if any of the settings takes them.
fn give_devices(all: &mut [&mut dyn Settings], choice: &DeviceChoice) -> Result<()> {
    let slots = all.iter_mut().flat_map(|settings| settings.slots());
    let slots = Vec::from_iter(slots.filter(|slot| slot.kind() == Kind::Devices));
    if slots.is_empty() {
        return Ok(());
    }
    let devices = choice.open(|warning| say(&format!("warning: {}", as_flags(&warning))))?;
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
