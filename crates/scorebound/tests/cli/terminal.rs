//! Jobs whose terminal goes away, and the help.

use std::process::{Command, Stdio};

use crate::sandbox::{BINARY, Sandbox, runs_until};

#[test]
#[cfg(target_os = "linux")]
fn a_closed_or_full_standard_error_loses_nothing() {
    let sandbox = Sandbox::new();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let full = || Stdio::from(std::fs::File::create("/dev/full").unwrap());
    for (name, stderr) in [("closed", &closed as &dyn Fn() -> Stdio), ("full", &full)] {
        let status = |words: String| sandbox.command(&words).stdout(closed()).stderr(stderr()).status().unwrap().code();
        assert_eq!(status(format!("train --config tiny.toml --out {name}")), Some(0));
        assert_eq!(
            status(format!("eval {name} --data digits --limit 2 --steps 4 --probes 1 --per-sample {name}.csv")),
            Some(0)
        );
        assert_eq!(sandbox.text(&format!("{name}.csv")).lines().count(), 3);
        assert_eq!(status("eval nothing --bounds".into()), Some(1));
    }
}

#[test]
#[cfg(unix)]
fn a_run_under_nohup_goes_on_after_a_hangup() {
    let sandbox = Sandbox::new();
    let mut child = Command::new("nohup")
        .arg(BINARY)
        .args("train --config tiny.toml --steps 1000000 --out run".split(' '))
        .current_dir(sandbox.path(""))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let rows = || std::fs::read_to_string(sandbox.path("run/metrics.csv")).map_or(0, |text| text.lines().count());
    assert!(runs_until(&mut child, || rows() > 1));
    Command::new("sh").args(["-c", &format!("kill -HUP {}", child.id())]).status().unwrap();
    let before = rows();
    assert!(runs_until(&mut child, || rows() > before + 10));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn the_short_help_has_few_flags() {
    for command in ["train", "eval", "sample", "outliers", "predict", "quality", "distance"] {
        let [short, long] = ["-h", "--help"].map(|flag| Sandbox::new().run(&format!("{command} {flag}"))[0].clone());
        let flags = |help: &str| help.lines().filter(|line| line.starts_with("      --")).count();
        assert!((4..=13).contains(&flags(&short)) && flags(&long) > flags(&short) + 5, "{short}");
    }
}

#[test]
fn the_solvers_settings_are_printed_only_on_request() {
    let words = "eval datasets/two-peaks.toml --bounds --samples 8";
    let [plain, verbose] = ["", " --verbose"].map(|flag| Sandbox::new().run(&format!("{words}{flag}"))[0].clone());
    assert!(plain.starts_with("With 95% confidence") && verbose.starts_with(plain.lines().next().unwrap()), "{plain}");
    for detail in ["network calls", "second-order", "step error"] {
        assert!(verbose.contains(detail) && !plain.contains(detail), "{detail}: {plain}{verbose}");
    }
}

#[test]
fn the_help_lists_each_flag_under_its_own_heading() {
    let [help, _] = Sandbox::new().run("eval --help");
    let under = |heading: &str| {
        let lines = help.lines().skip_while(|line| !line.starts_with(heading)).skip(1);
        String::from_iter(lines.take_while(|line| line.is_empty() || line.starts_with(' ')))
    };
    assert!(under("Tables").contains("--columns"), "{help}");
    for flag in ["--dequantize", "--repeats", "--only"] {
        assert!(help.contains(flag) && !under("Tables").contains(flag), "{help}");
    }
}
