//! A run as a TOML file.

use std::path::PathBuf;

use scorebound_data::{HoldOut, Split};
use scorebound_nets::{Architecture, MlpConfig, Prediction, UNetConfig};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::{Output, Settings, TrainError, migration};

const FORMAT_VERSION: u32 = 1;
/// The channels at each level of a U-Net that is chosen for its data.
const WIDTHS: [usize; 6] = [32, 64, 64, 128, 128, 256];
/// A table is small below this many rows for each column.
const SMALL_TABLE: usize = 250;

/// Everything about a run. A key that is left out takes a value that suits the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Recipe {
    format_version: Option<u32>,
    /// What is trained on.
    pub data: DataSection,
    /// What is trained.
    pub network: NetworkSection,
    /// The range of noise.
    pub process: ProcessSection,
    /// How it is trained.
    pub training: Settings,
    /// What is written on the way.
    pub output: Output,
}

/// `[data]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DataSection {
    /// The data: a built-in name or a path.
    pub source: Option<PathBuf>,
    /// The split to train on: `train`, `test` or `all`.
    pub split: Option<Split>,
    /// Validation data, in place of the source's own or of items that are held back.
    pub valid_source: Option<PathBuf>,
    /// Scale and crop images to a square of this side.
    pub image_size: Option<usize>,
    /// Scale and crop images to the size of the model that is fine-tuned.
    pub resize: Option<bool>,
    /// The columns of a table to model, by name or by number.
    pub columns: Option<Vec<String>>,
    /// The columns to leave out.
    pub drop: Option<Vec<String>>,
    /// The column that names each row.
    pub id: Option<String>,
    /// The columns whose values are categories, whatever they look like.
    pub categorical: Option<Vec<String>>,
    /// The columns whose values are numbers with a density, whatever they look like.
    pub numeric: Option<Vec<String>>,
    /// What marks a gap, besides the usual spellings.
    pub missing: Option<Vec<String>>,
    /// Whether each column of a table has its own kind. Otherwise all are numbers without gaps, and are only standardised.
    pub schema: Option<bool>,
    /// Which tenth is held out, `shuffled` or `every-tenth`, if the source has no splits of its own.
    pub hold_out: Option<HoldOut>,
    /// Where the items' classes are: `auto`, a column or a file. The model is then conditional on them.
    pub labels: Option<String>,
    /// Names for the labels 0, 1, 2, …
    pub class_names: Option<Vec<String>>,
    /// The columns of a table on which the model is conditional.
    pub given: Option<Vec<String>>,
    /// The levels of 16-bit images, in place of the least power of two that holds their values.
    pub levels: Option<u32>,
    /// Training items that are held back to choose the best weights, where no other validation data is.
    pub held_back: Option<usize>,
    /// A hash by which a run knows its data. Training writes it, so leave it out.
    pub fingerprint: Option<String>,
    /// A hash of every item, held-out ones too. Training writes it, so leave it out.
    pub checksum: Option<String>,
}

/// The family of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NetworkKind {
    /// For images.
    UNet,
    /// For vectors, or images as vectors.
    Mlp,
}

/// `[network]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NetworkSection {
    /// A model to fine-tune. It brings its own network and range, so it excludes the other keys.
    pub init: Option<PathBuf>,
    /// A scheduler's config, for such a model that comes without one.
    pub scheduler: Option<PathBuf>,
    /// The kind of network: `unet` or `mlp`.
    pub kind: Option<NetworkKind>,
    /// What the network's output is: `v`, `epsilon`, `sample`, `score`, `flow` or `edm`.
    pub prediction: Option<Prediction>,
    /// A U-Net's channels at each level, from the finest.
    pub channels: Option<Vec<usize>>,
    /// A U-Net's residual blocks in each level on the way down.
    pub layers: Option<usize>,
    /// A U-Net's levels that have attention, counted from 0. The middle always has it.
    pub attention: Option<Vec<usize>>,
    /// The number of groups in a U-Net's normalisations.
    pub groups: Option<usize>,
    /// The periods of the Fourier features of a U-Net's input, in levels of the data.
    pub fourier_features: Option<Vec<f64>>,
    /// An MLP's width.
    pub width: Option<usize>,
    /// An MLP's residual blocks.
    pub blocks: Option<usize>,
    /// Whether an MLP is a bounded correction to a Gaussian fit of the data. A table's is, unless `prediction` is set.
    pub gaussian: Option<bool>,
}

