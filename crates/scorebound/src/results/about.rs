//! What a result is of, and how it was made.

use std::ops::Range;
use std::str::FromStr;

use scorebound_data::{Split, Transform};
use scorebound_diffusion::{Predictor, Process};
use scorebound_eval::{Agreement, ESTIMATOR_VERSION, Estimate};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const FORMAT_VERSION: u32 = 1;

/// All that is known of a result before it is computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct About {
    format_version: u32,
    /// Changes when the same settings would give other per-sample values.
    pub estimator_version: u32,
    /// scorebound's own version.
    pub version: String,
    /// The model.
    pub model: ModelInfo,
    /// D, the number of values in one sample.
    pub dim: usize,
    /// The data, if any was scored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<DataInfo>,
    /// The backend that ran the model.
    pub backend: String,
    /// Its device's name.
    pub device: String,
    /// How far a GPU is from the CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_agreement: Option<Agreement>,
    /// The seed.
    pub seed: u64,
    /// Every setting that the values depend on.
    pub settings: Map<String, Value>,
    /// The part of a larger evaluation that this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// What a reader should know to understand the values.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// The model of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// As the user named it.
    pub name: String,
    /// A hash of its function.
    pub fingerprint: String,
    /// The shape of a sample.
    pub shape: Vec<usize>,
    /// The range of λ that was used.
    #[serde(flatten)]
    pub process: Process,
    /// The distance in `x` between the levels of its data, if that is quantised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bin_width: Option<f64>,
    /// Which of a run's weights it has, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<String>,
    /// Whether its `x` is an autoencoder's latent, which has no bits/dim.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub latent: bool,
    /// Whether it is of a table that has a schema, whose rows have no bits/dim either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub table: bool,
    /// For samples, the map from the data's units to `x`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
}

/// The data of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataInfo {
    /// As the user named it.
    pub source: String,
    /// The part of it.
    pub split: Split,
    /// A hash of its size and of some items.
    pub fingerprint: String,
    /// A hash of every item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// For a table with named columns, a hash of every row that does not depend on the order of the columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum_by_name: Option<String>,
}

impl DataInfo {
    /// This split of this source.
    pub(crate) fn new(source: &str, split: Split, fingerprint: String) -> Self {
        Self { source: source.into(), split, fingerprint, checksum: None, checksum_by_name: None }
    }
}

/// Part `index` of `count`, counted from 1. It parses from `I/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shard {
    /// Which part it is.
    pub index: u32,
    /// How many parts there are.
    pub count: u32,
    /// The samples of all shards together.
    pub total: u64,
}

impl Shard {
    /// The indices of this shard's samples.
    pub fn range(self) -> Range<u64> {
        let edge = |shards: u32| (u128::from(self.total) * u128::from(shards) / u128::from(self.count.max(1))) as u64;
        edge(self.index.saturating_sub(1))..edge(self.index)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()?, total: 0 }));
        parsed.filter(|shard| (1..=shard.count).contains(&shard.index)).ok_or("a shard is I/N, with I from 1 to N")
    }
}

/// The notes or the warnings of two models. What holds for only one of them gets its letter.
pub fn of_both(of_a: &[String], of_b: &[String]) -> Vec<String> {
    let first = of_a.iter().map(|text| if of_b.contains(text) { text.clone() } else { format!("A: {text}") });
    first.chain(of_b.iter().filter(|text| !of_a.contains(text)).map(|text| format!("B: {text}"))).collect()
}

impl About {
    /// A result of `model` on the CPU, with no settings yet.
    pub(crate) fn of(name: &str, model: &dyn Predictor, seed: u64) -> Self {
        let signature = model.signature();
        let mut about = Self::of_items(name, model.identify(), signature.shape, seed);
        about.model.process = signature.process;
        about
    }

    /// A result of items of this shape, which stand in a model's place. Its range of λ means nothing.
    pub(crate) fn of_items(name: &str, fingerprint: String, shape: Vec<usize>, seed: u64) -> Self {
        let dim = shape.iter().product();
        Self {
            format_version: FORMAT_VERSION,
            estimator_version: ESTIMATOR_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            model: ModelInfo {
                name: name.into(),
                fingerprint,
                shape,
                process: Process::default(),
                bin_width: None,
                weights: None,
                latent: false,
                table: false,
                transform: None,
            },
            dim,
            data: None,
            backend: "cpu".into(),
            device: "CPU".into(),
            cpu_agreement: None,
            seed,
            settings: Map::new(),
            shard: None,
            notes: Vec::new(),
        }
    }

