//! Runs that are killed, damaged, changed and shared.

use std::process::Command;
use std::time::Duration;

use crate::sandbox::{BINARY, Sandbox, assert_failed, number, runs_until};

const RUN: &str = "train --config tiny.toml --steps 150 --checkpoint-every 2 --resume --out";

fn newest(sandbox: &Sandbox, run: &str) -> Option<String> {
    sandbox.list(&format!("{run}/checkpoints")).pop().filter(|name| name.starts_with("step-"))
}

#[track_caller]
fn assert_same_run(sandbox: &Sandbox, first: &str, second: &str) {
    for file in ["weights.safetensors", "metrics.csv", "config.toml"] {
        assert!(
            sandbox.bytes(&format!("{first}/{file}")) == sandbox.bytes(&format!("{second}/{file}")),
            "{file} differs"
        );
    }
}

#[test]
fn a_run_that_is_killed_at_many_points_ends_with_the_same_weights() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{RUN} calm"));
    let is_writing = || sandbox.list("rough/checkpoints").iter().any(|name| name.starts_with('.'));
    let (mut kills, mut kills_in_a_write) = (0, 0);
    loop {
        let (before, mut child) =
            (newest(&sandbox, "rough"), sandbox.spawn(&format!("{RUN} rough --threads {}", 1 + kills % 2)));
        // A third of the kills come at start-up, a third during a write, and a third between writes.
        if kills % 3 > 0 {
            runs_until(&mut child, || newest(&sandbox, "rough") != before);
        }
        match kills % 3 {
            1 => drop(runs_until(&mut child, is_writing)),
            _ => std::thread::sleep(Duration::from_micros(kills * 700 % 15_000)),
        }
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        if let Some(code) = output.status.code() {
            assert_eq!(code, 0, "{}", String::from_utf8_lossy(&output.stderr));
            break;
        }
        (kills, kills_in_a_write) = (kills + 1, kills_in_a_write + u32::from(kills % 3 == 1 && is_writing()));
    }
    assert!(kills >= 10 && kills_in_a_write >= 1, "{kills} kills, {kills_in_a_write} in a write");
    assert_same_run(&sandbox, "calm", "rough");
    assert_eq!(
        sandbox.list("rough/checkpoints"),
        ["step-000000146.safetensors", "step-000000148.safetensors", "step-000000150.safetensors"]
    );
}

#[test]
#[cfg(unix)]
fn a_signal_saves_and_a_second_process_is_kept_out() {
    let sandbox = Sandbox::new();
    let words = "train --config tiny.toml --steps 1000000 --resume --out run";
    // Under `nohup` the child would inherit an ignored SIGHUP. It does not inherit a handler.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, std::sync::Arc::default()).unwrap();
    for signal in ["-INT", "-TERM", "-HUP"] {
        let rows = || std::fs::metadata(sandbox.path("run/metrics.csv")).map_or(0, |file| file.len());
        let (before, rows_before, mut child) = (newest(&sandbox, "run"), rows(), sandbox.spawn(words));
        assert!(runs_until(&mut child, || rows() > rows_before));
        sandbox.fails(words, 1, "in use by another process");
        sandbox.fails("train --config tiny.toml --overwrite --out run", 1, "in use by another process");
        Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap();
        assert_failed(&child.wait_with_output().unwrap(), 1, "saved a checkpoint", signal);
        assert!(newest(&sandbox, "run") > before);
    }
    sandbox.json("eval run --bounds --samples 2 --steps 4");
}

