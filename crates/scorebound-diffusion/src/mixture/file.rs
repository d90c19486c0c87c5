//! The TOML form of a mixture.

use std::str::FromStr;

use nalgebra::{DMatrix, DVector};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::components::{Component, Labelled, Mixture};
use crate::{Classes, Process, RangeError, Scaling};

/// The most values in all components' means together.
const MOST_VALUES: usize = 1 << 24;
/// The most dimensions for a full covariance, whose decomposition takes cubic time.
const MOST_DENSE: usize = 1024;

/// Why a text is not a mixture.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MixtureError {
    /// It is not TOML with a mixture's keys.
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    /// Its range of λ is unusable.
    #[error(transparent)]
    Range(#[from] RangeError),
    /// A value is out of bounds, or sizes disagree.
    #[error("{0}")]
    Invalid(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "kind")]
    _kind: Kind,
    dim: Option<usize>,
    lambda_min: Option<f64>,
    lambda_max: Option<f64>,
    score_scale: Option<f64>,
    components: Vec<Entry>,
}

#[derive(Deserialize)]
enum Kind {
    #[serde(rename = "gaussian-mixture")]
    GaussianMixture,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    label: Option<Name>,
    weight: Option<f64>,
    mean: Numbers,
    variance: Option<Numbers>,
    covariance: Option<Vec<Vec<f64>>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a list of numbers")]
enum Numbers {
    One(f64),
    Each(Vec<f64>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a whole number")]
enum Name {
    Text(String),
    Number(i64),
}

impl Numbers {
    fn len(&self) -> Option<usize> {
        match self {
            Self::One(_) => None,
            Self::Each(values) => Some(values.len()),
        }
    }

    fn spread(&self, key: &str, dim: usize) -> Result<DVector<f64>, String> {
        let values = match self {
            Self::One(value) => DVector::repeat(dim, *value),
            Self::Each(values) if values.len() == dim => DVector::from_column_slice(values),
            Self::Each(values) => {
                return Err(format!("`{key}` has {} values, but the mixture has {dim} dimensions", values.len()));
            }
        };
        require(values.iter().all(|value| value.is_finite()), || format!("`{key}` must be finite"))?;
        Ok(values)
    }
}

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(otherwise()) }
}

impl Entry {
    fn dim(&self) -> Option<usize> {
        let of_variance = self.variance.as_ref().and_then(Numbers::len);
        self.mean.len().or(of_variance).or(self.covariance.as_ref().map(Vec::len))
    }

