//! A job replaces and removes only what it wrote.

use crate::sandbox::{Sandbox, assert_failed, number, runs_until};

const EVAL: &str = "eval m.toml --data d.csv";
const QUALITY: &str = "quality m.toml --data d.csv --steps 4";

#[test]
fn a_per_sample_table_replaces_only_itself() {
    let sandbox = Sandbox::with_table();
    sandbox.write("other.csv", "index,name,elbo,log_p_ode\n0,mine,1,2\n");
    sandbox.run("sample m.toml --samples 2 --out drawn");
    for (name, cause) in [
        ("d.csv", "the job reads this"),
        ("other.csv", "would be replaced"),
        ("drawn/samples.csv", "would be replaced"),
    ] {
        let before = sandbox.bytes(name);
        sandbox.fails(&format!("{EVAL} --per-sample {name}"), 1, cause);
        sandbox.fails(&format!("{EVAL} --per-sample ./{name} --out result --overwrite"), 1, cause);
        assert_eq!(sandbox.bytes(name), before, "{name}");
    }
    for limit in [2, 3] {
        sandbox.run(&format!("{EVAL} --per-sample scores.csv --limit {limit}"));
        assert_eq!(sandbox.text("scores.csv").lines().count(), limit + 1);
    }
    sandbox.write("scores.csv", sandbox.text("scores.csv") + "a remark of mine\n");
    sandbox.fails(&format!("{EVAL} --per-sample scores.csv"), 1, "would be replaced");
}

#[test]
fn files_of_the_users_stay_in_a_results_folder() {
    let sandbox = Sandbox::trained();
    let mine = ["sample-00077.png", "paths.svg", "bounds.svg", "notes.txt"];
    mine.iter().for_each(|name| sandbox.write(&format!("out/{name}"), "mine"));
    sandbox.run("sample run --samples 3 --steps 4 --out out");
    sandbox.write("out/sample-00002.png", "edited");
    let [_, warnings] = sandbox.run("eval run --bounds --samples 2 --steps 4 --probes 1 --out out --overwrite");
    assert!(warnings.contains("bounds.svg is not as scorebound wrote it"), "{warnings}");
    mine.iter().for_each(|name| assert_eq!(sandbox.text(&format!("out/{name}")), "mine"));
    assert_eq!(sandbox.text("out/sample-00002.png"), "edited");
    assert!(["sample-00001.png", "samples.npy"].iter().all(|name| !sandbox.path("out").join(name).exists()));
}

#[test]
fn a_file_of_the_users_under_a_needed_name_stops_the_job_before_its_work() {
    let sandbox = Sandbox::trained();
    let sample = "sample run --samples 3 --steps 4";
    let train = "train --config tiny.toml";
    let cases = [
        (sample, "sample-00001.png"),
        (sample, "progress.jsonl"),
        (sample, "samples.csv"),
        (sample, "result.json"),
        (train, "metrics.csv"),
        (train, "weights.safetensors"),
    ];
    for (at, (words, name)) in cases.into_iter().enumerate() {
        sandbox.write(&format!("{at}/{name}"), "mine");
        for flag in ["", "--overwrite"] {
            sandbox.fails(&format!("{words} --out {at} {flag}"), 1, name);
            assert_eq!(
                (sandbox.list(&at.to_string()), sandbox.text(&format!("{at}/{name}"))),
                (vec![name.into()], "mine".into())
            );
        }
    }
}

#[test]
fn a_result_that_was_copied_without_its_record_can_be_run_again_and_overwritten() {
    let sandbox = Sandbox::trained();
    sandbox.run("sample run --samples 2 --steps 4 --out copy");
    std::fs::remove_dir_all(sandbox.path("copy/.scorebound")).unwrap();
    sandbox.write("copy/sample-00050.png", "mine");
    sandbox.run("sample run --samples 2 --steps 4 --out copy");
    std::fs::remove_dir_all(sandbox.path("copy/.scorebound")).unwrap();
    sandbox.run("sample run --samples 1 --steps 4 --seed 1 --out copy --overwrite");
    assert_eq!(
        sandbox.list("copy").iter().filter(|name| name.starts_with("sample-")).collect::<Vec<_>>(),
        ["sample-00000.png", "sample-00050.png"]
    );
}

#[test]
fn an_export_leaves_no_earlier_weights_to_be_preferred() {
    let sandbox = Sandbox::trained();
    for name in
        ["diffusion_pytorch_model.fp16.safetensors", "diffusion_pytorch_model.safetensors.index.json", "notes.txt"]
    {
        sandbox.write(&format!("pipeline/unet/{name}"), "earlier");
    }
    sandbox.fails("export run --out pipeline", 1, "holds a pipeline already");
    sandbox.run("export run --out pipeline --overwrite");
    assert_eq!(sandbox.list("pipeline/unet"), ["config.json", "diffusion_pytorch_model.safetensors", "notes.txt"]);
}

#[test]
fn quality_locks_its_folder_and_resumes_after_a_kill() {
    let sandbox = Sandbox::with_table();
    let words = "quality m.toml --data d.csv --steps 256 --samples 300 --batch-size 2";
    let mut child = sandbox.spawn(&format!("{words} --out killed"));
    let has_rows =
        || std::fs::read_to_string(sandbox.path("killed/progress.jsonl")).is_ok_and(|it| it.lines().count() > 2);
    assert!(runs_until(&mut child, has_rows));
    for other in [format!("{QUALITY} --seed 1"), "sample m.toml".into()] {
        let output = sandbox.command(&format!("{other} --out killed")).output().unwrap();
        assert_failed(&output, 1, "in use by another process", &other);
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(sandbox.run(&format!("{words} --out killed"))[1].contains("Continuing after"));
    assert_eq!(sandbox.stored("killed/result.json")["kernel_distance"], sandbox.json(words)["kernel_distance"]);
}

#[test]
fn the_shards_of_quality_merge_to_the_whole() {
    let sandbox = Sandbox::with_table();
    for shard in 1..=2 {
        sandbox.run(&format!("{QUALITY} --samples 40 --shard {shard}/2 --out parts/{shard}"));
    }
    let [merged, whole] = ["merge parts/1 parts/2 --out whole".into(), format!("{QUALITY} --samples 40")]
        .map(|words| sandbox.json(&words));
    for key in ["samples", "kernel_distance", "precision", "recall", "frechet_distance"] {
        assert!((number(&merged[key]) - number(&whole[key])).abs() < 1e-6, "{key}");
    }
}

#[test]
fn quality_keeps_another_jobs_samples() {
    let sandbox = Sandbox::with_table();
    sandbox.run("sample m.toml --samples 2 --out out");
    let before = sandbox.bytes("out/samples.npy");
    sandbox.fails(&format!("{QUALITY} --out out"), 1, "holds a result that differs");
    assert_eq!(sandbox.bytes("out/samples.npy"), before);
}