#[test]
fn a_damaged_checkpoint_is_passed_over() {
    let sandbox = Sandbox::new();
    let words = "train --config tiny.toml --checkpoint-every 2 --resume --out";
    sandbox.run(&format!("{words} calm"));
    let whole = sandbox.bytes("calm/checkpoints/step-000000006.safetensors");
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    let in_state = whole.windows(6).position(|bytes| bytes == b"losses").unwrap() + 10;
    for damaged in [Vec::new(), whole[..whole.len() / 2].to_vec(), flipped(whole.len() - 9), flipped(in_state)] {
        sandbox.copy(&sandbox.path("calm"), "rough");
        sandbox.write("rough/checkpoints/step-000000006.safetensors", damaged);
        let [_, said] = sandbox.run(&format!("{words} rough"));
        assert!(said.contains("step-000000006.safetensors is damaged") && said.contains("step 4"), "{said}");
        assert_same_run(&sandbox, "calm", "rough");
    }
    sandbox.list("rough/checkpoints").iter().for_each(|name| sandbox.write(&format!("rough/checkpoints/{name}"), "?"));
    sandbox.fails(&format!("{words} rough"), 1, "every checkpoint is damaged");
}

#[test]
#[cfg(unix)]
fn a_disk_that_fills_leaves_the_older_checkpoint() {
    let sandbox = Sandbox::trained();
    sandbox.copy(&sandbox.path("run"), "calm");
    let words = "train --resume --steps 12 --checkpoint-every 2 --keep-checkpoints 1 --out";
    // A limit on the size of files fails a write part-way, as a full disk does.
    let limited = Command::new("sh")
        .args(["-c", &format!("trap '' XFSZ; ulimit -f 60; exec \"$0\" {words} run"), BINARY])
        .current_dir(sandbox.path(""))
        .output();
    assert_failed(&limited.unwrap(), 1, "The checkpoint of step 6 is still usable", "a full disk");
    assert_eq!(sandbox.list("run/checkpoints"), ["step-000000006.safetensors"]);
    for run in ["run", "calm"] {
        sandbox.run(&format!("{words} {run}"));
    }
    assert_same_run(&sandbox, "calm", "run");
}

#[test]
fn a_run_is_neither_changed_nor_replaced_unasked() {
    let sandbox = Sandbox::trained();
    let weights = sandbox.bytes("run/weights.safetensors");
    let again = "train --config tiny.toml --out run";
    sandbox.fails(again, 1, "--resume");
    for key in
        ["`training.seed` was 0 and is now 1", "`training.weighting`", "`training.steps`", "`process.lambda_max`"]
    {
        sandbox.fails(&format!("{again} --resume --seed 1 --weighting quality --steps 5 --lambda-max 9"), 2, key);
    }
    sandbox.fails(&format!("{again} --overwrite --learning-rate -1"), 2, "learning_rate");
    sandbox.run(&format!("{again} --resume --backend cpu --threads 1"));
    assert!(sandbox.bytes("run/weights.safetensors") == weights);
    assert_eq!(sandbox.json(&format!("{again} --resume --steps 9 --devices cpu,cpu --accumulate 2"))["steps"], 9);
    assert_eq!(sandbox.json(&format!("{again} --overwrite --steps 2"))["steps"], 2);
    assert_eq!(sandbox.list("run/checkpoints").len(), 1);

    std::fs::remove_dir_all(sandbox.path("run/checkpoints")).unwrap();
    sandbox.fails(&format!("{again} --resume"), 1, "no checkpoint");
    let bystanders = ["run/samples/photo.png", "run/checkpoints/other/weights.safetensors"];
    bystanders.into_iter().for_each(|name| sandbox.write(name, "mine"));
    sandbox.run(&format!("{again} --overwrite"));
    assert_eq!(bystanders.map(|name| sandbox.text(name)), ["mine"; 2]);
    sandbox.write("mine/metrics.csv", "not a run's");
    sandbox.fails("train --config tiny.toml --out mine --overwrite", 1, "metrics.csv: it would be replaced");

    let train =
        |source: &str| format!("train --data datasets/{source}.toml --steps 2 --batch-size 2 --resume --out mixture");
    sandbox.run(&train("two-peaks"));
    sandbox.fails(&(train("three-peaks") + " --steps 9").replace("--steps 2", ""), 2, "`data.source`");
    sandbox.copy(&sandbox.path("datasets/two-peaks.toml"), "datasets/moved.toml");
    sandbox.run(&train("moved"));
}

