//! The flags and JSON keys of commits `be6eb2d` and `5c42968`, which scripts may rely on. The lists in
//! `fixtures/released` lose a line only with a step in the changelog.

use crate::sandbox::Sandbox;

/// Each line is a command, a colon, and some words.
fn lines(list: &str) -> impl Iterator<Item = (&str, std::str::SplitWhitespace<'_>)> {
    list.lines().map(|line| line.split_once(':').unwrap()).map(|(command, words)| (command, words.split_whitespace()))
}

/// `--flag` takes no value, `--flag=` takes one, and `--flag=name` takes that name.
#[test]
fn every_flag_is_still_taken() {
    let sandbox = Sandbox::new();
    for (command, flags) in lines(include_str!("../fixtures/released/flags.txt")) {
        let [help, _] = sandbox.run(&format!("{command} --help"));
        for flag in flags {
            match flag.strip_suffix('=') {
                Some(name) => assert!(help.contains(&format!(" {name} <")), "{command} {flag}"),
                // clap reads the flags in order, so it refuses a wrong one before it comes to --help.
                None => drop(sandbox.run(&format!("{command} {flag} --help"))),
            }
        }
    }
    sandbox.fails("eval --scheme=none --help", 2, "invalid value");
    sandbox.fails("eval --no-such-flag --help", 2, "unexpected argument");
}

#[test]
fn every_json_key_is_still_given() {
    let sandbox = Sandbox::new();
    for (words, pointers) in lines(include_str!("../fixtures/released/keys.txt")) {
        let object = sandbox.json(words);
        let missing: Vec<_> = pointers.filter(|pointer| object.pointer(pointer).is_none()).collect();
        assert!(missing.is_empty(), "{words}: {missing:?}");
    }
}
