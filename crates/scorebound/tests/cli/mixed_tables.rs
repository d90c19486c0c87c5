//! Tables of categories, counts and gaps, against the law that made them.

use std::collections::HashMap;

use scorebound::data::schema::normal;
use scorebound::diffusion::Noise;

use crate::sandbox::{Sandbox, number};

const HEADER: &str = "id,site,heat,mass,visits,rain,total,year";
const SITES: [(&str, f64); 3] = [("north", 0.5), ("south", 0.3), ("west", 0.2)];

type Row = HashMap<String, String>;

/// A row's cells, and its true log-likelihood. One `heat` in ten is missing.
fn row(seed: u64, index: u64) -> (String, f64) {
    let z = Noise::new(seed).normal("row", &[index], 0, 7);
    let site = [0.5, 0.8].iter().filter(|edge| normal::below(z[0]) > **edge).count();
    let (heat, has_heat) = (10.0 + 3.0 * site as f64 + z[1], normal::below(z[6]) > 0.1);
    let mass = (0.3 * site as f64 + 0.4 * z[1] + 0.3 * z[2]).exp();
    let mut truth = SITES[site].1.ln() - mass.ln();
    truth += match has_heat {
        true => normal::log_density(z[1]) + normal::log_density(z[2]) - 0.3_f64.ln(),
        false => normal::log_density((0.4 * z[1] + 0.3 * z[2]) / 0.5) - 0.5_f64.ln(),
    };
    let (mean, visits) = (5.0 + site as f64, (5.0 + site as f64 + z[3]).round());
    let rain = if normal::below(z[4]) < 0.8 { 0.0 } else { z[5].exp() };
    truth += normal::between(visits - 0.5 - mean, visits + 0.5 - mean).ln();
    truth += if rain == 0.0 { 0.8_f64.ln() } else { 0.2_f64.ln() + normal::log_density(z[5]) - z[5] };
    let heat = if has_heat { heat.to_string() } else { "NA".into() };
    (format!("r{seed}-{index},{},{heat},{mass},{visits},{rain},{},2024\n", SITES[site].0, mass + rain), truth)
}

/// With 1,200 rows in `t.csv`, 300 others in `new.csv`, and the mean true log-likelihood of those.
fn with_rows() -> (Sandbox, f64) {
    let sandbox = Sandbox::new();
    let [(known, _), (new, truth)] = [(0, 1200), (1, 300)]
        .map(|(seed, count)| (0..count).map(|index| row(seed, index)).unzip::<_, _, String, Vec<_>>());
    sandbox.write("t.csv", format!("{HEADER}\n{known}"));
    sandbox.write("new.csv", format!("{HEADER}\n{new}"));
    (sandbox, truth.iter().sum::<f64>() / 300.0)
}

fn trained() -> Sandbox {
    let (sandbox, _) = with_rows();
    sandbox.run("train --data t.csv --steps 200 --out run");
    sandbox
}

