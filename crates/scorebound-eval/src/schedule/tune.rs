//! The search over the family β_a and over free grids.

use scorebound_diffusion::noise_variance;
use scorebound_diffusion::schedule::{Curve, Schedule};
use serde::{Deserialize, Serialize};

use super::bound::{closed_form, measure};
use super::chain::{self, Keyed, clean_points};
use super::free_grid::{self, Objective};
use super::steps::valid_range;
use super::{ScheduleBound, Target};
use crate::{Estimate, EvalError, Evaluator};

/// `a·T` is searched from minus this to this.
const REACH: i32 = 10;
/// Where a free grid may lie when the model is a mixture, which has no range of its own.
const WIDEST: std::ops::Range<f64> = -20.0..20.0;
/// A mixture's profile takes this many points for each sample. With fewer, the free grid fits the profile's noise.
const PROFILE_POINTS: u64 = 16;

/// One value of a that was tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// a.
    pub a: f64,
    /// Its terms, on the data that was searched on.
    #[serde(flatten)]
    pub bound: ScheduleBound,
}

/// One schedule, on samples that the search did not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// `linear`, `cosine`, `tuned` or `free`.
    pub name: String,
    /// Its terms.
    #[serde(flatten)]
    pub bound: ScheduleBound,
    /// How far its path bound, or its negative ELBO, lies below the linear schedule's, in nats.
    pub gain: Estimate,
}

/// The outcome of a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The best a.
    pub a: f64,
    /// All that were tried, in order.
    pub candidates: Vec<Candidate>,
    /// The two baselines, the best a and the free grid.
    pub comparison: Vec<Comparison>,
    /// Those four as schedules. Result files leave them to their own files.
    #[serde(skip)]
    pub schedules: Vec<Schedule>,
}

impl Evaluator<'_> {
    /// Searches the family of `base`, which gives σ², T, the ends of β and one more a to try, on
    /// `target`. The winners are then measured with other noise on `held_out`.
    pub fn tune_schedule(&self, base: &Schedule, target: Target, held_out: Target) -> Result<Tuning, EvalError> {
        let Curve::Exponential { a: given, beta_min, beta_max } = base.curve else {
            return Err(EvalError::Settings(
                "tuning searches the exponential family, so it takes no other kind of schedule".into(),
            ));
        };
        let with_curve = |curve: Curve| {
            let mut schedule = base.clone();
            schedule.curve = curve;
            schedule
        };
        let member = |a: f64| with_curve(Curve::Exponential { a, beta_min, beta_max });
        let (process, precision) = (self.process(), base.precision());
        let range = valid_range(self).map_or(WIDEST, |range| range.lambda_min()..range.lambda_max());
        let least = self.grid(&member(0.0))?.variances()[self.given_steps];

        let (mut formula, mut profiles) = (None, None);
        let mut units = Vec::new();
        match target {
            Target::Items { items, transform } => {
                let points = clean_points(self, items, transform)?;
                units.extend(points.iter().map(|point| transform.log_jacobian_at(&point.x)));
                profiles = Some(chain::profiles(self, &points, &range, least, precision)?)
            }
            Target::Mixture { data, .. } => formula = closed_form(self, data, precision),
        }
        let candidate = |a: f64| {
            let bound = match (&profiles, target) {
                (Some((each, _)), Target::Items { .. }) => {
                    let (variances, dim) = (self.grid(&member(a))?.variances(), self.dim());
                    let offset = -(dim as f64) * process.log_alpha(-least.ln());
                    ScheduleBound {
                        elbo: Some(Estimate::of(
                            each.iter()
                                .zip(&units)
                                .map(|(profile, units)| units + offset - profile.total(precision, &variances)),
                        )),
                        ..ScheduleBound::default()
                    }
                }
                _ => self.schedule_bound(&member(a), target)?,
            };
            Ok::<_, EvalError>(Candidate { a, bound })
        };
        let cost = |candidate: &Candidate| {
            candidate.bound.path_bound.or(candidate.bound.elbo.map(|elbo| -elbo.mean)).unwrap_or(f64::NAN)
        };
        let best = |candidates: &[Candidate]| {
            candidates.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).map_or(0.0, |best| best.a)
        };
        // In tenths of 1/T: whole numbers first, and then between the best one's neighbours.
        let try_all = |tenths: Vec<i32>| {
            let values = tenths
                .into_iter()
                .filter(|tenths| tenths.abs() <= 10 * REACH)
                .map(|tenths| f64::from(tenths) / (10.0 * base.horizon));
            values.filter(|&a| member(a).ends().is_ok()).map(candidate).collect::<Result<Vec<_>, _>>()
        };
        let mut candidates = try_all((-REACH..=REACH).map(|whole| 10 * whole).collect())?;
        let (centre, stride) = (
            (10.0 * base.horizon * best(&candidates)).round() as i32,
            if formula.is_some() || profiles.is_some() { 1 } else { 3 },
        );
        candidates.extend(try_all(
            (-9..=9).step_by(stride).filter(|offset| *offset != 0).map(|offset| centre + offset).collect(),
        )?);
        if candidates.iter().all(|tried| tried.a != given) {
            candidates.push(candidate(given)?);
        }
        candidates.sort_by(|a, b| a.a.total_cmp(&b.a));
        let a = best(&candidates);

        if let (None, Target::Mixture { data, samples }) = (&formula, target) {
            let points: Vec<Keyed> = (0..PROFILE_POINTS * samples)
                .map(|key| Keyed { index: key, key, x: data.draw(self.noise, key) })
                .collect();
            profiles = Some(chain::profiles(self, &points, &range, least, precision)?);
        }
        let objective: &dyn Objective = match (&formula, &profiles) {
            (Some(gaussian), _) => gaussian,
            (_, profiles) => &profiles.as_ref().expect("what has no closed form has a profile").1,
        };
        let free =
            free_grid::optimise(objective, precision, self.grid(&member(a))?.variances(), noise_variance(range.start));
        let free = with_curve(Curve::Grid { lambda: free.iter().map(|v| -v.ln()).collect() });
        let schedules =
            vec![member(0.0), with_curve(Schedule::named("cosine").expect("it is a name").curve), member(a), free];
        Ok(Tuning { a, candidates, comparison: compare(self, &schedules, held_out)?, schedules })
    }
}

fn compare(evaluator: &Evaluator, schedules: &[Schedule], target: Target) -> Result<Vec<Comparison>, EvalError> {
    let mut fresh = evaluator.clone();
    fresh.noise = evaluator.noise.fork(0);
    let measured = schedules.iter().map(|schedule| measure(&fresh, schedule, target)).collect::<Result<Vec<_>, _>>()?;
    let compare = |(name, (bound, costs)): (&str, &(ScheduleBound, Vec<f64>))| {
        let gain = Estimate::of(measured[0].1.iter().zip(costs).map(|(linear, cost)| linear - cost));
        let gain = if bound.kl_exact.is_some() { Estimate { stderr: 0.0, ..gain } } else { gain };
        Comparison { name: name.into(), bound: bound.clone(), gain }
    };
    Ok(["linear", "cosine", "tuned", "free"].into_iter().zip(&measured).map(compare).collect())
}
