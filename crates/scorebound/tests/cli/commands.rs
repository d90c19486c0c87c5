//! What each command prints and writes.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, number};

#[track_caller]
fn assert_keys(object: &Value, estimates: &[&str], numbers: &[&str]) {
    for key in estimates {
        assert!(object[key]["mean"].is_f64() && object[key]["stderr"].is_f64(), "{key} of {object}");
    }
    for key in numbers.iter().chain(&["seed", "network_calls"]) {
        assert!(object[key].is_number(), "{key} of {object}");
    }
    assert!(object["settings"].is_object() && object["backend"] == "cpu" && object["version"].is_string());
}

const BOUNDS: [&str; 7] = ["r0", "elbo", "log_p_ode", "bias_bound", "kl_lower", "kl_upper", "step_error"];

#[test]
fn a_run_is_trained_bounded_scored_and_sampled() {
    let sandbox = Sandbox::new();
    let trained = sandbox.json("train --config tiny.toml --weighting quality --steps 8 --out run");
    assert_keys(&trained, &["held_out_elbo"], &["steps", "loss"]);
    assert!(
        trained["steps"] == 8
            && trained["out"] == "run"
            && sandbox.text("run/config.toml").contains("weighting = \"quality\"")
    );
    let metrics = sandbox.text("run/metrics.csv");
    assert!(
        metrics.starts_with("step,loss,loss_stderr,held_out_elbo")
            && metrics.contains("loss_at_lambda/-9.750")
            && metrics.lines().count() == 5
    );
    assert_eq!((sandbox.list("run/samples").len(), sandbox.list("run/tensorboard").len()), (1, 1));

    assert_keys(
        &sandbox.json("eval run --bounds --samples 5 --steps 7 --out bounds --per-sample bounds.csv"),
        &BOUNDS,
        &["dim", "samples", "correlation"],
    );
    let stored = sandbox.stored("bounds/result.json");
    assert!(stored["format_version"] == 1 && stored["estimator_version"] == 3 && stored["settings"]["steps"] == 8);
    assert_eq!(stored["per_sample"][4]["path"].as_array().unwrap().len(), 9);
    assert!(
        sandbox.text("bounds.csv").starts_with("index,r0,elbo,log_p_ode,step_error,elbo_error,log_p_ode_error\n0,")
    );
    assert!(sandbox.run("eval run --bounds --samples 2 --steps 8")[0].contains("warning: With fewer than 32 steps"));

    let scored = sandbox.json("eval run --data digits --limit 3 --steps 8");
    assert_keys(&scored, &["elbo", "log_p_ode", "bits_per_dim_elbo", "bits_per_dim_ode"], &["dim", "samples"]);
    assert!(
        (number(&scored["bits_per_dim_ode"]) - 3.0 + number(&scored["log_p_ode"]) / (64.0 * 2f64.ln())).abs() < 1e-12
    );
    assert_eq!(scored["data"]["split"], "test");
    let [table, _] = sandbox.run("eval run --data digits --limit 2 --steps 8 --dequantize truncated-normal --elbo discrete --tolerance 1e-2 --importance-draws 2 --forward --verbose");
    assert!(
        ["truncated-normal", "elbo discrete", "accuracy 10.0", "importance_draws 2", "forward true"]
            .iter()
            .all(|word| table.contains(word)),
        "{table}"
    );

    for (sampler, count) in [
        ("sde", 3),
        ("ode", 3),
        ("high-density --threshold -2,4", 6),
        ("euler-maruyama", 3),
        ("exponential --schedule cosine", 3),
        ("ode --density-guidance 0.7", 3),
    ] {
        let drawn =
            sandbox.json(&format!("sample run --samples 3 --steps 8 --out drawn --overwrite --sampler {sampler}"));
        assert_keys(&drawn, &["log_density"], &["samples"]);
        assert_eq!(sandbox.list("drawn").iter().filter(|name| name.ends_with(".png")).count(), count + 1);
        assert!(
            sandbox.text("drawn/samples.csv").starts_with("index,log_density")
                && sandbox.text("drawn/samples.csv").lines().count() == count + 1
        );
        assert!(String::from_utf8_lossy(&sandbox.bytes("drawn/samples.npy")).contains(&format!("({count}, 1, 8, 8")));
    }
    let varied =
        sandbox.json("sample run --from drawn/sample-00000.png --threshold 0,3 --samples 2 --steps 8 --out varied");
    assert!(varied["samples"] == 10 && varied["groups"][2]["variation"] == "expectation");
}

