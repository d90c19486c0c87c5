//! At the defaults, each log-density is the model's own to within its stated error.

use std::f64::consts::TAU;

use scorebound::Estimate;
use scorebound::diffusion::Noise;
use serde_json::Value;

use crate::sandbox::{Sandbox, number};

/// Components of equal weight, each as its mean and its width along each axis.
struct Modes(Vec<[Vec<f64>; 2]>);

impl Modes {
    /// Up to four, in 1 to 64 dimensions, with widths from 10⁻⁴ to 10³ and means to 10⁴.
    fn random(seed: u64) -> Self {
        let mut count = 0;
        let mut within = |low: f64, high: f64| {
            count += 1;
            low + (high - low) * Noise::new(seed).uniform("modes", count, 0)
        };
        let (dim, width) = (within(0.0, 6.0).exp2().round() as usize, 10f64.powf(within(-4.0, 3.0)));
        let apart =
            if seed.is_multiple_of(2) { width * 10f64.powf(within(0.0, 2.0)) } else { 10f64.powf(within(-2.0, 4.0)) };
        let centre = if seed.is_multiple_of(3) { 0.0 } else { 10f64.powf(within(-1.0, 4.0)) };
        let component = |_| {
            let mean = (0..dim).map(|_| (centre + apart * within(-1.0, 1.0)).clamp(-1e4, 1e4)).collect();
            [mean, (0..dim).map(|_| (width * 10f64.powf(within(-0.5, 0.5))).clamp(1e-4, 1e3)).collect()]
        };
        Self((0..=seed % 4).map(component).collect())
    }

    fn round(dim: usize, mean: f64, width: f64) -> Self {
        Self(vec![[vec![mean; dim], vec![width; dim]]])
    }

    fn file(&self) -> String {
        let component = |[mean, width]: &[Vec<f64>; 2]| {
            let variance = Vec::from_iter(width.iter().map(|width| width * width));
            format!("[[components]]\nmean = {mean:?}\nvariance = {variance:?}\n")
        };
        format!("kind = 'gaussian-mixture'\n{}", String::from_iter(self.0.iter().map(component)))
    }

    /// A draw from one component, moved this share of the way to the next.
    fn point(&self, key: u64, share: f64) -> Vec<f64> {
        let [[mean, width], [next, _]] = [0, 1].map(|on| &self.0[(key as usize + on) % self.0.len()]);
        let z = Noise::new(1).normal("point", &[key], 0, mean.len());
        (0..mean.len()).map(|at| mean[at] + width[at] * z[at] + share * (next[at] - mean[at])).collect()
    }

    /// With no blur.
    fn log_density(&self, x: &[f64]) -> f64 {
        let each = Vec::from_iter(self.0.iter().map(|[mean, width]| {
            let term = |at: usize| ((x[at] - mean[at]) / width[at]).powi(2) + (TAU * width[at].powi(2)).ln();
            -0.5 * (0..x.len()).map(term).sum::<f64>()
        }));
        let largest = each.iter().copied().fold(f64::MIN, f64::max);
        largest + (each.iter().map(|value| (value - largest).exp()).sum::<f64>() / each.len() as f64).ln()
    }
}

fn table(points: &[Vec<f64>]) -> String {
    let line = |point: &Vec<f64>| Vec::from_iter(point.iter().map(|value| format!("{value:e}"))).join(",") + "\n";
    points.iter().map(line).collect()
}

/// The stored result of a command.
fn result(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.run(&format!("{words} --out out --overwrite"));
    sandbox.stored("out/result.json")
}

fn rows(result: &Value) -> &[Value] {
    result["per_sample"].as_array().unwrap()
}

/// The last values of an array's file.
fn values(file: &[u8], count: usize, is_double: bool) -> Vec<f64> {
    let bytes = &file[file.len() - count * if is_double { 8 } else { 4 }..];
    match is_double {
        true => bytes.as_chunks().0.iter().map(|value| f64::from_le_bytes(*value)).collect(),
        false => bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value).into()).collect(),
    }
}

