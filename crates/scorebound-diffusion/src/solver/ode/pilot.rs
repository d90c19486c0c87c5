//! How far a model's range of λ must reach, found by asking the model about a few samples of its own.

use burn::tensor::Tensor;

use super::ends::{Beyond, Local};
use crate::solver::Solver;
use crate::{Differentiated, PredictError, noise_variance, rows};

/// No end goes further than this from λ = 0.
const FURTHEST: f64 = 36.0;
/// The samples' steps in λ, and the longest toward the noisy end.
const STEP: f64 = 2.0;
const LONGEST_JUMP: f64 = 20.0;
/// An end is far enough where the density would move by this share of the accuracy.
const SHARE: f64 = 0.1;
/// An end that does not get there, as rounding can cause, still serves if the movement fell this many times, to
/// under [`SLIGHT`] nats.
const FALL: f64 = 4.0;
const SLIGHT: f64 = 0.5;

/// One end of a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    /// Its λ.
    pub log_snr: f64,
    /// Whether the density has come to rest there, so that it stands for no end at all.
    pub is_settled: bool,
}

impl End {
    /// The best of the λ that were `tried`, each with how far the density still moved. The first is the model's own.
    fn among(tried: &[[f64; 2]], accuracy: f64) -> Self {
        let [log_snr, least] = tried.iter().copied().min_by(|a, b| a[1].total_cmp(&b[1])).expect("one was tried");
        let is_settled = least <= accuracy || least <= SLIGHT.min(tried[0][1] / FALL);
        Self { log_snr: if is_settled { log_snr } else { tried[0][0] }, is_settled }
    }
}

fn most(nats: impl Iterator<Item = f64>) -> f64 {
    nats.map(|nats| nats.min(f64::MAX)).fold(0.0, f64::max)
}

impl Solver<'_> {
    /// Moves the noisy and the clean end outward, those that are `open`, until the density of these samples would move
    /// by far less than `accuracy` nats. An end at which it keeps moving stays where it is.
    pub fn settled_ends(&self, open: [bool; 2], accuracy: f64) -> Result<[End; 2], PredictError> {
        let own = [self.process().lambda_min(), self.process().lambda_max()];
        let mut ends = own.map(|log_snr| End { log_snr, is_settled: false });
        if open[0] {
            ends[0] = End::among(&self.toward_noise(SHARE * accuracy)?, accuracy);
        }
        if open[1] {
            ends[1] = End::among(&self.toward_data(ends[0].log_snr, SHARE * accuracy)?, accuracy);
        }
        Ok(ends)
    }

    fn toward_noise(&self, target: f64) -> Result<Vec<[f64; 2]>, PredictError> {
        let (mut log_snr, mut tried) = (self.process().lambda_min(), Vec::<[f64; 2]>::new());
        loop {
            let (nodes, _) = self.look(&self.pure_noise(log_snr), log_snr)?;
            let moves = most(nodes.iter().map(|node| node.below(self.dim())));
            // Data that is far wider than the noise looks the same at each λ.
            let is_falling = moves > SLIGHT || tried.last().is_none_or(|before| moves < 0.5 * before[1]);
            tried.push([log_snr, moves]);
            if moves <= target || !is_falling || log_snr <= -FURTHEST {
                return Ok(tried);
            }
            // It falls at least as fast as 1/σ.
            log_snr = (log_snr - (1.0 + 2.0 * (moves / target).ln()).clamp(1.0, LONGEST_JUMP)).floor().max(-FURTHEST);
        }
    }

    /// Draws rough samples by DDIM's steps (Song, Meng and Ermon, 2021), and follows them on past `λ_max`.
    fn toward_data(&self, mut log_snr: f64, target: f64) -> Result<Vec<[f64; 2]>, PredictError> {
        let (own, mut u) = (self.process().lambda_max(), self.pure_noise(log_snr));
        let (mut paths, mut tried) = (vec![Vec::new(); self.keys.len()], Vec::<[f64; 2]>::new());
        loop {
            let (nodes, noise) = self.look(&u, log_snr)?;
            paths.iter_mut().zip(nodes).for_each(|(path, node)| path.push(node));
            if log_snr >= own {
                let moves = most(paths.iter().map(|path| Beyond::of(path, self.process(), self.dim()).clean));
                // Under an exact score the movement falls like σ² and grows with the square of a point's distance, so a
                // margin for unlikely points is needed and cheap. A flow's falls like σ, and going on loosens its ELBO.
                let is_slow = tried.last().is_some_and(|before| moves > before[1] * (-0.75 * STEP).exp());
                tried.push([log_snr, moves]);
                if moves <= target * if is_slow { 1.0 } else { 0.1 } || moves == f64::MAX || log_snr >= FURTHEST {
                    return Ok(tried);
                }
            }
            let next = if log_snr < own { own.min(log_snr + STEP) } else { (log_snr + STEP).round() };
            let shrinking = noise_variance(next).sqrt() - noise_variance(log_snr).sqrt();
            u.iter_mut().zip(noise).for_each(|(u, noise)| *u += shrinking * noise);
            log_snr = next;
        }
    }

    fn pure_noise(&self, log_snr: f64) -> Vec<f64> {
        rows::read(self.normal("pilot", 0) * noise_variance(log_snr).sqrt())
    }

    /// ε̂, and roughly its divergence, from one probe and a step as large as the noise. Rounding inside the model hardly
    /// disturbs so long a step.
    fn by_differences(&self, u: &Tensor<2>, log_snr: f64) -> Result<Differentiated, PredictError> {
        let (signs, sigma) =
            (self.upload(self.noise.signs("probe", &self.keys, 0, self.dim())), noise_variance(log_snr).sqrt());
        let (count, points) = (self.keys.len(), [0.0, sigma, -sigma].map(|step| u.clone() + signs.clone() * step));
        let answers =
            self.select(&Vec::from_iter(0..count).repeat(3)).predict_at(&Tensor::cat(points.into(), 0), log_snr)?;
        let [noise, after, before] = [0, 1, 2].map(|part| answers.clone().narrow(0, part * count, count));
        Ok(Differentiated { noise, derivative: rows::dot(&(after - before), &signs) / (2.0 * sigma) })
    }

    /// Each sample's node at this λ, and ε̂.
    fn look(&self, u: &[f64], log_snr: f64) -> Result<(Vec<Local>, Vec<f64>), PredictError> {
        let points = self.upload(u.to_vec());
        let answer = match self.divergence(points.clone(), &vec![log_snr; self.keys.len()]) {
            Err(PredictError::NoGradient(_)) => self.by_differences(&points, log_snr),
            answer => answer,
        }?;
        let (noise, divergence) = (rows::read(answer.noise), rows::read(answer.derivative));
        let rows = u.chunks(self.dim()).zip(noise.chunks(self.dim())).zip(divergence);
        Ok((rows.map(|((u, noise), divergence)| Local::new(log_snr, u, noise, divergence)).collect(), noise))
    }
}
