//! Ordinary items, as the score and the p-value of any other.

use nalgebra::{DMatrix, DVector};

use super::{OddRow, Oddness, Profile};
use crate::EvalError;
use crate::error::all_finite;

/// The ordinary items that a distance is from.
const NEIGHBOURS: usize = 4;
/// The most that define the distance, each of which every item is compared with.
const MOST_FITTED: usize = 4096;

/// Ordinary items. An item's p-value is `(1 + those at least as odd)/(1 + their number)`, which is valid if none of them
/// trained the model or fitted the score. So [`Oddness::Profile`] is fitted to one half, and ranked among the other.
#[derive(Clone, Debug)]
pub struct Reference {
    score: Oddness,
    /// From features to coordinates in which the fitted items have about unit covariance.
    whitening: DMatrix<f64>,
    /// Each fitted item's key and coordinates.
    fitted: Vec<(u64, DVector<f64>)>,
    /// Each other item's key and score.
    ranked: Vec<(u64, f64)>,
}

impl Reference {
    /// How many of `count` items fit this score.
    fn fitting(count: usize, score: Oddness) -> Result<usize, EvalError> {
        let fewest = if score == Oddness::Profile { 4 * NEIGHBOURS } else { 2 };
        if count < fewest {
            return Err(EvalError::Settings(format!(
                "the ‘reference’ has {count} items, and this score needs at least {fewest}; a few hundred are better"
            )));
        }
        Ok(if score == Oddness::Profile { (count / 2).min(MOST_FITTED) } else { 0 })
    }

    /// The least p-value that `count` items can give, if they are enough.
    pub fn smallest_p_value(count: usize, score: Oddness) -> Result<f64, EvalError> {
        Ok(((1 + count - Self::fitting(count, score)?) as f64).recip())
    }

    /// The reference of these items, in whatever order.
    pub fn fit(profiles: Vec<Profile>, score: Oddness) -> Result<Self, EvalError> {
        let mut profiles =
            all_finite(profiles, |it| (!it.is_finite()).then(|| format!("the reference's item {}", it.name)))?;
        profiles.sort_by_key(|profile| profile.key);
        let (fitted, ranked) = profiles.split_at(Self::fitting(profiles.len(), score)?);
        let columns = Vec::from_iter(fitted.iter().map(|profile| DVector::from_column_slice(&profile.features)));
        let whitening =
            if columns.is_empty() { DMatrix::zeros(0, 0) } else { whitening(DMatrix::from_columns(&columns)) };
        let fitted =
            fitted.iter().zip(&columns).map(|(profile, features)| (profile.key, &whitening * features)).collect();
        let reference = Self { score, whitening, fitted, ranked: Vec::new() };
        Ok(Self { ranked: ranked.iter().map(|profile| (profile.key, reference.score(profile))).collect(), ..reference })
    }

    fn score(&self, profile: &Profile) -> f64 {
        match self.score {
            _ if !profile.is_finite() => f64::MAX,
            Oddness::Likelihood => -profile.elbo,
            Oddness::Dimension => -profile.dimension,
            Oddness::Profile => {
                let point = &self.whitening * DVector::from_column_slice(&profile.features);
                let others = self.fitted.iter().filter(|(key, _)| *key != profile.key);
                let mut squares = Vec::from_iter(others.map(|(_, other)| (other - &point).norm_squared()));
                squares.sort_by(f64::total_cmp);
                (squares.iter().take(NEIGHBOURS).sum::<f64>() / NEIGHBOURS as f64).sqrt()
            }
        }
    }

    /// The item's row. If it is among the reference's items, it is not compared with itself.
    pub fn judge(&self, profile: Profile) -> OddRow {
        let score = self.score(&profile);
        let own = self.ranked.iter().position(|(key, _)| *key == profile.key);
        let others = self.ranked.iter().enumerate().filter(|(at, _)| Some(*at) != own).map(|(_, other)| other);
        let as_odd = others.clone().filter(|(key, other)| *other >= score || *key == profile.key).count();
        let Profile { index, name, key, label, elbo, elbo_error, beyond, dimension, .. } = profile;
        let p_value = (1 + as_odd) as f64 / (1 + others.count()) as f64;
        OddRow {
            index,
            name,
            key,
            label,
            score,
            p_value,
            log_likelihood: elbo,
            log_likelihood_error: elbo_error.filter(|_| score < f64::MAX),
            beyond: (score < f64::MAX).then_some(beyond),
            dimension,
            cell: None,
            written: Vec::new(),
        }
    }
}

/// For one item in each column. The correlations shrink toward none where the items are few.
fn whitening(mut features: DMatrix<f64>) -> DMatrix<f64> {
    let (mean, (width, count)) = (features.column_mean(), features.shape());
    features.column_iter_mut().for_each(|mut item| item -= &mean);
    // A feature that never varies, as a Gaussian's divergence, must not turn its rounding into distance.
    let variances = features.map(|offset| offset * offset).column_mean();
    let scales = variances.zip_map(&mean, |variance, mean| (variance.sqrt() + 1e-4 * mean.abs() + 1e-12).recip());
    features.column_iter_mut().for_each(|mut item| item.component_mul_assign(&scales));
    let shrinkage = (0.5 * width as f64 / count as f64).powi(2).clamp(1e-3, 1.0);
    let correlation = &features * features.transpose() * ((1.0 - shrinkage) / count as f64)
        + DMatrix::identity(width, width) * shrinkage;
    let root = correlation.cholesky().expect("it is shrunk toward the identity").l();
    root.solve_lower_triangular(&DMatrix::from_diagonal(&scales)).expect("its diagonal is positive")
}
