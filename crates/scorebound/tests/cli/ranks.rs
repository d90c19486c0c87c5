//! Several processes as one job, under real Open MPI. `.ci/mpi` runs these.

use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

use crate::sandbox::{BINARY, Sandbox, assert_failed, number, runs_until};

const TRAIN: &str = "train --config tiny.toml --batch-size 7";

/// `mpirun` with one rank for each of these calls. SCOREBOUND_TEST_MPIRUN holds further options, such as hosts.
fn mpirun(sandbox: &Sandbox, calls: &[&str]) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--oversubscribe", "--bind-to", "none", "--timeout", "120"]);
    command.args(std::env::var("SCOREBOUND_TEST_MPIRUN").unwrap_or_default().split_whitespace());
    let each =
        calls.iter().map(|words| Vec::from_iter(["-n", "1", BINARY].into_iter().chain(words.split_whitespace())));
    command.args(Vec::from_iter(each).join(&":")).current_dir(sandbox.path(""));
    command.envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The one object that these many ranks print.
#[track_caller]
fn json(sandbox: &Sandbox, ranks: usize, words: &str) -> Value {
    let output = mpirun(sandbox, &vec![&*format!("{words} --json"); ranks]).output().unwrap();
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_same_model(sandbox: &Sandbox, runs: [&str; 2]) {
    let [a, b] = runs.map(|run| {
        let bytes = sandbox.bytes(&format!("{run}/weights.safetensors"));
        let header = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        Vec::from_iter(bytes[8 + header..].as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)))
    });
    // Adam gives a whole step to a weight whose gradient is only rounding, so the mean is compared.
    let difference = a.iter().zip(&b).map(|(a, b)| (a - b).abs()).sum::<f32>() / a.len() as f32;
    assert!(a.len() == b.len() && difference < 1e-6, "{runs:?} differ by {difference}");
}

/// Starts a long run on two ranks, and waits until it has logged some steps. Also gives the ranks' process numbers.
fn under_way(sandbox: &Sandbox, words: &str) -> (Child, Vec<String>) {
    let mark = sandbox.path("run").display().to_string();
    let mut child = mpirun(sandbox, &[&*format!("{words} --steps 100000 --out {mark}"); 2]).spawn().unwrap();
    let rows = || std::fs::read_to_string(sandbox.path("run/metrics.csv")).map_or(0, |text| text.lines().count());
    assert!(runs_until(&mut child, || rows() > 6));
    let found = Command::new("pgrep").args(["-f", &format!("^{BINARY} .*{mark}")]).output().unwrap().stdout;
    let mut ranks = Vec::from_iter(String::from_utf8(found).unwrap().lines().map(String::from));
    let variables = |id: &String| String::from_utf8(std::fs::read(format!("/proc/{id}/environ")).unwrap()).unwrap();
    ranks.sort_by_key(|id| variables(id).contains("OMPI_COMM_WORLD_RANK=1"));
    (child, ranks)
}

fn kill(signal: &str, process: &str) {
    assert!(Command::new("kill").args([signal, process]).status().unwrap().success());
}

fn last_checkpoint(sandbox: &Sandbox) -> u64 {
    sandbox.list("run/checkpoints").iter().filter_map(|name| name.get(5..14)?.parse().ok()).max().unwrap()
}

#[test]
fn ranks_train_the_model_of_one_process_and_resume_on_any_number() {
    let sandbox = Sandbox::new();
    for words in [TRAIN, &format!("{TRAIN} --labels auto --accumulate 2"), "train --data datasets/trees.csv --steps 6"]
    {
        let alone = sandbox.json(&format!("{words} --out alone --overwrite"));
        let shared = json(&sandbox, 3, &format!("{words} --out shared --overwrite"));
        assert!((number(&shared["loss"]) / number(&alone["loss"]) - 1.0).abs() < 1e-6, "{words}");
        assert!((number(&shared["held_out_elbo"]) - number(&alone["held_out_elbo"])).abs() < 1e-3, "{words}");
        assert_eq!(sandbox.list("shared"), sandbox.list("alone"));
        assert_same_model(&sandbox, ["alone", "shared"]);
    }
    sandbox.run(&format!("{TRAIN} --out moved"));
    sandbox.copy(&sandbox.path("moved"), "stayed");
    for (ranks, steps) in [(2, 9), (3, 12)] {
        let words = format!("{TRAIN} --resume --steps {steps} --out");
        let (moved, stayed) =
            (json(&sandbox, ranks, &format!("{words} moved")), sandbox.json(&format!("{words} stayed")));
        assert!((number(&moved["loss"]) / number(&stayed["loss"]) - 1.0).abs() < 1e-6);
        assert_same_model(&sandbox, ["moved", "stayed"]);
    }
}

