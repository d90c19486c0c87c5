//! The map from one model's `x` to another's.

use scorebound_data::Transform;

use crate::EvalError;

/// Scales that differ by less than this share are the same.
const SAME_SCALE: f64 = 1e-9;

/// B's value `j` is `scale[j]` times A's value `source[j]`, plus `shift[j]`.
#[derive(Clone, Debug)]
pub struct Bridge {
    source: Vec<usize>,
    scale: Vec<f64>,
    shift: Vec<f64>,
    /// Whether there is no such map, because a table's schema is only one model's.
    pub(super) is_curved: bool,
}

/// The scale and the shift that take each value of `x` to the data's units. For levels those span [−1, 1].
fn units(transform: &Transform, dim: usize) -> Vec<[f64; 2]> {
    let of = |at: usize| match transform {
        Transform::UnitLevels { .. } => [2.0, -1.0],
        Transform::NormalizedLevels { lowest, mean, std, .. } => {
            let [std, mean] = [std, mean].map(|values| values[at * values.len() / dim]);
            [2.0 * std / (1.0 - lowest), 2.0 * (mean - lowest) / (1.0 - lowest) - 1.0]
        }
        Transform::Standardize { mean, std, .. } => [std, mean].map(|values| values[at * values.len() / dim]),
        _ => [1.0, 0.0],
    };
    (0..dim).map(of).collect()
}

/// For each of B's values, the place of A's. Named columns are matched by their names.
fn sources(a: &[String], b: &[String], dim: usize) -> Result<Vec<usize>, EvalError> {
    let are_named = |names: &[String]| names.len() == dim && names.iter().all(|name| !name.is_empty());
    if a == b || !are_named(a) || !are_named(b) {
        return Ok((0..dim).collect());
    }
    let places = Vec::from_iter(b.iter().filter_map(|name| a.iter().position(|other| other == name)));
    if (0..dim).all(|place| places.contains(&place)) {
        return Ok(places);
    }
    let [a, b] = [a, b].map(|names| names.join("`, `"));
    Err(EvalError::Settings(format!("the models are of different columns: A has `{a}`, and B has `{b}`")))
}

impl Bridge {
    /// The map between models of `dim` values that have these transforms, or why there is none.
    pub fn between(a: &Transform, b: &Transform, dim: usize) -> Result<Self, EvalError> {
        if a.schema().or(b.schema()).is_some() {
            return Self::of_tables(a, b, dim);
        }
        for (one, other) in [(a, b), (b, a)] {
            let is_unclear = match other {
                Transform::Standardize { .. } => one.levels().is_some(),
                Transform::Identity => matches!(one, Transform::UnitLevels { .. } | Transform::NormalizedLevels { .. }),
                _ => false,
            };
            if is_unclear {
                let why = "one model is of levels and the other of continuous values, so their units cannot be matched";
                return Err(EvalError::Settings(why.into()));
            }
        }
        let (source, of_a, of_b) = (sources(a.columns(), b.columns(), dim)?, units(a, dim), units(b, dim));
        let map =
            |(&place, [scale, shift]): (&usize, [f64; 2])| (of_a[place][0] / scale, (of_a[place][1] - shift) / scale);
        let (scale, shift) = source.iter().zip(of_b).map(map).unzip();
        Ok(Self { source, scale, shift, is_curved: false })
    }

    fn of_tables(a: &Transform, b: &Transform, dim: usize) -> Result<Self, EvalError> {
        let is_alike = match (a.schema(), b.schema()) {
            (Some(a), Some(b)) => b.translate(a, &vec![f64::NAN; a.modelled()]).is_some(),
            (a_or, b_or) => a_or.or(b_or).is_some_and(|it| it.modelled() == dim) && a.levels().or(b.levels()).is_none(),
        };
        if !is_alike {
            let [a, b] = [a, b].map(|it| it.columns().join("`, `"));
            return Err(EvalError::Settings(format!(
                "the models are of different columns: A has `{a}`, and B has `{b}`"
            )));
        }
        let source = sources(a.columns(), b.columns(), dim)?;
        Ok(Self { source, scale: vec![1.0; dim], shift: vec![0.0; dim], is_curved: a != b })
    }

    /// Whether all values are scaled alike. Only then is the noise of one model that of the other, so that their paths
    /// can be compared.
    pub fn has_one_scale(&self) -> bool {
        !self.is_curved && self.scale.iter().all(|scale| (scale / self.scale[0] - 1.0).abs() < SAME_SCALE)
    }

    /// B's λ minus A's at the same noise, on average over the values.
    pub fn log_snr_offset(&self) -> f64 {
        -2.0 * self.log_jacobian(1.0) / self.scale.len() as f64
    }

    /// Rows of A's `u` as B's. With each model's α, rows of A's `x` as B's.
    pub(super) fn carry(&self, rows: &[f64], [alpha_a, alpha_b]: [f64; 2]) -> Vec<f64> {
        let (dim, ratio) = (self.source.len(), alpha_b / alpha_a);
        let value = |row: &[f64], at: usize| ratio * self.scale[at] * row[self.source[at]] + alpha_b * self.shift[at];
        rows.chunks(dim).flat_map(|row| (0..dim).map(move |at| value(row, at))).collect()
    }

    /// An item of A's, in the data's units, as one of B's.
    pub(super) fn translate(&self, [a, b]: [&Transform; 2], values: &[f64]) -> Vec<f64> {
        let by_name = b.schema().zip(a.schema()).and_then(|(b, a)| b.translate(a, values));
        by_name.unwrap_or_else(|| self.source.iter().map(|&at| values[at]).collect())
    }

    /// What a log-density of B's values gains as one of A's. `ratio` is B's α over A's.
    pub(super) fn log_jacobian(&self, ratio: f64) -> f64 {
        self.scale.iter().map(|scale| (ratio * scale).ln()).sum()
    }

    /// The place among A's values of each of B's.
    pub(super) fn source(&self) -> &[usize] {
        &self.source
    }

    /// For each of B's values, the KL between the priors, which are centred on different points. `variance` is B's.
    pub(super) fn prior_kl(&self, variance: f64) -> impl Iterator<Item = f64> {
        self.shift.iter().map(move |shift| 0.5 * shift * shift / variance)
    }
}
