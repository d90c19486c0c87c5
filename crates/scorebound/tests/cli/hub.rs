//! Models from the Hugging Face hub, as a local mock serves them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_failed, repository, runs_until};

const MODEL: &str = "hf:me/tiny";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const CACHE: &str = "hub/hub/models--me--tiny";
/// Stands for the request that lists the files.
const LISTING: &str = "listing";
const INDEX: &str = "model_index.json";
const UNET: &str = "unet/config.json";
const SCHEDULER: &str = "scheduler/scheduler_config.json";
const WEIGHTS: &str = "unet/diffusion_pytorch_model.safetensors";
const HALVES: &str = "unet/diffusion_pytorch_model.fp16.bin";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Status(u16),
    /// The hub is busy this many times, and then answers.
    Busy(usize),
    /// The connection ends half-way through the length that it promised.
    Cut,
    /// The same with no length promised, so that only the content shows it.
    CutUnannounced,
    /// Nothing comes after half of the body.
    Stall,
    /// Nothing comes at all.
    Silence,
    /// This comes in place of the file, with status 200.
    Other(&'static str),
}

#[derive(Default)]
struct Served {
    files: BTreeMap<&'static str, Vec<u8>>,
    fault: Option<(&'static str, Fault)>,
    asked: Vec<String>,
    tokens: Vec<String>,
}

/// The hub, and a folder in which the binary knows no other.
struct Hub {
    sandbox: Sandbox,
    endpoint: String,
    served: Arc<Mutex<Served>>,
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository().join("crates/scorebound-nets/tests/fixtures").join(name)).unwrap()
}

