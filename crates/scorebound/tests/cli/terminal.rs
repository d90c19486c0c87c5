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
fn the_help_lists_each_flag_under_its_own_heading() {
    let [help, _] = Sandbox::new().run("eval -h");
    let under =
        |heading: &str| help.split("\n\n").find(|part| part.starts_with(heading)).unwrap_or_default().to_owned();
    assert!(under("Tables").contains("--columns"), "{help}");
    for flag in ["--dequantize", "--repeats", "--only"] {
        assert!(help.contains(flag) && !under("Tables").contains(flag), "{help}");
    }
}
