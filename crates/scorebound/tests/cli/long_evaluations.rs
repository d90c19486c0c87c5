//! Evaluations that are killed, sharded and run to a precision.

use crate::sandbox::{Sandbox, runs_until};

#[test]
fn merged_shards_are_exactly_one_run() {
    let sandbox = Sandbox::trained();
    for (name, what) in [
        ("a", "run --bounds --samples 11"),
        ("b", "run --data digits --limit 11"),
        ("c", "datasets/shrunk-score.toml --bounds --samples 11"),
        ("d", "run --bounds --samples 11 --paths 5"),
        ("e", "run --data digits --limit 11 --paths 5 --importance-draws 2"),
    ] {
        let whole = sandbox.json(&format!("eval {what} --steps 8 --out {name}"));
        for shard in 1..=3 {
            sandbox.json(&format!("eval {what} --steps 8 --shard {shard}/3 --out {name}{shard} --batch-size {shard}"));
        }
        assert_eq!(sandbox.json(&format!("merge {name}3 {name}1 {name}2 --out {name}-merged")), whole);
        assert_eq!(
            sandbox.stored(&format!("{name}-merged/result.json")),
            sandbox.stored(&format!("{name}/result.json"))
        );
    }
    sandbox.fails("merge a2", 1, "missing shards: 1/3, 3/3");
    sandbox.fails("merge a1 a2 a2 a3", 1, "shard 2/3 is given twice");
    sandbox.fails("merge a1 c2 a3", 1, "model");
    sandbox.fails("merge a1 b2 a3", 1, "data");
    sandbox.fails("merge a a1", 1, "not a shard");
    for (change, cause) in [
        ("--samples 11 --steps 10", "steps (8 and 10)"),
        ("--samples 11 --steps 8 --seed 1", "seed"),
        ("--samples 12 --steps 8", "samples"),
        ("--samples 11 --steps 8 --paths 2", "paths"),
    ] {
        sandbox.json(&format!("eval run --bounds --shard 2/3 --out other --overwrite {change}"));
        sandbox.fails("merge a1 other a3", 1, cause);
    }
    let (shard, key) = (sandbox.text("a2/result.json"), |version| format!("\"estimator_version\":{version}"));
    for earlier in [1, 2] {
        sandbox.write("a2/result.json", shard.replace(&key(3), &key(earlier)));
        assert_eq!(sandbox.json("merge a1 a2 a3")["samples"], 11);
    }
    sandbox.write("a2/result.json", shard.replace(&key(3), &key(0)));
    sandbox.fails("merge a1 a2 a3", 1, "estimator version");
}

#[test]
fn the_same_command_continues_after_a_kill() {
    let sandbox = Sandbox::trained();
    for (name, what) in [
        ("bounds", "--bounds --samples 100"),
        ("data", "--data digits --limit 100"),
        ("paths", "--bounds --samples 40 --paths 2"),
    ] {
        let words = format!("eval run {what} --steps 16 --batch-size 2 --out {name}");
        let journal = format!("{name}/progress.jsonl");
        for lines in [3, 6] {
            let mut child = sandbox.spawn(&words);
            assert!(runs_until(&mut child, || std::fs::read_to_string(sandbox.path(&journal))
                .unwrap_or_default()
                .lines()
                .count()
                > lines));
            child.kill().and_then(|()| child.wait()).unwrap();
            sandbox.write(&journal, sandbox.text(&journal) + "[[{\"index\":");
        }
        sandbox.fails(&format!("{words} --seed 1"), 1, "unfinished evaluation that differs in seed");
        sandbox.fails(&format!("merge {name}"), 1, "not finished");
        assert!(sandbox.run(&words)[1].contains("Continuing after"));
        sandbox.run(&format!("eval run {what} --steps 16 --out calm --overwrite"));
        assert_eq!(sandbox.stored(&format!("{name}/result.json")), sandbox.stored("calm/result.json"));
        assert!(!sandbox.path(&journal).exists());
    }
}

#[test]
fn a_finished_result_grows_but_is_not_replaced_unasked() {
    let sandbox = Sandbox::new();
    let words = "eval datasets/two-peaks.toml --bounds --steps 32";
    sandbox.run(&format!("{words} --samples 10 --out saved"));
    assert_eq!(
        sandbox.json(&format!("{words} --samples 30 --out saved")),
        sandbox.json(&format!("{words} --samples 30"))
    );
    sandbox.fails(&format!("{words} --samples 10 --out saved"), 1, "holds 30 samples");
    sandbox.fails(&format!("{words} --scheme euler --out saved"), 1, "scheme");
    sandbox.fails("sample datasets/two-peaks.toml --out saved", 1, "--overwrite");
    sandbox.fails(&format!("{words} --elbo discrete --out saved --overwrite"), 2, "quantised");
    sandbox.run(&format!("{words} --samples 4 --shard 1/1 --out part"));
    sandbox.fails("merge part --out saved", 1, "more samples");
    assert_eq!(sandbox.stored("saved/result.json")["samples"], 30);

    // Rows keep the name of the backend that computed them.
    sandbox.write("saved/result.json", sandbox.text("saved/result.json").replace("\"cpu\"", "\"cuda\""));
    assert_eq!(sandbox.json(&format!("{words} --samples 31 --out saved"))["backend"], "cpu, cuda");
    sandbox.run("sample datasets/two-peaks.toml --out saved --overwrite");
    assert_eq!(sandbox.list("saved"), ["paths.svg", "result.json", "samples.csv", "samples.npy"]);
}

#[test]
fn a_target_adds_samples_until_it_is_met() {
    let sandbox = Sandbox::new();
    let words = "eval datasets/shrunk-score.toml --bounds --steps 64 --target-stderr 0.1";
    let met = sandbox.json(&format!("{words} --samples 5000"));
    assert!((0.08..=0.1).contains(&met["kl_upper"]["stderr"].as_f64().unwrap()));
    assert_eq!(sandbox.json(&format!("{words} --samples 5000 --batch-size 7")), met);
    let early = sandbox.json("eval datasets/two-peaks.toml --data datasets/two-peaks.toml --steps 8 --target-stderr 9");
    assert!(["first 16 of 1024", "mean little"].iter().all(|words| early["warnings"].to_string().contains(words)));
    let capped = sandbox.json(&format!("{words} --samples 50"));
    assert!(capped["samples"] == 50 && capped["notes"].to_string().contains("not reached"));
}
