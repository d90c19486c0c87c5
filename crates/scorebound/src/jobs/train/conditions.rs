//! The conditions that a run trains on.

use std::collections::HashSet;

use scorebound_data::{Data, Labels, OpenOptions};
use scorebound_diffusion::{Condition, Conditioning};
use scorebound_train::{DataSection, Recipe, fit_conditioning};

use crate::error::{Result, only_with, refusal};
use crate::source::read_conditions;

/// The share of samples that lose their condition, unless told.
const CONDITION_DROPOUT: f64 = 0.1;

/// Sets the options that read what is `asked` for, or else what the model to fine-tune `takes`.
pub fn choose(options: &mut OpenOptions, asked: &DataSection, takes: &Conditioning) {
    read_conditions(options, takes);
    options.labels = asked.labels.as_deref().map_or(options.labels.take(), Labels::parse);
    options.given = asked.given.clone().unwrap_or(std::mem::take(&mut options.given));
    if asked.class_names.is_some() {
        // The names are for the format's numbers.
        options.model_classes = vec!["0".into()];
    }
}

/// The conditions of a model of `data`, of which the recipe then records the dropout. A model to fine-tune keeps those
/// that it `takes`, if it takes any.
pub fn resolve(data: &Data, options: &OpenOptions, recipe: &mut Recipe, takes: &Conditioning) -> Result<Conditioning> {
    let (names, dropout) = (recipe.data.class_names.as_deref(), &mut recipe.training.condition_dropout);
    let has_labels = options.labels.is_some() || data.has_labels() && recipe.data.labels.is_none();
    let has_given = !data.given_columns().is_empty();
    only_with("‘labels’", "class_names", names.is_some() && !has_labels)?;
    if has_labels && has_given {
        return Err(refusal(
            "a model takes ‘labels’ or ‘given’ columns, not both; classes can be given as columns of 0 and 1",
        ));
    } else if names.is_some_and(|names| names.iter().collect::<HashSet<_>>().len() < names.len()) {
        return Err(refusal("`class_names` has a name twice"));
    } else if !takes.is_none() {
        let usual = if takes.takes(&Condition::None) { CONDITION_DROPOUT } else { 0.0 };
        only_with(
            "a model that has a density without a condition",
            "condition_dropout",
            *dropout.get_or_insert(usual) > 0.0 && usual == 0.0,
        )?;
        return Ok(takes.clone());
    } else if !has_labels && !has_given {
        return only_with("‘labels’ or ‘given’", "condition_dropout", dropout.is_some()).map(|()| Conditioning::None);
    }
    let is_optional = *dropout.get_or_insert(CONDITION_DROPOUT) > 0.0;
    Ok(match fit_conditioning(data, names)? {
        Conditioning::Classes(mut classes) if !is_optional => {
            std::sync::Arc::make_mut(&mut classes).null = None;
            Conditioning::Classes(classes)
        }
        Conditioning::Given(mut given) => {
            let own = std::sync::Arc::make_mut(&mut given);
            (own.is_optional, own.takes_gaps) = (is_optional, recipe.data.schema == Some(true));
            Conditioning::Given(given)
        }
        conditioning => conditioning,
    })
}

/// What the model will be conditional on, in words.
pub fn describe(conditioning: &Conditioning) -> Option<String> {
    let (what, names) = match conditioning {
        Conditioning::Classes(classes) => ("classes", &classes.names),
        _ => ("given columns", &conditioning.given()?.columns),
    };
    let more = if names.len() > 20 { ", …" } else { "" };
    Some(format!("The model is conditional on these {what}: {}{more}.", names[..names.len().min(20)].join(", ")))
}

/// A warning if two classes may be one that was spelt in two ways.
pub fn twin_labels(conditioning: &Conditioning) -> Option<String> {
    let mut seen = HashSet::new();
    let twin = conditioning.classes()?.names.iter().find(|name| !seen.insert(name.to_lowercase()))?;
    Some(format!("The label `{twin}` also occurs in another letter case, and these are taken for different classes."))
}
