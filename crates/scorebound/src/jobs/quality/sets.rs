//! The three sets of items that `quality` reads: the samples, the reference, and the training data.

use std::path::Path;

use scorebound_data::{Cells, Data, Frame, OpenOptions, Reading, Schema, Split, Transform};

use crate::error::{Result, in_file, refusal};
use crate::jobs::sample::Drawn;
use crate::results::{About, DataInfo, Finished, RESULT};
use crate::settings::Selection;
use crate::source::{Source, absolute};

/// What samples are held against.
pub struct Sets {
    pub reference: Data,
    pub training: Option<Data>,
    /// From their units to `x`.
    pub transform: Transform,
}

/// Samples as a user would get them: those of levels are clipped and rounded. `values` are as `samples.npy` has them.
pub fn as_items(values: Vec<f64>, shape: &[usize], transform: &Transform) -> Result<Data> {
    if let ([width], true) = (shape, values.iter().any(|value| value.is_nan())) {
        // Only a table can have gaps.
        let column =
            |at: usize| (String::new(), Cells::Floats(values.iter().copied().skip(at).step_by(*width).collect()));
        let frame = Frame::new(
            (0..values.len() / width).map(|row| row.to_string()).collect(),
            (0..*width).map(column).collect(),
        )?;
        let mut options = OpenOptions::default();
        (options.reading, options.columns.keep) = (Reading::Inferred, (1..=*width).map(|at| at.to_string()).collect());
        options.columns.numeric.clone_from(&options.columns.keep);
        return Ok(frame.open(Split::All, &options)?);
    }
    let Some(levels) = transform.levels() else { return Ok(Data::from_array(values, shape)?) };
    let rounded = transform.invert(&values).into_iter().map(|level| level.round().clamp(0.0, f64::from(levels) - 1.0));
    Ok(Data::from_array(rounded.collect::<Vec<f64>>(), shape)?)
}

/// The samples in a folder that `sample` wrote, and their transform.
fn saved(source: &Source) -> Result<Option<(Data, Transform)>> {
    let Some(folder) = source.path().filter(|path| path.join(RESULT).is_file()) else { return Ok(None) };
    let drawn = Finished::<Drawn>::read(folder)?;
    let about @ About { model, .. } = &drawn.file().about;
    let transform =
        model.transform.clone().ok_or_else(|| in_file(folder)("its samples do not say what their units are"))?;
    if model.latent || !drawn.groups.is_empty() {
        return Err(in_file(folder)("its samples are latents, or of several thresholds"));
    }
    let values = drawn.read(about.width())?.collect::<std::io::Result<Vec<_>>>().map_err(in_file(folder))?;
    Ok(Some((as_items(values.concat(), &about.item_shape(), &transform)?, transform)))
}

/// Up to `counts` items of a source, the sets in their shape, and the record of both. One source gives its two splits.
pub fn of_source(
    source: &Source,
    reference: &Source,
    data: &Selection,
    training: Option<&Source>,
    counts: [usize; 2],
) -> Result<(Data, Sets, About)> {
    let mut options = OpenOptions::default();
    options.columns = data.table.resolve();
    options.resize = data.resize;
    let is_same = source.path().is_some() && source.path().map(absolute) == reference.path().map(absolute);
    let usual = |source: &Source| if source.has_own_splits() { Split::Test } else { Split::All };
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
            let mut like = options.clone();
            like.reading = Reading::Inferred;
            let first = reference.open(split, &like, counts[1])?;
            (like.shape, like.model_columns) = (Some(first.shape().into()), first.column_names().into());
            like.trained_columns = std::mem::take(&mut like.columns);
            let transform = match first.shape().len() == 3 || first.levels().is_some() {
                true => Transform::fit(&first)?,
                false if first.is_generated() => Transform::Identity,
                false => Transform::Table(Schema::fit(&first, None)?.into()),
            };
            transform.prepare(&mut like, first.shape());
            like.model_columns = first.column_names().into();
            (transform.admit(source.open(own_split, &like, counts[0])?)?, transform)
        }
    };
    transform.prepare(&mut options, samples.shape());
    let open = |source: &Source, split, draws| Result::Ok(transform.admit(source.open(split, &options, draws)?)?);
    let whole = open(reference, split, counts[1])?;
    let name = source.path().map_or(samples.name().into(), Path::to_string_lossy);
    let [samples, reference] =
        [(&samples, counts[0]), (&whole, counts[1])].map(|(data, count)| data.hold_back(count)[1].clone());
    let mut about = About::of_items(&name, samples.checksum()?, samples.shape().into(), 0);
    about.record(serde_json::json!({ "drawn": false }));
    about.data = Some(DataInfo::new(whole.name(), split, whole.fingerprint()?));
    about.notes = [samples.warnings(), whole.warnings()].concat();
    let training = training.map(|source| open(source, training_split(source), 1 << 16)).transpose()?;
    Ok((samples, Sets { reference, training, transform }, about))
}

pub fn training_split(source: &Source) -> Split {
    if source.has_own_splits() { Split::Train } else { Split::All }
}
