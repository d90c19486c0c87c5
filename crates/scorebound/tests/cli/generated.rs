//! Python's functions and type stubs, and the manual's reference of flags, are made from the jobs' settings. These tests
//! fail if the files are out of date, and with `SCOREBOUND_REGENERATE=1` they write them.

use scorebound::Load;
use scorebound::catalog::{
    self, DeviceChoice, Field, Job, Kind, Returns, Settings, Takes, as_flags, as_keywords, keyword,
};

use crate::sandbox::repository;

const COMMAND: &str = "SCOREBOUND_REGENERATE=1 cargo test --release --test cli generated";
const PACKAGE: &str = "crates/scorebound-python/python/scorebound";

fn assert_current(name: &str, text: &str) {
    let path = repository().join(name);
    if std::env::var_os("SCOREBOUND_REGENERATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|stored| stored.lines().eq(text.lines())),
        "{name} is out of date; run {COMMAND}"
    );
}

/// The settings by the struct that declares them, without the devices, which have common flags.
fn by_struct<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Vec<Vec<Field<'a>>> {
    let mut groups: Vec<Vec<Field>> = Vec::new();
    for field in fields.into_iter().filter(|field| field.slot.kind() != Kind::Devices) {
        match groups.iter_mut().find(|group| group[0].declared_in == field.declared_in) {
            Some(group) => group.push(field),
            None => groups.push(vec![field]),
        }
    }
    groups
}

fn python_type(field: &Field) -> String {
    match field.slot.kind() {
        // These also take the values themselves.
        _ if ["labels", "given", "classes"].contains(&field.name) => "Any",
        Kind::Switch => "bool",
        Kind::Count => "int",
        Kind::Number => "float",
        Kind::Numbers => "float | Sequence[float]",
        Kind::Text => "Path | int",
        Kind::Choice(names) => return format!("Literal{names:?}"),
        Kind::Names | Kind::Devices => "Sequence[str | int]",
        Kind::Path => "Path",
        Kind::Source => "Any",
    }
    .into()
}