/// `[process]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProcessSection {
    /// A schedule's name or file, whose ends stand in for those that are not given.
    pub schedule: Option<String>,
    /// The λ of the noisy end.
    pub lambda_min: Option<f64>,
    /// The λ of the clean end.
    pub lambda_max: Option<f64>,
}

impl Recipe {
    /// The keys that a TOML text sets, once all are known to be right.
    pub fn parse(text: &str) -> Result<Table, TrainError> {
        let invalid = |error: toml::de::Error| TrainError::Settings(error.to_string().trim_end().into());
        let table: Table = text.parse().map_err(invalid)?;
        if let Some(version) = table.get("format_version") {
            scorebound_files::check_version(version.clone().try_into().map_err(invalid)?, FORMAT_VERSION)
                .map_err(|error| TrainError::Settings(error.to_string()))?;
        }
        toml::from_str::<Self>(text).map(|_| migration::of_recipe(table)).map_err(invalid)
    }

    /// This recipe with the keys of each layer in turn.
    pub fn overridden(&self, layers: &[Table]) -> Result<Self, TrainError> {
        let mut table = self.table();
        for (name, section) in layers.iter().flatten() {
            if let (Some(Value::Table(keys)), Value::Table(changes)) = (table.get_mut(name), section) {
                keys.extend(changes.clone());
            }
        }
        table.try_into().map_err(|error: toml::de::Error| TrainError::Settings(error.to_string().trim_end().into()))
    }

    /// The defaults for samples of this shape, which train in minutes on a CPU.
    pub fn suited_to(shape: &[usize]) -> Self {
        let usual = Settings::default();
        let (training, valid_samples) = match shape.iter().product::<usize>() {
            _ if shape.len() == 1 => (Settings { batch_size: 512, ..usual }, 512),
            ..=256 => (Settings { steps: 2000, batch_size: 32, dropout: 0.1, ..usual }, 128),
            _ => (Settings { batch_size: 16, learning_rate: 1.5e-3, ..usual }, 32),
        };
        Self { training, output: Output { valid_samples, ..Output::default() }, ..Self::default() }
    }

    /// The defaults for a table of this many rows and columns. The fewer the rows, the sooner a
    /// network learns them by heart, so the more dropout it has and the more often it is validated.
    pub fn suited_to_table(rows: usize, columns: usize) -> Self {
        let mut recipe = Self::suited_to(&[columns]);
        let is_small = rows < SMALL_TABLE * columns;
        recipe.output.validate_every = if is_small { 50 } else { 250 };
        recipe.training.patience = 8 * recipe.output.validate_every;
        if is_small {
            recipe.training.batch_size = 256;
            recipe.training.dropout = 0.2;
        }
        recipe
    }

    /// The defaults for a table that has a schema. Its mixtures do most of the work where rows are few, so its steps
    /// follow its rows.
    pub fn suited_to_schema(rows: usize, columns: usize) -> Self {
        let mut recipe = Self::suited_to_table(rows, columns);
        recipe.training.steps = (rows as u64 / 2).clamp(500, 14_000).next_multiple_of(50);
        recipe
    }

