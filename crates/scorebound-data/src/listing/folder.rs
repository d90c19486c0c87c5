//! Works out what a folder holds, and whether it has splits of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::foreign;
use super::named::Named;
use super::parts::{Listing, Part};
use crate::error::{DataError, Result};
use crate::names::{extension, lossy};
use crate::readers::{check_not_pointer, images};
use crate::remarks::some_of;

/// What file managers and archivers leave behind, besides hidden files.
const LITTER: [&str; 6] =
    ["__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Idx,
    Cifar,
    Parquet,
    Image,
}

pub(super) fn list(root: &Path) -> Result<Listing> {
    let mut kinds = walk(root)?;
    let others = kinds.remove(&None).unwrap_or_default();
    let mut kinds = kinds.into_iter();
    let Some((Some(kind), files)) = kinds.next() else {
        return Err(without_data(root, &others));
    };
    if let Some((_, others)) = kinds.next() {
        return Err(two_sets(&files[0], &others[0]));
    }
    let mut listing = match kind {
        Kind::Image => image_splits(root, &relative(root, &files)),
        Kind::Parquet => parquet_splits(root, &relative(root, &files)),
        Kind::Cifar => named_splits(files, "data_batch_", Part::Cifar),
        Kind::Idx => {
            // Downloaders leave `name.gz` beside the `name` that they unpacked from it.
            let unpacked = |file: &PathBuf| extension(file) == "gz" && files.contains(&file.with_extension(""));
            let files: Vec<_> = files.iter().filter(|file| !unpacked(file)).cloned().collect();
            let same_split =
                |pair: &&[PathBuf]| name(&pair[0]).starts_with("train") == name(&pair[1]).starts_with("train");
            match files.windows(2).find(same_split) {
                Some(pair) => Err(two_sets(&pair[0], &pair[1])),
                None => named_splits(files, "train", Part::Idx),
            }
        }
    }?;
    listing.remarks.skipped.extend(some_of(&relative(root, &others), "other file"));
    Ok(listing)
}

/// Why a folder of just these files gives no data.
fn without_data(root: &Path, files: &[PathBuf]) -> DataError {
    let is_table = |file: &&PathBuf| {
        [".npy", ".npz", ".csv", ".tsv", ".csv.gz", ".tsv.gz"].iter().any(|end| name(file).ends_with(end))
    };
    let table = files.iter().find(is_table);
    let pointer = files.iter().find_map(|file| check_not_pointer(file).err());
    pointer.or_else(|| files.iter().filter(|_| table.is_none()).find_map(|file| foreign::refusal(file))).unwrap_or_else(
        || {
            let example = table.map(|file| format!(", such as {}", file.display())).unwrap_or_default();
            DataError::invalid(
                root.display(),
                format!(
                    "the folder holds no images, MNIST-style IDX files, CIFAR-10 batches or Parquet \
                 files; for .npy, .npz or CSV give the file itself{example}"
                ),
            )
        },
    )
}

/// The files of each kind, and of none, sorted by the bytes of each folder's and file's name.
fn walk(root: &Path) -> Result<BTreeMap<Option<Kind>, Vec<PathBuf>>> {
    let is_litter = |path: &Path| name(path).starts_with('.') || LITTER.contains(&name(path).as_str());
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.path())) {
        let entry = match entry {
            Ok(entry) => entry,
            // A hidden link that leads nowhere, such as an editor's lock, fails before the filter.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_litter) => continue,
            Err(error) => {
                let place = error.path().unwrap_or(root).display().to_string();
                let error = error
                    .into_io_error()
                    .unwrap_or_else(|| std::io::Error::other("the link leads to a folder that holds it"));
                return Err(DataError::Io { place, error });
            }
        };
        if entry.file_type().is_file() {
            kinds.entry(kind(entry.path())?).or_default().push(entry.into_path());
        }
    }
    Ok(kinds)
}

