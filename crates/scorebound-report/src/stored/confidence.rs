//! A result's 95% intervals, and what they say in one sentence.

use std::collections::BTreeMap;

use scorebound_eval::{Estimate, ImageLandscape, Interval, Level, ScheduleBound, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{About, Compared, Outcome};

/// How many independent values a result's errors come from.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub samples: usize,
    /// Those that were run again at half the steps.
    repeated: usize,
    /// Whether the upper bounds are corrected by them, and so have much of their error from them.
    is_corrected: bool,
}

impl Counts {
    pub fn of(about: &About, outcome: &Outcome) -> Self {
        let of = |samples| Self { samples, ..Self::default() };
        match outcome {
            Outcome::Bounds { summary, per_sample } => Self {
                samples: summary.samples,
                repeated: per_sample.iter().filter(|row| row.step_error.is_some()).count(),
                is_corrected: per_sample.iter().any(|row| row.step_correction.is_some()),
            },
            // A lone item's error is from at least four repeats.
            Outcome::Likelihood { summary, .. } if summary.samples == 1 => {
                of(about.setting("repeats").as_u64().unwrap_or(1).max(4) as usize)
            }
            Outcome::Likelihood { summary, .. } => of(summary.samples),
            Outcome::Samples { per_sample, .. } => of(per_sample.chunk_by(|a, b| a.index == b.index).count()),
            Outcome::Measures { summary, .. } => of(summary.samples),
            Outcome::Comparison { summary, .. } => of(summary.differences.samples),
            Outcome::Classification { summary, .. } => of(summary.samples),
            Outcome::Outliers { summary, .. } => of(summary.samples),
            _ => of(0),
        }
    }

    /// That of the estimate with this key.
    pub fn interval(self, key: &str, estimate: Estimate) -> Option<Interval> {
        let is_of_repeated = key == "step_error" || self.is_corrected && key.starts_with("kl_upper");
        estimate.interval(if is_of_repeated { self.repeated } else { self.samples })
    }
}

/// The estimates among the fields of `summary`, by their keys.
fn estimates(summary: impl Serialize) -> Vec<(String, Estimate)> {
    let Value::Object(fields) = json!(summary) else { return Vec::new() };
    let objects = fields.into_iter().filter(|(_, value)| value.is_object());
    objects.filter_map(|(key, value)| Some((key, Estimate::deserialize(value).ok()?))).collect()
}

/// The intervals of estimates from `count` values, with `prefix` before their keys.
fn under(prefix: &str, estimates: Vec<(String, Estimate)>, count: usize) -> BTreeMap<String, Interval> {
    let interval = |(key, estimate): (String, Estimate)| Some((format!("{prefix}{key}"), estimate.interval(count)?));
    estimates.into_iter().filter_map(interval).collect()
}

fn of_landscape(levels: &[Level], images: Option<&ImageLandscape>) -> BTreeMap<String, Interval> {
    let mut intervals = BTreeMap::new();
    for (at, level) in levels.iter().enumerate() {
        let count = level.per_sample.len();
        intervals.extend(under(&format!("levels.{at}."), estimates(level), count));
        intervals.extend(under(&format!("levels.{at}.contest."), estimates(&level.contest), count));
    }
    for (at, blur) in images.iter().flat_map(|images| images.blurs.iter().enumerate()) {
        intervals.extend(under(&format!("images.blurs.{at}."), estimates(blur), blur.per_image.len()));
    }
    intervals
}

/// Those of `estimates` and of the bound's terms, but for the total variation, which is no mean.
fn of_schedule(
    prefix: &str,
    mut estimates: Vec<(String, Estimate)>,
    bound: &ScheduleBound,
) -> BTreeMap<String, Interval> {
    let means = json!(bound);
    let term = |(key, stderr): (&String, &Option<f64>)| {
        Some((key.clone(), Estimate { mean: means[key].as_f64()?, stderr: (*stderr)? }))
    };
    estimates.extend(bound.stderr.iter().filter(|(key, _)| *key != "total_variation").filter_map(term));
    under(prefix, estimates, bound.samples.unwrap_or(0))
}

