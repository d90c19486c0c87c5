//! The labels that come with IDX files, CIFAR-10 batches and the arrays of an `.npz`.

use std::path::Path;

use crate::columns::{is_same, quoted};
use crate::error::{DataError, Result};
use crate::names::lossy;
use crate::readers::{idx, npz};
use crate::roles::role;
use crate::tags::{LABEL_NAMES, Tags};

/// Those of `NAME-images-idx3-ubyte` are in `NAME-labels-idx1-ubyte`, packed or not.
pub(crate) fn idx(images: &Path, rows: usize) -> Result<Tags> {
    let name = lossy(images.file_name());
    let sibling = name.trim_end_matches(".gz").replace("images", "labels").replace("idx3", "idx1");
    let paths = [sibling.clone(), sibling + ".gz"].map(|name| images.with_file_name(name));
    let Some(path) = paths.iter().find(|path| name.contains("images") && path.is_file()) else {
        return Ok(Tags::default());
    };
    let labels = idx::labels(path)?;
    if labels.len() != rows {
        return Err(DataError::mismatch(
            path.display(),
            format!("it has {} labels for the {rows} images of {name}", labels.len()),
        ));
    }
    Ok(Tags::of_labels(labels))
}

/// The names of CIFAR-10's classes, if they are beside this batch.
pub(crate) fn cifar_names(batch: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(batch.with_file_name("batches.meta.txt")).unwrap_or_default();
    text.lines().map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// The array of `data`'s split that is `named` so, or is named as labels are, or else alone has one value for each row.
pub(crate) fn npz(path: &Path, data: &str, rows: usize, named: Option<&str>) -> Result<Tags> {
    let (arrays, split) = (npz::shapes(path)?, |name: &str| role(name).map(|(split, _)| split));
    // `y_train` and `y_test` are both `y`.
    let stem = |name: &str| role(name).map_or(name.to_lowercase(), |(_, words)| words.join("_"));
    let of_split = Vec::from_iter(arrays.iter().filter(|(name, _)| name != data && split(name) == split(data)));
    let called = |wanted: &str| of_split.iter().copied().find(|(name, _)| is_same(&stem(name), &stem(wanted)));
    let columns = Vec::from_iter(
        of_split.iter().copied().filter(|(_, shape)| matches!(shape[..], [len] | [len, 1] if len == rows as u64)),
    );
    let names = |arrays: &[&(String, Vec<u64>)]| quoted(&Vec::from_iter(arrays.iter().map(|(name, _)| name.clone())));
    let (name, shape) = match (named, LABEL_NAMES.into_iter().find_map(called), &columns[..]) {
        (Some(named), ..) => called(named).ok_or_else(|| {
            DataError::invalid(
                path.display(),
                format!("it has no array `{named}` beside `{data}`, only {}", names(&Vec::from_iter(&arrays))),
            )
        })?,
        (None, Some(array), _) | (None, None, &[array]) => array,
        (None, None, []) => return Ok(Tags::default()),
        (None, None, several) => {
            return Err(DataError::ambiguous(
                path.display(),
                format!("any of {} may be the labels; name one with ‘labels’", names(several)),
            ));
        }
    };
    if shape.first() != Some(&(rows as u64)) {
        return Err(DataError::mismatch(
            path.display(),
            format!("`{name}` has shape {shape:?}, and `{data}` has {rows} items"),
        ));
    }
    Ok(Tags::of_labels(npz::labels(path, name)?))
}
