//! Choosing devices by name, and listing them.

use scorebound_backend::{Backend, ComputeDevice, DeviceError};
use serde_json::{Value, json};

use crate::Error;
use crate::settings::{Choice, Settings};

impl Choice for Backend {}

/// The devices that a user names.
#[derive(Clone, Debug, Default, Settings)]
pub struct DeviceChoice {
    /// Where networks run. The default, auto, prefers CUDA, then a real GPU through wgpu, then the CPU.
    #[setting(no_method)]
    pub backend: Option<Backend>,
    /// Spread the work over devices: `all`, or a list of the backend's numbers (0,1) or of names as the command `devices`
    /// prints them (cuda:0,cuda:1).
    #[setting(no_method, value = "LIST")]
    pub devices: Option<Vec<String>>,
}

impl DeviceChoice {
    /// The devices of these names, or the backend's best if there are none.
    pub fn open(&self, mut warn: impl FnMut(String)) -> Result<Vec<ComputeDevice>, Error> {
        let backend = self.backend.unwrap_or(Backend::Auto);
        let best = backend.open()?;
        if backend == Backend::Auto && best.backend() != Backend::Cuda {
            // A build for wgpu alone has not passed over a card that wgpu drives.
            let is_passed_over =
                |lack: &DeviceError| best.backend() == Backend::Cpu || !matches!(lack, DeviceError::NotBuiltIn(_));
            for lack in Backend::shortcomings().into_iter().filter(is_passed_over) {
                warn(format!("using {} and not CUDA, because {lack}.", best.name()));
            }
        }
        match self.devices.as_deref().unwrap_or_default() {
            [] => Ok(vec![best]),
            [all] if all == "all" => Ok(best
                .backend()
                .devices()?
                .into_iter()
                .filter(|other| other.is_software() == best.is_software())
                .collect()),
            names => names.iter().map(|name| named(name, best.backend())).collect(),
        }
    }
}

fn named(name: &str, usual: Backend) -> Result<ComputeDevice, Error> {
    let unknown = || Error::Settings(format!("there is no device `{name}`; `scorebound devices` lists them"));
    let (prefix, number) =
        name.split_once(':').unwrap_or(if name.starts_with(char::is_alphabetic) { (name, "0") } else { ("", name) });
    let backend = if prefix.is_empty() { usual } else { prefix.parse().map_err(|_| unknown())? };
    backend.devices()?.into_iter().nth(number.parse().map_err(|_| unknown())?).ok_or_else(unknown)
}

/// Every device, as JSON and as text. `spell` rewrites the names of settings.
pub fn list_devices(spell: fn(&str) -> String) -> (Value, String) {
    let (mut found, mut missing, mut text) = (Vec::new(), serde_json::Map::new(), String::new());
    for backend in Backend::ALL {
        match backend.devices() {
            Ok(devices) => {
                for (number, device) in devices.iter().enumerate() {
                    let id = format!("{backend}:{number}");
                    text += &format!(
                        "{id:8}{}{}\n",
                        device.name(),
                        if device.is_software() { " (software; auto passes it over)" } else { "" }
                    );
                    found.push(json!({ "id": id, "backend": backend.to_string(), "name": device.name(), "software": device.is_software() }));
                }
            }
            Err(error) => {
                let error = spell(&error.to_string());
                text += &format!("{backend:8}none: {error}\n");
                missing.insert(backend.to_string(), error.into());
            }
        }
    }
    let lacks: Vec<String> = Backend::shortcomings().iter().map(|lack| spell(&lack.to_string())).collect();
    let unsaid = lacks.iter().filter(|lack| !missing.values().any(|said| said == *lack));
    text.extend(unsaid.map(|lack| format!("warning: {lack}\n")));
    (json!({ "devices": found, "unavailable": missing, "warnings": lacks }), text)
}
