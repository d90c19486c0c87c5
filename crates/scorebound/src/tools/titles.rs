//! Short titles for the paths of models and data, so that a report says nothing of its author's folders.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

/// Each path with its title, the longest path first.
pub struct Titles(Vec<(String, String)>);

/// The last `count` names of a path. A model on the hub keeps its whole name.
fn ending(path: &str, count: usize) -> String {
    let names = Vec::from_iter(Path::new(path).components().filter_map(|part| match part {
        std::path::Component::Normal(name) => name.to_str(),
        _ => None,
    }));
    if names.is_empty() || path.starts_with("hf:") {
        path.into()
    } else {
        names[names.len().saturating_sub(count)..].join("/")
    }
}

impl Titles {
    /// Each path gets the fewest of its last names that tell it from the others. Two paths of which one ends with the
    /// other are taken for the same.
    pub fn of(paths: BTreeSet<String>) -> Self {
        let title = |path: &String| {
            let own = ending(path, usize::MAX);
            let is_other = |other: &&String| {
                let other = ending(other, usize::MAX);
                !Path::new(&own).ends_with(&other) && !Path::new(&other).ends_with(&own)
            };
            let is_clear =
                |count: &usize| paths.iter().filter(is_other).all(|it| ending(it, *count) != ending(path, *count));
            (path.clone(), ending(path, (1..8).find(is_clear).unwrap_or(usize::MAX)))
        };
        let mut titles = Vec::from_iter(paths.iter().map(title).filter(|(path, title)| path != title));
        titles.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self(titles)
    }

    /// The text with titles in place of paths.
    pub fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (path, title)| text.replace(path, title))
    }
}

/// Adds the paths of the models and the data that a result's JSON names.
pub fn add_paths(json: &Value, paths: &mut BTreeSet<String>) {
    if let Value::Object(fields) = json {
        let named = ["name", "source"].iter().filter(|_| fields.contains_key("fingerprint"));
        paths.extend(named.filter_map(|key| Some(fields.get(*key)?.as_str()?.into())));
        fields.values().for_each(|value| add_paths(value, paths));
    }
}

#[test]
fn a_title_is_as_short_as_tells_paths_apart() {
    let paths = ["/home/ann/a/run", "b/run", "./b/run/", "/data/trees.csv", "hf:google/ddpm"];
    let titles = Titles::of(paths.map(String::from).into());
    assert_eq!(titles.apply(&paths.join(" ")), "a/run b/run b/run trees.csv hf:google/ddpm");
}
