//! What rows have beside their values: labels, and given columns.

use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

/// How programs spell a missing label, in lower case. `none` is often a class.
const MISSING: [&str; 7] = ["", "nan", "na", "n/a", "#n/a", "<na>", "null"];
/// What a column or an array of labels is called, the likeliest first.
pub(crate) const LABEL_NAMES: [&str; 8] = ["label", "labels", "class", "classes", "target", "targets", "category", "y"];

pub(crate) type ByRow<T> = Arc<dyn Fn(usize) -> T + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Tags {
    pub labels: Option<ByRow<Option<String>>>,
    /// The names that the format has for the labels 0, 1, 2, …
    pub class_names: Vec<String>,
    /// The column that the labels are from.
    pub label_column: Option<String>,
    pub given: Option<ByRow<Vec<f64>>>,
    pub given_columns: Vec<String>,
}

impl Tags {
    pub fn of_labels(labels: Vec<Option<String>>) -> Self {
        Self { labels: Some(Arc::new(move |row| labels[row].clone())), ..Self::default() }
    }

    /// With `values` of these columns, one row after the other.
    pub fn with_given(self, given_columns: Vec<String>, values: Vec<f64>) -> Self {
        let width = given_columns.len();
        let given = (width > 0).then(|| Arc::new(move |row: usize| values[row * width..][..width].to_vec()) as _);
        Self { given, given_columns, ..self }
    }

    /// With numbers replaced by these names, unless the `model`'s classes are numbers. Among named classes, −1 is none.
    pub fn named(self, class_names: Vec<String>, model: &[String]) -> Self {
        let Some(numbers) = self.labels.clone().filter(|_| !class_names.is_empty()) else { return self };
        let is_numbered = !model.is_empty() && model.iter().all(|name| name.parse::<u32>().is_ok());
        let class_names = if is_numbered { Vec::new() } else { class_names };
        let names = class_names.clone();
        let name =
            move |number: String| number.parse().ok().and_then(|at: usize| names.get(at).cloned()).unwrap_or(number);
        let labels = Arc::new(move |row| numbers(row).filter(|number| number != "-1").map(&name));
        Self { labels: Some(labels), class_names, ..self }
    }
}

/// A cell as a label. A whole number, or an accent, is the same however it was written.
pub(crate) fn label(cell: &str) -> Option<String> {
    let cell = cell.trim();
    let number = cell.contains(['.', ',']).then(|| cell.replace(',', ".").parse::<f64>().ok()).flatten();
    match number.filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
        Some(whole) => Some((whole as i64).to_string()),
        None => (!MISSING.contains(&cell.to_lowercase().as_str())).then(|| cell.nfc().collect()),
    }
}

#[test]
fn a_whole_number_is_one_label_in_any_spelling() {
    assert!(["3", " 3.0", "3,0", "3.000000e+00"].iter().all(|cell| label(cell).unwrap() == "3"));
    assert_eq!(label("e\u{301}meu").unwrap(), "\u{e9}meu");
    assert_eq!(["03", "None", "NaN", " "].map(label), [Some("03".into()), Some("None".into()), None, None]);
}
