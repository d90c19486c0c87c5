//! Tables as users have them: their columns, their IDs, and the weights that suit them.

use std::f64::consts::TAU;

use scorebound::diffusion::Noise;
use serde_json::Value;

use crate::sandbox::{Sandbox, number};

const SMALL: &str = "[network]\nwidth = 16\nblocks = 1\n[training]\nsteps = 4\nbatch_size = 8";

fn normals(seed: u64, rows: u64, columns: usize) -> Vec<Vec<f64>> {
    Noise::new(seed).normal("table", &Vec::from_iter(0..rows), 0, columns).chunks(columns).map(Vec::from).collect()
}

fn csv(header: &str, rows: &[Vec<f64>], line: impl Fn(usize, &[f64]) -> String) -> String {
    rows.iter().enumerate().fold(format!("{header}\n"), |text, (at, row)| text + &line(at, row) + "\n")
}

fn plain(rows: &[Vec<f64>]) -> String {
    csv("", rows, |_, row| row.iter().map(f64::to_string).collect::<Vec<_>>().join(","))
}

fn column(table: &str, name: &str) -> Vec<String> {
    let mut lines = table.lines().map(|line| line.split(','));
    let at = lines.next().unwrap().position(|cell| cell == name).unwrap_or_else(|| panic!("no {name} in {table}"));
    lines.map(|mut cells| cells.nth(at).unwrap().into()).collect()
}

/// So few rows that a network soon learns them by heart.
fn with_few_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("few.csv", plain(&normals(0, 80, 6)));
    sandbox.write("fresh.csv", plain(&normals(1, 200, 6)));
    sandbox
}

fn scored(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.json(&format!("eval {words} --data fresh.csv --steps 64"))
}

#[test]
fn a_small_table_stops_early_and_is_as_good_as_its_gaussian() {
    let sandbox = with_few_rows();
    let words = "train --data few.csv --resume --out run";
    let [printed, progress] = sandbox.run(words);
    assert!(progress.contains("step 50  held-out ELBO") && progress.contains("set aside"), "{progress}");
    assert!(printed.contains("stopped early") && printed.contains("chose the weights"), "{printed}");
    let trained = sandbox.json(words);
    assert!(trained["stopped_early"] == true && number(&trained["weights_step"]) + 400.0 <= number(&trained["steps"]));

    let truth = normals(1, 200, 6).concat().iter().map(|z| -0.5 * (z * z + TAU.ln())).sum::<f64>() / 200.0;
    let (best, last) = (scored(&sandbox, "run"), scored(&sandbox, "run --weights last"));
    assert_eq!(best["model"]["weights"], format!("best weights (step {})", trained["weights_step"]));
    assert_eq!(last["model"]["weights"], format!("last weights (step {})", trained["steps"]));
    // Fitting 27 numbers to 62 rows costs about 27/124 nats.
    assert!((number(&best["log_p_ode"]) - truth).abs() < 0.4, "{} {truth}", best["log_p_ode"]);
    assert!(number(&last["elbo"]) < number(&best["elbo"]));
}

#[test]
fn a_run_that_falls_warns_and_keeps_each_of_its_weights() {
    let sandbox = with_few_rows();
    let words = "train --data few.csv --patience 0 --dropout 0 --steps 600 --checkpoint-every 200 --resume --out";
    assert!(sandbox.json(&format!("{words} run"))["warnings"].to_string().contains("has fallen"));
    let fingerprint = |words: &str| scored(&sandbox, &format!("{words} --limit 2"))["model"]["fingerprint"].clone();
    let [best, last, early] = ["best", "last", "200"].map(|weights| fingerprint(&format!("run --weights {weights}")));
    assert!(best != last && last != early && fingerprint("run --weights 600") == last);
    sandbox.fails("eval run --weights 300 --bounds", 1, "only best, last, 200, 400, 600");

    sandbox.copy(&sandbox.path("run"), "resumed");
    std::fs::remove_file(sandbox.path("resumed/checkpoints/step-000000600.safetensors")).unwrap();
    sandbox.run(&format!("{words} resumed"));
    assert!(fingerprint("resumed") == best && fingerprint("resumed --weights last") == last);
}

