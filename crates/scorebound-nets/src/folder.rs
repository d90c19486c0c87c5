//! The model in a run folder: `model.json` and `weights.safetensors`.

use std::path::{Path, PathBuf};

use burn::tensor::Device;
use scorebound_data::{Columns, HoldOut, Split, Transform};
use scorebound_files::{FileError, Folder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::InFile;
use crate::{Blueprint, Model, ModelError, weights};

const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "model.json";
const WEIGHTS: &str = "weights.safetensors";
const TABLE: &str = "table.json";

/// The data that a model was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrainedOn {
    /// A built-in name, or an absolute path.
    pub source: String,
    /// The part of it that training saw.
    pub split: Split,
    /// Which tenth is held out, if the source has no splits of its own.
    #[serde(default = "every_tenth")]
    pub hold_out: HoldOut,
    /// That part's fingerprint.
    pub fingerprint: String,
    /// The steps behind the weights in this folder. Not every run records them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<u64>,
    /// The checksum of the test split, if training saw the other one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_checksum: Option<String>,
    /// The choice among a table's columns.
    #[serde(default, skip_serializing_if = "Columns::is_empty")]
    pub columns: Columns,
    /// Whether the run's model is that of its best weights, and not of its last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prefers_best: bool,
    /// The [keys](scorebound_data::Item::row_key) of the items that chose the best weights.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen_by: Vec<u64>,
    /// How the model classified its validation items best.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
}

/// What a run that does not say held out.
fn every_tenth() -> HoldOut {
    HoldOut::EveryTenth
}

/// How a class-conditional model's ELBOs become probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The λ above which the loss is neglected, if there is one.
    pub cutoff: Option<f64>,
    /// What divides the differences of the ELBOs.
    pub temperature: f64,
}

impl Calibration {
    /// This cutoff and this temperature.
    pub fn new(cutoff: Option<f64>, temperature: f64) -> Self {
        Self { cutoff, temperature }
    }
}

impl TrainedOn {
    /// This split of this source.
    pub fn new(source: String, split: Split, fingerprint: String) -> Self {
        let (hold_out, steps, test_checksum, columns, prefers_best, chosen_by, calibration) = Default::default();
        Self {
            source,
            split,
            hold_out,
            fingerprint,
            steps,
            test_checksum,
            columns,
            prefers_best,
            chosen_by,
            calibration,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    trained_on: TrainedOn,
    transform: Transform,
    #[serde(flatten)]
    blueprint: Blueprint,
}

#[derive(Serialize, Deserialize)]
struct StoredTable<T> {
    format_version: u32,
    table: T,
}

/// A folder that training writes.
#[derive(Clone, Debug)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    /// The run at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Whether a model has been saved here.
    pub fn has_model(&self) -> bool {
        self.0.join(MANIFEST).is_file()
    }

    /// The files that [`Self::save`] and [`Self::save_table`] write.
    pub const FILES: [&str; 3] = [MANIFEST, WEIGHTS, TABLE];

    /// Writes the rest of a table's model, which goes before [`Self::save`].
    pub fn save_table(folder: &Folder, table: &impl Serialize) -> Result<(), FileError> {
        let stored = StoredTable { format_version: FORMAT_VERSION, table };
        folder.write(TABLE, serde_json::to_string(&stored).expect("a table's model is JSON") + "\n")
    }

    /// What `read` makes of the rest of a table's model.
    pub fn open_table<T>(
        &self,
        read: impl FnOnce(serde_json::Value) -> serde_json::Result<T>,
    ) -> Result<T, ModelError> {
        let path = self.0.join(TABLE);
        let StoredTable { format_version, table } = read_json(&path)?;
        scorebound_files::check_version(format_version, FORMAT_VERSION).in_file(&path)?;
        read(table).in_file(&path)
    }

    /// Writes the model. Each file appears whole or not at all, the manifest last.
    pub fn save(folder: &Folder, model: &Model, trained_on: &TrainedOn) -> Result<(), FileError> {
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            trained_on: trained_on.clone(),
            transform: model.transform().clone(),
            blueprint: model.network().blueprint().clone(),
        };
        folder.write(WEIGHTS, weights::serialize(&model.network().tensors()))?;
        folder.write(MANIFEST, serde_json::to_string_pretty(&manifest).expect("a manifest is JSON") + "\n")
    }

    /// Opens the model on `device`, whichever backend trained it.
    pub fn open(&self, device: &Device) -> Result<(Model, TrainedOn), ModelError> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u32,
        }
        let path = self.0.join(MANIFEST);
        let Header { format_version } = read_json(&path)?;
        scorebound_files::check_version(format_version, FORMAT_VERSION).in_file(&path)?;
        let Manifest { trained_on, transform, blueprint, .. } = read_json(&path)?;
        let network = blueprint.load(weights::read(&self.0.join(WEIGHTS))?, device).in_file(&self.0)?;
        transform.check(&blueprint.shape).in_file(&path)?;
        Ok((Model::new(network, transform), trained_on))
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ModelError> {
    scorebound_files::check_not_pointer(path).in_file(path)?;
    let text = std::fs::read_to_string(path).in_file(path)?;
    // diffusers saves the DPM solvers' `lambda_min_clipped` as Python spells it, which is not JSON.
    serde_json::from_str(&text.trim_start_matches('\u{feff}').replace("clipped\": -Infinity", "clipped\": null"))
        .in_file(path)
}
