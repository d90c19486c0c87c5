//! The paper's experiments on where a model's density is high (figures 6 to 10).

mod images;

use scorebound_diffusion::solver::Trajectory;
use scorebound_diffusion::{log_normal, noise_variance, rows};
use serde::{Deserialize, Serialize};

use crate::sampler::{check_thresholds, high_density, ordinary, up_to};
use crate::sampling::{all_finite_samples, sample_rows};
use crate::settings::check_count;
use crate::{Estimate, EvalError, Evaluator, SampleRow, Sampler};
pub use images::{Blur, ImageLandscape};

/// The samples of one threshold, or the ordinary ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Level {
    /// The threshold, which ordinary samples do not have.
    pub threshold: Option<f64>,
    /// The tracked log-density, in nats.
    pub log_density: Estimate,
    /// The samples' variance in `x`, as a mean over the dimensions.
    pub diversity: Estimate,
    /// How ordinary samples from the same noisy points compare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contest: Option<Contest>,
    /// The samples.
    pub per_sample: Vec<SampleRow>,
}

/// Ordinary samples against the high-density one, by denoising likelihood (eq. 20). The errors are
/// over the noisy points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contest {
    /// The ordinary samples, from all noisy points.
    pub ordinary: usize,
    /// Those among them that beat the high-density sample.
    pub winners: usize,
    /// Their share.
    pub share: Estimate,
    /// The high-density sample's denoising log-likelihood less an ordinary one's, in nats.
    pub margin: Estimate,
}

impl Level {
    fn of(rows: Vec<SampleRow>, threshold: Option<f64>, contest: Option<Contest>) -> Result<Self, EvalError> {
        let rows = all_finite_samples(rows)?;
        let (count, dim) = (rows.len() as f64, rows[0].x.len());
        let centre: Vec<f64> = (0..dim).map(|axis| rows.iter().map(|row| row.x[axis]).sum::<f64>() / count).collect();
        let distances = rows.iter().map(|row| row.x.iter().zip(&centre).map(|(x, centre)| (x - centre).powi(2)).sum());
        let mut diversity = Estimate::of(distances).affine(count / ((count - 1.0) * dim as f64), 0.0);
        // Two samples are equally far from their centre, which says nothing of the error.
        diversity.stderr = if rows.len() > 2 { diversity.stderr } else { f64::NAN };
        Ok(Self {
            threshold,
            log_density: Estimate::of(rows.iter().map(|row| row.log_density)),
            diversity,
            contest,
            per_sample: rows,
        })
    }
}

impl Evaluator<'_> {
    /// Ordinary samples, and then Algorithm 1's at each threshold, all from the same noise. Each
    /// high-density sample also meets `rivals` ordinary ones from its noisy point.
    pub fn landscape(&self, samples: u64, thresholds: &[f64], rivals: usize) -> Result<Vec<Level>, EvalError> {
        check_thresholds(self, thresholds)?;
        check_count("samples", samples as usize)?;
        check_count("ordinary samples", rivals)?;
        let indices: Vec<u64> = (0..samples).collect();
        let mut levels = vec![Level::of(self.sample(&Sampler::Sde, &indices)?, None, None)?];
        for &threshold in thresholds {
            let contests = self.in_batches(&indices, |indices| contests(self, indices, threshold, rivals))?;
            let (rows, margins): (Vec<SampleRow>, Vec<Vec<f64>>) = contests.into_iter().unzip();
            let winners = margins.iter().map(|margins| margins.iter().filter(|margin| **margin < 0.0).count());
            let contest = Contest {
                ordinary: rows.len() * rivals,
                winners: winners.clone().sum(),
                share: Estimate::of(winners.map(|winners| winners as f64 / rivals as f64)),
                margin: Estimate::of(margins.iter().map(|margins| margins.iter().sum::<f64>() / rivals as f64)),
            };
            if !contest.margin.mean.is_finite() {
                return Err(EvalError::NotFinite(vec![format!("the samples at threshold {threshold}")]));
            }
            levels.push(Level::of(rows, Some(threshold), Some(contest))?);
        }
        Ok(levels)
    }
}

/// Each high-density and its margin over each rival.
fn contests(
    evaluator: &Evaluator,
    indices: &[u64],
    threshold: f64,
    rivals: usize,
) -> Result<Vec<(SampleRow, Vec<f64>)>, EvalError> {
    let solver = evaluator.solver(indices);
    let gap = noise_variance(threshold) - noise_variance(evaluator.process().lambda_max());
    if gap <= 0.0 {
        return Err(EvalError::Settings("a threshold at the model's largest λ leaves nothing to compare".into()));
    }
    let start = up_to(evaluator, &solver, &Sampler::Sde, threshold)?;
    // Eq. 20 without `log p_t(x_t)`, which all samples from one point share.
    let denoising = |end: &Trajectory| -> Vec<f64> {
        let offsets = rows::read(start.u() - end.u());
        offsets
            .chunks(evaluator.dim())
            .zip(end.log_density())
            .map(|(offset, log_density)| log_normal(offset, gap) + log_density)
            .collect()
    };
    let end = high_density(evaluator, &solver, start.clone())?;
    let best = denoising(&end);
    let others: Vec<Vec<f64>> = (0..rivals as u64)
        .map(|draw| Ok(denoising(&ordinary(evaluator, &solver, start.clone(), draw)?)))
        .collect::<Result<_, EvalError>>()?;
    let margins = (0..indices.len()).map(|row| others.iter().map(|other| best[row] - other[row]).collect());
    Ok(sample_rows(evaluator, &end, indices, Some(threshold)).into_iter().zip(margins).collect())
}