/// The interval of each mean of a result, by its key, or by its path of keys and places.
pub fn intervals(about: &About, outcome: &Outcome) -> BTreeMap<String, Interval> {
    let estimates = match outcome {
        Outcome::Bounds { summary, .. } => estimates(summary),
        Outcome::Likelihood { summary, .. } => estimates(summary),
        Outcome::Samples { summary, .. } => estimates(summary),
        Outcome::Comparison { summary, .. } => estimates(summary),
        Outcome::Classification { summary, .. } => {
            let mut intervals = under("", estimates(summary), summary.samples);
            intervals.extend(
                summary.accuracy.and_then(|share| Some(("accuracy".into(), share.interval_of_share(summary.samples)?))),
            );
            return intervals;
        }
        Outcome::Outliers { summary, .. } => estimates(summary),
        // The jackknife of precision and recall has at most twenty parts.
        Outcome::Quality { summary, .. } => {
            let count = summary.quality.samples.min(summary.quality.reference_items);
            let (shares, others) =
                estimates(summary).into_iter().partition(|(key, _)| ["precision", "recall"].contains(&key.as_str()));
            let mut shares = Vec::from_iter(under("", shares, count.min(20)));
            shares.iter_mut().for_each(|(_, it)| (it.low, it.high) = (it.low.max(0.0), it.high.min(1.0)));
            return shares.into_iter().chain(under("", others, count)).collect();
        }
        Outcome::Measures { summary, .. } => {
            summary.columns.iter().map(|column| column.name.to_string()).zip(summary.means.iter().copied()).collect()
        }
        Outcome::Landscape { levels, images, .. } => return of_landscape(levels, images.as_ref()),
        Outcome::ScheduleBound(bound) => return of_schedule("", estimates(bound), bound),
        Outcome::ScheduleTune { tuning, .. } => {
            let each = tuning.comparison.iter().enumerate().flat_map(|(at, schedule)| {
                of_schedule(&format!("comparison.{at}."), estimates(schedule), &schedule.bound)
            });
            return each.collect();
        }
        Outcome::Modes(_) => Vec::new(),
    };
    let counts = Counts::of(about, outcome);
    estimates.into_iter().filter_map(|(key, estimate)| counts.interval(&key, estimate).map(|it| (key, it))).collect()
}

pub fn conclusion(outcome: &Outcome, intervals: &BTreeMap<String, Interval>, has_warnings: bool) -> Option<String> {
    let best = |keys: [&str; 2]| keys.iter().find_map(|key| intervals.get(*key).copied());
    let opening = if has_warnings { "Warnings aside, with 95% confidence" } else { "With 95% confidence" };
    match outcome {
        Outcome::Bounds { .. } => {
            let (Some(lower), Some(upper)) =
                (best(["kl_lower_tight", "kl_lower"]), best(["kl_upper_tight", "kl_upper"]))
            else {
                return Some("One sample has no standard error, so these numbers bound nothing.".into());
            };
            let (least, most) = (lower.round(lower.low), upper.round(upper.high));
            Some(if upper.high <= lower.low.max(0.0) {
                "The bounds leave no room for the KL, by chance or through the solvers' error, so take more samples or steps.".into()
            } else if lower.low > 0.0 {
                format!(
                    "{opening} the SDE and the ODE are different models, between {least} and {most} nats apart in KL."
                )
            } else {
                format!(
                    "{opening} the SDE and the ODE are at most {most} nats apart in KL, and they may be the same model."
                )
            })
        }
        Outcome::Likelihood { summary, .. } => {
            let ode = intervals.get("log_p_ode").map(|ode| format!("of {ode} nats under the ODE"));
            let sde = best(["log_p_sde", "elbo"]).map(|sde| sde.round(sde.low));
            let what = if summary.samples == 1 { "this item has a" } else { "items like these have a mean" };
            let values = match (ode, sde) {
                (Some(ode), Some(least)) => format!("{ode}, and of at least {least} under the SDE"),
                (None, Some(least)) if summary.runaways.is_empty() => format!("of at least {least} nats under the SDE"),
                (ode, _) => ode?,
            };
            Some(format!("{opening} {what} log-likelihood {values}."))
        }
        Outcome::Comparison { summary, .. } => Some(verdict(summary, intervals, opening)),
        Outcome::Classification { .. } => intervals.get("accuracy").map(|share| {
            format!(
                "{opening} the model classifies {:.1}% to {:.1}% of items like these rightly.",
                100.0 * share.low,
                100.0 * share.high
            )
        }),
        Outcome::Quality { .. } => intervals.get("kernel_distance").map(|distance| match distance.low > 0.0 {
            true => format!("{opening} the samples differ from the reference, by a kernel distance of {distance}."),
            false => format!(
                "{opening} the kernel distance is at most {}, and the samples may be like the reference.",
                distance.round(distance.high)
            ),
        }),
        Outcome::Outliers { summary, .. } => Some(format!(
            "{} of {} items are flagged. Of as many items like the reference's, up to {:.1} would be on average.",
            summary.flagged, summary.samples, summary.expected
        )),
        _ => None,
    }
}

fn verdict(compared: &Compared, intervals: &BTreeMap<String, Interval>, opening: &str) -> String {
    let measures = [("log_p_ode_difference", "log-likelihood under the ODE"), ("elbo_difference", "ELBO")];
    let Some((interval, measure)) = measures.iter().find_map(|(key, name)| Some((*intervals.get(*key)?, name))) else {
        return "Undecided: the difference has no standard error; compare more items.".into();
    };
    let better = |letter, side: &crate::Side, [least, most]: [f64; 2]| {
        let (name, least, most) = (&side.model.name, interval.round(least), interval.round(most));
        format!(
            "{opening} {letter} ({name}) is the better model of items like these: its {measure} is {least} to {most} nats higher."
        )
    };
    match compared.differences.verdict {
        Verdict::A => better("A", &compared.a, [interval.low, interval.high]),
        Verdict::B => better("B", &compared.b, [-interval.high, -interval.low]),
        _ if interval.low > 0.0 || interval.high < 0.0 => {
            "Undecided: the ODE's likelihood prefers one model and the ELBO the other, so it depends on the sampler."
                .into()
        }
        _ => format!(
            "Undecided: A's {measure} less B's is {interval} nats, which may be 0. More items would narrow that."
        ),
    }
}
