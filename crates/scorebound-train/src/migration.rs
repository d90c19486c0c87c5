//! Brings a recipe that an earlier release stored to today's form. No other code knows of the earlier forms.

use toml::{Table, Value};

/// Writes in the keys that a stored recipe lacks, with the values that its run had. Today's defaults would differ.
pub fn of_recipe(mut recipe: Table) -> Table {
    let has = |section: &str, key: &str| recipe.get(section).is_some_and(|keys| keys.get(key).is_some());
    let mut missing = Vec::new();
    if recipe.contains_key("format_version") {
        missing.push(("training", "optimizer", Value::from("adamw")));
        missing.extend([("data", "hold_out", "every-tenth".into()), ("data", "schema", false.into())]);
    }
    // A run without a checksum is from before items were held back, runs stopped early, and tables had a Gaussian.
    if has("data", "fingerprint") && !has("data", "checksum") {
        missing.extend([("data", "held_back", 0.into()), ("training", "patience", 0.into())]);
        missing.extend(has("network", "width").then_some(("network", "gaussian", false.into())));
    }
    for (section, key, value) in missing {
        if let Value::Table(keys) = recipe.entry(section).or_insert(Table::new().into()) {
            keys.entry(key).or_insert(value);
        }
    }
    recipe
}
