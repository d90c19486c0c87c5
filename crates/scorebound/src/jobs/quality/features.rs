//! The features in which two sets are compared, and the cache of a reference's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use scorebound_backend::{ComputeDevice, is_gpu};
use scorebound_data::schema::{Code, Column, Kind as ColumnKind};
use scorebound_data::{Data, Dataset, Schema, Transform};
use scorebound_nets::Dino;

use crate::error::{Error, Result, only_with};
use crate::work::short_hash;
use crate::{Event, Progress};

const USUAL: &str = "hf:facebook/dinov2-small";
/// Changes whenever the same network would give a picture other features.
const CACHE_VERSION: u32 = 1;

pub struct Features {
    pub name: String,
    kind: Kind,
}

enum Kind {
    Pictures {
        network: Box<Dino>,
        transform: Transform,
        shape: [usize; 3],
        batch_size: usize,
    },
    /// By the reference's mean and spread.
    Standardised(Transform),
    /// A table's cells.
    Cells(Arc<Schema>, Transform),
}

impl Features {
    /// `network` is `hf:OWNER/NAME` or a folder. `transform` is that of the `reference`'s items.
    pub fn open(
        network: Option<&Path>,
        reference: &Data,
        transform: &Transform,
        device: &ComputeDevice,
    ) -> Result<Self> {
        let Ok(shape) = reference.shape().try_into() else {
            only_with("images", "features", network.is_some())?;
            let units = standardising(reference)?;
            return Ok(match transform.schema() {
                Some(schema) => Self { name: "normal scores".into(), kind: Kind::Cells(schema.clone(), units) },
                None => Self { name: "standardised values".into(), kind: Kind::Standardised(units) },
            });
        };
        let (path, batch_size) = (network.unwrap_or(Path::new(USUAL)), if is_gpu(device.burn()) { 64 } else { 2 });
        let name = path.to_string_lossy();
        let (name, network) = match name.strip_prefix("hf:") {
            Some(name) => (name, Dino::open_hub(name, device.burn())?),
            None if !path.exists() && name.split('/').count() == 2 && name.contains("dinov2") => {
                (&*name, Dino::open_hub(&name, device.burn())?)
            }
            None => (&*name, Dino::open_folder(path, device.burn())?),
        };
        Ok(Self {
            name: name.into(),
            kind: Kind::Pictures { network: network.into(), transform: transform.clone(), shape, batch_size },
        })
    }

    pub fn fingerprint(&self) -> Option<&str> {
        if let Kind::Pictures { network, .. } = &self.kind { Some(network.fingerprint()) } else { None }
    }

    /// An item's values in the units in which its nearest training item is sought.
    pub fn plain(&self, values: &[f64]) -> Vec<f64> {
        let (Kind::Pictures { transform, .. } | Kind::Standardised(transform) | Kind::Cells(_, transform)) = &self.kind;
        let standardised = transform.apply(values);
        let Kind::Cells(schema, _) = &self.kind else { return standardised };
        // A number is its x, in which a value that no row could have lies far out. A gap is at the middle.
        let of_cell =
            |((column, &value), standardised): ((&Column, &f64), f64)| match (&column.kind, column.encode(value)) {
                (ColumnKind::Category(it), code) => it
                    .shares()
                    .into_iter()
                    .enumerate()
                    .map(|(level, share)| if value.is_nan() { share } else { f64::from(code == Code::Level(level)) })
                    .collect(),
                (_, Code::Span(span)) => vec![span.at(0.5)],
                _ => vec![if value.is_nan() { 0.0 } else { standardised }],
            };
        schema.columns().iter().zip(values).zip(standardised).flat_map(of_cell).collect()
    }

    pub fn of(&self, data: &Data, progress: &Progress) -> Result<Vec<Vec<f64>>> {
        let Kind::Pictures { network, transform, shape, batch_size } = &self.kind else {
            return Ok(crate::source::items(data)?.iter().map(|item| self.plain(&item.values)).collect());
        };
        progress.tell(Event::Status(&format!("Taking the features of {} pictures.", data.len())));
        progress.tell(Event::Estimating(Some(data.len() as u64)));
        let mut features = Vec::new();
        for items in data.batches(*batch_size) {
            if progress.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let pictures = Vec::from_iter(
                items?.iter().map(|item| transform.picture(&transform.apply(&item.values), *shape).to_rgb8()),
            );
            features.extend(network.features(&pictures));
            progress.tell(Event::Called(pictures.len() as u64));
        }
        Ok(features)
    }

    /// [`Self::of`], through a file in `cache`: little-endian f32, and their hash. One that is damaged is made again.
    pub fn cached(&self, data: &Data, cache: Option<&Path>, progress: &Progress) -> Result<Vec<Vec<f64>>> {
        let (Kind::Pictures { network, transform, shape, .. }, Some(cache)) =
            (&self.kind, cache.map(PathBuf::from).or_else(usual_cache))
        else {
            return self.of(data, progress);
        };
        let path = cache.join(format!(
            "features-{}.f32",
            short_hash(&[(CACHE_VERSION, network.fingerprint(), transform, shape, data.checksum()?)])
        ));
        let file = std::fs::read(&path).unwrap_or_default();
        if let Some((bytes, _)) =
            file.split_last_chunk::<16>().filter(|(bytes, hash)| short_hash(bytes).as_bytes() == *hash)
        {
            progress.tell(Event::Status(&format!("The reference's features are from {}.", path.display())));
            let values = Vec::from_iter(bytes.as_chunks().0.iter().map(|bytes| f64::from(f32::from_le_bytes(*bytes))));
            return Ok(values.chunks((values.len() / data.len()).max(1)).map(<[f64]>::to_vec).collect());
        }
        let features = self.of(data, progress)?;
        let mut bytes = Vec::from_iter(features.iter().flatten().flat_map(|&value| (value as f32).to_le_bytes()));
        bytes.extend(short_hash(&bytes).bytes());
        if let Err(error) = scorebound_files::write_to_cache(&path, &bytes[..]) {
            progress.tell(Event::Note(&format!(
                "The reference's features are not kept, since {} cannot be written: {error}.",
                path.display()
            )));
        }
        Ok(features)
    }
}

fn usual_cache() -> Option<PathBuf> {
    let caches = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(caches.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("scorebound"))
}

/// Levels and draws from a mixture are standardised too. A column that never varies is only centred.
fn standardising(reference: &Data) -> Result<Transform> {
    let items = crate::source::items(reference)?;
    let column = |at: usize| {
        let values = items.iter().map(|item| item.values[at]).filter(|value| !value.is_nan());
        let column = scorebound_eval::Estimate::of(values.clone());
        (column.mean, Some(column.stderr * (values.count() as f64).sqrt()).filter(|std| std.is_normal()).unwrap_or(1.0))
    };
    let (mean, std) = (0..reference.shape()[0]).map(column).unzip();
    Ok(Transform::Standardize { mean, std, columns: Vec::new() })
}
