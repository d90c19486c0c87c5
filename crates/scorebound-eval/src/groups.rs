//! Items by class or subfolder.

use std::collections::BTreeMap;

/// More groups than this say no more than the rows do.
const MOST: usize = 1000;

/// The rows by their label or else their subfolder, in the order of numbers and then of names. `of` gives a row's label and
/// its name. There are none unless there are several.
pub fn grouped<'a, R>(rows: &'a [R], of: impl Fn(&'a R) -> (Option<&'a str>, &'a str)) -> Vec<(String, Vec<&'a R>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        let (label, name) = of(row);
        let group = label.or(name.rsplit_once('/').map(|(folder, _)| folder)).unwrap_or("(none)");
        groups.entry((group.parse::<i64>().unwrap_or(i64::MAX), group)).or_default().push(row);
    }
    let is_useful = (2..=MOST).contains(&groups.len());
    groups.into_iter().filter(|_| is_useful).map(|((_, name), rows)| (name.to_owned(), rows)).collect()
}