fn capitalised(name: &str) -> String {
    name.split(['_', '-']).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// Adds the `TypedDict` of these keywords, and those of their groups that are new.
fn add_stubs(text: &mut String, name: &str, settings: &dyn Settings, positional: &[&str], bases: &[&str]) {
    let (fields, choice) = (settings.fields(), DeviceChoice::default());
    let has = |name| fields.iter().any(|field| field.name == name);
    let companions = [("guidance", "ConditionKeyword"), ("valid_data", "ValidLabelsKeyword")];
    let companions = companions.into_iter().filter_map(|(name, base)| has(name).then_some(base));
    let mut bases = Vec::from_iter(bases.iter().copied().chain(companions).map(String::from));
    let devices = choice.fields().into_iter().filter(|_| has("devices"));
    for group in by_struct(fields.iter().copied().filter(|field| !positional.contains(&field.name)).chain(devices)) {
        bases.push(format!("{}Keywords", group[0].declared_in));
        let heading = format!("\n\nclass {}Keywords(TypedDict, total=False):\n", group[0].declared_in);
        let line = |it: &Field| {
            format!("    {}: {}\n    \"\"\"{}\"\"\"\n", keyword(it.name), python_type(it), as_keywords(it.help))
        };
        if !text.contains(&heading) {
            text.extend([heading].into_iter().chain(group.iter().map(line)));
        }
    }
    *text += &format!("\n\nclass {}Settings({}): ...\n", capitalised(name), bases.join(", "));
}

fn python_function(job: &dyn Job, results: &str) -> String {
    let (command, fields) = (job.command(), job.fields());
    let (mut parameters, mut inputs, mut passed, mut help) = (Vec::new(), Vec::new(), String::new(), String::new());
    for input in command.inputs {
        let (star, takes) = match input.takes {
            Takes::Model => ("", "Model | Path"),
            Takes::ModelOrResult => ("", "Model | _results.Result | Path"),
            Takes::ModelOrData => ("", "Any"),
            Takes::ModelOrNothing => ("", "Any = None"),
            Takes::Folders => ("*", "Model | _results.Result | Path"),
        };
        parameters.push(format!("{star}{}: {takes}", input.name));
        inputs.push(format!("{star}{}", input.name));
        help += &format!("\n    `{}`: {}", input.name, as_keywords(input.help));
    }
    let has_defaults = command.inputs.iter().any(|input| input.takes == Takes::ModelOrNothing);
    let shares_a_name = command.inputs.iter().any(|input| fields.iter().any(|field| field.name == input.name));
    parameters.extend(shares_a_name.then(|| "/".into()));
    for field in command.positional.iter().map(|name| fields.iter().find(|field| field.name == *name).unwrap()) {
        let (name, default) =
            (keyword(field.name), if field.is_required && !has_defaults { "" } else { " | None = None" });
        parameters.push(format!("{name}: {}{default}", python_type(field)).replace("Any | None", "Any"));
        passed += &format!(", {name}={name}");
        help += &format!("\n    `{name}`: {}", as_keywords(field.help));
    }
    parameters.push(format!("**settings: Unpack[_keywords.{}Settings]", capitalised(command.name)));
    // A kind of result need not have a class of its own.
    let class = |name: String| if results.contains(&format!("class {name}(Result)")) { name } else { "Result".into() };
    let returns = match command.returns {
        Returns::Result(kind) => {
            format!("_results.{}", class(kind.map(|kind| capitalised(kind.name)).unwrap_or_default()))
        }
        Returns::Results => "dict[str, _results.Result]".into(),
        Returns::Model => "Model".into(),
        Returns::Path => "pathlib.Path".into(),
    };
    let (name, about, parameters, inputs) =
        (command.name, as_keywords(job.about()), parameters.join(", "), inputs.join(", "));
    format!(
        "\n\ndef {name}({parameters}) -> {returns}:\n    \"\"\"{about}\n{help}\n    \"\"\"\n    return cast({returns}, run(\"{name}\", [{inputs}], settings{passed}))\n"
    )
}

#[test]
fn pythons_functions_and_stubs_are_current() {
    let note = format!("# Generated from the jobs' settings by `{COMMAND}`.\n# fmt: off\n# ruff: noqa: E501, RUF002\n");
    let mut stubs = format!(
        "{note}\"\"\"The keywords of each job, which are its flags.\"\"\"\n\nfrom collections.abc import Sequence\n\
         from typing import Any, Literal, TypedDict\n\n\
         from ._settings import CommonKeywords, ConditionKeyword, Path, ValidLabelsKeyword\n"
    );
    let (jobs, results) =
        (catalog::all(), std::fs::read_to_string(repository().join(PACKAGE).join("_results.py")).unwrap());
    let mut names = Vec::from_iter(jobs.iter().map(|job| job.command().name));
    names.sort();
    let mut functions = format!(
        "{note}\"\"\"A function for each job.\"\"\"\n\nimport pathlib\nfrom collections.abc import Sequence\n\
         from typing import Any, Unpack, cast\n\nfrom . import _keywords, _results\nfrom ._models import Model\n\
         from ._run import run\nfrom ._settings import Path\n\n__all__ = {names:?}\n"
    );
    add_stubs(&mut stubs, "load", &Load::default(), &[], &[]);
    for job in &jobs {
        add_stubs(&mut stubs, job.command().name, &**job, job.command().positional, &["CommonKeywords"]);
        functions += &python_function(&**job, &results);
    }
    assert_current(&format!("{PACKAGE}/_keywords.py"), &stubs);
    assert_current(&format!("{PACKAGE}/_jobs.py"), &functions);
}

/// A table of those of a command's arguments that are `wanted`.
fn flag_table(command: &clap::Command, wanted: impl Fn(&clap::Arg) -> bool) -> String {
    let row = |argument: &clap::Arg| {
        let choices =
            Vec::from_iter(argument.get_possible_values().iter().map(|it| it.get_name().to_owned())).join("|");
        let value = argument.get_value_names().filter(|_| argument.get_action().takes_values());
        let value = value.map(|names| if choices.is_empty() { names[0].to_string() } else { choices });
        let words =
            Vec::from_iter(argument.get_long().map(|name| format!("--{name}")).into_iter().chain(value)).join(" ");
        let (help, required) =
            (argument.get_help().unwrap(), if argument.is_required_set() { " Required." } else { "" });
        format!("| `{}` | {}.{required} |\n", words.replace('|', "\\|"), help.to_string().replace('|', "\\|"))
    };
    match String::from_iter(command.get_arguments().filter(|it| wanted(it)).map(row)).as_str() {
        "" => String::new(),
        rows => format!("\n| flag | meaning |\n|---|---|\n{rows}"),
    }
}

#[test]
fn the_reference_of_flags_is_current() {
    let (program, jobs, load) = (scorebound::cli::command(), catalog::all(), Load::default());
    let mut text = format!(
        "<!-- Generated from the jobs' settings by `{COMMAND}`. -->\n# Reference of flags\n\n\
         Results go to standard output, and progress to standard error. The exit status is 0 for success, 2 for a wrong \
         call, and 1 for any other failure.\n\n\
         In Python a flag is a keyword, and in Rust a method, with `_` for `-`. Every command takes these:\n{}",
        flag_table(&program, |_| true)
    );
    // A flag that an earlier command has too is only named.
    let mut described = Vec::new();
    for job in &jobs {
        let words = job.command().words;
        let names = words.split(' ').filter(|word| !word.starts_with("--"));
        let command = names.fold(&program, |command, name| command.find_subcommand(name).unwrap());
        let is_another_jobs = |argument: &clap::Arg| {
            let has = |settings: &dyn Settings| settings.fields().iter().any(|field| argument.get_id() == field.name);
            words.contains(" --") && !argument.is_positional() && !has(&**job) && !has(&load)
        };
        let key = |argument: &clap::Arg| (argument.get_id().clone(), argument.get_help().unwrap().to_string());
        let is_new = |argument: &clap::Arg| {
            argument.is_positional() || argument.is_required_set() || !described.contains(&key(argument))
        };
        let own = Vec::from_iter(command.get_arguments().filter(|argument| !is_another_jobs(argument)));
        let table = flag_table(command, |argument| !is_another_jobs(argument) && is_new(argument));
        let known = own
            .iter()
            .filter(|argument| !is_new(argument))
            .map(|argument| format!("`--{}`", argument.get_long().unwrap()));
        text +=
            &format!("\n## {words}\n\n{} In Python it is `{}`.\n{table}", as_flags(job.about()), job.command().name);
        if let known @ [_, ..] = &Vec::from_iter(known)[..] {
            text += &format!("\nAs above: {}.\n", known.join(", "));
        }
        described.extend(own.into_iter().map(key));
    }
    assert_current("docs/reference.md", &text);
}

/// The name and the doc comment of each field of a struct in the training crate.
fn documented_fields(file: &str, name: &str) -> Vec<(String, String)> {
    let source = std::fs::read_to_string(repository().join("crates/scorebound-train/src").join(file)).unwrap();
    let body = source.split(&format!("pub struct {name} {{")).nth(1).unwrap().split("\n}").next().unwrap();
    let (mut fields, mut comment) = (Vec::new(), Vec::new());
    for line in body.lines().map(str::trim) {
        comment.extend(line.strip_prefix("/// "));
        let key = line.strip_prefix("pub ").and_then(|field| field.split(':').next());
        fields.extend(key.map(|key| (key.into(), std::mem::take(&mut comment).join(" "))));
    }
    fields
}

#[test]
fn the_reference_of_recipes_is_current() {
    let usual = toml::Table::try_from(scorebound::train::Recipe::default()).unwrap();
    let mut text = format!(
        "<!-- Generated from the recipe's fields by `{COMMAND}`. -->\n# Recipe keys\n\n\
         A recipe is a TOML file for `train --config`. Any key may be left out. A key then takes a value that\n\
         [suits the data](training.md), or else the base value in these tables. A run's `config.toml` has the values that it used.\n"
    );
    for (section, file, name) in [
        ("data", "recipe.rs", "DataSection"),
        ("network", "recipe.rs", "NetworkSection"),
        ("process", "recipe.rs", "ProcessSection"),
        ("training", "settings.rs", "Settings"),
        ("output", "settings.rs", "Output"),
    ] {
        text += &format!("\n## `[{section}]`\n\n| key | base value | meaning |\n|---|---|---|\n");
        for (key, meaning) in documented_fields(file, name) {
            let value = usual[section].get(&key).map(|value| format!("`{value}`")).unwrap_or_default();
            text += &format!("| `{key}` | {value} | {meaning} |\n");
        }
    }
    assert_current("docs/recipes.md", &text);
}
