//! Models that take a class or given columns, and flows.

use scorebound::diffusion::Noise;
use serde_json::json;

use crate::sandbox::{Sandbox, number};

const CLASSES: &str = "datasets/three-classes.toml";

/// The column of this name in a CSV file.
pub fn column(sandbox: &Sandbox, file: &str, name: &str) -> Vec<String> {
    let text = sandbox.text(file);
    let at = text.lines().next().unwrap().split(',').position(|cell| cell == name).unwrap();
    text.lines().skip(1).map(|line| line.split(',').nth(at).unwrap().into()).collect()
}

fn numbers(sandbox: &Sandbox, file: &str, name: &str) -> Vec<f64> {
    column(sandbox, file, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn one_network_learns_each_class_and_all_together() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!(
        "train --data {CLASSES} --labels auto --condition-dropout 0.5 --steps 1500 --batch-size 256 --out run"
    ));
    for flags in ["", "--unconditional"] {
        let gap = sandbox.json(&format!("compare {CLASSES} run --data {CLASSES} --limit 400 --steps 96 {flags}"));
        assert!((-0.02..0.06).contains(&number(&gap["log_p_ode_difference"])), "{flags}: {gap}");
    }
    let [learnt, bayes] = ["run", CLASSES]
        .map(|model| sandbox.json(&format!("classify {model} --data {CLASSES} --limit 300 --draws 128")));
    assert!(number(&learnt["accuracy"]) > number(&bayes["accuracy"]) - 0.03, "{learnt}");
    assert_eq!(learnt["classes"], json!(["left", "poles", "right"]));
}

/// y = 2a − b/50 + noise of 0.3, so the truth is −½·log(2πe·0.09) = −0.215 nats.
#[test]
fn given_columns_give_the_conditional_density_in_the_datas_units() {
    let sandbox = Sandbox::new();
    let normals = Noise::new(0).normal("rows", &[0], 0, 3 * 4000);
    let rows = normals.chunks(3).map(|z| format!("{},{},{}\n", z[0], 2.0 * z[0] - z[1] + 0.3 * z[2], 50.0 * z[1]));
    sandbox.write("t.csv", format!("a,y,b\n{}", String::from_iter(rows)));
    sandbox.json("train --data t.csv --given a,b --steps 1500 --batch-size 256 --out run");
    let [given, plain] = ["", "--unconditional"]
        .map(|flag| number(&sandbox.json(&format!("eval run --data t.csv --steps 96 {flag}"))["log_p_ode"]));
    assert!((given + 0.215).abs() < 0.12 && (plain + 2.233).abs() < 0.12, "{given} {plain}");

    sandbox.write("ask.csv", "B;other;A\n0;x;1\n50;y;-1\n");
    sandbox.json("sample run --given-data ask.csv --samples 400 --steps 64 --out drawn");
    let [a, y] = ["given_a", "y"].map(|name| numbers(&sandbox, "drawn/samples.csv", name));
    for (asked, mean) in [(1.0, 2.0), (-1.0, -3.0)] {
        let errors = Vec::from_iter(a.iter().zip(&y).filter(|(a, _)| **a == asked).map(|(_, y)| (y - mean).powi(2)));
        assert!(errors.len() == 200 && (0.06..0.13).contains(&(errors.iter().sum::<f64>() / 200.0)));
    }
    sandbox.write("bare.csv", "y,b\n1,2\n");
    sandbox.fails("eval run --data bare.csv", 1, "no column `a`");
    sandbox.fails("sample run --given-data bare.csv --out none", 1, "`a`");
    sandbox.fails("eval run --bounds --class 1", 2, "takes the columns `a`, `b`");
}

#[test]
fn flows_and_edm_learn_a_known_density() {
    let sandbox = Sandbox::new();
    for kind in ["flow", "edm"] {
        let mixture = "datasets/two-peaks.toml";
        sandbox.json(&format!(
            "train --data {mixture} --prediction {kind} --weighting {kind} --steps 1500 --batch-size 256 --out {kind}"
        ));
        let gap = sandbox.json(&format!("compare {mixture} {kind} --data {mixture} --limit 400 --steps 96"));
        assert!((-0.02..0.05).contains(&number(&gap["log_p_ode_difference"])), "{kind}: {gap}");
    }
}