#[test]
fn all_ranks_stop_early_together() {
    let sandbox = Sandbox::new();
    let values = scorebound::diffusion::Noise::new(0).normal("few", &[0], 0, 80 * 6);
    sandbox
        .write("few.csv", String::from_iter(values.chunks(6).map(|row| format!("{row:?}\n").replace(['[', ']'], ""))));
    let trained = json(&sandbox, 2, "train --data few.csv --steps 3000 --out run");
    assert!(trained["stopped_early"] == true && trained["steps"] == last_checkpoint(&sandbox), "{trained}");
}

#[test]
fn a_signal_to_any_rank_stops_all_with_a_checkpoint() {
    for (signal, receiver) in [("-TERM", Some(1)), ("-INT", Some(0)), ("-USR1", None)] {
        let sandbox = Sandbox::new();
        let (child, ranks) = under_way(&sandbox, TRAIN);
        kill(signal, &receiver.map_or(child.id().to_string(), |rank: usize| ranks[rank].clone()));
        let output = child.wait_with_output().unwrap();
        let message = format!("stopped at step {} of 100000, and saved a checkpoint", last_checkpoint(&sandbox));
        assert_failed(&output, 1, &message, signal);
        assert_eq!(String::from_utf8_lossy(&output.stderr).matches("error:").count(), 1);
    }
}

#[test]
fn a_signal_that_reaches_a_rank_late_does_not_spoil_the_checkpoint() {
    let sandbox = Sandbox::new();
    let (child, ranks) = under_way(&sandbox, TRAIN);
    // Signals go on arriving until the checkpoint is there, so some come after rank 1 has stopped training.
    let repeat = format!("until ls run/checkpoints/step-*; do kill -USR1 {} || break; done", ranks[1]);
    Command::new("sh").args(["-c", &repeat]).current_dir(sandbox.path("")).output().unwrap();
    let output = child.wait_with_output().unwrap();
    let message = format!("stopped at step {} of 100000, and saved a checkpoint", last_checkpoint(&sandbox));
    assert_failed(&output, 1, &message, "late signals");
}

#[test]
fn a_killed_rank_ends_the_job_and_the_run_resumes() {
    for victim in [0, 1] {
        let (sandbox, words) = (Sandbox::new(), format!("{TRAIN} --checkpoint-every 4"));
        let (child, ranks) = under_way(&sandbox, &words);
        kill("-KILL", &ranks[victim]);
        let Output { status, stderr, .. } = child.wait_with_output().unwrap();
        assert!(!status.success() && !String::from_utf8_lossy(&stderr).contains("time limit"));
        let step = last_checkpoint(&sandbox);
        let mut child = sandbox.spawn(&format!("{words} --steps 100000 --resume --out run"));
        assert!(step >= 8 && runs_until(&mut child, || last_checkpoint(&sandbox) > step));
        child.kill().unwrap();
        assert!(String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr).contains(&format!("step {step}.")));
    }
}

