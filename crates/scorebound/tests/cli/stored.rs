//! What users stored in format version 1 opens, resumes and gives the same numbers. The files in
//! `fixtures/v1` are never made again; a new format gets a folder of its own.

use std::path::Path;

use scorebound::Estimate;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, number};

/// In nats. Processors round differently, which moves these values by about 1e-5.
const TOLERANCE: f64 = 1e-3;

fn stored() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1"), ".");
    sandbox
}

/// Every value of `old` is in `new`, numbers to the tolerance.
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_holds(&new[key], old, &format!("{place}.{key}")))
        }
        Value::Array(values) => {
            values.iter().enumerate().for_each(|(at, old)| assert_holds(&new[at], old, &format!("{place}[{at}]")))
        }
        Value::Number(_) if old.is_f64() => {
            assert!((number(new) - number(old)).abs() <= TOLERANCE, "{place}: {new} was {old}")
        }
        _ if [".version", ".estimator_version", ".device"].iter().any(|key| place.ends_with(key)) => {}
        _ => assert_eq!(new, old, "{place}"),
    }
}

#[test]
fn the_run_evaluates_to_its_stored_results() {
    let sandbox = stored();
    let calls = [
        ("bounds", "eval run --bounds --critic off --samples 4 --steps 32 --ode-steps 16 --elbo-draws 12 --probes 1"),
        ("likelihood", "eval run --data digits --limit 4 --steps 32 --ode-steps 16 --elbo-draws 12 --probes 1"),
        ("samples", "sample run --samples 2 --steps 32 --sampler high-density --threshold 2"),
        ("schedule", "schedule bound run --data digits --samples 4 --steps 5 --schedule free-grid.toml"),
    ];
    for (name, words) in calls {
        sandbox.run(&format!("{words} --out again/{name}"));
        let mut stored = sandbox.stored(&format!("{name}/result.json"));
        if name == "bounds" {
            // Version 1's R^U lacks the step correction, and is biased.
            let corrected =
                |row: &Value| number(&row["r0"]) - number(&row["log_p_ode"]) + number(&row["step_error"]) / 3.0;
            let new = Estimate::of(stored["per_sample"].as_array().unwrap().iter().map(corrected));
            let old: Estimate = serde_json::from_value(std::mem::replace(&mut stored["kl_upper"], json!(new))).unwrap();
            stored["warnings"][0] =
                stored["warnings"][0].as_str().unwrap().replace(&old.to_string(), &new.to_string()).into();
        }
        if name == "samples" {
            // The same note, in today's words.
            stored["notes"][0] =
                "The high-density sampler's log-densities are approximate: they would be exact for a perfect network."
                    .into();
        }
        let again = sandbox.stored(&format!("again/{name}/result.json"));
        // The stored standard errors lack the steps' error.
        let rows = again["per_sample"].as_array().into_iter().flatten();
        let steps = Estimate::of(rows.filter_map(|row| row["solve"]["systematic_error"].as_f64())).mean / 1.96;
        for (key, unit) in [("log_p_ode", 1.0), ("kl_lower", 1.0), ("bits_per_dim_ode", 64.0 * 2f64.ln())] {
            if let Some(stderr) = stored.pointer_mut(&format!("/{key}/stderr")) {
                *stderr = number(stderr).hypot(steps / unit).into();
            }
        }
        assert_holds(&again, &stored, name);
    }
}

#[test]
fn the_run_resumes() {
    let sandbox = stored();
    sandbox.run("train --out run --resume --steps 40");
    sandbox.run("eval run --data digits --limit 4 --steps 32 --ode-steps 16 --elbo-draws 12 --probes 1 --out again");
    assert_holds(
        &sandbox.stored("again/result.json")["per_sample"],
        &sandbox.stored("resumed/result.json")["per_sample"],
        "resumed",
    );
}

#[test]
fn the_results_open_whole() {
    let sandbox = stored();
    for name in ["bounds", "likelihood", "samples", "schedule", "modes", "landscape", "tuned"] {
        let read = scorebound::ResultFile::read(&sandbox.path(name)).unwrap();
        assert_eq!(json!(read)["estimator_version"], 1);
        assert_holds(&json!(read), &sandbox.stored(&format!("{name}/result.json")), name);
    }
    sandbox.run("report . --out page.html");
}

/// A run on a table from before there were schemas keeps its standardised columns, and holds out every tenth row.
#[test]
fn the_run_of_a_table_keeps_its_transform_and_its_split() {
    let sandbox = stored();
    let words = "eval table/run --data table/rows.csv --steps 32 --out";
    sandbox.run(&format!("{words} again"));
    assert_holds(
        &sandbox.stored("again/result.json")["per_sample"],
        &sandbox.stored("table/scores/result.json")["per_sample"],
        "scores",
    );
    sandbox.run("train --data table/rows.csv --out table/run --resume --steps 40");
    sandbox.run(&format!("{words} resumed-again"));
    assert_holds(
        &sandbox.stored("resumed-again/result.json")["per_sample"],
        &sandbox.stored("table/resumed/result.json")["per_sample"],
        "resumed",
    );
    sandbox.fails("predict table/run --data table/rows.csv", 2, "has no schema");
}
