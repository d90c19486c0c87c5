//! A lower bound on `KL(SDE ‖ ODE)` from telling the two samplers apart. For any function T of a sample, even a noisy one
//! (Nguyen, Wainwright and Jordan, 2010),
//!
//! ```text
//! KL(SDE ‖ ODE) ≥ E_SDE[T] − E_ODE[e^T] + 1
//! ```
//!
//! The best T is the log-ratio of the two densities. A [logistic] regression estimates it from samples of both, which are
//! scored by one procedure, so that no error of the scores can break the bound. Where the samplers are hard to tell apart,
//! the [radial] critic has less noise.

mod logistic;
mod radial;

use serde::{Deserialize, Serialize};

use crate::Estimate;
use logistic::{Inputs, Logistic};
use radial::Radial;

/// Each sample is judged by a critic that was fitted and chosen without its fold.
const FOLDS: u64 = 8;
/// The most pairs that a critic is fitted on.
const MOST_FITTED: usize = 1 << 14;
/// `e^T` has a heavy tail. It is capped so that one sample moves the bound by about this many nats at most.
const MOST_INFLUENCE: f64 = 0.1;

/// What the critic sees of one sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Features {
    /// `ELBO − log p_ODE` in nats: the log-ratio of the two densities, minus the ELBO's gap.
    pub log_ratio: f64,
    /// The mean square of the prior's point that the ODE takes to the sample. For the ODE's own samples it averages 1.
    pub latent_variance: f64,
    /// The logarithm of the kurtosis of that point's values.
    pub latent_tails: f64,
}

impl Features {
    pub(crate) fn new(log_ratio: f64, latent: &[f64]) -> Self {
        let moment = |power| latent.iter().map(|value| value.powi(power)).sum::<f64>() / latent.len() as f64;
        // One value has no tails, and rounding must not pass for a feature.
        let latent_tails = if latent.len() > 1 { (moment(4) / moment(2).powi(2)).ln() } else { 0.0 };
        Self { log_ratio, latent_variance: moment(2), latent_tails }
    }

    pub(crate) fn values(self) -> [f64; 3] {
        [self.log_ratio, self.latent_variance, self.latent_tails]
    }
}

/// A sample of the SDE, and one of the ODE under the same condition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CriticRow {
    /// The SDE's sample.
    pub sde: Features,
    /// The ODE's sample.
    pub ode: Features,
    /// The part of the error of the ODE sample's likelihood that does not average out, in nats.
    pub systematic_error: f64,
    /// D.
    pub dim: usize,
}

/// Both critics, as fitted on some rows.
struct Critics {
    radial: Radial,
    logistic: Logistic,
    /// The highest T of the logistic critic.
    cap: f64,
}

/// What a critic makes of one row.
#[derive(Clone, Copy)]
struct Term {
    /// The row's part of the bound.
    value: f64,
    /// The highest `e^T − 1` of its two samples, if the bound rests on samples of the ODE.
    highest: f64,
}

impl Critics {
    fn fit(rows: &[CriticRow], dim: usize, cap: f64) -> Self {
        let radial = Radial::fit(&Vec::from_iter(rows.iter().map(|row| row.sde.latent_variance)), dim);
        Self { radial, logistic: Logistic::fit(&Vec::from_iter(rows.iter().map(|row| inputs(row, radial)))), cap }
    }

    fn log_odds(&self, row: &CriticRow) -> [f64; 2] {
        inputs(row, self.radial).map(|inputs| self.logistic.log_odds(inputs))
    }

    fn term(&self, row: &CriticRow, is_radial: bool) -> Term {
        if is_radial {
            return Term { value: self.radial.log_ratio(row.sde.latent_variance), highest: 0.0 };
        }
        let [sde, ode] = self.log_odds(row).map(|odds| odds.min(self.cap));
        Term { value: sde - ode.exp_m1(), highest: sde.max(ode).exp_m1() }
    }

    /// Whether the radial critic proves more on these rows.
    fn prefers_radial(&self, rows: &[CriticRow]) -> bool {
        let [of_radial, of_logistic] = [true, false].map(|is_radial| {
            let bound = mean(&Vec::from_iter(rows.iter().map(|row| self.term(row, is_radial))));
            bound.mean - 2.0 * bound.stderr
        });
        of_radial > of_logistic
    }
}

fn inputs(row: &CriticRow, radial: Radial) -> [Inputs; 2] {
    [row.sde, row.ode].map(|it| [it.log_ratio, radial.log_ratio(it.latent_variance), it.latent_tails])
}

/// The terms have a long lower tail, which few samples may miss. So the error allows for one more sample at its far end:
/// at the lowest term, or one of the ODE where T is highest.
fn mean(terms: &[Term]) -> Estimate {
    let mean = Estimate::of(terms.iter().map(|term| term.value));
    let furthest = terms.iter().map(|term| term.highest.max(mean.mean - term.value)).fold(0.0, f64::max);
    Estimate { stderr: mean.stderr.hypot(furthest / terms.len() as f64), ..mean }
}

