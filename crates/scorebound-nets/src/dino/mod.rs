//! DINOv2 (Oquab et al., 2023), as the features by which pictures are compared (Stein et al., 2023).

mod resample;
mod transformer;

use std::path::Path;

use burn::tensor::Device;
use image::RgbImage;
use rayon::prelude::*;
use scorebound_backend::ops;
use scorebound_diffusion::rows;
use sha2::{Digest, Sha256};

use crate::error::InFile;
use crate::folder::read_json;
use crate::hub::Repository;
use crate::{ModelError, weights};
use transformer::{Config, SIDE, Transformer};

const FILES: [&str; 2] = ["config.json", "model.safetensors"];
/// ImageNet's, for red, green and blue in [0, 1].
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const SPREAD: [f32; 3] = [0.229, 0.224, 0.225];

/// A DINOv2 network in the format of `transformers`.
#[derive(Clone, Debug)]
pub struct Dino {
    transformer: Transformer,
    patch: usize,
    fingerprint: String,
    device: Device,
}

impl Dino {
    /// Opens a folder with `config.json` and `model.safetensors`.
    pub fn open_folder(folder: &Path, device: &Device) -> Result<Self, ModelError> {
        let [config, tensors] = FILES.map(|name| folder.join(name));
        let (config, tensors): (Config, _) = (read_json(&config)?, weights::read(&tensors)?);
        let mut hash = Sha256::new_with_prefix(format!("{config:?}"));
        tensors.values().for_each(|tensor| hash.update(tensor.as_bytes()));
        let fingerprint = hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let transformer = Transformer::new(&config, tensors, device).in_file(folder)?;
        Ok(Self { transformer, patch: config.patch_size, fingerprint, device: device.clone() })
    }

    /// Opens `OWNER/NAME` or `OWNER/NAME@REVISION` from the Hugging Face hub or its cache.
    pub fn open_hub(name: &str, device: &Device) -> Result<Self, ModelError> {
        let repository = Repository::new(name)?;
        let commit = match Self::open_folder(&repository.snapshot(), device) {
            Ok(dino) => return Ok(dino),
            Err(fault) => repository.list(repository.snapshot().exists().then_some(fault))?,
        };
        // Another kind of model is refused before its weights are fetched.
        let config = repository.fetch(&commit, FILES[0])?;
        read_json::<Config>(&config)?.check().in_file(&config)?;
        repository.fetch(&commit, FILES[1])?;
        repository.remember(&commit, []);
        Self::open_folder(config.parent().unwrap_or(&config), device)
    }

    /// A text that differs between networks that give different features.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Each picture's class token after the last normalisation, from a bicubic resize to 224 pixels with no crop.
    pub fn features(&self, pictures: &[RgbImage]) -> Vec<Vec<f64>> {
        let patches: Vec<f32> = pictures.par_iter().flat_map_iter(|picture| self.patches(picture)).collect();
        let shape = [patches.len() / (3 * self.patch * self.patch), 3 * self.patch * self.patch];
        let features = rows::read(self.transformer.forward(ops::upload(patches, shape, &self.device)));
        features.chunks(features.len() / pictures.len()).map(<[f64]>::to_vec).collect()
    }

    fn patches(&self, picture: &RgbImage) -> Vec<f32> {
        let channel = |at: usize| Vec::from_iter(picture.pixels().map(|pixel| pixel[at]));
        let planes = [0, 1, 2].map(|at| resample::plane(&channel(at), picture.width() as usize, SIDE));
        let (patch, across) = (self.patch, SIDE / self.patch);
        let value = |at: usize| {
            let (place, channel, y, x) =
                (at / (3 * patch * patch), at / (patch * patch) % 3, at / patch % patch, at % patch);
            let level = planes[channel][(place / across * patch + y) * SIDE + place % across * patch + x];
            (f32::from(level) / 255.0 - MEAN[channel]) / SPREAD[channel]
        };
        (0..3 * SIDE * SIDE).map(value).collect()
    }
}
