//! What earlier releases stored, as today's code needs it. No other code knows of the earlier forms.

use std::fs;

use scorebound_files::Folder;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::header::Stored;
use super::journal::about_journal;
use super::{About, JOURNAL, JOURNAL_VALUES, RESULT};
use crate::error::{Error, Result};

/// The plots that results had before their folders had a record of their files.
const PLOTS: &str = "bounds closing gap scatter paths likelihoods differences reliability p-values modes contest margin \
    trade-off distributions points blur png-size tune-path-bound tune-kl tune-theorem tune-e1 tune-e1-exact tune-e2 tune-e3 \
    tune-e3-exact tune-elbo";
const PLOT_BEGINNING: &[u8] = br#"<svg width="560" height="400" viewBox="0 0 560 400""#;

/// A result's settings in the type that its job reads them in.
pub fn settings<T: DeserializeOwned>(about: &About) -> Result<T> {
    let mut settings = about.settings.clone();
    // That solver had a tolerance, which is no accuracy in nats.
    settings.retain(|key, value| key != "ode" || value["solver"] != "dormand-prince");
    serde_json::from_value(Value::Object(settings))
        .map_err(|error| Error::Results(format!("the result's settings cannot be read: {error}")))
}

/// Records as scorebound's the files of a result whose folder came without its record, as an old or a copied one does.
pub fn adopt_files(folder: &Folder) -> Result<()> {
    let mut names = Vec::new();
    if !folder.owns(JOURNAL) && about_journal(folder.path()).is_some() {
        names.extend([JOURNAL, JOURNAL_VALUES].map(String::from));
    }
    if !folder.owns(RESULT)
        && let Ok(stored) = Stored::read(folder.path())
    {
        if !folder.recorded().iter().any(|name| name == RESULT) {
            names.extend(files_beside(&stored));
        }
        names.push(RESULT.into());
    }
    Ok(names.iter().try_for_each(|name| folder.adopt(name))?)
}

fn files_beside(stored: &Stored) -> Vec<String> {
    let about = &stored.header.about;
    let is_plot =
        |name: &String| fs::read(stored.path.with_file_name(name)).is_ok_and(|it| it.starts_with(PLOT_BEGINNING));
    let mut names = Vec::from_iter(PLOTS.split(' ').map(|name| format!("{name}.svg")).filter(is_plot));
    let (others, has_grid): (&[&str], _) = match stored.header.kind.as_str() {
        "samples" => (&["samples.npy", "samples.csv"], true),
        "schedule-tune" => (&["schedule.toml", "free-grid.toml", "timesteps.json"], true),
        kind => (&[], kind == "landscape"),
    };
    names.extend(others.iter().map(|name| name.to_string()));
    if has_grid && about.model.shape.len() == 3 && !about.model.latent {
        let pictures = (about.first_place(stored.count)..).take(stored.count);
        names.extend(pictures.map(|place| format!("sample-{place:05}.png")).chain(["grid.png".into()]));
    }
    names
}
