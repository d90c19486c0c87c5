//! The jobs as commands, and the job that a call names.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use clap_complete::Shell;

use super::flags::{self, Common, flag, help};
use crate::Load;
use crate::catalog::{self, InputSpec, Job, Returns, Takes};
use crate::error::{Result, refusal};

const DASHBOARD: &str = "dashboard";
/// The common flags that the short help shows.
const MAIN_COMMON: [&str; 3] = ["seed", "json", "verbose"];

/// The words of a job's command, and the flag that chooses it if other jobs have the same words.
fn words_of(job: &dyn Job) -> (&'static str, Option<&'static str>) {
    let words = job.command().words;
    words.split_once(" --").map_or((words, None), |(words, flag)| (words, Some(flag)))
}

/// An input may have the name of a flag, as `compare`'s first model and a schedule's `a` do.
fn id_of(input: &InputSpec) -> String {
    format!("input {}", input.name)
}

/// The paths that were given as a job's inputs.
pub fn inputs<'a>(job: &dyn Job, matches: &'a ArgMatches) -> Vec<&'a PathBuf> {
    job.command().inputs.iter().flat_map(|input| matches.get_many(&id_of(input))).flatten().collect()
}

pub fn opens_model(job: &dyn Job) -> bool {
    job.command().inputs.iter().any(|input| input.takes != Takes::Folders)
}

/// All commands, with their flags and their help.
pub fn command() -> Command {
    let (jobs, common) = (catalog::all(), Common::default());
    let jobs = Vec::from_iter(jobs.iter().map(|job| &**job));
    let global = flags::of(&common).map(|field| flag(&field).hide_short_help(!MAIN_COMMON.contains(&field.name)));
    let global = global.map(|flag| flag.global(true).help_heading("Common options").display_order(1000));
    let shell = Arg::new("shell").help("The shell").required(true).value_parser(value_parser!(Shell));
    Command::new("scorebound")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Train diffusion models and measure how likely things are under them")
        .after_help("Start with: scorebound demo")
        .args(global)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(subcommands(&jobs, 0))
        .subcommand(
            Command::new("devices")
                .about("List the devices of each backend")
                .arg(Arg::new("check").long("check").action(ArgAction::SetTrue).help(
                    "Compare each GPU, or those of --backend or --devices, with the CPU: do they agree, and how fast are they",
                ))
                .after_help("Example: scorebound devices --check"),
        )
        .subcommand(
            Command::new("completions")
                .about("Print a shell's completion script")
                .arg(shell)
                .after_help("Example: source <(scorebound completions bash)"),
        )
}

/// One command for each word that the jobs have at this depth.
fn subcommands(jobs: &[&dyn Job], depth: usize) -> Vec<Command> {
    let word = |job: &dyn Job, depth| words_of(job).0.split(' ').nth(depth);
    let command = |jobs: &[&dyn Job]| {
        let first_sentence = |job: &&dyn Job| help(job.about().split(". ").next().unwrap_or_default());
        let examples =
            jobs.iter().flat_map(|job| job.command().examples).map(|words| format!("\n  scorebound {words}"));
        let examples = String::from_iter(examples);
        let command = Command::new(word(jobs[0], depth).unwrap_or_default())
            .about(Vec::from_iter(jobs.iter().map(first_sentence)).join(". "))
            .long_about(Vec::from_iter(jobs.iter().map(|job| catalog::as_flags(job.about()))).join(" "))
            .after_help(format!("Examples:{examples}\n\n--help lists every flag."))
            .after_long_help(format!("Examples:{examples}"));
        match word(jobs[0], depth + 1) {
            Some(_) => {
                command.subcommand_required(true).arg_required_else_help(true).subcommands(subcommands(jobs, depth + 1))
            }
            None => with_arguments(command, jobs),
        }
    };
    jobs.chunk_by(|a, b| word(*a, depth) == word(*b, depth)).map(command).collect()
}