#[test]
fn a_conditional_unet_resumes_and_exports_as_it_was() {
    let sandbox = Sandbox::new();
    for kind in ["v", "flow", "edm"] {
        let train =
            format!("train --config tiny.toml --labels auto --prediction {kind} --checkpoint-every 3 --out {kind}");
        sandbox.json(&train);
        let whole = sandbox.bytes(&format!("{kind}/weights.safetensors"));
        std::fs::remove_file(
            sandbox.path(&format!("{kind}/checkpoints/{}", sandbox.list(&format!("{kind}/checkpoints"))[1])),
        )
        .unwrap();
        assert!(sandbox.run(&format!("train --resume --out {kind}"))[1].contains("step 3"));
        assert!(whole == sandbox.bytes(&format!("{kind}/weights.safetensors")));

        sandbox.json(&format!("export {kind} --out {kind}-out"));
        let [own, exported] = ["", "-out"].map(|end| number(&sandbox.json(&format!("eval {kind}{end} --bounds --class 7 --guidance 2 --samples 2 --steps 8"))["elbo"]));
        assert!((own - exported).abs() < 1e-3, "{kind}: {own} {exported}");
    }
    sandbox.json("sample v --sampler high-density --class 3 --guidance 1.5 --density-guidance 0.6 --samples 2 --steps 8 --out likely");
    assert_eq!(column(&sandbox, "likely/samples.csv", "class"), ["3"; 2]);

    // Without what scorebound adds, the eleventh embedding is a class like the others.
    let mut config = sandbox.stored("v-out/unet/config.json");
    config.as_object_mut().unwrap().remove("_scorebound_conditioning");
    sandbox.write("v-out/unet/config.json", config.to_string());
    let guided = "--bounds --class 7 --guidance 2 --samples 2 --steps 8";
    sandbox.fails(&format!("eval v-out {guided}"), 2, "--null-class");
    let [own, foreign] =
        ["v", "v-out --null-class 10"].map(|model| number(&sandbox.json(&format!("eval {model} {guided}"))["elbo"]));
    assert!((own - foreign).abs() < 1e-3);
}

#[test]
fn fine_tuning_adds_classes_to_a_model_that_had_none() {
    let sandbox = Sandbox::trained();
    sandbox.json("train --init run --data digits --labels auto --steps 1 --learning-rate 1e-12 --out more");
    let elbo = |model: &str| {
        number(&sandbox.json(&format!("eval {model} --data digits --limit 3 --steps 8 --only elbo"))["elbo"])
    };
    assert!((elbo("run") - elbo("more")).abs() < 1e-3);
    sandbox.json("train --init more --data digits --steps 1 --out again");
    assert_eq!(sandbox.stored("again/model.json")["conditioning"]["names"].as_array().unwrap().len(), 10);
}

#[test]
fn a_wrong_condition_is_named() {
    let sandbox = Sandbox::trained();
    let table = |labels: &[&str]| {
        format!(
            "x,y,kind\n{}",
            String::from_iter((0..40).map(|at| format!(
                "{}.5,{}.25,{}\n",
                at * at % 17,
                at * 7 % 23,
                labels[at % labels.len()]
            )))
        )
    };
    for (name, labels) in [
        ("good", &["a", "b"][..]),
        ("gap", &["a", "b", "a", ""]),
        ("new", &["a", "c"]),
        ("one", &["a"]),
        ("swapped", &["b", "a"]),
    ] {
        sandbox.write(&format!("{name}.csv"), table(labels));
    }
    sandbox.write("bare.csv", "x,y\n1,2\n");
    sandbox.json("train --data good.csv --labels kind --steps 2 --out kinds");
    sandbox.json("train --data good.csv --labels kind --condition-dropout 0 --steps 2 --out strict");
    assert_eq!(sandbox.json("eval kinds --data good.csv --split all --steps 8")["groups"][1]["name"], "b");
    for (words, status, cause) in [
        ("train --data gap.csv --labels kind --out x", 1, "row 3: its label is missing"),
        ("train --data one.csv --labels kind --out x", 1, "two classes or more"),
        ("train --data good.csv --drop kind --labels x --given y --out x", 1, "no column is left"),
        ("train --data good.csv --labels kind --given y --out x", 2, "not both"),
        ("train --data good.csv --drop kind --labels auto --out x", 1, "no labels were found"),
        ("train --data digits --labels kind --out x", 1, "no such file"),
        ("train --data digits --condition-dropout 0.2 --out x", 2, "--labels or --given"),
        ("train --data new.csv --resume --out kinds", 2, "an item of the data has changed"),
        ("train --data swapped.csv --resume --out kinds", 2, "other data"),
        ("eval kinds --data new.csv --split all", 1, "no class `c`, only `a`, `b`"),
        ("classify kinds --data new.csv --split all", 1, "no class `c`"),
        ("eval kinds --data gap.csv --split all", 1, "label is missing"),
        ("eval kinds --data bare.csv", 2, "--unconditional"),
        ("sample kinds --class z --out x", 2, "no class `z`"),
        ("eval kinds --bounds --unconditional --guidance 2", 2, "needs a condition"),
        ("eval strict --bounds --guidance 2", 2, "no density without a condition"),
        ("eval run --bounds --class 1", 2, "takes no class"),
        ("eval run --bounds --guidance 2", 2, "takes no condition"),
        ("sample run --given-data bare.csv --out x", 2, "takes no given columns"),
        ("sample run --guidance 3 --out x", 2, "takes no condition"),
        ("classify run --data digits", 2, "takes no class"),
    ] {
        sandbox.fails(words, status, cause);
    }
}