#[test]
fn items_that_chose_the_weights_are_no_test_set() {
    let sandbox = with_few_rows();
    sandbox.write("small.toml", SMALL);
    let has_chosen = |words: &str| {
        sandbox.json(&format!("eval {words} --steps 4"))["notes"].to_string().contains("chose the model's weights")
    };
    sandbox.run("train --config small.toml --data few.csv --out run");
    assert!(!has_chosen("run --data few.csv") && has_chosen("run --data few.csv --split train"));
    sandbox.run("train --config small.toml --data few.csv --valid-data fresh.csv --out told");
    assert!(has_chosen("told --data fresh.csv") && !has_chosen("told --data fresh.csv --weights last"));
}

#[test]
fn columns_are_found_by_name_and_scores_carry_their_ids() {
    let (sandbox, rows) = (Sandbox::new(), normals(2, 40, 3));
    sandbox.write("small.toml", SMALL);
    let line = |at: usize, row: &[f64]| format!("p{at},{},yes,{},{}", row[0], row[1], row[2]);
    sandbox.write("all.csv", csv("Patient,Age,smokes,Mass,spare", &rows, line));
    let line = |at: usize, row: &[f64]| format!("{},p{at},{}", row[1], row[0]);
    sandbox.write("other.csv", csv("# MASS,patient,age", &rows, line));
    let scores = |words: &str| {
        let [_, said] = sandbox.run(&format!("eval {words} --split all --steps 4 --per-sample scores.csv"));
        assert!(said.contains("40 "), "{said}");
        assert_eq!(column(&sandbox.text("scores.csv"), "name")[..2], ["p0", "p1"]);
        sandbox.text("scores.csv")
    };
    sandbox.fails("train --config small.toml --data all.csv --id patient --numeric smokes --out run", 1, "smokes");
    sandbox.run("train --config small.toml --data all.csv --id patient --drop smokes,spare --out run");
    sandbox.run("train --config small.toml --data all.csv --id 1 --columns age,mass --out kept");
    let first = scores("run --data all.csv");
    assert!(first == scores("run --data other.csv") && first == scores("kept --data all.csv"));
}

#[test]
fn samples_keep_their_column_names_and_every_digit() {
    let sandbox = Sandbox::new();
    sandbox.write("small.toml", SMALL);
    let line = |_, row: &[f64]| format!("{},{}", 1.7e9 + row[0], row[1]);
    sandbox.write("log.csv", csv("time,=load", &normals(3, 60, 2), line));
    sandbox.run("train --config small.toml --data log.csv --out run");
    sandbox.run("sample run --samples 50 --steps 32 --out drawn");
    let table = sandbox.text("drawn/samples.csv");
    assert_eq!(column(&table, "'=load").len(), 50);
    let times: Vec<f64> = column(&table, "time").iter().map(|cell| cell.parse().unwrap()).collect();
    let spread = (times.iter().map(|time| (time - 1.7e9).powi(2)).sum::<f64>() / 50.0).sqrt();
    assert!((0.6..1.6).contains(&spread), "{spread}");
    let array = sandbox.bytes("drawn/samples.npy");
    assert_eq!(f64::from_le_bytes(array[array.len() - 16..][..8].try_into().unwrap()), times[49]);
}

#[test]
fn a_change_in_any_row_is_noticed() {
    let (sandbox, mut rows) = (Sandbox::new(), normals(4, 5000, 2));
    sandbox.write("small.toml", SMALL);
    let (words, first) = ("train --config small.toml --data rows.csv --resume --out run", plain(&rows));
    sandbox.write("rows.csv", &first);
    sandbox.run(words);
    // The first is trained on, and the second held out.
    for (changed, cause) in [(2501, "holds other data"), (2508, "held out")] {
        rows[changed].swap(0, 1);
        sandbox.write("rows.csv", plain(&rows));
        sandbox.fails(&format!("{words} --steps 8"), 2, cause);
        rows[changed].swap(0, 1);
    }
    sandbox.write("rows.csv", first);
    assert_eq!(sandbox.json(&format!("{words} --steps 8"))["steps"], 8);
}