fn read(sandbox: &Sandbox, name: &str) -> Vec<Row> {
    csv::Reader::from_path(sandbox.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

fn value(row: &Row, name: &str) -> f64 {
    row[name].parse().unwrap_or_else(|_| panic!("{name} in {row:?}"))
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    scorebound::Estimate::of(values).mean
}

#[test]
fn the_likelihood_is_just_below_the_truth_whatever_the_range_of_lambda() {
    let (sandbox, truth) = with_rows();
    let [_, said] = sandbox.run("train --data t.csv --out run");
    for words in
        [["id", "ID"], ["site", "category"], ["visits", "count"], ["total", "mass + rain"], ["year", "constant"]]
    {
        assert!(said.lines().any(|line| line.trim().starts_with(words[0]) && line.contains(words[1])), "{said}");
    }
    let [whole, blurred] = ["", "--lambda-max 6"].map(|flag| sandbox.json(&format!("eval run --data new.csv {flag}")));
    let found = number(&whole["log_p_ode"]);
    assert!(
        (truth - 0.2..truth + 0.03).contains(&found) && (number(&whole["elbo"]) - found).abs() < 0.1,
        "{whole} {truth}"
    );
    assert!((number(&blurred["log_p_ode"]) - found).abs() < 0.02, "{blurred}");
    assert!(number(&whole["gain"]) > 1.0 && (number(&whole["baseline"]) + number(&whole["gain"]) - found).abs() < 1e-9);

    // The model's own samples are as likely as the law's rows, which lack a tenth of their heats.
    let bounds = sandbox.json("eval run --bounds --samples 256 --steps 64");
    assert!((number(&bounds["log_p_ode"]) - truth).abs() < 0.6 && number(&bounds["kl_upper"]).abs() < 0.5, "{bounds}");
}

#[test]
fn a_samples_density_is_the_likelihood_of_its_row() {
    let (sandbox, _) = with_rows();
    sandbox.run("train --data t.csv --columns site,mass --steps 100 --out run");
    sandbox.run("sample run --samples 8 --sampler ode --out drawn");
    sandbox.run("eval run --data drawn/samples.csv --batch-size 3 --per-sample scores.csv");
    for (drawn, scored) in read(&sandbox, "drawn/samples.csv").iter().zip(read(&sandbox, "scores.csv")) {
        assert!((value(drawn, "log_density") - value(&scored, "log_p_ode")).abs() < 0.04, "{drawn:?} {scored:?}");
    }
    sandbox.write("odd.csv", "site,mass\nNorth,1\nmoon,1\n,1\n");
    assert!(sandbox.json("eval run --data odd.csv --per-sample scores.csv")["notes"].to_string().contains("`moon`"));
    let [known, unseen, gap] = [0, 1, 2].map(|at| value(&read(&sandbox, "scores.csv")[at], "log_p_ode"));
    assert!(known < gap && (-9.0..-6.0).contains(&(unseen - gap)), "{known} {unseen} {gap}");
}

#[test]
fn samples_are_valid_rows_and_keep_the_cells_that_are_given() {
    let sandbox = trained();
    sandbox.run("sample run --samples 400 --steps 64 --out drawn");
    assert!(sandbox.text("drawn/samples.csv").starts_with("index,log_density,site,heat,mass,visits,rain,total,year\n"));
    let rows = read(&sandbox, "drawn/samples.csv");
    for row in &rows {
        assert!(
            SITES.iter().any(|site| site.0 == row["site"])
                && row["visits"].parse::<u32>().is_ok()
                && row["year"] == "2024"
        );
        assert!(value(row, "mass") > 0.0 && value(row, "rain") >= 0.0 && value(row, "heat") > 0.0, "{row:?}");
        assert!((value(row, "mass") + value(row, "rain") - value(row, "total")).abs() < 1e-9);
    }
    assert!((0.74..0.86).contains(&mean(rows.iter().map(|row| f64::from(row["rain"] == "0")))));
    ["1/2 --out a", "2/2 --out b"]
        .iter()
        .for_each(|shard| _ = sandbox.run(&format!("sample run --samples 400 --steps 64 --shard {shard}")));
    assert!(
        read(&sandbox, "b/samples.csv")
            .iter()
            .zip(&rows[200..])
            .all(|(a, b)| a["site"] == b["site"] && (value(a, "heat") - value(b, "heat")).abs() < 1e-3)
    );

    sandbox.write("ask.csv", "id,Heat,site\nwarm,17,\nsouth,,south\nany,,\n");
    sandbox.run("sample run --given-data ask.csv --samples 600 --steps 64 --out asked");
    let rows = read(&sandbox, "asked/samples.csv");
    let of = |name: &'static str| rows.iter().filter(move |row| row["given_row"] == name);
    assert!(
        of("warm").all(|row| row["heat"] == "17")
            && of("south").all(|row| row["site"] == "south")
            && of("any").count() == 200
    );
    // At this heat the site is nearly always the west, whose mean heat is 16.
    assert!((mean(of("warm").map(|row| value(row, "mass").ln())) - 1.0).abs() < 0.12);
    assert!((mean(of("south").map(|row| value(row, "heat"))) - 13.0).abs() < 0.25);
    assert!(
        sandbox.json("sample run --given-data ask.csv --samples 2 --out few")["warnings"]
            .to_string()
            .contains("first 2 of the 3")
    );
    sandbox.write("sum.csv", "total\n3\n");
    sandbox.fails("sample run --given-data sum.csv --out none", 2, "`total` is derived");
}

#[test]
fn predictions_have_the_error_and_the_coverage_of_the_law() {
    let sandbox = trained();
    let found = sandbox.json("predict run --data new.csv --target heat --per-sample p.csv");
    // Given the rest, the heat has a standard deviation of 0.6, and more where the site is in doubt. The site is known here.
    let heat = &found["columns"][0];
    assert!((number(&heat["error"]) - 0.48).abs() < 0.06 && (number(&heat["coverage"]) - 0.9).abs() < 0.05, "{heat}");
    assert!(
        read(&sandbox, "p.csv")
            .iter()
            .all(|row| value(row, "heat_low") < value(row, "heat") && value(row, "heat") < value(row, "heat_high"))
    );

    let site = sandbox.json("predict run --data new.csv --target site --per-sample p.csv")["columns"][0].clone();
    let classified = sandbox.json("classify run --data new.csv --labels site --per-sample c.csv");
    assert!(number(&site["accuracy"]) > 0.88 && site["accuracy"] == classified["accuracy"], "{site} {classified}");
    let (own, other) = (&read(&sandbox, "p.csv")[0], &read(&sandbox, "c.csv")[0]);
    assert!((value(own, "site_probability") - value(other, &format!("p_{}", own["site"]))).abs() < 1e-9);

    let exact = sandbox.json("predict run --data t.csv --target mass");
    assert!(
        number(&exact["columns"][0]["error"]) < 1e-9
            && exact["columns"][0]["checked"] == 120
            && exact["samples"] == 1200
    );
    assert!(exact["notes"].to_string().contains("decide `mass`"));
    sandbox.fails("predict run --data new.csv --target weight", 2, "no column `weight`");
}

#[test]
fn a_tables_report_has_a_summary_its_columns_and_its_odd_rows() {
    let sandbox = trained();
    let mut printed = String::new();
    for words in [
        "sample run --samples 200 --out results/new",
        "outliers --data t.csv --out results/odd",
        "eval run --data new.csv --limit 8 --out results/scores",
    ] {
        printed += &sandbox.run(words).concat();
    }
    sandbox.run(&format!("report run {} --out page.html", sandbox.path("results").display()));
    let page = sandbox.text("page.html");
    let summary = page.split("</nav>").next().unwrap();
    for words in ["Training on t.csv", "200 samples were drawn", "The oddest is row r0-", "above a baseline"] {
        assert!(summary.contains(words), "{words}");
    }
    assert!(!summary.contains(&*sandbox.path("").to_string_lossy()) && !page.contains("side by side"));
    assert!(["site", "heat", "mass", "visits"].iter().all(|name| page.contains(&format!("<th>{name}</th>"))));
    let plots = Vec::from_iter((1..=5).map(|at| sandbox.text(&format!("results/new/column-{at}.svg"))));
    assert!(plots.iter().all(|plot| plot.contains("training data") && plot.contains("samples")));
    assert!(["8-bit", "bits/dim", "levels"].iter().all(|word| !printed.contains(word)), "{printed}");
}

#[test]
fn filling_in_changes_only_the_empty_cells() {
    let sandbox = trained();
    sandbox.write("ask.csv", "note,site,heat,visits\n=1+1,west,,7\nb,,9.50,\n,,,\nd,north,10,5\n");
    sandbox.run("predict run --data ask.csv --out out");
    let rows = read(&sandbox, "out/filled.csv");
    assert!(
        rows.len() == 4 && rows.iter().all(|row| row.iter().all(|(name, cell)| name == "note" || !cell.is_empty())),
        "{rows:?}"
    );
    assert_eq!(
        [&rows[0]["note"], &rows[1]["heat"], &rows[1]["site"], &rows[1]["visits"]],
        ["'=1+1", "9.50", "north", "5"]
    );
    assert!((value(&rows[0], "heat") - 16.0).abs() < 0.3);
}

#[test]
fn typos_are_found_and_named_with_or_without_a_model() {
    let (sandbox, _) = with_rows();
    let mut rows = Vec::from_iter(
        sandbox.text("t.csv").lines().take(601).map(|line| Vec::from_iter(line.split(',').map(String::from))),
    );
    let typos = [
        (4, "heat", "130"),
        (51, "heat", "1.2"),
        (102, "visits", "60"),
        (223, "site", "nrth"),
        (405, "year", "2042"),
        (500, "total", "99"),
    ];
    for (line, name, typo) in typos {
        rows[line][HEADER.split(',').position(|it| it == name).unwrap()] = typo.into();
    }
    sandbox.write("typed.csv", Vec::from_iter(rows.iter().map(|row| row.join(","))).join("\n"));
    sandbox.run("train --data typed.csv --steps 2 --out run");
    for words in ["", "run", "--reference new.csv"] {
        assert_eq!(sandbox.json(&format!("outliers {words} --data typed.csv --per-sample odd.csv"))["samples"], 600);
        let mut found = read(&sandbox, "odd.csv");
        assert!(found.iter().all(|row| value(row, "dimension") <= 5.0));
        found.sort_by(|a, b| value(b, "score").total_cmp(&value(a, "score")));
        for (line, name, typo) in typos {
            let row = found[..30]
                .iter()
                .find(|row| row["name"] == rows[line][0])
                .unwrap_or_else(|| panic!("{words}: {name} {typo}"));
            assert!(
                row["column"] == name
                    && row["value"] == typo
                    && row["expected"] != typo
                    && value(row, "p_value") <= 0.05,
                "{row:?}"
            );
        }
    }
    let fresh = sandbox.json("outliers run --data new.csv");
    assert!((5.0..=28.0).contains(&number(&fresh["flagged"])), "{fresh}");
    sandbox.fails("outliers --data digits", 2, "images need a model");
}

#[test]
fn a_table_of_categories_alone_has_probabilities_that_sum_to_one() {
    let (sandbox, colours) = (Sandbox::new(), ["red", "green", "blue"]);
    let rows =
        (0..300).map(|at| format!("{},{}\n", colours[at % 3], if at % 3 == 0 || at % 7 == 0 { "yes" } else { "no" }));
    sandbox.write("t.csv", format!("colour,ripe\n{}", String::from_iter(rows)));
    sandbox.write(
        "all.csv",
        format!("colour,ripe\n{}", String::from_iter(colours.map(|it| format!("{it},yes\n{it},no\n")))),
    );
    sandbox.run("train --data t.csv --steps 100 --out run");
    let notes = sandbox.json("eval run --data all.csv --per-sample scores.csv")["notes"].to_string();
    let shares = Vec::from_iter(read(&sandbox, "scores.csv").iter().map(|row| value(row, "log_p_ode").exp()));
    assert!(
        (shares.iter().sum::<f64>() - 1.0).abs() < 0.01 && (shares[0] - 0.33).abs() < 0.05 && !notes.contains("chose"),
        "{shares:?} {notes}"
    );
}

#[test]
fn a_given_column_over_many_decades_loses_nothing_and_leaks_no_row() {
    let sandbox = Sandbox::new();
    for (seed, name) in ["t.csv", "new.csv"].into_iter().enumerate() {
        let normals = Noise::new(seed as u64).normal("rows", &[0], 0, 1600);
        let rows =
            normals.chunks(2).map(|z| format!("{},{}\n", (4.0 * z[0]).exp(), (25.0 + 6.0 * z[0] + 2.0 * z[1]).round()));
        sandbox.write(name, format!("dose,use\n{}", String::from_iter(rows)));
    }
    sandbox.run("train --data t.csv --split all --given dose --steps 200 --out run");
    let found = sandbox.json("eval run --data new.csv --only ode");
    // The entropy of a rounded normal of standard deviation 2.
    assert!(
        (number(&found["log_p_ode"]) + 2.122).abs() < 0.07 && !found["notes"].to_string().contains("chose"),
        "{found}"
    );
}

#[test]
fn a_run_on_a_table_resumes_and_other_jobs_take_its_model() {
    let sandbox = trained();
    assert_eq!(sandbox.json("train --data t.csv --out run --resume --steps 220")["steps"], 220);
    sandbox.run("train --data new.csv --steps 20 --out other");
    sandbox.run("train --data new.csv --init run --steps 20 --out tuned");
    assert!(number(&sandbox.json("distance run run --samples 8 --steps 16")["kl_paths"]).abs() < 1e-9);
    let apart = sandbox.json("distance run other --samples 64 --steps 16");
    assert!((0.0..1.5).contains(&number(&apart["kl_ode"])) && apart["kl_paths"].is_null(), "{apart}");
    assert_eq!(sandbox.json("compare run tuned --data new.csv --split all --limit 8")["samples"], 8);
    let quality = sandbox.json("quality run --data new.csv --samples 200 --steps 32 --out quality");
    assert!(number(&quality["precision"]) > 0.8, "{quality}");
    sandbox.run("predict run --data new.csv --target heat,site --out predicted");
    sandbox.run("outliers --data new.csv --out odd");
    sandbox.run("report . --out page.html");
}

#[test]
fn a_model_of_a_mixed_table_is_calibrated_until_the_law_changes() {
    let (sandbox, _) = with_rows();
    sandbox.run("train --data t.csv --columns site,heat,visits,rain --given mass --steps 200 --out run");
    let whole = sandbox.json("calibrate run --data new.csv --limit 120 --samples 19 --out whole");
    assert!(whole["verdict"] == "calibrated" && number(&whole["information"]) > 0.2, "{whole}");
    assert!(sandbox.list("whole").iter().any(|name| name.starts_with("coverage")));
    for part in ["1/2 --out a", "2/2 --out b"] {
        sandbox.run(&format!("calibrate run --data new.csv --limit 120 --samples 19 --shard {part}"));
    }
    assert_eq!(sandbox.json("merge a b")["histograms"][1]["counts"], whole["histograms"][1]["counts"]);

    let busier = read(&sandbox, "new.csv").into_iter().map(|row| {
        format!("{},{},{},{},{}\n", row["site"], row["heat"], row["mass"], value(&row, "visits") + 1.0, row["rain"])
    });
    sandbox.write("busy.csv", format!("site,heat,mass,visits,rain\n{}", String::from_iter(busier)));
    let [said, _] = sandbox.run("calibrate run --data busy.csv --limit 120 --samples 19");
    assert!(said.contains("biased in `visits`"), "{said}");
}