fn kind(path: &Path) -> Result<Option<Kind>> {
    let name = name(path);
    Ok(if images::recognise(path)? {
        Some(Kind::Image)
    } else if (name.starts_with("train-images") || name.starts_with("t10k-images")) && name.contains("idx") {
        Some(Kind::Idx)
    } else if name == "test_batch.bin" || (name.starts_with("data_batch_") && name.ends_with(".bin")) {
        Some(Kind::Cifar)
    } else if name.ends_with(".parquet") && name != "metadata.parquet" {
        Some(Kind::Parquet)
    } else {
        None
    })
}

fn relative(root: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().map(|file| file.strip_prefix(root).unwrap_or(file).to_owned()).collect()
}

fn image_splits(root: &Path, files: &[PathBuf]) -> Result<Listing> {
    let part = |files: Vec<PathBuf>| Part::Images { root: root.to_owned(), files };
    let named = Named::sort(root, files, true)?;
    let strays = named.strays.clone();
    let mut listing = of_named(named, part);
    listing.rest = listing.validation.iter().cloned().chain((!strays.is_empty()).then(|| part(strays))).collect();
    Ok(listing)
}

fn parquet_splits(root: &Path, files: &[PathBuf]) -> Result<Listing> {
    let whole = |files: &[PathBuf]| files.iter().map(|file| root.join(file)).collect::<Vec<_>>();
    let named = Named::sort(root, files, false)?;
    if named.train.len() < files.len() {
        [&named.train, &named.test, &named.validation].into_iter().try_for_each(|files| one_folder(&whole(files)))?;
    } else {
        // Two folders with a training split are two configurations of a data set.
        one_folder(&of_training_split(&whole(files)))?;
    }
    Ok(of_named(named, |files| Part::Parquet(whole(&files))))
}

/// The hub names a split in the file (`train-00000-of-00002.parquet`) or in its folder.
fn of_training_split(files: &[PathBuf]) -> Vec<PathBuf> {
    let is_split = |word: &&str| ["train", "test", "validation", "valid", "val"].contains(word);
    let is_training = |file: &&PathBuf| match name(file).split(['-', '_', '.']).find(is_split) {
        Some(word) => word == "train",
        None => file.parent().is_some_and(|folder| name(folder) == "train"),
    };
    files.iter().filter(is_training).cloned().collect()
}

/// Without a test split, the validation split is the held-out one.
fn of_named(named: Named, part: impl Fn(Vec<PathBuf>) -> Part) -> Listing {
    let Named { train, test, validation, strays, warning } = named;
    let (test, validation) = if test.is_empty() { (validation, test) } else { (test, validation) };
    let mut listing = Listing::whole(vec![part(train)]);
    let left_out = &mut listing.left_out;
    left_out.skipped.extend(some_of(&validation, "file").map(|files| format!("the validation split, {files}")));
    let strays =
        some_of(&strays, "file").map(|files| format!("Left out, because no split is named for them: {files}."));
    left_out.warnings.extend(strays.into_iter().chain(warning));
    listing.test.extend((!test.is_empty()).then(|| part(test)));
    listing.validation.extend((!validation.is_empty()).then(|| part(validation)));
    listing
}

fn named_splits(files: Vec<PathBuf>, train_prefix: &str, part: fn(PathBuf) -> Part) -> Result<Listing> {
    one_folder(&files)?;
    let (train, test) = files.into_iter().partition(|file| name(file).starts_with(train_prefix));
    let [train, test] = [train, test].map(|files: Vec<_>| files.into_iter().map(part).collect::<Vec<_>>());
    Ok(if train.is_empty() { Listing::whole(test) } else { Listing { train, test, ..Listing::default() } })
}

fn one_folder(files: &[PathBuf]) -> Result<()> {
    match files.iter().find(|file| file.parent() != files[0].parent()) {
        Some(other) => Err(two_sets(&files[0], other)),
        None => Ok(()),
    }
}

fn two_sets(first: &Path, second: &Path) -> DataError {
    DataError::ambiguous(
        first.display(),
        format!("this and {} belong to different data sets; give the folder or file of one of them", second.display()),
    )
}

/// The file name in lower case.
fn name(path: &Path) -> String {
    lossy(path.file_name()).to_lowercase()
}