/// The command with the inputs and the flags of the jobs that share it.
fn with_arguments(command: Command, jobs: &[&dyn Job]) -> Command {
    let (first, load, common) = (jobs[0].command(), Load::default(), Common::default());
    let mut arguments = Vec::from_iter(first.inputs.iter().map(|input| {
        let name = match input.takes {
            Takes::Folders => "DIR".into(),
            Takes::ModelOrData => "MODEL|SOURCE".into(),
            Takes::Model | Takes::ModelOrNothing | Takes::ModelOrResult => input.name.to_uppercase(),
        };
        let argument =
            Arg::new(id_of(input)).value_name(name).help(help(input.help)).value_parser(value_parser!(PathBuf));
        if input.takes == Takes::Folders { argument.num_args(1..) } else { argument }
            .required(input.takes != Takes::ModelOrNothing)
    }));
    for &job in jobs {
        let switch = words_of(job).1.filter(|name| flags::of(job).all(|field| field.name != *name));
        arguments
            .extend(switch.map(|name| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help(job.about()))));
        for field in flags::of(job).chain(flags::of(&load).filter(|_| opens_model(job))) {
            let is_new = arguments.iter().all(|other| other.get_id() != field.name);
            if is_new && flags::of(&common).all(|other| other.name != field.name) {
                let is_required = field.is_required || first.required_flags.contains(&field.name);
                let is_main = is_required || jobs.iter().any(|job| job.command().main_flags.contains(&field.name));
                arguments.push(flag(&field).required(is_required && jobs.len() == 1).hide_short_help(!is_main));
            }
        }
    }
    let dashboard = Arg::new(DASHBOARD).hide_short_help(true).long(DASHBOARD).action(ArgAction::SetTrue);
    let dashboard = dashboard
        .help("Show the run in burn-train's terminal dashboard. There, q and then s stops it with a checkpoint");
    arguments.extend(matches!(first.returns, Returns::Model).then_some(dashboard));
    let choosers = Vec::from_iter(jobs.iter().filter_map(|job| words_of(*job).1));
    command.args(arguments).groups((!choosers.is_empty()).then(|| ArgGroup::new("job").args(choosers).required(true)))
}

/// The words of the command that was called, and what was given to it.
pub fn chosen(mut matches: &ArgMatches) -> (String, &ArgMatches) {
    let mut words = Vec::new();
    while let Some((word, its)) = matches.subcommand() {
        words.push(word);
        matches = its;
    }
    (words.join(" "), matches)
}

/// The job of a call, with its defaults. A flag of another job that shares its command is refused.
pub fn job(words: &str, matches: &ArgMatches) -> Result<Box<dyn Job>> {
    let is_given = |name: &str| matches.value_source(name) == Some(ValueSource::CommandLine);
    let sharing = catalog::all().into_iter().filter(|job| words_of(&**job).0 == words);
    let (mut chosen, others): (Vec<_>, Vec<_>) = sharing.partition(|job| words_of(&**job).1.is_none_or(is_given));
    let job = chosen.pop().expect("clap requires one of a command's jobs");
    for other in &others {
        let mut its_own = flags::of(&**other).filter(|field| flags::of(&*job).all(|shared| shared.name != field.name));
        if let Some(field) = its_own.find(|field| is_given(field.name)) {
            let chooser = words_of(&**other).1.unwrap_or_default();
            return Err(refusal(format!("‘{}’ only goes with ‘{chooser}’. Its meaning: {}", field.name, field.help)));
        }
    }
    Ok(job)
}

pub fn wants_dashboard(matches: &ArgMatches) -> bool {
    matches!(matches.try_get_one(DASHBOARD), Ok(Some(true)))
}

pub fn completions(matches: &ArgMatches) -> String {
    let (shell, mut script) = (*matches.get_one::<Shell>("shell").expect("it is required"), Vec::new());
    clap_complete::generate(shell, &mut command(), "scorebound", &mut script);
    String::from_utf8_lossy(&script).into()
}

#[test]
fn each_main_flag_is_one_of_its_jobs() {
    for job in catalog::all() {
        for name in job.command().main_flags {
            assert!(flags::of(&*job).any(|field| field.name == *name), "{}: {name}", job.command().name);
        }
    }
}

#[test]
fn no_command_has_two_arguments_of_one_name() {
    let mut commands = vec![command()];
    while let Some(command) = commands.pop() {
        let names = std::collections::HashSet::<_>::from_iter(command.get_arguments().map(Arg::get_id));
        assert_eq!(names.len(), command.get_arguments().count(), "{}", command.get_name());
        commands.extend(command.get_subcommands().cloned());
    }
}
