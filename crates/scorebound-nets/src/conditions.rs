//! Conditions as a network's input.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use scorebound_backend::ops;
use scorebound_diffusion::{Condition, Conditioning, PredictError};

use crate::ModelError;
use crate::weights::{Source, Start};

/// How many numbers stand for a condition: one for each embedding, or each given column and one for their absence.
pub fn width(conditioning: &Conditioning) -> usize {
    match conditioning {
        Conditioning::Classes(classes) => classes.names.len() + usize::from(classes.null.is_some()),
        Conditioning::Given(given) => given.columns.len() + 1,
        _ => 0,
    }
}

/// Those numbers for each condition: a 1 at its embedding's place, or its standardised values.
pub fn features(conditioning: &Conditioning, conditions: &[Condition]) -> Result<Vec<f32>, PredictError> {
    let width = width(conditioning);
    let mut features = vec![0.0; width * conditions.len()];
    for (at, condition) in conditions.iter().enumerate() {
        let row = &mut features[at * width..][..width];
        match (conditioning, condition) {
            _ if !conditioning.takes(condition) => return Err(PredictError::Condition(condition.clone())),
            (Conditioning::Classes(classes), &Condition::Class(class)) => {
                row[class as usize + usize::from(classes.null.is_some_and(|null| null <= class as usize))] = 1.0;
            }
            (Conditioning::Classes(classes), _) => classes.null.into_iter().for_each(|null| row[null] = 1.0),
            (Conditioning::Given(given), Condition::Vector(values)) => {
                (0..values.len()).for_each(|at| row[at] = ((values[at] - given.mean[at]) / given.std[at]) as f32);
            }
            (Conditioning::Given(_), _) => row[width - 1] = 1.0,
            _ => {}
        }
    }
    Ok(features)
}

/// The features of a table's rows, which come ready. No condition means that all `dim` values are wanted and no cell is known.
pub fn of_cells(conditions: &[Condition], dim: usize, width: usize) -> Result<Vec<f32>, PredictError> {
    let mut features = Vec::with_capacity(conditions.len() * width);
    for condition in conditions {
        match condition {
            Condition::Vector(values) if values.len() == width => features.extend(values.iter().map(|&it| it as f32)),
            Condition::None => features.extend((0..width).map(|at| f32::from(at < dim))),
            other => return Err(PredictError::Condition(other.clone())),
        }
    }
    Ok(features)
}

/// For each of a table's rows, 1 for each of the `dim` values that is wanted and 0 for the others, unless all are wanted.
pub fn wanted(conditions: &[Condition], dim: usize) -> Option<Vec<f32>> {
    let flag = |condition: &Condition, at: usize| match condition {
        Condition::Vector(values) => values.get(at).map_or(1.0, |&flag| flag as f32),
        _ => 1.0,
    };
    let flags = Vec::from_iter(conditions.iter().flat_map(|condition| (0..dim).map(move |at| flag(condition, at))));
    flags.contains(&0.0).then_some(flags)
}

/// PyTorch's `Embedding`, as a product with the features.
#[derive(Module, Debug)]
pub struct Embedding {
    weight: Param<Tensor<2>>,
}

impl Embedding {
    pub fn new(source: &mut Source, name: &str, shape: [usize; 2]) -> Result<Self, ModelError> {
        Ok(Self { weight: source.take(format!("{name}.weight"), shape, Start::Within(0.5))? })
    }

    pub fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        let weight = self.weight.val().transpose();
        let bias = Tensor::zeros([weight.dims()[1]], (&features.device(), features.dtype()));
        ops::linear(features, weight, bias, None)
    }
}