    fn resolve(&self, dim: usize) -> Result<Component, String> {
        let weight = self.weight.unwrap_or(1.0);
        require(weight > 0.0 && weight.is_finite(), || format!("`weight` must be positive, not {weight}"))?;
        let (variances, axes) = match (&self.variance, &self.covariance) {
            (Some(variance), None) => (variance.spread("variance", dim)?, None),
            (None, Some(rows)) => decompose(rows, dim).map(|(variances, axes)| (variances, Some(axes)))?,
            _ => return Err("give either `variance` or `covariance`".into()),
        };
        require(variances.min() > 0.0, || {
            if axes.is_some() { "`covariance` must be positive definite" } else { "`variance` must be positive" }.into()
        })?;
        Ok(Component { weight, mean: self.mean.spread("mean", dim)?, variances, axes })
    }
}

/// The eigenvalues and eigenvectors of a covariance.
fn decompose(rows: &[Vec<f64>], dim: usize) -> Result<(DVector<f64>, DMatrix<f64>), String> {
    require(dim <= MOST_DENSE, || format!("a full `covariance` may have at most {MOST_DENSE} dimensions"))?;
    let square = rows.len() == dim && rows.iter().all(|row| row.len() == dim);
    require(square, || format!("`covariance` must be {dim} lists of {dim} numbers"))?;
    let matrix = DMatrix::from_fn(dim, dim, |i, j| rows[i][j]);
    require(matrix.iter().all(|value| value.abs() < 1e100), || "`covariance` must be finite".into())?;
    require((&matrix - matrix.transpose()).amax() <= 1e-6 * matrix.amax(), || "`covariance` must be symmetric".into())?;
    let eigen = matrix.symmetric_eigen();
    Ok((eigen.eigenvalues, eigen.eigenvectors))
}

impl File {
    fn components(&self) -> Result<Vec<Component>, String> {
        let count = self.components.len();
        let dim = self.dim.or(self.components.iter().find_map(Entry::dim)).unwrap_or(1);
        require(count > 0 && dim > 0, || "a mixture needs at least one component and one dimension".into())?;
        require(dim <= MOST_VALUES / count, || format!("components × dimensions may be at most {MOST_VALUES}"))?;
        let weighted = self.components.iter().filter(|entry| entry.weight.is_some()).count();
        require(weighted == 0 || weighted == count, || "give every component a `weight`, or none".into())?;
        let resolve = |(index, entry): (usize, &Entry)| {
            entry.resolve(dim).map_err(|why| format!("component {}: {why}", index + 1))
        };
        let mut components = self.components.iter().enumerate().map(resolve).collect::<Result<Vec<_>, _>>()?;
        let total: f64 = components.iter().map(|component| component.weight).sum();
        components.iter_mut().for_each(|component| component.weight /= total);
        Ok(components)
    }
}

/// The mixture by class, if its components have labels. Classes are in the order in which they first appear.
fn labelled(entries: &[Entry], whole: &Mixture) -> Result<Option<Box<Labelled>>, String> {
    if entries.iter().all(|entry| entry.label.is_none()) {
        return Ok(None);
    }
    let (mut names, mut parts, mut of_component) = (Vec::<String>::new(), Vec::<Vec<Component>>::new(), Vec::new());
    for (entry, component) in entries.iter().zip(&whole.components) {
        let name = match &entry.label {
            Some(Name::Text(name)) if !name.trim().is_empty() => name.trim().to_owned(),
            Some(Name::Number(number)) => number.to_string(),
            _ => return Err("give every component a `label`, or none".into()),
        };
        let class = names.iter().position(|known| *known == name).unwrap_or(names.len());
        if class == names.len() {
            names.push(name);
            parts.push(Vec::new());
        }
        parts[class].push(component.clone());
        of_component.push(class as u32);
    }
    let weight = |components: &Vec<Component>| components.iter().map(|component| component.weight).sum::<f64>();
    let classes = Classes::new(names.into_iter().zip(parts.iter().map(weight))).into();
    let part = |mut components: Vec<Component>| {
        let total = weight(&components);
        components.iter_mut().for_each(|component| component.weight /= total);
        mixture(components, whole.process, whole.score_scale)
    };
    Ok(Some(Box::new(Labelled { classes, parts: parts.into_iter().map(part).collect(), of_component })))
}

fn mixture(components: Vec<Component>, process: Process, score_scale: f64) -> Mixture {
    let mut hash = Sha256::new_with_prefix(score_scale.to_le_bytes());
    for Component { weight, mean, variances, axes } in &components {
        let values = mean.iter().chain(variances).chain(axes.iter().flatten()).chain([weight]);
        values.for_each(|value| hash.update(value.to_le_bytes()));
    }
    Mixture { components, process, set_ends: [false; 2], score_scale, fingerprint: short(hash), labelled: None }
}

fn short(hash: Sha256) -> String {
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl FromStr for Mixture {
    type Err = MixtureError;

    fn from_str(text: &str) -> Result<Self, MixtureError> {
        let file: File = toml::from_str(text)?;
        let usual = Process::default();
        let lambda_min = file.lambda_min.unwrap_or(usual.lambda_min());
        let process =
            Process::new(Scaling::VariancePreserving, lambda_min, file.lambda_max.unwrap_or(usual.lambda_max()))?;
        let score_scale = file.score_scale.unwrap_or(1.0);
        require(score_scale > 0.0 && score_scale.is_finite(), || {
            format!("`score_scale` must be positive, not {score_scale}")
        })
        .map_err(MixtureError::Invalid)?;
        let mut whole = mixture(file.components().map_err(MixtureError::Invalid)?, process, score_scale);
        whole.set_ends = [file.lambda_min.is_some(), file.lambda_max.is_some()];
        whole.labelled = labelled(&file.components, &whole).map_err(MixtureError::Invalid)?;
        if let Some(Labelled { classes, of_component, .. }) = whole.labelled.as_deref() {
            let all = format!("{} {:?} {of_component:?}", whole.fingerprint, classes.names);
            whole.fingerprint = short(Sha256::new_with_prefix(all));
        }
        Ok(whole)
    }
}