#[test]
fn a_bad_item_on_one_rank_stops_all_with_a_checkpoint() {
    let sandbox = Sandbox::new();
    for (folder, number) in ["first", "second"].into_iter().flat_map(|it| (0..12_u8).map(move |number| (it, number))) {
        let name = format!("{folder}/{number}.png");
        sandbox.write(&name, "");
        image::GrayImage::from_fn(8, 8, |x, y| [number * 9 + (x * y) as u8].into()).save(sandbox.path(&name)).unwrap();
    }
    let [first, second] = ["first", "second"].map(|data| format!("{TRAIN} --data {data} --steps 100000 --out run"));
    let mut child = mpirun(&sandbox, &[&first, &second]).spawn().unwrap();
    assert!(runs_until(&mut child, || sandbox.path("run/metrics.csv").exists()
        && sandbox.text("run/metrics.csv").lines().count() > 2));
    (0..12).for_each(|number| sandbox.write(&format!("second/{number}.png"), "damaged"));
    let output = child.wait_with_output().unwrap();
    assert_failed(&output, 1, "rank 1: second/", "a damaged picture");
    assert_failed(&output, 1, &format!("The checkpoint of step {} is still usable", last_checkpoint(&sandbox)), "it");
}

#[test]
fn ranks_that_differ_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::with_table();
    sandbox.write("e.csv", sandbox.text("d.csv").replacen("\n", "\n0.5,0.5\n", 1));
    let (digits, table) = (format!("{TRAIN} --out run"), "train --steps 2 --out run --data d.csv");
    for (first, second, status, cause) in [
        (&*digits, format!("{digits} --seed 1"), 2, "`training.seed`, which is 0 on rank 0 and 1 on rank 1"),
        (table, table.replace("d.csv", "e.csv"), 2, "rank 1 has other data"),
        (table, table.replace("d.csv", "absent.csv"), 1, "rank 1: absent.csv"),
        (table, table.replace("run", "other"), 2, "differ in --out"),
        (table, "devices".into(), 2, "differ in their command"),
        (&format!("{table} --batch-size 1"), format!("{table} --batch-size 1"), 2, "start fewer ranks"),
    ] {
        assert_failed(&mpirun(&sandbox, &[first, &second]).output().unwrap(), status, cause, &second);
        assert!(sandbox.list("run").is_empty());
    }
}

#[test]
fn jobs_shard_by_rank_and_merge_into_the_result_of_one_process() {
    let sandbox = Sandbox::new();
    sandbox.run("train --data datasets/trees.csv --steps 20 --out trees");
    let (peaks, classes) = ("datasets/two-peaks.toml", "datasets/three-classes.toml");
    for words in [
        format!("eval {peaks} --bounds --samples 20"),
        format!("eval {peaks} --data {peaks} --limit 9"),
        format!("sample {peaks} --samples 10"),
        format!("distance {peaks} datasets/three-peaks.toml --samples 9"),
        format!("classify {classes} --data {classes} --limit 9"),
        format!("calibrate {classes} --data {classes} --limit 9"),
        format!("quality {peaks} --data {peaks} --samples 120 --steps 32"),
        "outliers --data datasets/trees.csv".into(),
        "predict trees --data datasets/trees.csv".into(),
    ] {
        let [alone, shared] =
            ["alone", "shared"].map(|it| format!("{words} --overwrite --out {it} --per-sample {it}.csv"));
        let (alone, shared) = (sandbox.json(&alone), json(&sandbox, 3, &shared));
        assert_eq!(shared["conclusion"], alone["conclusion"], "{words}");
        assert_eq!(sandbox.list("shared"), sandbox.list("alone"), "{words}");
        let files = sandbox.list("alone").into_iter().filter(|name| name.ends_with(".csv") || name.ends_with(".npy"));
        for name in files.map(|name| format!("/{name}")).chain([".csv".into()]) {
            assert!(
                sandbox.bytes(&format!("shared{name}")) == sandbox.bytes(&format!("alone{name}")),
                "{words}: {name}"
            );
        }
    }
    let words = format!("eval {peaks} --bounds --samples 20");
    assert_eq!(json(&sandbox, 2, &words)["kl_upper"], sandbox.json(&words)["kl_upper"]);
    let again = format!("{words} --out shared");
    assert_failed(&mpirun(&sandbox, &[&again, &again]).output().unwrap(), 1, "it holds a result", &again);
    assert_eq!(json(&sandbox, 2, &format!("modes {peaks} --from 1 --lambda 0"))["kind"], "modes");
}