#[test]
fn results_do_not_depend_on_threads_batches_or_devices() {
    let sandbox = Sandbox::trained();
    for what in ["--bounds --samples 7", "--data digits --limit 7 --repeats 2"] {
        let usual = sandbox.json(&format!("eval run {what} --steps 8"));
        for how in [
            "--threads 1",
            "--threads 3 --batch-size 2",
            "--devices cpu,cpu --threads 1",
            "--backend cpu --devices 0,0,0",
        ] {
            assert_eq!(sandbox.json(&format!("eval run {what} --steps 8 {how}")), usual, "{how}");
        }
    }
    sandbox.json("train --config tiny.toml --out alone --threads 1");
    assert!(sandbox.bytes("alone/weights.safetensors") == sandbox.bytes("run/weights.safetensors"));
    let [one, two] = ["--out one", "--out two --devices cpu,cpu --threads 1"]
        .map(|how| number(&sandbox.json(&format!("train --config tiny.toml {how}"))["loss"]));
    assert!((one / two - 1.0).abs() < 1e-5);
}

#[test]
fn an_instruction_set_can_be_forced_if_the_processor_has_it() {
    let sandbox = Sandbox::trained();
    let words = "eval run --bounds --samples 3 --steps 8 --backend cpu --json";
    let with = |name| sandbox.command(words).env("SCOREBOUND_SIMD", name).output().unwrap();
    let [best, plain] =
        ["", "No-SIMD"].map(|name| serde_json::from_slice::<serde_json::Value>(&with(name).stdout).unwrap());
    assert!(plain["device"] == "CPU (no SIMD)" && (number(&plain["elbo"]) / number(&best["elbo"]) - 1.0).abs() < 1e-4);
    crate::sandbox::assert_failed(&with("avx9"), 1, "SCOREBOUND_SIMD is `avx9`", words);
}

#[test]
fn a_gaussian_shows_its_exact_values() {
    let sandbox = Sandbox::new();
    let bounds = sandbox.json("eval datasets/shrunk-score.toml --bounds --samples 64");
    assert_keys(&bounds, &BOUNDS, &[]);
    assert!((number(&bounds["exact"]["kl"]) - 0.651_375_4).abs() < 1e-6);
    let paper = sandbox.json(
        "eval datasets/shrunk-score.toml --bounds --samples 4 --protocol paper --elbo-draws 10 --schedule linear",
    );
    let settings = json!({ "scheme": "euler", "steps": 1024, "ode": { "solver": "adams-bashforth", "steps": 1024 }, "probes": 1, "elbo": "smoothed", "elbo_draws": 10 });
    assert!(paper["settings"] == settings && (number(&paper["model"]["lambda_min"]) + 10.05).abs() < 1e-3);
    let scored = sandbox.json("eval datasets/four-corners.toml --data datasets/four-corners.toml --limit 50");
    assert!(
        (number(&scored["log_p_ode"]) - number(&scored["log_p_true"])).abs() < 0.01
            && scored.get("bits_per_dim_ode").is_none()
    );
}

#[test]
fn an_export_scores_as_its_run_does_from_a_folder_and_from_the_hubs_cache() {
    let sandbox = Sandbox::trained();
    let snapshot = format!("hub/hub/models--me--digits/snapshots/{}", "a".repeat(40));
    sandbox.json(&format!("export run --out {snapshot}"));
    sandbox.write("hub/hub/models--me--digits/refs/main", "a".repeat(40));
    let score =
        |model: &str| number(&sandbox.json(&format!("eval {model} --data digits --limit 2 --steps 8"))["log_p_ode"]);
    let own = score("run");
    for model in
        [&snapshot, "hf:me/digits", &format!("{snapshot}/unet --scheduler {snapshot}/scheduler/scheduler_config.json")]
    {
        assert!((score(model) - own).abs() < 1e-3, "{model}");
    }
    sandbox.fails("eval hf:me/other --bounds", 1, "HF_HUB_OFFLINE");
    sandbox.fails(&format!("export run --out {snapshot}"), 1, "--overwrite");
    let narrowed = sandbox.json("eval hf:me/digits --bounds --samples 2 --steps 4 --lambda-min -6 --lambda-max 8");
    assert!(narrowed["model"]["lambda_min"] == -6.0 && narrowed["model"]["lambda_max"] == 8.0);

    sandbox.json("train --init hf:me/digits --data digits --steps 1 --batch-size 2 --learning-rate 1e-9 --out tuned");
    assert!((score("tuned") - own).abs() < 1e-2);
    std::fs::remove_dir_all(sandbox.path("hub")).unwrap();
    assert_eq!(sandbox.json("train --out tuned --resume --steps 2")["steps"], 2);
}