#[test]
fn an_item_whose_ode_runs_away_is_named_and_moves_no_median() {
    let (sandbox, mut rows) = (with_few_rows(), normals(1, 21, 6));
    // Too large a score narrows the ODE's density far more than the SDE's.
    sandbox.write(
        "narrow.toml",
        "kind = 'gaussian-mixture'\nscore_scale = 1.2\ncomponents = [{ mean = [0, 0, 0, 0, 0, 0], variance = 1 }]",
    );
    let median = |result: &Value| number(&result["median_log_p_ode"]);
    rows[7] = vec![2.0; 6];
    sandbox.write("fresh.csv", plain(&rows));
    let calm = scored(&sandbox, "narrow.toml");
    rows[7] = vec![1e12; 6];
    sandbox.write("fresh.csv", plain(&rows));
    let wild = scored(&sandbox, "narrow.toml --out scores");
    assert!(calm["runaways"].is_null() && wild["runaways"] == serde_json::json!(["7"]), "{calm} {wild}");
    assert!(wild["warnings"].to_string().contains("ran away") && number(&wild["log_p_ode"]) < -1e23);
    assert_eq!(median(&calm), median(&wild));
    let [table, _] = sandbox.run("eval narrow.toml --data fresh.csv --steps 64");
    assert!(!table.split_whitespace().any(|word| word.matches(char::is_numeric).count() > 12), "{table}");
    assert!(!sandbox.text("scores/likelihoods.svg").contains("e2"));
}

#[test]
fn only_runs_on_the_same_data_share_axes() {
    let sandbox = with_few_rows();
    sandbox.write("small.toml", SMALL);
    for (data, run) in [("few", "a"), ("fresh", "b"), ("few", "c")] {
        sandbox.run(&format!("train --config small.toml --data {data}.csv --out runs/{run}"));
    }
    sandbox.run("report runs --out page.html");
    assert_eq!(sandbox.text("page.html").matches("<h2>Training on ").count(), 2);
}

/// Trains a small model on `data` into `out`.
fn train_briefly(sandbox: &Sandbox, data: &str, out: &str) {
    sandbox.write("brief.toml", "[network]\nwidth = 16\nblocks = 1\n[training]\nsteps = 50\nbatch_size = 64\n");
    sandbox.run(&format!("train --config brief.toml --data {data} --out {out}"));
}

#[test]
fn models_of_the_same_columns_in_another_order_are_compared() {
    let sandbox = Sandbox::with_table();
    ["a,b", "b,a"]
        .into_iter()
        .for_each(|columns| train_briefly(&sandbox, &format!("d.csv --columns {columns}"), columns));
    let compared = sandbox.json("compare a,b b,a --data d.csv");
    let [first, second] =
        ["a,b", "b,a"].map(|run| number(&sandbox.json(&format!("eval {run} --data d.csv"))["log_p_ode"]));
    assert!((number(&compared["log_p_ode_difference"]).abs() - (first - second).abs()).abs() < 1e-6, "{compared}");
}

#[test]
fn outliers_costs_nothing_twice_and_flags_a_cell_that_overflows() {
    let sandbox = Sandbox::with_table();
    train_briefly(&sandbox, "d.csv", "run");
    sandbox.write("odd.csv", "a,b\n0.1,0.2\n3.4e38,0\n-0.3,0.1\n");
    let words = "outliers run --data odd.csv --reference d.csv --reference-limit 30 --out out";
    assert_eq!(sandbox.json(words)["network_calls"], sandbox.json(words)["network_calls"]);
    let p_value = |row: usize| number(&sandbox.stored("out/result.json")["per_sample"][row]["p_value"]);
    assert!((p_value(1) - 1.0 / 31.0).abs() < 1e-12 && p_value(0) > p_value(1) && p_value(2) > p_value(1));
}

#[test]
fn samples_of_a_column_whose_name_looks_like_a_formula_are_read_back() {
    let sandbox = Sandbox::with_table();
    sandbox.write("d.csv", sandbox.text("d.csv").replace("a,b", "+a,b"));
    train_briefly(&sandbox, "d.csv", "run");
    sandbox.run("sample run --samples 3 --out drawn");
    assert!(sandbox.text("drawn/samples.csv").contains("'+a"));
    assert_eq!(sandbox.json("eval run --data drawn/samples.csv")["samples"], 3);
}
