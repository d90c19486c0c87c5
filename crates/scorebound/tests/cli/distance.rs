//! How far apart two models are, and one model's two samplers.

use crate::sandbox::{Sandbox, number};

const CLASSES: &str = "datasets/three-classes.toml";

#[test]
fn a_model_is_exactly_zero_from_itself_and_from_its_export() {
    let sandbox = Sandbox::trained();
    sandbox.run("export run --out exported");
    for models in ["run run --steps 8", "run exported --steps 8", &format!("{CLASSES} {CLASSES}")] {
        let found = sandbox.json(&format!("distance {models} --samples 6"));
        assert!(
            ["kl_paths", "kl_ode"].iter().all(|key| found[key]["mean"] == 0.0 && found[key]["stderr"] == 0.0),
            "{found}"
        );
        assert!(found["conclusion"].as_str().unwrap().contains("distance is 0"));
    }
}

#[test]
fn checkpoints_and_precisions_of_one_run_get_plots_and_pairs_and_their_shards_merge() {
    let sandbox = Sandbox::new();
    sandbox.run("train --config tiny.toml --checkpoint-every 3 --out run");
    let words = "distance run run --weights-a last --weights-b 3 --samples 10 --steps 16";
    let whole = sandbox.json(&format!("{words} --out whole"));
    assert!(number(&whole["kl_paths"]) > 0.0 && whole["b"]["weights"] == "weights of step 3");
    assert_eq!(sandbox.list("whole"), ["by-lambda.svg", "cells.svg", "grid.png", "result.json"]);
    for shard in 1..=2 {
        sandbox.run(&format!("{words} --shard {shard}/2 --batch-size 3 --out parts/{shard}"));
    }
    let merged = sandbox.json("merge parts/1 parts/2 --out merged");
    assert!((number(&merged["kl_paths"]) / number(&whole["kl_paths"]) - 1.0).abs() < 1e-3);
    assert_eq!(sandbox.list("merged"), sandbox.list("whole"));
    sandbox.fails(&format!("{} --out whole", words.replace("--weights-b 3", "--weights-b 6")), 1, "differs in b");
    sandbox.run("report whole --out page.html");
    assert!(sandbox.text("page.html").contains("At which pixels"));

    let rounded = sandbox.json("distance run run --precision-b bf16 --only paths --samples 2 --steps 8");
    assert!(number(&rounded["kl_paths"]) > 0.0 && rounded["kl_ode"].is_null() && rounded["gradient_calls"] == 0);
}

#[test]
fn guidance_has_a_distance_for_each_class_and_classes_are_matched_by_name() {
    let sandbox = Sandbox::new();
    let guided = sandbox.json(&format!("distance {CLASSES} {CLASSES} --guidance-b 2 --samples 48"));
    let groups = guided["groups"].as_array().unwrap();
    assert!(groups.len() == 3 && groups.iter().all(|group| number(&group["kl_paths"]) > 0.0), "{guided}");

    let [left, right] =
        [("left", -1), ("right", 2)].map(|(name, mean)| format!("{{ label = '{name}', mean = {mean}, variance = 1 }}"));
    for (name, components) in [
        ("one", format!("{left}, {right}")),
        ("other", format!("{right}, {left}")),
        ("lone", left.replace("left", "up") + ", " + &right),
    ] {
        sandbox.write(&format!("{name}.toml"), format!("kind = 'gaussian-mixture'\ncomponents = [{components}]"));
    }
    assert_eq!(number(&sandbox.json("distance one.toml other.toml --samples 16")["kl_paths"]), 0.0);
    sandbox.fails("distance one.toml lone.toml", 2, "lacks A's class `left`");
    sandbox.fails("distance one.toml datasets/two-peaks.toml", 2, "--unconditional");
}

#[test]
fn the_bounds_lead_with_an_interval_that_the_critic_narrows_and_shards_keep() {
    let sandbox = Sandbox::new();
    let words = "eval datasets/shrunk-score.toml --bounds --samples 400";
    let (judged, plain) = (sandbox.json(words), sandbox.json(&format!("{words} --critic off")));
    let (kl, interval) = (number(&judged["exact"]["kl"]), &judged["intervals"]["kl"]);
    assert!((0.3..kl).contains(&number(&interval["low"])) && number(&interval["high"]) > kl, "{interval}");
    assert!(sandbox.run(words)[0].lines().next().unwrap().contains("are different models"));
    let paper = sandbox.json(&format!("{words} --protocol paper --steps 8"));
    for key in ["kl_lower_critic", "told_apart", "kl_reverse_upper"] {
        assert!(judged[key].is_object() && plain[key].is_null() && paper[key].is_null(), "{key}");
    }
    assert_eq!(judged["kl_upper"], plain["kl_upper"]);

    let words = format!("eval {CLASSES} --bounds --guidance 3 --steps 64");
    (1..=2).for_each(|shard| drop(sandbox.run(&format!("{words} --samples 200 --shard {shard}/2 --out {shard}"))));
    sandbox.run(&format!("{words} --samples 70 --out extended"));
    let [merged, extended] =
        ["merge 1 2".into(), format!("{words} --samples 200 --out extended")].map(|it| sandbox.json(&it));
    assert!((number(&merged["kl_lower_critic"]) - number(&extended["kl_lower_critic"])).abs() < 1e-9);
    assert!(number(&merged["kl_lower_critic"]) > 0.0);
}