#[test]
fn modes_landscapes_and_schedules_make_a_report() {
    let sandbox = Sandbox::trained();
    let modes = sandbox.json("modes datasets/three-peaks.toml --from -2.5 --lambda -8 --out all/modes");
    assert!(
        (1.29..1.30).contains(&number(&modes["jumps"][0]))
            && modes["global_mode"][0].is_f64()
            && modes["high_density"][0].is_f64()
    );
    sandbox.json("modes datasets/four-corners.toml --from -0.1,0.3 --lambda 0 --out all/plane");
    let landscape = sandbox.json("landscape run --data digits --samples 3 --steps 8 --ordinary 2 --out all/landscape");
    assert!(landscape["levels"][4]["contest"]["ordinary"] == 6 && landscape["images"]["blurs"][3]["sigma"] == 2.0);
    let plots = ["blur", "contest", "distributions", "png-size", "trade-off"];
    assert!(plots.iter().all(|name| sandbox.text(&format!("all/landscape/{name}.svg")).contains("<svg")));

    let bound = sandbox.json("schedule bound configs/heteroscedastic.toml --a -5 --steps 500");
    assert_keys(&bound, &[], &["e1", "e2", "e3", "e1_exact", "e3_exact", "path_bound", "kl_exact", "total_variation"]);
    assert!((number(&bound["path_bound"]) - 3.6164).abs() < 1e-3);
    let tuned = sandbox.json("schedule tune datasets/two-peaks.toml --steps 10 --samples 64 --out all/mixture");
    assert!(tuned["a"].is_f64() && tuned["candidates"][0]["stderr"]["path_bound"].is_f64());

    let tuned = sandbox.json("schedule tune run --data digits --steps 5 --samples 2 --out all/tuned");
    let timesteps: Vec<u32> = serde_json::from_value(sandbox.stored("all/tuned/timesteps.json")).unwrap();
    assert!(timesteps.len() == 5 && timesteps[0] < 1000 && timesteps.is_sorted_by(|a, b| a > b));
    assert!(["FID", "cannot be known", "is cut"].iter().all(|words| tuned["notes"].to_string().contains(words)));
    for file in ["schedule", "free-grid"] {
        assert_keys(
            &sandbox.json(&format!(
                "schedule bound run --data digits --samples 2 --steps 5 --schedule all/tuned/{file}.toml"
            )),
            &["elbo"],
            &[],
        );
        sandbox.json(&format!("eval run --bounds --samples 2 --steps 4 --schedule all/tuned/{file}.toml"));
        sandbox.json(&format!("train --config tiny.toml --out {file} --schedule all/tuned/{file}.toml"));
    }

    // Users' names stay text.
    let hostile = "<script>&.toml";
    sandbox.copy(&sandbox.path("datasets/two-peaks.toml"), hostile);
    sandbox.json(&format!("eval {hostile} --bounds --samples 4 --steps 8 --out all/bounds"));
    sandbox.json("report all run --out page.html");
    let page = sandbox.text("page.html");
    assert!(
        page.contains("&lt;script&gt;&amp;.toml")
            && !page.contains("<script")
            && !page.contains("http://")
            && page.matches("<section").count() == 7
    );
    assert!(sandbox.text("page-plots/02-bounds.svg").contains("&lt;script&gt;"));
}

#[test]
fn devices_lists_the_cpu() {
    assert_eq!(Sandbox::new().json("devices")["devices"].as_array().unwrap().last().unwrap()["id"], "cpu:0");
}

#[test]
fn the_check_of_a_device_trains_and_evaluates_both_networks() {
    let checked = Sandbox::new().json("devices --check --backend cpu");
    let checks = checked["checks"].as_array().unwrap();
    assert!(checked["agrees"] == true && checks.len() == 4, "{checked}");
    assert!(checks.iter().all(|check| check["difference"] == 0.0 && number(&check["seconds"]) > 0.0), "{checked}");
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_be_several_ranks() {
    let sandbox = Sandbox::new();
    let words = "eval datasets/two-peaks.toml --bounds --samples 4";
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let among = |count: &str, words: &str, mode: &str| {
            sandbox.command(words).env(variable, count).env("SCOREBOUND_RANKS", mode).output().unwrap()
        };
        crate::sandbox::assert_failed(&among("4", words, ""), 2, "`--features mpi`", variable);
        let own_shard = format!("{words} --shard 1/2");
        assert!(
            [among("1", words, ""), among("4", words, "off"), among("4", &own_shard, "")]
                .iter()
                .all(|it| it.status.success())
        );
    }
}

#[test]
fn a_summary_leads_with_what_it_means() {
    let sandbox = Sandbox::new();
    for (words, ending) in [
        ("shrunk-score.toml --bounds --samples 1 --paths 1", "bound nothing."),
        ("shrunk-score.toml --bounds --samples 64 --paths 6 --out paths", "nats apart in KL."),
        ("two-peaks.toml --bounds --samples 64", "may be the same model."),
        ("two-peaks.toml --data datasets/two-peaks.toml --limit 1 --paths 2", "under the ODE."),
        ("two-peaks.toml --data datasets/two-peaks.toml --limit 1 --paths 2 --only elbo", "under the SDE."),
    ] {
        let [table, _] = sandbox.run(&format!("eval datasets/{words} --steps 128"));
        assert!(table.lines().next().unwrap().ends_with(ending) && !table.contains("NaN"), "{table}");
    }
    let result = sandbox.stored("paths/result.json");
    let (interval, bound) = (&result["intervals"]["kl_lower_tight"], &result["kl_lower_tight"]);
    assert!(((number(&interval["high"]) - number(bound)) / number(&bound["stderr"]) - 1.9983).abs() < 1e-3);
    assert!(["closing.svg", "gap.svg"].iter().all(|plot| sandbox.path("paths").join(plot).exists()));
}
