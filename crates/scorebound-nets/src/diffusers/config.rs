//! Reading a pipeline's `model_index.json` and a U-Net's `config.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::InFile;
use crate::folder::read_json;
use crate::{ModelError, UNetConfig};

const MOST_CLASSES: usize = 1 << 16;

/// The fields of a config that have not been dealt with yet.
pub struct Fields(Map<String, Value>);

impl Fields {
    /// The class that the file names, and its fields without the bookkeeping ones.
    pub fn read(path: &Path) -> Result<(Option<String>, Self), ModelError> {
        Self::of(read_json(path)?).in_file(path)
    }

    /// The same of a config in memory.
    pub fn of(config: Map<String, Value>) -> Result<(Option<String>, Self), String> {
        let mut fields = Self(config);
        let class = fields.take("_class_name")?;
        fields.0.retain(|key, _| !key.starts_with('_'));
        Ok((class, fields))
    }

    /// Removes a field. Null counts as absent.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        serde_json::from_value(self.0.shift_remove(key).unwrap_or_default())
            .map_err(|error| format!("`{key}`: {error}"))
    }

    /// Removes fields that do not change the model's function.
    pub fn discard(&mut self, keys: &[&str]) {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// Refuses any field that is left.
    pub fn finish(self) -> Result<(), String> {
        self.0.keys().next().map_or(Ok(()), |key| Err(format!("`{key}` is not supported")))
    }
}

/// The class of each part that a pipeline's index names.
pub fn parts(index: &Path) -> Result<BTreeMap<String, String>, ModelError> {
    let (_, Fields(fields)) = Fields::read(index)?;
    let class = |part: &Value| Some(part.as_array()?.last()?.as_str()?.to_owned());
    Ok(fields.into_iter().filter_map(|(name, part)| Some((name, class(&part)?))).collect())
}

/// Refuses a pipeline whose U-Net does not see the pixels themselves.
pub fn check_pipeline(index: &Path) -> Result<(), ModelError> {
    match parts(index)?.keys().find(|name| !["unet", "scheduler"].contains(&name.as_str())) {
        Some(name) => Err(not_pixels(name)).in_file(index),
        None => Ok(()),
    }
}

pub fn not_pixels(part: &str) -> String {
    format!(
        "the pipeline has a `{part}`, so its U-Net works on latents or takes a condition; only a U-Net on pixels with its scheduler is supported"
    )
}

/// What a U-Net's config says.
pub struct Described {
    pub unet: UNetConfig,
    /// That of its images.
    pub shape: Vec<usize>,
    /// How many class embeddings it has.
    pub embeddings: usize,
}

pub fn read_unet(path: &Path) -> Result<Described, ModelError> {
    let (class, fields) = Fields::read(path)?;
    match class.as_deref() {
        None | Some("UNet2DModel") => parse_unet(fields),
        Some(other) => Err(format!("`_class_name` is {other}; only UNet2DModel is supported")),
    }
    .in_file(path)
}

fn parse_unet(mut fields: Fields) -> Result<Described, String> {
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "expected a side, or a height and a width")]
    enum Size {
        Square(usize),
        Sides([usize; 2]),
    }
    let [height, width] =
        match fields.take("sample_size")?.ok_or("`sample_size` is not set, so the images' size is unknown")? {
            Size::Square(side) => [side; 2],
            Size::Sides(sides) => sides,
        };
    let channels = fields.take("in_channels")?.unwrap_or(3);
    if fields.take("out_channels")?.unwrap_or(3) != channels {
        return Err(
            "`out_channels` differs from `in_channels`: learned variances and conditioning images are not supported"
                .into(),
        );
    }
    let embeddings = fields.take("num_class_embeds")?.unwrap_or(0);
    if embeddings > MOST_CLASSES {
        return Err(format!("`num_class_embeds` may be at most {MOST_CLASSES}"));
    }
    // Dropout acts in training only, and the count sizes only a learned time embedding.
    fields.discard(&["dropout", "num_train_timesteps"]);
    // `EMAModel` saves its own state among the network's settings.
    fields.discard(&[
        "decay",
        "inv_gamma",
        "min_decay",
        "optimization_step",
        "power",
        "update_after_step",
        "use_ema_warmup",
    ]);

    // Each field alone first, so that an error names it.
    for (key, value) in &fields.0 {
        let alone = Value::Object(Map::from_iter([(key.clone(), value.clone())]));
        serde_json::from_value::<UNetConfig>(alone).map_err(|error| format!("`{key}` is not supported: {error}"))?;
    }
    let config: UNetConfig = serde_json::from_value(Value::Object(fields.0)).map_err(|error| error.to_string())?;
    config.validate([channels, height, width]).map_err(|error| error.to_string())?;
    Ok(Described { unet: config, shape: vec![channels, height, width], embeddings })
}
