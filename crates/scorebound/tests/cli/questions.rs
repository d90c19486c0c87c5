//! `compare`, `classify` and `outliers`, and the report's answers.

use image::GrayImage;

use crate::conditions::column;
use crate::sandbox::{Sandbox, number};

const CLASSES: &str = "datasets/three-classes.toml";

fn gaussians() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, variance) in [("right", 1.0), ("wide", 1.3)] {
        sandbox.write(
            &format!("{name}.toml"),
            format!("kind = 'gaussian-mixture'\ndim = 6\nlambda_min = -10\nlambda_max = 10\ncomponents = [{{ mean = 0, variance = {variance} }}]"),
        );
    }
    sandbox
}

#[test]
fn a_paired_difference_is_the_kl_with_a_smaller_error() {
    let (sandbox, flags) = (gaussians(), "--data right.toml --limit 400 --steps 64 --accuracy 0.01");
    let result = sandbox.json(&format!("compare right.toml wide.toml {flags} --out both --per-sample pairs.csv"));
    let kl = 3.0 * (1.0 / 1.3 - 1.0 + 1.3f64.ln());
    for key in ["elbo", "log_p_ode"] {
        let (difference, alone) = (&result[format!("{key}_difference")], number(&result["a"][key]["stderr"]));
        let stderr = number(&difference["stderr"]);
        assert!((number(difference) - kl).abs() < 3.0 * stderr && stderr < 0.4 * alone, "{difference} {kl}");
    }
    assert_eq!((result["verdict"].as_str(), column(&sandbox, "pairs.csv", "elbo_difference").len()), (Some("a"), 400));

    let saved = sandbox.json("compare both/b both/a/result.json");
    assert_eq!(
        (number(&saved["elbo_difference"]), saved["verdict"].as_str()),
        (-number(&result["elbo_difference"]), Some("b"))
    );
    assert_eq!(sandbox.json("compare both/a both/a")["verdict"], "undecided");
    let cheap = sandbox.json(&format!("compare right.toml wide.toml {flags} --only elbo"));
    assert!(
        cheap["elbo_difference"] == result["elbo_difference"]
            && cheap["gradient_calls"] == 0
            && cheap["warnings"][0].is_null()
    );
    assert!(cheap.get("log_p_ode_difference").is_none() && cheap["verdict"] == "a");
}

#[test]
fn what_is_not_comparable_is_refused() {
    let sandbox = gaussians();
    sandbox.json("eval right.toml --data right.toml --limit 4 --steps 8 --out first");
    for (flags, cause) in [
        ("--data wide.toml --limit 4 --steps 8", "other items"),
        ("--data right.toml --limit 5 --steps 8", "number of items (4 and 5)"),
        ("--data right.toml --limit 4 --steps 8 --elbo smoothed", "elbo (\"pointwise\" and \"smoothed\")"),
        ("--data right.toml --limit 4 --steps 16", "steps"),
        ("--data right.toml --limit 4 --steps 8 --seed 1", "seed"),
        ("--bounds --samples 4 --steps 8", "kind `bounds`, which this job does not take"),
    ] {
        sandbox.json(&format!("eval wide.toml {flags} --out second --overwrite"));
        sandbox.fails("compare first second", 1, cause);
    }
    for (name, flag) in [("given", ""), ("plain", "--unconditional"), ("left", "--class left")] {
        sandbox.json(&format!("eval {CLASSES} --data {CLASSES} --limit 8 --steps 8 {flag} --out {name}"));
    }
    sandbox.fails("compare given plain", 1, "only one is conditional");
    sandbox.fails("compare given left", 1, "other conditions");
    sandbox.fails("compare right.toml wide.toml", 2, "need --data");
    sandbox.fails("compare first first --steps 8", 2, "--data");
    sandbox.fails(&format!("compare right.toml {CLASSES} --data right.toml"), 2, "cannot be compared");
}

#[test]
fn shards_of_classes_and_of_outliers_join_to_the_whole() {
    let sandbox = Sandbox::new();
    for words in [
        format!("classify {CLASSES} --draws 32"),
        format!("outliers {CLASSES} --reference {CLASSES} --reference-limit 40 --score profile"),
    ] {
        let words = format!("{words} --data {CLASSES} --limit 30 --overwrite");
        sandbox.json(&format!("{words} --out whole --per-sample whole.csv"));
        (1..=2).for_each(|shard| {
            drop(sandbox.json(&format!("{words} --shard {shard}/2 --batch-size 7 --out part{shard}")))
        });
        sandbox.json("merge part1 part2 --per-sample joined.csv");
        assert_eq!(sandbox.text("whole.csv"), sandbox.text("joined.csv"));
    }
    assert!(sandbox.text("whole.csv").starts_with("index,name,score,p_value,log_likelihood,dimension"));
    sandbox.fails(
        &format!("outliers {CLASSES} --data {CLASSES} --reference {CLASSES} --reference-limit 5 --score profile"),
        2,
        "at least 16",
    );
    let few = sandbox
        .json(&format!("outliers {CLASSES} --data {CLASSES} --limit 2 --reference {CLASSES} --reference-limit 5"));
    assert!(few["warnings"][0].as_str().unwrap().contains("nothing can be flagged"));
}

#[test]
fn the_report_shows_models_items_and_classes_with_names_as_text() {
    let sandbox = Sandbox::new();
    for (at, class) in (0..24).zip(["=cmd", "<b>"].iter().cycle()) {
        let name = format!("photos/{class}/{at}.png");
        sandbox.write(&name, "");
        GrayImage::from_fn(8, 8, |x, y| [(at * x + 9 * y) as u8].into()).save(sandbox.path(&name)).unwrap();
    }
    for seed in [1, 2] {
        sandbox.json(&format!("train --config tiny.toml --data photos --labels auto --seed {seed} --out run{seed}"));
    }
    let flags = "--data photos --split all --steps 8";
    sandbox.json(&format!("compare run1 run2 {flags} --out results/both"));
    sandbox.json("classify run1 --data photos --split all --draws 8 --per-sample classes.csv --out results/classes");
    assert_eq!(column(&sandbox, "classes.csv", "label")[23], "'=cmd");
    assert_eq!(column(&sandbox, "classes.csv", "p_=cmd").len(), 24);
    let odd =
        sandbox.json("outliers run1 --data photos --split all --reference photos --score likelihood --out results/odd");
    assert_eq!(odd["groups"][0]["samples"], 12);
    sandbox.json("report results");
    let page = sandbox.text("report.html");
    for wanted in
        ["Models side by side on photos", "Least likely", "Most likely", "Oddest", "Least certain", "&lt;b&gt;"]
    {
        assert!(page.contains(wanted), "{wanted}");
    }
    assert!(!page.contains("<b>") && page.matches("data:image/png").count() == 2 * 16 + 8 + 8);

    (1..=2).for_each(|shard| drop(sandbox.json(&format!("eval run1 {flags} --shard {shard}/2 --out part{shard}"))));
    sandbox.json("merge part1 part2 --out joined");
    assert_eq!(
        sandbox.stored("joined/result.json")["pictures"],
        sandbox.stored("results/both/a/result.json")["pictures"]
    );
}
