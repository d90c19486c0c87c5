//! Bad input gets its cause and the right exit status, and no panic.

use crate::sandbox::Sandbox;

#[test]
fn a_wrong_call_exits_with_two() {
    let sandbox = Sandbox::trained();
    sandbox.copy(&sandbox.path("datasets/two-peaks.toml"), "mix.toml");
    sandbox.write("misspelt.toml", "[training]\nlerning_rate = 1");
    sandbox.write("deep.toml", "[network]\nchannels = [8, 8, 8, 8, 8]");
    sandbox.write("many.toml", "[output]\ngrid_samples = 1000000000");
    let calls = [
        ("eval run", "--bounds"),
        ("eval run --bounds --data digits", "cannot be used with"),
        ("eval run --data digits --samples 2", "--limit"),
        ("train --out x --data digits --config many.toml", "grid_samples"),
        ("sample run --out x --guidance 0.9", "--density-guidance"),
        ("eval run --bounds --samples 0", "--samples"),
        ("eval run --bounds --steps 99999999999", "--steps"),
        ("eval run --bounds --shard 0/2", "from 1 to N"),
        ("eval run --bounds --samples 2 --shard 1/3", "more shards"),
        ("eval run --bounds --lambda-min -30", "only be narrowed"),
        ("eval run --bounds --lambda-max nan", "no range"),
        ("eval run --bounds --elbo discrete", "quantised"),
        ("eval run --bounds --tolerance 0", "tolerance"),
        ("eval run --bounds --target-stderr -1", "positive"),
        ("eval run --bounds --devices 7", "no device"),
        ("eval run --bounds --schedule wavy", "wavy"),
        ("eval mix.toml --data mix.toml --dequantize uniform", "continuous"),
        ("schedule bound mix.toml --lambda-min -2", "whole schedule"),
        ("sample run --out x --sampler ode --scheme euler", "usual SDE"),
        ("sample run --out x --density-guidance 0.9 --guidance-window 20,30", "window"),
        ("train --out run --init run --data digits --overwrite", "own folder"),
        ("eval mix.toml --data datasets/four-corners.toml", "2 values"),
        ("sample run", "--out"),
        ("sample run --out x --threshold 11", "threshold"),
        ("sample run --out x --sampler sde --threshold 1", "high-density"),
        ("sample run --out x --density-guidance 1", "quantile"),
        ("sample run --out x --stochasticity -1", "stochasticity"),
        ("modes mix.toml --from 1,2 --lambda 0", "1 finite numbers"),
        ("modes mix.toml --from 1 --lambda 10", "below"),
        ("schedule bound run", "--data"),
        ("schedule bound mix.toml --schedule cosine --a 1", "exponential"),
        ("schedule bound mix.toml --horizon -1", "positive"),
        ("schedule tune mix.toml --schedule ve", "exponential"),
        ("train --out x", "--data"),
        ("train --out x --data digits --config misspelt.toml", "lerning_rate"),
        ("train --out x --data digits --config deep.toml", "divide by 16"),
        ("train --out x --data digits --steps 0", "steps"),
        ("train --out x --data mix.toml --flip", "images"),
        ("train --out x --data digits --init run --lambda-max 5", "its own"),
    ];
    for (words, cause) in calls {
        sandbox.fails(words, 2, cause);
    }
    assert_eq!(sandbox.list("x"), [""; 0]);
}

#[test]
fn any_other_failure_exits_with_one() {
    let sandbox = Sandbox::trained();
    sandbox.fails("eval nowhere --bounds", 1, "nowhere: it does not exist");
    sandbox.fails("eval datasets --bounds", 1, "not a diffusers model");
    sandbox.fails("eval run/weights.safetensors --bounds", 1, "give its run folder");
    sandbox.fails("eval run --data nowhere", 1, "nowhere");
    for file in ["run/metrics.csv", "run/weights.safetensors", "tiny.toml"] {
        sandbox.fails(&format!("eval run --bounds --per-sample {file}"), 1, "would be replaced");
    }
    sandbox.write("mine.html", "<!doctype html><p>mine");
    sandbox.fails("report run --out mine.html", 1, "would be replaced");
    sandbox.fails("report datasets", 1, "no run");
    if !cfg!(feature = "cuda") {
        sandbox.fails("eval run --bounds --backend cuda", 1, "--features cuda");
    }
    let mixtures = [
        ("components = [{ mean = 0, varience = 1 }]", "varience"),
        ("components = [{ mean = [0, 1], variance = [1, 1, 1] }]", "3 values"),
        ("components = [{ mean = nan, variance = 1 }]", "finite"),
        ("components = [{ mean = 0, covariance = [[1, 2], [2, 1]] }]", "positive definite"),
        ("components = [{ mean = 0, variance = 1 }, { weight = 0.1, mean = 1, variance = 1 }]", "every component"),
        ("components = []", "at least one"),
        ("dim = 1000000000000\ncomponents = [{ mean = 0, variance = 1 }]", "at most"),
    ];
    for (text, cause) in mixtures {
        sandbox.write("bad.toml", format!("kind = 'gaussian-mixture'\n{text}"));
        sandbox.fails("eval bad.toml --bounds", 1, cause);
    }
    sandbox.write(
        "run/model.json",
        sandbox.text("run/model.json").replace("\"format_version\": 1", "\"format_version\": 2"),
    );
    sandbox.fails("eval run --bounds", 1, "upgrade");
}
