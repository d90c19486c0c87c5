//! Each item's classes, and how well they agree with its label.

use scorebound_data::Item;
use serde::{Deserialize, Serialize};

use crate::Estimate;

/// The equal bins of confidence in the calibration error.
const BINS: usize = 10;

/// One item's classes, which are counted from 0 in the model's order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassRow {
    /// The item's place in its split.
    pub index: u64,
    /// Its file or row.
    pub name: String,
    /// A hash of its values.
    pub key: u64,
    /// Its label, if the data has any.
    pub label: Option<u32>,
    /// The likeliest class.
    pub predicted: u32,
    /// That class's log-odds over the next, in nats, with the error of its draws.
    pub margin: Estimate,
    /// Each class's. That of a class that was dropped early is rough.
    pub log_probabilities: Vec<f64>,
}

impl ClassRow {
    /// The row of an item whose classes, of which there are at least two, have exactly these log-probabilities.
    pub fn exact(index: u64, item: &Item, label: Option<u32>, log_probabilities: Vec<f64>) -> Self {
        let mut order = Vec::from_iter(0..log_probabilities.len());
        order.sort_by(|&a, &b| log_probabilities[b].total_cmp(&log_probabilities[a]));
        let margin = Estimate { mean: log_probabilities[order[0]] - log_probabilities[order[1]], stderr: 0.0 };
        Self {
            index,
            name: item.name.clone(),
            key: item.key(),
            label,
            predicted: order[0] as u32,
            margin,
            log_probabilities,
        }
    }

    /// The probability of the likeliest class.
    pub fn confidence(&self) -> f64 {
        self.log_probabilities.get(self.predicted as usize).map_or(f64::NAN, |log| log.exp())
    }

    fn is_right(&self) -> Option<f64> {
        self.label.map(|label| f64::from(label == self.predicted))
    }
}

/// The items of one class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassSummary {
    /// Its name.
    pub name: String,
    /// How many items were given it.
    pub predicted: usize,
    /// How many have its label.
    pub labelled: usize,
    /// The share of those that were given it.
    pub accuracy: Option<Estimate>,
    /// The class that most of the rest were given.
    pub mistaken_for: Option<String>,
}

/// Means over items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Classification {
    /// The number of items.
    pub samples: usize,
    /// The names of the classes.
    pub classes: Vec<String>,
    /// The probability of the likeliest class.
    pub confidence: Estimate,
    /// The share of items whose label is the likeliest class, if they have labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Estimate>,
    /// The labels' negative log-probability, in nats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<Estimate>,
    /// The mean distance between confidence and accuracy, in ten bins of confidence. Chance alone makes it about
    /// `1/√samples`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration_error: Option<f64>,
    /// One for each class.
    pub by_class: Vec<ClassSummary>,
}

impl Classification {
    /// The summary of rows of these classes.
    pub fn of(rows: &[ClassRow], classes: Vec<String>) -> Self {
        let (mut members, mut predicted) = (vec![Vec::new(); classes.len()], vec![0; classes.len()]);
        let mut excess = [0.0; BINS];
        for row in rows {
            row.label
                .and_then(|label| members.get_mut(label as usize))
                .into_iter()
                .for_each(|all| all.push(row.predicted));
            predicted.get_mut(row.predicted as usize).into_iter().for_each(|count| *count += 1);
            excess[((row.confidence() * BINS as f64) as usize).min(BINS - 1)] +=
                row.confidence() - row.is_right().unwrap_or(0.0);
        }
        let of_class = |(class, mut given): (usize, Vec<u32>)| {
            given.sort_unstable();
            let mistakes = given.chunk_by(|a, b| a == b).filter(|same| same[0] as usize != class);
            ClassSummary {
                name: classes[class].clone(),
                predicted: predicted[class],
                labelled: given.len(),
                accuracy: Estimate::of_all(given.iter().map(|&given| Some(f64::from(given as usize == class))))
                    .map(|it| it.of_items(given.len())),
                mistaken_for: mistakes
                    .max_by_key(|same| same.len())
                    .and_then(|same| classes.get(same[0] as usize).cloned()),
            }
        };
        let accuracy = Estimate::of_all(rows.iter().map(ClassRow::is_right)).map(|it| it.of_items(rows.len()));
        Self {
            samples: rows.len(),
            confidence: Estimate::of(rows.iter().map(ClassRow::confidence)),
            accuracy,
            log_loss: Estimate::of_all(rows.iter().map(|row| Some(-row.log_probabilities.get(row.label? as usize)?))),
            calibration_error: accuracy
                .map(|_| excess.iter().map(|it: &f64| it.abs()).sum::<f64>() / rows.len() as f64),
            by_class: members.into_iter().enumerate().map(of_class).collect(),
            classes,
        }
    }
}

#[test]
fn a_small_case_by_hand() {
    let row = |(label, first): (u32, f64)| ClassRow {
        index: 0,
        name: String::new(),
        key: 0,
        label: Some(label),
        predicted: u32::from(first < 0.5),
        margin: Estimate::of([]),
        log_probabilities: vec![first.ln(), (1.0 - first).ln()],
    };
    let summary =
        Classification::of(&[(0, 0.95), (1, 0.95), (1, 0.25), (1, 0.25)].map(row), vec!["a".into(), "b".into()]);
    assert_eq!(summary.accuracy.unwrap().mean, 0.75);
    assert!((summary.calibration_error.unwrap() - (0.9 + 0.5) / 4.0).abs() < 1e-12);
    assert!(summary.by_class[0].accuracy.is_some_and(|it| it.mean == 1.0 && it.stderr > 0.2));
    let second = &summary.by_class[1];
    assert_eq!((second.labelled, second.predicted, second.mistaken_for.as_deref()), (3, 2, Some("a")));
}