fn says(texts: &Value, words: &str) -> bool {
    texts.as_array().unwrap().iter().any(|text| text.as_str().unwrap().contains(words))
}

fn range(result: &Value) -> [f64; 2] {
    ["lambda_min", "lambda_max"].map(|end| number(&result["model"][end]))
}

#[test]
fn items_of_random_mixtures_lie_within_their_errors() {
    let sandbox = Sandbox::new();
    let (mut typical, mut covered) = (Vec::new(), [0; 3]);
    for seed in 0..40 {
        let modes = Modes::random(seed);
        // Eight typical points, and eight between the modes.
        let points =
            Vec::from_iter((0..16).map(|key: u64| modes.point(16 * seed + key, key.saturating_sub(7) as f64 / 9.0)));
        sandbox.write("modes.toml", modes.file());
        sandbox.write("points.csv", table(&points));
        for (at, row) in rows(&result(&sandbox, "eval modes.toml --data points.csv")).iter().enumerate() {
            let miss = |key: &str| (number(&row[key]["mean"]) - modes.log_density(&points[at])).abs();
            covered[at / 8] += u32::from(miss("log_p_ode") <= number(&row["log_p_ode_error"]));
            covered[2] += u32::from(miss("elbo") <= number(&row["elbo_error"]));
            typical.extend((at < 8).then(|| miss("log_p_ode").max(number(&row["log_p_ode_error"]))));
        }
    }
    typical.sort_by(f64::total_cmp);
    println!("covered {covered:?} of 320, 320 and 640; the median stated error is {}", typical[160]);
    assert!(covered[0] >= 304 && covered[1] >= 304 && typical[160] < 0.01);
    // The ELBO's is a 95% interval of noise, so 608 are expected, with a standard deviation of 6.
    assert!(covered[2] >= 590);
}

#[test]
fn samples_of_thin_and_of_far_data_have_its_width_and_densities_fit_for_weights() {
    let sandbox = Sandbox::new();
    for (mean, width) in [(0.5, 1e-3), (1e4, 1e-4), (0.0, 1e3)] {
        let modes = Modes::round(50, mean, width);
        sandbox.write("modes.toml", modes.file());
        for sampler in ["sde", "ode"] {
            let drawn = result(&sandbox, &format!("sample modes.toml --samples 32 --sampler {sampler}"));
            let values = values(&sandbox.bytes("out/samples.npy"), 32 * 50, range(&drawn)[1] > 16.0);
            let spread = Estimate::of(values.iter().map(|value| ((value - mean) / width).powi(2)));
            assert!((spread.mean - 1.0).abs() < 4.0 * spread.stderr, "{mean} {width} {sampler}: {spread}");
            assert_eq!(says(&drawn["notes"], "For importance weights, use"), sampler == "sde");
            for (row, x) in rows(&drawn).iter().zip(values.chunks(50)).filter(|_| sampler == "ode") {
                assert!((number(&row["log_density"]) - modes.log_density(x)).abs() < 0.01, "{mean} {width}");
                assert!(number(&row["log_density_error"]) < 0.02);
            }
        }
    }
}

#[test]
fn a_range_that_is_set_stays_and_the_result_says_what_it_cuts_off() {
    let sandbox = Sandbox::new();
    sandbox.write("thin.toml", Modes::round(2, 170.0, 1e-3).file());
    sandbox.write("set.toml", format!("lambda_max = 10\n{}", Modes::round(2, 170.0, 1e-3).file()));
    let scored = |flags: &str| result(&sandbox, &format!("eval {flags} --data thin.toml --limit 8"));
    let (free, set, paper) = (scored("thin.toml"), scored("set.toml"), scored("thin.toml --protocol paper"));
    assert!(range(&free)[0] < -20.0 && range(&free)[1] > 20.0 && free["notes"] == serde_json::json!([]));
    assert_eq!([range(&set), range(&paper)], [[range(&free)[0], 10.0], [-10.0, 10.0]]);
    for blurred in [set, scored("thin.toml --lambda-max 10 --only elbo"), result(&sandbox, "sample set.toml")] {
        assert!(says(&blurred["notes"], "blurred data") && says(&blurred["notes"], "0.0067"), "{}", blurred["notes"]);
    }
    assert!(says(&scored("thin.toml --lambda-min -8")["notes"], "does not drown the data"));
}

