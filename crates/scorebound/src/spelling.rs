//! The library names a setting in quotes, as in ‘max_calls’. The command line and Python spell that their own way.

/// Writes each ‘setting_name’ as --setting-name.
pub fn as_flags(text: &str) -> String {
    spelt(text, |name| format!("--{}", name.replace('_', "-")))
}

/// Writes each ‘setting_name’ as its Python keyword.
pub fn as_keywords(text: &str) -> String {
    spelt(text, |name| format!("`{}`", if name == "conditions" { "condition".into() } else { keyword(name) }))
}

/// A setting's name in Python, where some words are reserved.
pub fn keyword(name: &str) -> String {
    format!("{name}{}", if ["class", "from", "lambda"].contains(&name) { "_" } else { "" })
}

fn spelt(text: &str, spelling: impl Fn(&str) -> String) -> String {
    let mut parts = text.split('‘');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |spelt, part| match part.split_once('’') {
        Some((name, rest))
            if !name.is_empty() && name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_') =>
        {
            format!("{spelt}{}{rest}", spelling(name))
        }
        _ => format!("{spelt}‘{part}"),
    })
}

#[test]
fn settings_are_spelt_and_other_quotes_stay() {
    assert_eq!(as_flags("raise ‘max_calls’ or ‘steps’"), "raise --max-calls or --steps");
    assert_eq!(as_keywords("‘from’ needs ‘max_calls’"), "`from_` needs `max_calls`");
    assert_eq!(as_flags("‘My photos’/it‘s.png ‘’"), "‘My photos’/it‘s.png ‘’");
}
