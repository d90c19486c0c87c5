//! Columns of words: categories, and IDs.

use std::collections::{BTreeMap, HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::UNSEEN;
use crate::tags::label;

/// A column of more different words than this is not modelled, unless the user asks for it.
const MOST_CATEGORIES: usize = 1000;
/// This many different words are categories, however few rows there are.
const FEW: usize = 12;

/// A word in the form in which its spellings agree. Letter case tells short codes apart, such as the genotypes `Aa` and `aa`.
fn folded(word: &str) -> String {
    let word = word.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(word);
    let word = label(word).unwrap_or_else(|| word.nfc().collect());
    let lower = word.to_lowercase();
    if lower.chars().count() > 2 || lower == "no" { lower } else { word }
}

/// The different words in alphabetical order, each in its commonest spelling.
pub(super) fn names<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::new();
    cells.for_each(|cell| *counts.entry(cell).or_default() += 1);
    let mut commonest = BTreeMap::<String, (usize, &str)>::new();
    for (word, count) in counts {
        let best = commonest.entry(folded(word)).or_default();
        *best = (count, word).max(*best);
    }
    commonest.into_values().map(|(_, word)| word.into()).collect()
}

/// Each cell's place among the `names`. A cell of `None` is a gap.
pub(super) fn places<'a>(cells: impl Iterator<Item = Option<&'a str>>, names: &[String]) -> Vec<f64> {
    let known: HashMap<String, usize> = names.iter().map(|name| folded(name)).zip(0..).collect();
    let in_any_case = |cell: &str| {
        let mut alike = names.iter().enumerate().filter(|(_, name)| name.eq_ignore_ascii_case(cell));
        alike.next().filter(|_| alike.next().is_none()).map(|(at, _)| at)
    };
    let mut seen = HashMap::new();
    let mut place = |cell: &'a str| {
        let find = || known.get(&folded(cell)).copied().or_else(|| in_any_case(cell));
        *seen.entry(cell).or_insert_with(|| find().map_or(UNSEEN, |at| at as f64))
    };
    cells.map(|cell| cell.map_or(f64::NAN, &mut place)).collect()
}

/// Whether words differ too often to be categories.
pub(super) fn are_ids<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    let (most, mut seen) = ((cells.clone().count() / 2).clamp(FEW, MOST_CATEGORIES), HashSet::new());
    cells.into_iter().any(|cell| seen.insert(cell) && seen.len() > most)
}

/// Whether a column's name says that its numbers are codes: `id`, `patient_id`, `PassengerId`, `zip code`.
pub(super) fn names_a_code(name: &str) -> bool {
    let last = name.rsplit(['_', ' ', '.', '-']).next().unwrap_or_default().to_lowercase();
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    ["id", "uuid", "key", "zip", "zipcode", "postcode", "code"].contains(&last.as_str())
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
}

/// Whether whole numbers are so long that floats no longer tell most of them apart, as with 64-bit serial numbers.
pub(super) fn are_merged_by_rounding(values: &[f64]) -> bool {
    let long = Vec::from_iter(values.iter().filter(|value| value.abs() >= 2f64.powi(53)).map(|value| value.to_bits()));
    2 * HashSet::<_>::from_iter(&long).len() < long.len()
}

/// Whether whole numbers count the rows from 0 or 1, in any order.
pub(super) fn count_rows(values: &[f64]) -> bool {
    let fits = |first: f64| values.iter().all(|value| (first..first + values.len() as f64).contains(value));
    values.len() >= 8
        && (fits(0.0) || fits(1.0))
        && values.iter().map(|&value| value as u64).collect::<HashSet<_>>().len() == values.len()
}