#[test]
fn a_lone_item_has_an_interval_and_one_that_runs_out_of_calls_has_a_status() {
    let (sandbox, modes) = (Sandbox::new(), Modes::round(2, 0.0, 0.01));
    sandbox.write("modes.toml", modes.file());
    sandbox.write("one.csv", "0.025,0.02\n");
    for (flags, status) in [("", "ok"), ("--max-calls 12", "out-of-calls"), ("--steps 64", "")] {
        let scored = result(&sandbox, &format!("eval modes.toml --data one.csv --per-sample rows.csv {flags}"));
        let [low, high] = ["low", "high"].map(|end| number(&scored["intervals"]["log_p_ode"][end]));
        assert!((low..high).contains(&modes.log_density(&[0.025, 0.02])), "{flags}: {low} {high}");
        assert!(
            sandbox.text("rows.csv").contains("log_p_ode_error") && sandbox.text("rows.csv").trim().ends_with(status)
        );
        assert_eq!(says(&scored["warnings"], "used up its calls"), status == "out-of-calls");
    }
}

#[test]
fn compare_takes_one_range_for_both_or_refuses() {
    let sandbox = Sandbox::new();
    let file = Modes::round(8, 0.0, 3e-3).file();
    sandbox.write("free.toml", &file);
    sandbox.write("ten.toml", format!("lambda_max = 10\n{file}"));
    sandbox.write("twelve.toml", format!("lambda_max = 12\n{file}"));
    for (pair, end) in [("free.toml twelve.toml", 12.0), ("twelve.toml ten.toml", 10.0)] {
        let compared = sandbox.json(&format!("compare {pair} --data free.toml --limit 64"));
        assert_eq!((compared["verdict"].as_str(), range(&compared)[1]), (Some("undecided"), end));
    }
    for name in ["ten", "twelve"] {
        sandbox.run(&format!("eval {name}.toml --data free.toml --limit 4 --out {name}"));
    }
    sandbox.fails("compare ten twelve", 1, "range of λ");
}

#[test]
fn training_takes_its_range_from_thin_data_and_keeps_one_that_is_set() {
    let sandbox = Sandbox::new();
    let point = |key| match Noise::new(0).normal("thin", &[key], 0, 2)[..] {
        [along, across] => vec![along, along + 1e-3 * across],
        _ => unreachable!(),
    };
    sandbox.write("thin.csv", table(&Vec::from_iter((0..500).map(point))));
    for (flags, ends) in [("", 18.0..=20.0), ("--lambda-max 11", 11.0..=11.0)] {
        sandbox.run(&format!("train --data thin.csv --steps 2 --out run --overwrite {flags}"));
        assert!(ends.contains(&range(&result(&sandbox, "sample run --samples 1 --steps 4"))[1]), "{flags}");
    }
}

#[test]
fn an_image_model_scores_its_own_samples() {
    let sandbox = Sandbox::trained();
    let drawn = result(&sandbox, "sample run --samples 2 --sampler ode");
    sandbox.run("eval run --data out/samples.npy --only ode --out scores");
    let scored = sandbox.stored("scores/result.json");
    assert!(says(&scored["notes"], "not on the model's levels") && scored["bits_per_dim_ode"].is_null());
    for (sample, item) in rows(&drawn).iter().zip(rows(&scored)) {
        let apart = number(&sample["log_density"]) - number(&item["log_p_ode"]["mean"]);
        assert!(apart.abs() <= number(&sample["log_density_error"]) + number(&item["log_p_ode_error"]), "{apart}");
    }
}

#[test]
fn a_target_below_the_odes_own_error_stops_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("modes.toml", Modes::round(1, 0.0, 1.0).file());
    let scored = result(&sandbox, "eval modes.toml --data modes.toml --only ode --ode-steps 8 --target-stderr 0.1");
    assert!(rows(&scored).len() < 1024 && says(&scored["warnings"], "more samples would not lower"));
}
