//! A mixture and its components.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use crate::{Classes, Noise, Process};

/// A mixture of Gaussians, parsed from TOML with [`str::parse`].
///
/// As a [`Predictor`](crate::Predictor) it gives the true score times `score_scale`, in `f64`: with a scale other
/// than 1 it is a model whose error is known. If its components have labels, it also takes a class.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub(super) components: Vec<Component>,
    pub(super) process: Process,
    /// Whether its noisy and its clean end were given.
    pub(super) set_ends: [bool; 2],
    pub(super) score_scale: f64,
    pub(super) fingerprint: String,
    pub(super) labelled: Option<Box<Labelled>>,
}

/// A mixture whose components have labels, by class.
#[derive(Clone, Debug)]
pub struct Labelled {
    pub classes: Arc<Classes>,
    /// Each class's components.
    pub parts: Vec<Mixture>,
    /// Each component's class.
    pub of_component: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub weight: f64,
    pub mean: DVector<f64>,
    /// The variance along each principal axis.
    pub variances: DVector<f64>,
    /// The principal axes as columns, unless they are the coordinate axes.
    pub axes: Option<DMatrix<f64>>,
}

impl Component {
    pub fn onto_axes(&self, vector: DVector<f64>) -> DVector<f64> {
        self.axes.as_ref().map(|axes| axes.tr_mul(&vector)).unwrap_or(vector)
    }

    pub fn off_axes(&self, vector: DVector<f64>) -> DVector<f64> {
        self.axes.as_ref().map(|axes| axes * &vector).unwrap_or(vector)
    }
}

impl Mixture {
    /// D, the number of values in one sample.
    pub fn dim(&self) -> usize {
        self.components[0].mean.len()
    }

    /// The forward process that it reverses.
    pub fn process(&self) -> Process {
        self.process
    }

    /// The same mixture under another forward process.
    pub fn with_process(mut self, process: Process) -> Self {
        if let Some(labelled) = &mut self.labelled {
            labelled.parts.iter_mut().for_each(|part| part.process = process);
        }
        Self { process, set_ends: [true; 2], ..self }
    }

    /// Whether the two have the same components.
    pub fn has_density_of(&self, other: &Self) -> bool {
        self.components == other.components
    }

    /// What multiplies the true score.
    pub fn score_scale(&self) -> f64 {
        self.score_scale
    }

    /// For a single Gaussian, `[mean, variance]` along each principal axis. Noise and prior are
    /// the same in all directions, so each axis is then a problem of its own.
    pub fn principal_axes(&self) -> Option<Vec<[f64; 2]>> {
        let [gaussian] = &self.components[..] else { return None };
        let means = gaussian.onto_axes(gaussian.mean.clone());
        Some(means.iter().zip(&gaussian.variances).map(|(&mean, &variance)| [mean, variance]).collect())
    }

    /// The mean of each component.
    pub fn means(&self) -> impl Iterator<Item = &[f64]> {
        self.components.iter().map(|component| component.mean.as_slice())
    }

    /// The label of a [draw](Self::draw), if the components have any.
    pub fn label(&self, noise: Noise, sample: u64) -> Option<&str> {
        let labelled = self.labelled.as_ref()?;
        Some(&labelled.classes.names[labelled.of_component[self.choose(noise, sample)] as usize])
    }

    fn choose(&self, noise: Noise, sample: u64) -> usize {
        let mut left = noise.uniform("choice", sample, 0);
        let chosen = self.components.iter().position(|component| {
            left -= component.weight;
            left < 0.0
        });
        chosen.unwrap_or(0)
    }

    /// One clean draw.
    pub fn draw(&self, noise: Noise, sample: u64) -> Vec<f64> {
        let chosen = &self.components[self.choose(noise, sample)];
        let z = DVector::from_vec(noise.normal("draw", &[sample], 0, chosen.mean.len()));
        (chosen.off_axes(z.zip_map(&chosen.variances, |z, variance| z * variance.sqrt())) + &chosen.mean).data.into()
    }
}
