//! A file of labels that the user names.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use crate::columns::is_same;
use crate::error::{DataError, Result};
use crate::names::extension;
use crate::readers::csv::text::Text;
use crate::readers::{check_not_pointer, idx, npy};
use crate::source::Source;
use crate::tags::{LABEL_NAMES, label};

/// A label, or none, for each item of `source`. A list must be as long as the items that are `covered`.
pub(crate) fn read(path: &Path, source: &Source, covered: Range<usize>) -> Result<Vec<Option<String>>> {
    check_not_pointer(path)?;
    let listed = match extension(path).as_str() {
        "npy" => npy::labels(path)?,
        _ if idx::recognise(path) => idx::labels(path)?,
        _ => {
            let rows = Text::read_words(path)?;
            if rows.iter().any(|cells| cells.len() > 1) {
                return by_name(path, &rows, source);
            }
            let header =
                rows.iter().take(rows.len().saturating_sub(covered.len())).position(|cells| is_heading(&cells[0]));
            rows[header.map_or(0, |at| at + 1)..].iter().map(|cells| label(&cells[0])).collect()
        }
    };
    if listed.len() != covered.len() {
        return Err(DataError::mismatch(
            path.display(),
            format!(
                "it has {} labels for {} items; give one for each in their order, with no header but `label`, or two columns of names and labels",
                listed.len(),
                covered.len()
            ),
        ));
    }
    Ok([vec![None; covered.start], listed, vec![None; source.len() - covered.end]].concat())
}

fn is_heading(cell: &str) -> bool {
    LABEL_NAMES.iter().any(|name| is_same(cell, name))
}

/// The items are named in the first column that has a heading and is not the labels'.
fn by_name(path: &Path, rows: &[Vec<String>], source: &Source) -> Result<Vec<Option<String>>> {
    let header =
        rows.iter().position(|cells| cells.len() > 1).filter(|&at| rows[at].iter().any(|cell| is_heading(cell)));
    let (names, labels) = match header.map(|at| &rows[at]) {
        Some(cells) => {
            let labels = cells.iter().position(|cell| is_heading(cell)).unwrap_or(1);
            ((0..cells.len()).find(|&at| at != labels && !cells[at].is_empty()).unwrap_or(0), labels)
        }
        None if rows.iter().all(|cells| cells.len() <= 2) => (0, 1),
        None => {
            return Err(DataError::ambiguous(
                path.display(),
                "it has several columns; call that of the labels `label`",
            ));
        }
    };
    let mut known = HashMap::new();
    for cells in rows[header.map_or(0, |at| at + 1)..].iter().filter(|cells| cells.len() > names) {
        let (name, label) = (cells[names].replace('\\', "/"), cells.get(labels).and_then(|cell| label(cell)));
        if known.insert(name.trim_start_matches("./").to_owned(), label.clone()).is_some_and(|before| before != label) {
            return Err(DataError::ambiguous(path.display(), format!("it gives `{name}` two labels")));
        }
    }
    let mut used = HashSet::new();
    let of_item = |index| {
        let name = source.name(index)?;
        let file = name.rsplit('/').next().unwrap_or(&name);
        let spellings = [&name[..], file, file.rsplit_once('.').map_or(file, |(stem, _)| stem)];
        match spellings.into_iter().find_map(|spelling| known.get_key_value(spelling)) {
            Some((key, _)) if !used.insert(key) && *key != name => Err(DataError::ambiguous(
                path.display(),
                format!("`{key}` may be any of several items; name each by its path, as in `{name}`"),
            )),
            found => Ok(found.and_then(|(_, label)| label.clone())),
        }
    };
    (0..source.len()).map(of_item).collect()
}
