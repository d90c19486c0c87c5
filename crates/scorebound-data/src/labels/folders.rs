//! The class that an image's folder names.

use std::path::{Path, PathBuf};

use crate::names::lossy;
use crate::tags::Tags;

/// An image's class is the first of its folders in which the `files` differ. If they are all in one, its path names
/// their class only if it names one of the `model`'s.
pub(crate) fn read(root: &Path, files: &[PathBuf], model: &[String]) -> Tags {
    let folders = |file: &PathBuf| Vec::from_iter(file.parent().into_iter().flatten().map(|part| lossy(Some(part))));
    let paths: Vec<Vec<String>> = files.iter().map(folders).collect();
    let shared = |path: &Vec<String>| path.iter().zip(&paths[0]).take_while(|(one, other)| one == other).count();
    let depth = paths.iter().map(shared).min().unwrap_or(0);
    if paths.iter().any(|path| path.len() > depth) {
        return Tags::of_labels(paths.into_iter().map(|path| path.into_iter().nth(depth)).collect());
    }
    let own = lossy(std::path::absolute(root.join(".")).unwrap_or_default().file_name());
    let is_class = |name: &&String| model.iter().any(|class| class.to_lowercase() == name.to_lowercase());
    match paths[0].iter().rev().chain([&own]).find(is_class) {
        Some(class) => Tags::of_labels(vec![Some(class.clone()); files.len()]),
        None => Tags::default(),
    }
}
