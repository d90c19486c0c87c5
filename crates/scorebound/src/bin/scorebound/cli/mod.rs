//! The command line: flags in, a job of the library, its result out.

pub mod commands;
mod context;
pub mod devices;
mod flags;
mod output;
pub mod sampler;
pub mod schedule;
pub mod spelling;
mod terminal;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use scorebound::Error;
use scorebound::backend::DeviceFailure;

use commands::{demo, eval, landscape, modes, quality, questions, sample, small, train};
use context::Context;

/// Train diffusion models and measure how likely things are under them.
#[derive(Parser)]
#[command(name = "scorebound", version, after_help = "Start with: scorebound demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Train(train::Args),
    Eval(eval::Args),
    Sample(sample::Args),
    Compare(questions::Compare),
    Classify(questions::Classify),
    Outliers(questions::Outliers),
    Quality(quality::Args),
    Modes(modes::Args),
    Landscape(landscape::Args),
    /// Bound a sampler's error under a noise schedule, or find a better schedule
    #[command(subcommand, after_help = "Example: scorebound schedule tune configs/heteroscedastic.toml --steps 500")]
    Schedule(commands::schedule::Command),
    Export(small::Export),
    Merge(small::Merge),
    Report(small::Report),
    /// List the devices of each backend
    #[command(after_help = "Example: scorebound devices --json")]
    Devices,
    /// Print a shell's completion script
    #[command(after_help = "Example: source <(scorebound completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn run(Cli { command, context }: Cli) -> anyhow::Result<()> {
    context.start_threads()?;
    let progress = &terminal::progress()?;
    match command {
        Command::Demo(args) => args.run(&context, progress),
        Command::Train(args) => args.run(&context, progress),
        Command::Eval(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Sample(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Compare(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Classify(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Outliers(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Quality(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Modes(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Landscape(args) => output::show(&context, &args.run(&context, progress)?),
        Command::Schedule(command) => output::show(&context, &command.run(&context, progress)?),
        Command::Export(args) => args.run(&context, progress),
        Command::Merge(args) => output::show(&context, &args.run(progress)?),
        Command::Report(args) => args.run(&context, progress),
        Command::Devices => {
            let (object, text) = devices::list(spelling::spell);
            output::either(&context, object, &text)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "scorebound", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}

/// Runs a call, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    // CubeCL and wgpu give the details of a device's failure only to a logger.
    env_logger::init_from_env(env_logger::Env::new().filter_or("SCOREBOUND_LOG", "off"));
    let cli = Cli::parse_from(words);
    match DeviceFailure::catch(|| run(cli)).unwrap_or_else(|failure| Err(Error::Device(failure).into())) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("error: {}", spelling::spell(&format!("{error:#}")));
            if matches!(error.downcast_ref(), Some(Error::Settings(_))) { 2 } else { 1 }
        }
    }
}

#[test]
fn the_flags_are_consistent() {
    Cli::command().debug_assert();
}
