//! Which arrays of an `.npz` are the data, and its splits.

use std::path::Path;

use super::parts::{Listing, Part};
use crate::columns::quoted;
use crate::error::{DataError, Result};
use crate::readers::npz;
use crate::roles::{Role, role};

/// Keras's names for the two splits, and MedMNIST's.
const SPLIT_NAMES: [[&str; 2]; 2] = [["x_train", "x_test"], ["train_images", "test_images"]];

pub(super) fn list(path: &Path) -> Result<Listing> {
    let arrays = npz::arrays(path)?;
    let names: Vec<&String> = arrays.iter().map(|(name, _)| name).collect();
    // An array that cannot be read may still be the data, so labels never win against it.
    let top = arrays.iter().map(|&(_, rank)| rank).max().filter(|&rank| rank > 1);
    let best: Vec<&String> =
        arrays.iter().filter(|&&(_, rank)| top.is_none_or(|top| rank == top)).map(|(name, _)| name).collect();

    let named = |wanted: &str| names.iter().copied().find(|name| name.eq_ignore_ascii_case(wanted));
    // The array of another split whose name is otherwise that of `train`.
    let sibling = |train: &str, split: Role| {
        let (_, rest) = role(train).filter(|(role, _)| *role == Role::Train)?;
        names.iter().copied().find(|name| role(name).is_some_and(|own| own.0 == split && own.1 == rest))
    };
    let held_out = |train: &str| sibling(train, Role::Test).or_else(|| sibling(train, Role::Validation));
    let pairs: Vec<_> = best.iter().filter_map(|&train| Some((train, held_out(train)?))).collect();
    let usual = SPLIT_NAMES.iter().find_map(|[train, test]| named(train).zip(named(test)));
    let keras = pairs.iter().copied().find(|(train, _)| train.eq_ignore_ascii_case("x_train"));
    let (train, test) = match (usual.or(keras), &pairs[..], &best[..]) {
        (Some((train, test)), ..) => (train, Some(test)),
        (None, &[(train, test)], _) => (train, Some(test)),
        (None, _, &[only]) => (only, None),
        (None, _, []) => return Err(DataError::invalid(path.display(), "it holds no arrays; give one with data")),
        (None, _, several) => {
            let several = quoted(&several.iter().copied().cloned().collect::<Vec<_>>());
            return Err(DataError::ambiguous(
                path.display(),
                format!(
                    "any of the arrays {several} may be the data; save that one alone, or name two of them \
                     `x_train` and `x_test`"
                ),
            ));
        }
    };
    let validation = sibling(train, Role::Validation).filter(|name| test.is_some_and(|test| test != *name));

    let part = |array: &String| Part::Npz { path: path.to_owned(), array: array.clone() };
    let mut listing = Listing::whole(vec![part(train)]);
    listing.test.extend(test.map(part));
    listing.validation.extend(validation.map(part));
    let unread: Vec<String> =
        names.iter().copied().filter(|&name| name != train && Some(name) != test).cloned().collect();
    let noun = if unread.len() == 1 { "array" } else { "arrays" };
    listing.remarks.skipped.extend((!unread.is_empty()).then(|| format!("{noun} {}", quoted(&unread))));
    Ok(listing)
}