/// The bound in nats, and the logistic critic's AUC. Rows come with their index, and there is at least one.
pub fn judge(rows: &[(u64, CriticRow)]) -> [Estimate; 2] {
    let (dim, cap) = (rows[0].1.dim, (MOST_INFLUENCE * rows.len() as f64).ln_1p());
    let (mut terms, mut odds) = (Vec::new(), Vec::new());
    for fold in 0..FOLDS {
        let others = Vec::from_iter(rows.iter().filter(|row| row.0 % FOLDS != fold).map(|row| row.1).take(MOST_FITTED));
        let critics = Critics::fit(&others, dim, cap);
        let is_radial = critics.prefers_radial(&others);
        for (_, row) in rows.iter().filter(|row| row.0 % FOLDS == fold) {
            terms.push(critics.term(row, is_radial));
            odds.push(critics.log_odds(row));
        }
    }
    [mean(&terms), area_under_curve(&odds)]
}

/// The area under the ROC curve, with the error of DeLong, DeLong and Clarke-Pearson (1988).
fn area_under_curve(odds: &[[f64; 2]]) -> Estimate {
    let [of_sde, of_ode] = [0, 1].map(|side| {
        let mut values = Vec::from_iter(odds.iter().map(|pair| pair[side]));
        values.sort_by(f64::total_cmp);
        values
    });
    let share_below = |sorted: &[f64], value: f64| {
        let [below, up_to] = [sorted.partition_point(|it| *it < value), sorted.partition_point(|it| *it <= value)];
        (below + up_to) as f64 / (2 * sorted.len()) as f64
    };
    let twice =
        Estimate::of(odds.iter().map(|&[sde, ode]| share_below(&of_ode, sde) + 1.0 - share_below(&of_sde, ode)));
    // An area of 1 is not certain: the next sample could be misjudged.
    Estimate { mean: 0.5 * twice.mean, stderr: twice.stderr.hypot(0.5 / odds.len() as f64) }
}

#[cfg(test)]
mod tests {
    use scorebound_diffusion::Noise;

    use super::*;

    /// Each seed's bound and AUC. The SDE's log-ratio is `shift` higher, and its latents' mean square has `share` of the
    /// ODE's variance.
    fn seeds(shift: f64, share: f64, count: u64) -> Vec<[Estimate; 2]> {
        const DIM: usize = 3072;
        let row = |seed, index| {
            let z = Noise::new(seed).normal("features", &[index], 0, 6);
            let features = |z: &[f64], shift, share: f64| {
                // Wilson and Hilferty's cube is all but exactly a gamma variable.
                let ninth = share * 2.0 / (9 * DIM) as f64;
                Features {
                    log_ratio: z[0] + shift,
                    latent_variance: (1.0 - ninth + ninth.sqrt() * z[1]).powi(3),
                    latent_tails: z[2],
                }
            };
            let [sde, ode] = [features(&z, shift, share), features(&z[3..], 0.0, 1.0)];
            (index, CriticRow { sde, ode, systematic_error: 0.0, dim: DIM })
        };
        (0..200).map(|seed| judge(&Vec::from_iter((0..count).map(|index| row(seed, index))))).collect()
    }

    #[track_caller]
    fn assert_tends_to(estimates: impl Iterator<Item = Estimate> + Clone, truth: f64, count: u64) {
        let too_high = estimates.clone().filter(|it| it.mean - 2.0 * it.stderr > truth).count();
        let mean = Estimate::of(estimates.map(|it| it.mean));
        println!("{count} pairs: {mean} for {truth}, and too high in {too_high} of 200 seeds");
        assert!(too_high <= 10 && (count < 256 || (mean.mean - truth).abs() < 0.02));
    }

    /// Unit normals whose means are `shift` apart have the KL `shift²/2`, and the AUC `Φ(shift/√2)`.
    #[test]
    fn shifted_normals_give_their_kl_and_their_auc_and_seldom_more() {
        for (shift, count, area) in
            [(0.0, 32, 0.5), (0.0, 256, 0.5), (1.0, 32, 0.7602), (1.0, 512, 0.7602), (2.0, 64, 0.9214)]
        {
            let seeds = seeds(shift, 1.0, count);
            assert_tends_to(seeds.iter().map(|it| it[0]), 0.5 * shift * shift, count);
            assert_tends_to(seeds.iter().map(|it| it[1]), area, count);
        }
    }

    #[test]
    fn a_thinner_shell_gives_its_kl_and_seldom_more() {
        for count in [32, 256] {
            assert_tends_to(seeds(0.0, 0.25, count).iter().map(|it| it[0]), 0.5 * (0.25 - 1.0 - 0.25f64.ln()), count);
        }
    }
}