    /// Fills the keys of `[network]` that were left out, and returns what they describe.
    pub fn architecture(&mut self, shape: &[usize]) -> Result<(Architecture, Prediction), TrainError> {
        let network = &mut self.network;
        let for_unet = network.channels.is_some()
            || network.layers.is_some()
            || network.attention.is_some()
            || network.fourier_features.is_some()
            || network.groups.is_some();
        let for_mlp = network.width.is_some() || network.blocks.is_some() || network.gaussian.is_some();
        let usual = if shape.len() == 3 && !for_mlp { NetworkKind::UNet } else { NetworkKind::Mlp };
        let refuse = |why: &str| Err(TrainError::Settings(why.into()));
        let architecture = match *network.kind.get_or_insert(usual) {
            NetworkKind::UNet if for_mlp => {
                return refuse("`width`, `blocks` and `gaussian` are keys of an MLP, and this network is a U-Net");
            }
            NetworkKind::Mlp if for_unet => {
                return refuse(
                    "`channels`, `layers`, `attention`, `groups` and `fourier_features` are keys of a U-Net, and this network is an MLP",
                );
            }
            NetworkKind::Mlp => {
                let width = (4 * shape.iter().product::<usize>()).next_power_of_two().clamp(128, 1024);
                let mut config = MlpConfig::new(*network.width.get_or_insert(width), *network.blocks.get_or_insert(3));
                config.gaussian = network.gaussian == Some(true);
                Architecture::Mlp(config)
            }
            NetworkKind::UNet => {
                // Halve while the sides stay whole and the image has more than 8×8 pixels, or 4×4 the first time.
                let halves = |times: &usize| {
                    shape[1..]
                        .iter()
                        .all(|side| side.is_multiple_of(1 << times) && side >> times >= if *times == 1 { 4 } else { 5 })
                };
                let levels = 1 + (1..WIDTHS.len()).take_while(halves).count();
                let channels = network.channels.get_or_insert_with(|| WIDTHS[..levels].to_vec()).clone();
                let attention = network.attention.get_or_insert_default();
                if attention.iter().any(|level| *level >= channels.len()) {
                    return refuse("`attention` names a level that `channels` does not have; levels count from 0");
                }
                Architecture::UNet(UNetConfig::new(
                    channels,
                    *network.layers.get_or_insert(1),
                    attention,
                    *network.groups.get_or_insert(8),
                ))
            }
        };
        Ok((architecture, *network.prediction.get_or_insert(Prediction::Velocity)))
    }

    /// The text of a run's `config.toml`.
    pub(crate) fn text(&self) -> String {
        toml::to_string(&Self { format_version: Some(FORMAT_VERSION), ..self.clone() })
            .expect("a recipe that was read from TOML is TOML")
    }

    fn table(&self) -> Table {
        Table::try_from(self).expect("a recipe that was read from TOML is TOML")
    }

    /// The keys that decide what a step does, as `section.key`. Files may move, because their fingerprint stays, and a
    /// batch may be taken in other parts.
    pub fn deciding_keys(&self) -> Table {
        let sections = self.table().into_iter().filter(|(name, _)| name != "output");
        let sections = sections.filter_map(|(name, section)| Some((name, section.as_table()?.clone())));
        let keys =
            sections.flat_map(|(name, keys)| keys.into_iter().map(move |(key, it)| (format!("{name}.{key}"), it)));
        let free = [
            "data.source",
            "data.valid_source",
            "data.labels",
            "process.schedule",
            "training.accumulate",
            "training.patience",
        ];
        keys.filter(|(key, _)| !free.contains(&key.as_str())).collect()
    }

    /// The keys that keep a run of the `stored` recipe from resuming under this one.
    pub(crate) fn conflicts(&self, stored: &Self) -> Vec<String> {
        let [now, before] = [self, stored].map(Self::deciding_keys);
        let is_free = |key: &str| {
            let is_other_data = now.get("data.fingerprint") != before.get("data.fingerprint");
            key == "data.checksum" && (stored.data.checksum.is_none() || is_other_data)
                || key == "training.steps" && self.training.steps > stored.training.steps
        };
        let keys = now.keys().chain(before.keys().filter(|key| !now.contains_key(*key)));
        let show = |value: Option<&Value>| value.map_or("unset".into(), Value::to_string);
        keys.filter(|key| now.get(*key) != before.get(*key) && !is_free(key))
            .map(|key| match key.as_str() {
                "data.fingerprint" => "`data.source` holds other data".into(),
                "data.checksum" => "an item of the data has changed, or of the data that is held out".into(),
                _ => format!("`{key}` was {} and is now {}", show(before.get(key)), show(now.get(key))),
            })
            .collect()
    }
}