fn answer(mut stream: &TcpStream, served: &Mutex<Served>) -> io::Result<()> {
    let request: Vec<_> = BufReader::new(stream).lines().map_while(Result::ok).take_while(|x| !x.is_empty()).collect();
    let path = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let head = |status: u16, header: &str| format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{header}\r\n");
    // As the hub does, it sends a download on to another address.
    if let Some(file) = path.strip_prefix(&format!("/me/tiny/resolve/{COMMIT}/")) {
        return stream.write_all(head(302, &format!("Location: /store/{file}\r\nContent-Length: 0\r\n")).as_bytes());
    }
    let (body, fault) = {
        let mut served = served.lock().unwrap();
        let name =
            if path == "/api/models/me/tiny/revision/main" { LISTING } else { path.trim_start_matches("/store/") };
        served.asked.push(name.into());
        served.tokens.extend(request.iter().filter(|line| line.to_lowercase().starts_with("authorization")).cloned());
        if let Some((file, Fault::Busy(times))) = served.fault.filter(|(file, _)| *file == name) {
            served.fault = times.checked_sub(1).map(|left| (file, Fault::Busy(left)));
        }
        let siblings: Vec<_> = served.files.keys().map(|name| json!({ "rfilename": name })).collect();
        let listing = (name == LISTING).then(|| json!({ "sha": COMMIT, "siblings": siblings }).to_string().into());
        match listing.or_else(|| served.files.get(name).cloned()) {
            Some(body) => (body, served.fault.filter(|(file, _)| *file == name).map(|(_, fault)| fault)),
            None => (Vec::new(), Some(Fault::Status(404))),
        }
    };
    let sized =
        |status: u16, body: &[u8]| head(status, &format!("Retry-After: 0\r\nContent-Length: {}\r\n", body.len()));
    let (half, error) = (&body[..body.len() / 2], br#"{"error":"no"}"#.as_slice());
    let (head, body) = match fault {
        None => (sized(200, &body), &body[..]),
        Some(Fault::Status(status)) => (sized(status, error), error),
        Some(Fault::Busy(_)) => (sized(429, error), error),
        Some(Fault::Cut | Fault::Stall) => (sized(200, &body), half),
        Some(Fault::CutUnannounced) => (head(200, ""), half),
        Some(Fault::Silence) => (String::new(), &body[..0]),
        Some(Fault::Other(text)) => (sized(200, text.as_bytes()), text.as_bytes()),
    };
    stream.write_all(&[head.as_bytes(), body].concat())?;
    if matches!(fault, Some(Fault::Stall | Fault::Silence)) {
        // Until the client gives up. One that never does gets the error of a cut, and fails its test.
        stream.set_read_timeout(Some(Duration::from_secs(40)))?;
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

impl Hub {
    /// Serves a pipeline on pixels with full and fp16 weights.
    fn new() -> Self {
        let index = json!({ "scheduler": ["diffusers", "DDPMScheduler"], "unet": ["diffusers", "UNet2DModel"] });
        let mut files =
            BTreeMap::from([UNET, SCHEDULER, WEIGHTS].map(|name| (name, fixture(&format!("plain/{name}")))));
        files.insert(INDEX, index.to_string().into());
        files.insert(HALVES, fixture("old-names-f16-bin/diffusion_pytorch_model.bin"));
        let served = Arc::new(Mutex::new(Served { files, ..Served::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (endpoint, shared) = (format!("http://{}", listener.local_addr().unwrap()), served.clone());
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream, &shared))));
        Self { sandbox: Sandbox::new(), endpoint, served }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Served) -> T) -> T {
        change(&mut self.served.lock().unwrap())
    }

    /// What was asked for since the last call.
    fn asked(&self) -> Vec<String> {
        self.change(|served| std::mem::take(&mut served.asked))
    }

    /// Copies some of the files that are served.
    fn copy(&self, names: &[&str], folder: &str) {
        for name in names {
            self.sandbox.write(&format!("{folder}/{name}"), self.change(|served| served.files[name].clone()));
        }
    }

    /// Leaves the cache as Python does once it has fetched only these files, and returns the snapshot.
    fn cache(&self, names: &[&str]) -> String {
        let snapshot = format!("{CACHE}/snapshots/{COMMIT}");
        self.copy(names, &snapshot);
        self.sandbox.write(&format!("{CACHE}/refs/main"), COMMIT);
        snapshot
    }

    /// Every file below a folder.
    fn files_in(&self, folder: &str) -> Vec<String> {
        let paths = self.sandbox.list(folder).into_iter().map(|name| format!("{folder}/{name}"));
        paths
            .flat_map(|path| if self.sandbox.path(&path).is_dir() { self.files_in(&path) } else { vec![path] })
            .collect()
    }

    fn export(&self, model: &str, is_online: bool) -> Output {
        self.export_with(model, is_online, &[])
    }

    fn export_with(&self, model: &str, is_online: bool, variables: &[(&str, &str)]) -> Output {
        let stalls = self.change(|served| matches!(served.fault, Some((_, Fault::Stall | Fault::Silence))));
        let mut command = self.sandbox.command(&format!("export {model} --out out --overwrite"));
        for name in ["HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "no_proxy", "http_proxy", "all_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("NO_PROXY", "127.0.0.1")
            .env("HF_HUB_OFFLINE", if is_online { "0" } else { "1" })
            .env("HF_HUB_DOWNLOAD_TIMEOUT", if stalls { "2" } else { "60" })
            .envs(variables.iter().copied());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        runs_until(&mut child, || false);
        child.wait_with_output().unwrap()
    }

    /// The weights that a name opens as.
    #[track_caller]
    fn weights(&self, model: &str, is_online: bool) -> Vec<u8> {
        let output = self.export(model, is_online);
        assert!(output.status.success(), "{model}: {}", String::from_utf8_lossy(&output.stderr));
        self.sandbox.bytes(&format!("out/{WEIGHTS}"))
    }

    /// The weights that this file opens as in a plain folder.
    fn weights_of(&self, file: &str) -> Vec<u8> {
        let folder = file.replace('/', "-");
        self.copy(&[UNET, SCHEDULER, file], &folder);
        self.weights(&folder, false)
    }

    #[track_caller]
    fn refuses(&self, model: &str, is_online: bool, cause: &str) {
        assert_failed(&self.export(model, is_online), 1, cause, model);
    }
}

const ONLINE: bool = true;
const OFFLINE: bool = false;

#[test]
fn a_download_is_used_again_without_the_hub() {
    let hub = Hub::new();
    let full = hub.weights_of(WEIGHTS);
    hub.refuses(MODEL, OFFLINE, "HF_HUB_OFFLINE is set, and the cache has no hf:me/tiny");
    assert!(hub.weights(MODEL, ONLINE) == full);
    assert_eq!(hub.asked(), [LISTING, INDEX, UNET, SCHEDULER, WEIGHTS]);
    assert_eq!(hub.sandbox.text(&format!("{CACHE}/refs/main")), COMMIT);

    for model in [MODEL, &format!("{MODEL}@{COMMIT}"), &format!("{CACHE}/snapshots/{COMMIT}")] {
        assert!(hub.weights(model, OFFLINE) == full && hub.weights(model, ONLINE) == full, "{model}");
    }
    assert!(hub.asked().is_empty());
    hub.refuses("hf:me/other", ONLINE, "the hub answers 404. Check the name");
}

#[test]
fn a_failed_download_is_explained_and_leaves_nothing_in_the_cache() {
    let faults = [
        (Fault::Status(403), "the hub answers 403. Check the name and the revision; a private or gated model needs"),
        (Fault::Status(429), "the hub answers 429; try again later"),
        (Fault::Status(503), "the hub answers 503; try again later"),
        (Fault::Cut, "the connection broke off; try again"),
        (Fault::CutUnannounced, "what the hub sent is unusable"),
        (Fault::Stall, "the hub sent nothing for 2s; try again, or raise HF_HUB_DOWNLOAD_TIMEOUT"),
        (Fault::Silence, "the hub sent nothing for 2s"),
        (Fault::Other("<html>Sign in to this network</html>"), "what the hub sent is unusable"),
        (Fault::Other(r#"{"error":"Too many requests"}"#), "what the hub sent is unusable"),
    ];
    let check = |file: &'static str, before: &[&str]| {
        let hub = Hub::new();
        let kept: Vec<_> = before.iter().map(|name| format!("{CACHE}/snapshots/{COMMIT}/{name}")).collect();
        for (fault, cause) in faults {
            hub.change(|served| served.fault = Some((file, fault)));
            let subject = if file == LISTING { MODEL } else { file };
            hub.refuses(MODEL, ONLINE, &format!("{subject}: {cause}"));
            assert_eq!(hub.files_in("hub"), kept, "{file}: {fault:?}");
            hub.refuses(MODEL, OFFLINE, "HF_HUB_OFFLINE");
        }
        hub.change(|served| served.fault = None);
        assert!(hub.weights(MODEL, ONLINE) == hub.weights_of(WEIGHTS), "{file}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(LISTING, &[]));
        scope.spawn(|| check(INDEX, &[]));
        scope.spawn(|| check(WEIGHTS, &[INDEX, SCHEDULER, UNET]));
    });
}

#[test]
fn a_busy_hub_is_asked_again() {
    let hub = Hub::new();
    hub.change(|served| served.fault = Some((WEIGHTS, Fault::Busy(3))));
    assert!(hub.weights(MODEL, ONLINE) == hub.weights_of(WEIGHTS));
    assert_eq!(hub.asked().iter().filter(|name| *name == WEIGHTS).count(), 4);
}

#[test]
#[cfg(unix)]
fn variables_mean_what_they_do_in_python() {
    let hub = Hub::new();
    let home = hub.sandbox.path("home").display().to_string();
    let variables = [("HOME", &*home), ("PLACE", "hf"), ("HF_HOME", "~/$PLACE"), ("HUGGING_FACE_HUB_TOKEN", "made-up")];
    assert!(hub.export_with(MODEL, ONLINE, &variables).status.success());
    assert_eq!(hub.sandbox.list("home/hf/hub"), ["models--me--tiny"]);
    assert!(hub.change(|served| served.tokens[0].ends_with("Bearer made-up")));
    let offline = hub.export_with(MODEL, ONLINE, &[("HF_HUB_OFFLINE", ""), ("TRANSFORMERS_OFFLINE", "1")]);
    assert_failed(&offline, 1, "the cache has no hf:me/tiny", MODEL);
}

#[test]
fn no_proxy_that_is_set_is_passed_by() {
    // Each of the two proxies notes the first byte that it gets, and refuses.
    let first_bytes = Arc::new(Mutex::new(Vec::new()));
    let [http, socks] = ["http", "socks5"].map(|scheme| {
        let (listener, first_bytes) = (TcpListener::bind("127.0.0.1:0").unwrap(), first_bytes.clone());
        let address = format!("{scheme}://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                first_bytes.lock().unwrap().push((scheme, BufReader::new(&stream).fill_buf().unwrap()[0]));
                stream.write_all(b"HTTP/1.1 403 Mock\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        });
        address
    });
    let hub = Hub::new();
    for (own, expected) in [(&*http, "http"), ("", "socks5")] {
        let variables = [("NO_PROXY", ""), ("http_proxy", own), ("all_proxy", &socks)];
        assert!(!hub.export_with(MODEL, ONLINE, &variables).status.success() && hub.asked().is_empty());
        let (scheme, byte) = std::mem::take(&mut *first_bytes.lock().unwrap())[0];
        assert!(scheme == expected && (byte == 5) == (scheme == "socks5"), "{scheme} got {byte}");
    }
    assert!(hub.export_with(MODEL, ONLINE, &[("all_proxy", &socks)]).status.success());
}

#[test]
fn an_error_that_the_cache_holds_as_a_file_is_fetched_again() {
    for file in [INDEX, UNET, SCHEDULER, WEIGHTS] {
        let hub = Hub::new();
        let snapshot = hub.cache(&[INDEX, UNET, SCHEDULER, WEIGHTS]);
        hub.sandbox.write(&format!("{snapshot}/{file}"), r#"{"error":"Too many requests"}"#);
        hub.refuses(MODEL, OFFLINE, file);
        assert!(hub.weights(MODEL, ONLINE) == hub.weights_of(WEIGHTS), "{file}");
        assert_eq!(hub.asked(), [LISTING, file]);
    }
}

#[test]
fn full_weights_win_over_a_cached_fp16_variant() {
    let hub = Hub::new();
    let (full, halves) = (hub.weights_of(WEIGHTS), hub.weights_of(HALVES));
    assert!(full != halves);
    let snapshot = hub.cache(&[INDEX, UNET, SCHEDULER, HALVES]);
    hub.refuses(MODEL, OFFLINE, "the `fp16` variant without the full weights");
    assert!(hub.weights(&snapshot, OFFLINE) == halves);
    assert!(hub.weights(MODEL, ONLINE) == full && hub.weights(MODEL, OFFLINE) == full);
    assert_eq!(hub.asked(), [LISTING, WEIGHTS]);
}

#[test]
fn what_a_repository_lacks_is_not_asked_for_again() {
    let hub = Hub::new();
    hub.change(|served| served.files.retain(|name, _| ![INDEX, WEIGHTS].contains(name)));
    let halves = hub.weights_of(HALVES);
    for is_online in [ONLINE, OFFLINE, ONLINE] {
        assert!(hub.weights(MODEL, is_online) == halves);
    }
    assert_eq!(hub.asked(), [LISTING, UNET, SCHEDULER, HALVES]);
}

#[test]
fn a_latent_pipeline_is_refused_though_the_cache_has_only_its_unet() {
    let index = json!({
        "scheduler": ["diffusers", "DDPMScheduler"],
        "unet": ["diffusers", "UNet2DModel"],
        "vqvae": ["diffusers", "VQModel"],
    });
    let hub = Hub::new();
    hub.change(|served| served.files.insert(INDEX, index.to_string().into()));
    let snapshot = hub.cache(&[UNET, SCHEDULER, WEIGHTS]);
    let names = [MODEL, &snapshot, &format!("{snapshot}/unet --scheduler {snapshot}/scheduler")];
    for model in names {
        hub.refuses(model, OFFLINE, "lacks model_index.json, which tells whether the U-Net works on pixels");
    }
    hub.refuses(MODEL, ONLINE, "`vqvae`, so its U-Net works on latents");
    assert_eq!(hub.asked(), [LISTING, INDEX]);
    for model in names {
        hub.refuses(model, OFFLINE, "`vqvae`, so its U-Net works on latents");
    }
}

#[test]
fn a_bare_unet_is_fine_tuned_with_a_scheduler() {
    let sandbox = Sandbox::trained();
    sandbox.json("export run --out pipeline");
    let train = "train --init pipeline/unet --data digits --steps 1 --batch-size 2 --learning-rate 1e-9";
    sandbox.fails(&format!("{train} --out bare"), 1, "--scheduler");
    sandbox.json(&format!("{train} --scheduler pipeline/scheduler --out tuned"));
    sandbox.json("export tuned --weights last --out again");
    assert_eq!(sandbox.stored(&format!("again/{SCHEDULER}")), sandbox.stored(&format!("pipeline/{SCHEDULER}")));
}
