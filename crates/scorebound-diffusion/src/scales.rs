//! The range of λ to train over, from the largest and the finest scale of the data.

use nalgebra::DMatrix;

use crate::Process;

/// At the noisy end, the noise's variance is at least this many times the points' mean squared norm.
const DROWNED: f64 = 100.0;
/// At the clean end, λ lies this far past the thinnest direction of all points, and of a neighbourhood.
const PAST_WHOLE: f64 = 5.0;
const PAST_NEARBY: f64 = 4.0;
/// A network in `f32` resolves no finer noise. A direction that is thinner than this counts as having no width.
const FINEST: f64 = 24.0;
/// The most dimensions whose covariance is decomposed, and the most in which neighbourhoods say more than the whole.
const MOST_WHOLE: usize = 512;
const MOST_NEARBY: usize = 64;
/// The neighbourhoods that are measured, each with this part of the points.
const NEIGHBOURHOODS: usize = 64;

impl Process {
    /// The default process, widened so that its noise drowns these points at one end, and at the other is finer than
    /// they are in any direction. A direction in which they do not vary at all has no density, and widens nothing.
    pub fn suited_to(points: &[Vec<f64>]) -> Self {
        let (usual, all) = (Self::default(), Vec::from_iter(points.iter().map(Vec::as_slice)));
        let dim = all.first().map_or(0, |point| point.len());
        let energy = points.iter().flatten().map(|value| value * value).sum::<f64>() / points.len() as f64;
        let whole = (dim <= MOST_WHOLE && all.len() > 2 * dim).then(|| thinnest(&all) + PAST_WHOLE);
        let nearby = (dim <= MOST_NEARBY).then(|| thinnest_nearby(&all)).flatten().map(|it| it + PAST_NEARBY);
        let clean = whole.into_iter().chain(nearby).fold(usual.lambda_max(), f64::max).round().min(FINEST);
        let noisy = usual.lambda_min().min(-(DROWNED * energy).ln().round()).max(-40.0);
        Self::new(usual.scaling(), noisy, clean).expect("it holds the default range")
    }
}

/// The λ whose noise is as wide as the points are in their thinnest direction.
fn thinnest(points: &[&[f64]]) -> f64 {
    let mut centred = DMatrix::from_fn(points[0].len(), points.len(), |axis, point| points[point][axis]);
    let mean = centred.column_mean();
    centred.column_iter_mut().for_each(|mut point| point -= &mean);
    let variances = (&centred * centred.transpose() / points.len() as f64).symmetric_eigenvalues();
    variances.iter().map(|variance| -variance.ln()).filter(|log_snr| *log_snr < FINEST).fold(f64::MIN, f64::max)
}

/// The upper quartile of [`thinnest`] over neighbourhoods, which sees narrow clusters and curved sheets.
fn thinnest_nearby(points: &[&[f64]]) -> Option<f64> {
    let size = (points.len() / NEIGHBOURHOODS).max(8 * points.first()?.len()).max(32);
    let around = |centre: &&[f64]| {
        let distance = |point: &[f64]| point.iter().zip(*centre).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        let mut near = Vec::from_iter(points.iter().map(|point| (distance(point), *point)));
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        thinnest(&Vec::from_iter(near[..size].iter().map(|(_, point)| *point)))
    };
    (2 * size <= points.len()).then(|| {
        let mut found = Vec::from_iter(points.iter().step_by(points.len() / NEIGHBOURHOODS).map(around));
        found.sort_by(f64::total_cmp);
        found[3 * found.len() / 4]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Noise;

    fn range_of(point: impl Fn(&[f64]) -> Vec<f64>) -> [f64; 2] {
        let points = Vec::from_iter((0..4096).map(|key| point(&Noise::new(0).normal("points", &[key], 0, 3))));
        let process = Process::suited_to(&points);
        [process.lambda_min(), process.lambda_max()]
    }

    #[test]
    fn the_range_follows_thin_directions_narrow_clusters_and_far_means() {
        assert_eq!(range_of(<[f64]>::to_vec), [-10.0, 10.0]);
        // A width of 10⁻³ is that of the noise at λ = 13.8.
        assert!((18.0..=20.0).contains(&range_of(|z| vec![z[0], z[0] + 1e-3 * z[1]])[1]));
        assert!((18.0..=23.0).contains(&range_of(|z| vec![z[2].signum() + 1e-3 * z[0], z[1]])[1]));
        assert_eq!(range_of(|z| vec![z[0] + 1000.0, z[1]]), [-18.0, 10.0]);
    }

    #[test]
    fn data_with_no_density_keeps_the_default() {
        assert_eq!(range_of(|z| vec![z[0], z[1], z[0] + z[1]]), [-10.0, 10.0]);
        assert_eq!(range_of(|z| vec![z[0], z[1], z[2].signum()]), [-10.0, 10.0]);
    }
}
