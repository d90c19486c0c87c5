//! The conditions that data gives a model.

use std::collections::{BTreeMap, HashMap};

use scorebound_data::{Data, DataError, Dataset};
use scorebound_diffusion::{Classes, Condition, Conditioning, Given};

/// The most classes of a model.
const MOST_CLASSES: usize = 1 << 16;

type Result<T> = std::result::Result<T, DataError>;

fn refusal(place: impl Into<String>, problem: impl Into<String>) -> DataError {
    DataError::Mismatch { place: place.into(), problem: problem.into() }
}

fn unlabelled(data: &Data, index: usize) -> DataError {
    match data.has_labels() {
        true => refusal(data.place(index), "its label is missing; give it one, or remove it"),
        false => refusal(
            data.name(),
            "no labels were found in it; name their column or file with ‘labels’, or put images in a subfolder for each class",
        ),
    }
}

/// The conditions of a model of `data`: its given columns, if it has any, and otherwise its classes. `names` are for
/// the labels 0, 1, 2, …
pub fn fit_conditioning(data: &Data, names: Option<&[String]>) -> Result<Conditioning> {
    if data.given_columns().is_empty() { classes(data, names).map(Into::into) } else { given(data).map(Into::into) }
}

fn classes(data: &Data, names: Option<&[String]>) -> Result<Classes> {
    let mut counts = BTreeMap::<(Option<i64>, String), f64>::new();
    for index in 0..data.len() {
        let label = data.label(index).ok_or_else(|| unlabelled(data, index))?;
        *counts.entry((label.parse().ok(), label)).or_default() += 1.0;
    }
    if counts.len() < 2 || counts.len() > MOST_CLASSES.min((data.len() / 2).max(16)) {
        let fix = if counts.len() < 2 {
            "a model needs two classes or more"
        } else {
            "if they are measurements, name their column with ‘given’"
        };
        return Err(refusal(
            data.name(),
            format!("its {} items have {} different labels; {fix}", data.len(), counts.len()),
        ));
    }
    let count = |name: &String| counts.get(&(name.parse().ok(), name.clone())).copied();
    let in_order = match names {
        Some(names) => {
            let all: Option<Vec<_>> =
                names.iter().enumerate().map(|(at, name)| Some((name.clone(), count(&at.to_string())?))).collect();
            let problem =
                format!("`class_names` has {} names, so its labels must be just the numbers below that", names.len());
            Some(all.filter(|all| all.len() == counts.len()).ok_or_else(|| refusal(data.name(), problem))?)
        }
        None => data.class_names().iter().map(|name| Some((name.clone(), count(name)?))).collect(),
    };
    let in_order = in_order.filter(|all| all.len() == counts.len());
    let are_numbered = in_order.is_some();
    let mut classes =
        Classes::new(in_order.unwrap_or_else(|| counts.into_iter().map(|((_, name), count)| (name, count)).collect()));
    (classes.are_numbered, classes.column) = (are_numbered, data.label_column().map(String::from));
    Ok(classes)
}

fn given(data: &Data) -> Result<Given> {
    let columns = data.given_columns();
    let (mut mean, mut squares) = (vec![0.0; columns.len()], vec![0.0; columns.len()]);
    let mut counts = vec![0.0; columns.len()];
    for index in 0..data.len() {
        for (at, value) in data.given(index).into_iter().enumerate().filter(|(_, value)| !value.is_nan()) {
            let step = value - mean[at];
            counts[at] += 1.0;
            mean[at] += step / counts[at];
            squares[at] += step * (value - mean[at]);
        }
    }
    let std: Vec<f64> =
        squares.iter().zip(counts).map(|(squares, count): (&f64, f64)| (squares / count).sqrt()).collect();
    match std.iter().position(|std| !std.is_normal()) {
        Some(at) => {
            Err(refusal(data.name(), format!("the given column `{}` has no usable spread; leave it out", columns[at])))
        }
        None => Ok(Given::new(columns.into(), mean, std)),
    }
}

/// Each item's condition under a model of this `conditioning`.
pub fn conditions_of(data: &Data, conditioning: &Conditioning) -> Result<Vec<Condition>> {
    let mut found = HashMap::new();
    let of_item = |index| match conditioning {
        Conditioning::Classes(classes) => {
            let label = data.label(index).ok_or_else(|| unlabelled(data, index))?;
            let class = *found.entry(label.clone()).or_insert_with(|| classes.find(&label));
            class.map(Condition::Class).ok_or_else(|| refusal(data.place(index), classes.unknown(&label)))
        }
        Conditioning::Given(given) => Some(Condition::Vector(data.given(index).into()))
            .filter(|condition| conditioning.takes(condition))
            .ok_or_else(|| {
                refusal(data.name(), format!("it lacks the model's given columns, `{}`", given.columns.join("`, `")))
            }),
        _ => Ok(Condition::None),
    };
    (0..data.len()).map(of_item).collect()
}
