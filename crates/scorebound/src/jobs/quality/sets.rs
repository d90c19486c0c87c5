//! The three sets of items that `quality` reads: the samples, the reference, and the training data.

use std::path::Path;

use scorebound_data::{Data, OpenOptions, Split, Transform};
use scorebound_eval::Calls;
use scorebound_report::{About, DataInfo, Outcome, ResultFile};

use crate::error::{Result, in_file, refusal};
use crate::jobs::selection::Selection;
use crate::source::{Source, absolute};

/// Samples in their data's units, with the record of where they are from.
pub struct Sets {
    pub samples: Data,
    pub reference: Data,
    pub training: Option<Data>,
    pub transform: Transform,
    pub about: About,
    pub calls: Calls,
}

/// Samples as a user would get them: those of levels are clipped and rounded. `values` are as `samples.npy` has them.
pub fn as_items(values: Vec<f64>, shape: &[usize], transform: &Transform) -> Result<Data> {
    let Some(levels) = transform.levels() else { return Ok(Data::from_array(values, shape)?) };
    let rounded = transform.invert(&values).into_iter().map(|level| level.round().clamp(0.0, f64::from(levels) - 1.0));
    Ok(Data::from_array(rounded.collect::<Vec<f64>>(), shape)?)
}

/// The samples in a folder that `sample` wrote, and their transform.
fn saved(source: &Source) -> Result<Option<(Data, Transform)>> {
    let Some(folder) = source.path().filter(|path| path.join("result.json").is_file()) else { return Ok(None) };
    let result = ResultFile::read(folder)?;
    let (Outcome::Samples { summary, .. }, Some(transform)) = (&result.outcome, &result.about.model.transform) else {
        return Err(in_file(folder)("it holds a result, but no samples that say what their units are"));
    };
    if result.about.model.latent || !summary.groups.is_empty() {
        return Err(in_file(folder)("its samples are latents, or of several thresholds"));
    }
    let mut options = OpenOptions::default();
    options.shape = Some(result.about.model.shape.clone());
    let stored = crate::source::items(&Data::open(folder.join("samples.npy"), Split::All, &options)?)?;
    let values = stored.into_iter().flat_map(|item| item.values).collect();
    Ok(Some((as_items(values, &result.about.model.shape, transform)?, transform.clone())))
}

/// Up to `counts` items of a source, and of the reference in their shape. One source gives its two splits.
pub fn of_source(source: &Source, data: &Selection, training: Option<&Source>, counts: [usize; 2]) -> Result<Sets> {
    let reference = data.source.as_ref().expect("there is a source");
    let mut options = OpenOptions::default();
    options.columns = data.columns.clone();
    options.resize = data.resize == Some(true);
    let is_same = source.path().is_some() && source.path().map(absolute) == reference.path().map(absolute);
    let usual = |source: &Source| if source.has_own_splits(&OpenOptions::default()) { Split::Test } else { Split::All };
    let split = data.split.unwrap_or(if is_same { Split::Test } else { usual(reference) });
    let own_split = match split {
        _ if !is_same => usual(source),
        Split::Test => Split::Train,
        Split::Train => Split::Test,
        Split::All => {
            return Err(refusal("a source is compared with itself by its two splits, so ‘split’ cannot be all"));
        }
    };
    let (samples, transform) = match saved(source)? {
        Some(saved) => saved,
        None => {
            // The reference gives its shape to pictures of any size, and its columns to a wider table.
            let first = reference.open(split, &options, counts[1])?;
            let mut like = options.clone();
            (like.shape, like.model_columns) = (Some(first.shape().into()), first.column_names().into());
            like.trained_columns = std::mem::take(&mut like.columns);
            let transform = match first.shape().len() == 3 || first.levels().is_some() {
                true => Transform::fit(&first)?,
                false => Transform::Identity,
            };
            (transform.admit(source.open(own_split, &like, counts[0])?)?, transform)
        }
    };
    options.shape = Some(samples.shape().into());
    options.model_columns = transform.columns().into();
    let open = |source: &Source, split, draws| Result::Ok(transform.admit(source.open(split, &options, draws)?)?);
    let whole = open(reference, split, counts[1])?;
    let name = source.path().map_or(samples.name().into(), Path::to_string_lossy);
    let [samples, reference] =
        [(&samples, counts[0]), (&whole, counts[1])].map(|(data, count)| data.hold_back(count)[1].clone());
    let mut about = About::of_items(&name, samples.checksum()?, samples.shape().into(), 0)
        .with_settings(serde_json::json!({ "drawn": false }));
    about.data = Some(DataInfo::new(whole.name(), split, whole.fingerprint()?));
    about.notes = [samples.warnings(), whole.warnings()].concat();
    let training = training.map(|source| open(source, training_split(source), 1 << 16)).transpose()?;
    Ok(Sets { samples, reference, training, transform, about, calls: Calls::default() })
}

pub fn training_split(source: &Source) -> Split {
    if source.has_own_splits(&OpenOptions::default()) { Split::Train } else { Split::All }
}