    /// The shape in which a sample is stored. A table's has its categories too.
    pub(crate) fn item_shape(&self) -> Vec<usize> {
        self.model.transform.as_ref().unwrap_or(&Transform::Identity).item_shape(&self.model.shape)
    }

    /// How many values that is.
    pub(crate) fn width(&self) -> usize {
        self.item_shape().iter().product()
    }

    /// Adds the fields of `settings` to those that the values depend on.
    pub(crate) fn record(&mut self, settings: impl Serialize) {
        if let Value::Object(fields) = json!(settings) {
            self.settings.extend(fields);
        }
    }

    /// A log-density as bits/dim: a code length if the data is quantised, else differential.
    pub(crate) fn bits(&self, log_density: Estimate) -> Estimate {
        log_density.bits_per_dim(self.dim, self.model.bin_width.unwrap_or(1.0))
    }

    /// [`Self::bits`], if the data is quantised.
    pub(crate) fn code_length(&self, log_density: Estimate) -> Option<Estimate> {
        self.model.bin_width.map(|_| self.bits(log_density))
    }

    /// A value in bits/dim as a table's cell, which is empty unless the data is quantised.
    pub(crate) fn bits_cell(&self, bits: Estimate) -> String {
        if self.model.bin_width.is_some() { bits.to_string() } else { String::new() }
    }

    /// Records that some of the values were computed as `other` says.
    pub(crate) fn absorb(&mut self, other: &Self) {
        for (own, its) in [(&mut self.backend, &other.backend), (&mut self.device, &other.device)] {
            if !own.contains(its) {
                *own += &format!(", {its}");
            }
        }
        self.cpu_agreement =
            self.cpu_agreement.into_iter().chain(other.cpu_agreement).max_by(|a, b| a.noise.total_cmp(&b.noise));
    }

    /// The place in the whole result of the first of this part's `rows`. A sample has one for each threshold.
    pub(crate) fn first_place(&self, rows: usize) -> usize {
        let range = self.shard.map_or(0..1, Shard::range);
        range.start as usize * (rows / (range.end - range.start).max(1) as usize)
    }

    /// The first version of the estimators whose values have the same means. Versions 2 and 3 differ from 1 only in
    /// having less noise, so the three continue, merge and compare with each other.
    pub(crate) fn estimand(&self) -> u32 {
        if matches!(self.estimator_version, 2 | 3) { 1 } else { self.estimator_version }
    }

    /// What keeps the two from being parts of one result, in words. Names, versions of the program
    /// and devices may differ.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let checksum = |about: &Self| about.data.as_ref()?.checksum.clone();
        let has_checksums = checksum(self).is_some() && checksum(other).is_some();
        let [this, that] = [self, other].map(|about| {
            let mut keys = about.settings.clone();
            let items = about
                .data
                .as_ref()
                .map(|data| (data.split, &data.fingerprint, checksum(about).filter(|_| has_checksums)));
            let fixed =
                [
                    ("estimator version", json!(about.estimand())),
                    ("model", json!(about.model.fingerprint)),
                    ("range of λ", json!([about.model.process.lambda_min(), about.model.process.lambda_max()])),
                    ("data", json!(items)),
                    ("seed", json!(about.seed)),
                    (
                        "sharding",
                        json!(about.shard.map_or("none".into(), |shard| format!(
                            "{} samples in {} shards",
                            shard.total, shard.count
                        ))),
                    ),
                ];
            keys.extend(fixed.map(|(name, value)| (name.into(), value)));
            Value::Object(keys)
        });
        let keys = |value: &Value| value.as_object().into_iter().flat_map(Map::keys).cloned().collect::<Vec<_>>();
        let names: std::collections::BTreeSet<String> = keys(&this).into_iter().chain(keys(&that)).collect();
        names
            .iter()
            .filter(|name| this[name] != that[name])
            .map(|name| format!("{name} ({} and {})", this[name], that[name]))
            .collect()
    }
}
