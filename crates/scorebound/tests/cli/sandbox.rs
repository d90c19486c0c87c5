//! A folder to run the binary in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_scorebound");

/// A U-Net on the digits that takes a step in a few milliseconds, and uses every kind of randomness.
const TINY: &str = "[data]\nsource = 'digits'\n[network]\nchannels = [8, 8]\ngroups = 2
[training]\nsteps = 6\nbatch_size = 4\ndropout = 0.1\nflip = true
[output]\nvalid_samples = 2\ngrid_samples = 1\nlog_every = 2\n";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Holds `tiny.toml`, and copies of `configs` and `datasets`.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write("tiny.toml", TINY);
        ["configs", "datasets"].into_iter().for_each(|folder| sandbox.copy(&repository().join(folder), folder));
        sandbox
    }

    /// With the run `run` trained from `tiny.toml`.
    pub fn trained() -> Self {
        let sandbox = Self::new();
        sandbox.json("train --config tiny.toml --out run");
        sandbox
    }

    /// With 300 standard normal rows in `d.csv`, and their density in `m.toml`.
    pub fn with_table() -> Self {
        let (sandbox, values) = (Self::new(), scorebound::diffusion::Noise::new(0).normal("table", &[0], 0, 600));
        let rows = values.chunks(2).map(|row| format!("{},{}\n", row[0], row[1]));
        sandbox.write("d.csv", format!("a,b\n{}", String::from_iter(rows)));
        sandbox.write("m.toml", "kind = 'gaussian-mixture'\ncomponents = [{ mean = [0, 0], variance = 1 }]");
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn copy(&self, from: &Path, to: &str) {
        if from.is_file() {
            return self.write(to, fs::read(from).unwrap());
        }
        for entry in fs::read_dir(from).unwrap().flatten() {
            self.copy(&entry.path(), &format!("{to}/{}", entry.file_name().display()));
        }
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn stored(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// The names in a folder, in order, without that of the record of its files.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().display().to_string())
            .filter(|name| name != ".scorebound")
            .collect();
        names.sort();
        names
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(words.split_whitespace())
            .current_dir(self.0.path())
            .env("HF_HUB_OFFLINE", "1")
            .env("HF_HOME", self.path("hub"))
            .env_remove("HF_HUB_CACHE");
        command
    }

    pub fn spawn(&self, words: &str) -> Child {
        self.command(words).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// What a call that succeeds prints: its standard output and its standard error.
    #[track_caller]
    pub fn run(&self, words: &str) -> [String; 2] {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        let printed = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{words}: {}", printed[1]);
        printed
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} --json"))[0]).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, words: &str, status: i32, cause: &str) {
        assert_failed(&self.command(words).output().unwrap(), status, cause, words);
    }
}

#[track_caller]
pub fn assert_failed(output: &Output, status: i32, cause: &str, what: &str) {
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && error.contains(cause) && output.stdout.is_empty(),
        "{what}: {:?} {error}",
        output.status
    );
}

/// Waits until `condition` holds or the child has ended, and returns whether it still runs.
pub fn runs_until(child: &mut Child, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if condition() {
            return true;
        }
        assert!(start.elapsed() < Duration::from_secs(300), "the condition never held");
        std::thread::sleep(Duration::from_micros(100));
    }
    false
}

pub fn number(value: &Value) -> f64 {
    value.get("mean").unwrap_or(value).as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
