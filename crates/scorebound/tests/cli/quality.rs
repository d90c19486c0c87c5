//! `quality` on rows. Pictures need a DINOv2, which the Python tests make with `transformers`.

use serde_json::Value;

use crate::sandbox::{Sandbox, number};

const CLASSES: &str = "datasets/three-classes.toml";

fn errors_from_zero(result: &Value) -> f64 {
    number(&result["kernel_distance"]) / number(&result["kernel_distance"]["stderr"])
}

/// A table of a model's samples.
fn table(sandbox: &Sandbox, name: &str, flags: &str) {
    sandbox.json(&format!("sample {CLASSES} --steps 32 {flags} --out {name}"));
    sandbox.copy(&sandbox.path(&format!("{name}/samples.npy")), &format!("{name}.npy"));
}

#[test]
fn the_same_data_split_in_two_is_at_no_distance() {
    let sandbox = Sandbox::new();
    table(&sandbox, "rows", "--samples 4000");
    let result = sandbox.json("quality rows.npy --data rows.npy");
    assert!(errors_from_zero(&result).abs() < 2.5 && number(&result["recall"]) > 0.9, "{result}");
    assert!(result["features"] == "normal scores" && result["samples"] == 512 && result["warnings"][0].is_null());
}

#[test]
fn a_model_its_saved_samples_and_their_array_agree() {
    let sandbox = Sandbox::new();
    let exact = sandbox.json(&format!("quality {CLASSES} --data {CLASSES} --steps 32"));
    assert!(errors_from_zero(&exact).abs() < 2.5, "{exact}");
    let one = sandbox
        .json(&format!("quality {CLASSES} --data {CLASSES} --steps 32 --threshold -1 --samples 200 --out judged"));
    assert!(number(&one["recall"]) < 0.8 && number(&one["precision"]) > 0.9, "{one}");
    table(&sandbox, "sharp", "--threshold -1 --samples 200");
    for source in ["sharp", "sharp.npy"] {
        let saved = sandbox.json(&format!("quality {source} --data {CLASSES}"));
        assert!((number(&saved["kernel_distance"]) - number(&one["kernel_distance"])).abs() < 1e-5, "{saved} {one}");
    }
    sandbox.run("report judged --out report.html");
    assert!(sandbox.text("report.html").contains("kernel distance"));
}

#[test]
fn copies_of_training_rows_are_found() {
    let sandbox = Sandbox::new();
    table(&sandbox, "training", "--samples 400");
    table(&sandbox, "copies", "--samples 100");
    table(&sandbox, "fresh", "--samples 100 --seed 1");
    let flags = format!("--data {CLASSES} --train-data training.npy --per-sample rows.csv");
    assert!(number(&sandbox.json(&format!("quality fresh.npy {flags}"))["suspected_copies"]) < 6.0);
    let copied = sandbox.json(&format!("quality copies.npy {flags}"));
    assert!(copied["suspected_copies"] == 100 && copied["warnings"].to_string().contains("may be copies"), "{copied}");
    assert_eq!(sandbox.text("rows.csv").lines().nth(8), Some("7,7,7,0"));
}

#[test]
fn wrong_calls_are_refused() {
    let sandbox = Sandbox::trained();
    table(&sandbox, "rows", "--samples 20");
    table(&sandbox, "groups", "--samples 20 --threshold 0,1");
    for (words, status, cause) in [
        (format!("rows.npy --data {CLASSES} --sampler ode"), 2, "--sampler only goes with a model"),
        (format!("rows.npy --data {CLASSES} --lambda-max 3"), 2, "--lambda-max only goes with a model"),
        (format!("rows.npy --data {CLASSES} --features dino"), 2, "--features"),
        (format!("rows.npy --data {CLASSES} --samples 3"), 2, "at least 10"),
        (format!("groups --data {CLASSES}"), 1, "several thresholds"),
        (format!("{CLASSES} --data {CLASSES} --threshold 0,1"), 2, "one --threshold"),
        ("rows.npy --data rows.npy".into(), 2, "at least 10"),
        ("rows.npy --data digits".into(), 1, "shape"),
        ("run --data digits".into(), 1, "the cache has no hf:facebook/dinov2-small"),
        ("run --data digits --features run".into(), 1, "config.json"),
    ] {
        sandbox.fails(&format!("quality {words}"), status, cause);
    }
}