#[test]
fn a_failure_to_write_anything_else_still_saves_a_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.write("run/samples", "a file where the grids would go");
    sandbox.fails("train --config tiny.toml --out run", 1, "The checkpoint of step 6 is still usable");
}

#[test]
fn a_run_that_diverges_stops_with_its_step_and_lambda() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        "train --config tiny.toml --steps 100 --learning-rate 1e30 --checkpoint-every 1 --out run",
        1,
        "at λ = ",
    );
    for name in sandbox.list("run/checkpoints") {
        let bytes = sandbox.bytes(&format!("run/checkpoints/{name}"));
        let header = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        assert!(bytes[8 + header..].as_chunks().0.iter().all(|value| f32::from_le_bytes(*value).is_finite()));
    }
}

#[test]
fn a_finished_run_resumes_to_the_same_summary() {
    let (sandbox, words) = (Sandbox::new(), "train --config tiny.toml --resume --out run");
    let first = sandbox.json(words);
    assert!(first["held_out_elbo"]["mean"].is_f64());
    assert_eq!(sandbox.json(words), first);
}

/// With `wide.toml`, whose matrices are wide enough for Muon, on pictures that are large enough to take it unasked.
fn for_muon() -> Sandbox {
    let sandbox = Sandbox::new();
    let recipe =
        sandbox.text("tiny.toml").replace("[8, 8]", "[24, 24]").replace("'digits'", "'digits'\nimage_size = 18");
    sandbox.write(
        "wide.toml",
        recipe.replace("valid_samples = 2\ngrid_samples = 1", "valid_samples = 0\ngrid_samples = 0"),
    );
    sandbox
}

#[test]
fn muon_is_for_new_runs_and_resumes_exactly() {
    let sandbox = for_muon();
    let train = |flags: &str| sandbox.json(&format!("train {flags}"))["settings"]["training"]["optimizer"].clone();
    assert_eq!(train("--config wide.toml --checkpoint-every 3 --out calm"), "muon");
    sandbox.copy(&sandbox.path("calm"), "rough");
    std::fs::remove_file(sandbox.path("rough/checkpoints/step-000000006.safetensors")).unwrap();
    train("--resume --out rough");
    assert_same_run(&sandbox, "calm", "rough");

    assert_eq!(train("--config wide.toml --optimizer adamw --out old"), "adamw");
    assert!(sandbox.bytes("old/weights.safetensors") != sandbox.bytes("calm/weights.safetensors"));
    sandbox.write("old/config.toml", sandbox.text("old/config.toml").replace("optimizer = \"adamw\"\n", ""));
    assert_eq!(train("--config old/config.toml --out again"), "adamw");
    assert_eq!(train("--config wide.toml --resume --steps 7 --out old"), "adamw");
    assert_eq!(train("--config tiny.toml --out small"), "adamw");
    sandbox.run("export calm --out exported");
}

#[test]
fn muon_lowers_the_loss_faster_than_adamw() {
    let sandbox = for_muon();
    let [adamw, muon] = ["adamw", "muon"].map(|name| {
        sandbox.json(&format!(
            "train --config wide.toml --steps 500 --batch-size 16 --dropout 0 --optimizer {name} --out {name}"
        ));
        number(&sandbox.json(&format!("eval {name} --data digits --resize --limit 8 --only elbo"))["elbo"])
    });
    assert!(muon > adamw, "{muon} {adamw}");
}

#[test]
fn fourier_features_are_stored_and_stop_an_export() {
    let sandbox = Sandbox::new();
    let [_, said] = sandbox.run("train --config tiny.toml --fourier-features 1,4 --out run");
    assert!(said.contains("cannot be exported") && sandbox.text("run/model.json").contains("fourier_periods"));
    sandbox.json("train --resume --steps 8 --out run");
    assert!(number(&sandbox.json("eval run --data digits --limit 2 --steps 8")["log_p_ode"]).is_finite());
    sandbox.fails("export run --out exported", 1, "no Fourier features");
    sandbox.fails("train --config tiny.toml --fourier-features 0 --out other", 2, "positive period");
}
