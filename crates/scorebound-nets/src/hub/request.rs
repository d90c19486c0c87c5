//! One request to the hub, which is made again if its failure may pass.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use ureq::Body;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use super::environment::{endpoint, patience, proxy, token};

/// The seconds to wait before each further try, unless the hub says how long.
const WAITS: [u64; 5] = [1, 2, 4, 8, 8];
/// A hub that asks for a longer wait is not waited for.
const LONGEST_WAIT: u64 = 300;
/// The statuses of a hub that is busy.
const BUSY: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// The further tries after a connection broke off or fell silent, each of which may take long.
const MOST_RECONNECTIONS: usize = 2;

/// Gives the body at an address of the hub to `read`.
pub fn get<T>(address: &str, read: impl Fn(&mut dyn io::Read) -> io::Result<T>) -> Result<T, ureq::Error> {
    let mut tries = 0;
    loop {
        let (error, asked_wait) = match call(address) {
            Ok(answer) if answer.status().is_success() => match read(&mut answer.into_body().into_reader()) {
                Ok(value) => return Ok(value),
                Err(error) => (error.into(), None),
            },
            Ok(answer) => {
                let wait = answer.headers().get("Retry-After").and_then(|wait| wait.to_str().ok()?.parse().ok());
                (ureq::Error::StatusCode(answer.status().as_u16()), wait)
            }
            Err(error) => (error, None),
        };
        let may_pass = match &error {
            ureq::Error::StatusCode(status) => BUSY.contains(status),
            error => (matches!(error, ureq::Error::Timeout(_)) || is_cut(error)) && tries < MOST_RECONNECTIONS,
        };
        match WAITS.get(tries).map(|usual| asked_wait.unwrap_or(*usual)) {
            Some(wait @ ..=LONGEST_WAIT) if may_pass => std::thread::sleep(Duration::from_secs(wait)),
            _ => return Err(error),
        }
        tries += 1;
    }
}

/// The token follows a redirect only to the same host.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but AWS-LC takes a tenth of the whole build")]
fn call(address: &str) -> Result<Response<Body>, ureq::Error> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy()?)
        .http_status_as_error(false)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(Some(patience()))
        .timeout_per_read(Some(patience()));
    let request = config.build().new_agent().get(format!("{}/{address}", endpoint().trim_end_matches('/')));
    token()
        .into_iter()
        .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")))
        .call()
}

fn is_cut(error: &ureq::Error) -> bool {
    let kinds = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset, ErrorKind::ConnectionAborted];
    matches!(error, ureq::Error::Io(error) if kinds.contains(&error.kind()))
}

/// What went wrong with a request, and what to do about it.
pub fn explain(error: Box<dyn Error>) -> String {
    match error.downcast_ref() {
        Some(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => format!(
            "the hub answers {status}. Check the name and the revision; a private or gated model needs HF_TOKEN"
        ),
        Some(ureq::Error::StatusCode(status)) => format!("the hub answers {status}; try again later"),
        Some(ureq::Error::Timeout(_)) => {
            format!("the hub sent nothing for {:?}; try again, or raise HF_HUB_DOWNLOAD_TIMEOUT", patience())
        }
        Some(error) if is_cut(error) => "the connection broke off; try again".into(),
        Some(ureq::Error::Io(error)) => error.to_string(),
        _ => error.to_string(),
    }
}
