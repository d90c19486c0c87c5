//! The commands that are one library call: `export`, `merge`, `report` and `devices`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use scorebound_backend::{Backend, ComputeDevice};
use scorebound_diffusion::ScoreModel;
use scorebound_nets::diffusers;
use scorebound_report::ResultFile;
use serde_json::json;

use crate::context::Context;
use crate::model::open_network;
use crate::output::{self, Out};

/// The largest λ at which α² differs from 1 in `f32`, with a little to spare.
const HIGHEST_IN_F32: f64 = 16.0;

/// Write a U-Net as a folder that diffusers' DDPMPipeline loads
#[derive(clap::Parser)]
#[command(after_help = "Example: scorebound export checkpoints/digits --out digits-diffusers")]
pub struct Export {
    /// A run folder, a diffusers folder, or hf:OWNER/NAME
    model: PathBuf,
    /// A scheduler's config, for a diffusers U-Net that comes without one
    #[arg(long, value_name = "FILE")]
    scheduler: Option<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace a pipeline in that folder
    #[arg(long)]
    overwrite: bool,
}

impl Export {
    pub fn run(&self, context: &Context) -> Result<()> {
        if !self.overwrite && ["model_index.json", "unet", "scheduler"].iter().any(|name| self.out.join(name).exists())
        {
            bail!("{} holds a pipeline already; choose another --out, or pass --overwrite", self.out.display());
        }
        let model = open_network(&self.model, self.scheduler.as_deref(), ComputeDevice::cpu().burn())?.model;
        diffusers::export(&model, &self.out)?;
        if model.process().lambda_max() > HIGHEST_IN_F32 {
            eprintln!(
                "warning: above λ = {HIGHEST_IN_F32}, diffusers' f32 scheduler rounds the noise to nothing, and its samples are NaN."
            );
        }
        output::either(
            context,
            json!({ "out": self.out.to_string_lossy() }),
            &format!("Exported to {}\n", self.out.display()),
        )
    }
}

/// Join the shards of an evaluation into the result of one run
#[derive(clap::Parser)]
#[command(after_help = "Example: scorebound merge shards/* --out bounds")]
pub struct Merge {
    /// The --out folder of each shard
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,
    /// Write one row for each sample or item
    #[arg(long, value_name = "FILE.csv")]
    per_sample: Option<PathBuf>,
    #[command(flatten)]
    out: Out,
}

impl Merge {
    pub fn run(&self) -> Result<ResultFile> {
        let result = scorebound_report::merge(&self.shards)?;
        self.out.prepare(&result.about, &[])?;
        let count = |result: &ResultFile| result.summary()["samples"].as_u64();
        if let Some(folder) = self.out.out.as_ref().filter(|_| !self.out.overwrite)
            && ResultFile::read(folder).is_ok_and(|stored| count(&stored) > count(&result))
        {
            bail!("{} holds a result of more samples; choose another --out, or pass --overwrite", folder.display());
        }
        self.per_sample
            .iter()
            .try_for_each(|path| ResultFile::prepare_per_sample(path).and_then(|()| result.write_per_sample(path)))?;
        self.out.clear()?;
        self.out.save(result)
    }
}

/// Turn runs and results into one HTML page that works offline, and their plots into SVG files
#[derive(clap::Parser)]
#[command(after_help = "Example: scorebound report checkpoints/demo landscape --out report.html")]
pub struct Report {
    /// Run folders and --out folders, or folders that hold them
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The page, or a folder for report.html
    #[arg(long, value_name = "FILE.html|DIR", default_value = "report.html")]
    out: PathBuf,
}

impl Report {
    pub fn run(&self, context: &Context) -> Result<()> {
        let is_page = self.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
        let page = if is_page { self.out.clone() } else { self.out.join("report.html") };
        scorebound_report::write_page(&self.folders, &page)?;
        output::either(context, json!({ "out": page.to_string_lossy() }), &format!("Wrote {}\n", page.display()))
    }
}

pub fn devices(context: &Context) -> Result<()> {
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
                text += &format!("{backend:8}none: {error}\n");
                missing.insert(backend.to_string(), error.to_string().into());
            }
        }
    }
    let lacks: Vec<String> = Backend::shortcomings().iter().map(ToString::to_string).collect();
    let unsaid = lacks.iter().filter(|lack| !missing.values().any(|said| said == *lack));
    text.extend(unsaid.map(|lack| format!("warning: {lack}\n")));
    output::either(context, json!({ "devices": found, "unavailable": missing, "warnings": lacks }), &text)
}
