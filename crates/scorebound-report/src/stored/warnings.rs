//! Reasons not to trust a result.

use scorebound_eval::{Likelihood, Modes, Solve, Status};

use crate::{About, Judged, Outcome};

/// Below this many steps of the SDE, or half as many of the ODE, a density means little.
const FEWEST_STEPS: u64 = 32;
const RAISE_STEPS: &str = "these numbers mean little: raise ‘steps’";
/// Above this λ, 0.7% of the signal's variance remains, and the prior no longer fits.
const HIGHEST_START: f64 = -5.0;
const MOST_NAMED: usize = 10;
/// The items for each feature below which the Fréchet distance is mostly its bias.
const FRECHET_ITEMS: usize = 25;

/// A warning for a range of λ that starts with too little noise.
pub fn poor_prior(lambda_min: f64) -> Option<String> {
    (lambda_min > HIGHEST_START).then(|| format!("The range starts at λ = {lambda_min:.2}, where much of the signal remains, so the Gaussian prior fits poorly."))
}

fn runaways(Likelihood { runaways, samples, .. }: &Likelihood) -> Option<String> {
    let (named, more) = runaways.split_at(runaways.len().min(MOST_NAMED));
    (!named.is_empty()).then(|| {
        format!(
            "The ODE ran away on {} of {samples} items, so its mean says little: read the median. They are {}{}. Where their `log_p_ode_error` is large, the solver is at fault; otherwise the model is poor so far from its training data.",
            runaways.len(),
            named.join(", "),
            if more.is_empty() { "" } else { " and more, which the result's `runaways` lists" }
        )
    })
}

/// Says how many rows missed the ODE's accuracy, and why.
fn unresolved(outcome: &Outcome) -> Vec<String> {
    let solves: Vec<Option<Solve>> = match outcome {
        Outcome::Bounds { per_sample, .. } => per_sample.iter().map(|row| row.solve).collect(),
        Outcome::Likelihood { per_sample, .. } => per_sample.iter().map(|row| row.solve).collect(),
        Outcome::Samples { per_sample, .. } => per_sample.iter().map(|row| row.solve).collect(),
        _ => Vec::new(),
    };
    let reasons = [
        (Status::OutOfCalls, "The ODE used up its calls", "Their errors are larger; raise ‘max_calls’ to lower them."),
        (Status::BeyondRange, "The density still moves at an end of the range of λ", "Their errors are larger."),
        (Status::NotFinite, "The ODE's path left the range of a float", "They have no value, and nor has the mean."),
    ];
    let warning = |(status, what, advice): (Status, &str, &str)| {
        let count = solves.iter().flatten().filter(|solve| solve.status == Some(status)).count();
        (count > 0).then(|| format!("{what} for {count} of {} rows, whose status is {status}. {advice}", solves.len()))
    };
    reasons.into_iter().filter_map(warning).collect()
}

pub fn of(about: &About, outcome: &Outcome) -> Vec<String> {
    let mut warnings = Vec::from_iter(about.cpu_agreement.and_then(|agreement| agreement.warning()));
    let steps = about.setting("steps").as_u64().unwrap_or(u64::MAX);
    let too_few = |steps: u64, fewest: u64, advice: &str| {
        (steps < fewest).then(|| format!("With fewer than {fewest} steps {advice}."))
    };
    let is_scheduled = about.setting("sampler")["name"] == "scheduled" || !about.setting("schedule").is_null();
    if !is_scheduled {
        warnings.extend(poor_prior(about.model.process.lambda_min()));
    }
    match outcome {
        Outcome::Bounds { summary, .. } => {
            warnings.extend(too_few(steps, FEWEST_STEPS, RAISE_STEPS));
            warnings.extend(summary.warning());
        }
        Outcome::Samples { .. } | Outcome::Landscape { .. } if !is_scheduled => {
            warnings.extend(too_few(steps, FEWEST_STEPS, RAISE_STEPS))
        }
        Outcome::Measures { .. } if about.data.is_none() => warnings.extend(too_few(steps, FEWEST_STEPS, RAISE_STEPS)),
        Outcome::Likelihood { summary, .. } => {
            warnings.extend(runaways(summary));
            let has_even_steps = about.setting("only") != "elbo" && about.setting("ode")["solver"] != "adaptive";
            warnings.extend(too_few(
                about.setting("ode")["steps"].as_u64().filter(|_| has_even_steps).unwrap_or(u64::MAX),
                FEWEST_STEPS / 2,
                "of the ODE, which takes half of ‘steps’, these numbers mean little: raise ‘steps’ or ‘ode_steps’",
            ));
            if about.model.bin_width.is_some() && about.setting("dequantize") == "none" {
                warnings.push("Without dequantisation a density is taken at the levels themselves, so its bits/dim bound no code length.".into());
            }
        }
        Outcome::Quality { summary: Judged { quality, suspected_copies, .. }, .. } => {
            let (count, needed) = (quality.samples.min(quality.reference_items), FRECHET_ITEMS * quality.feature_count);
            warnings.extend((count < needed).then(|| {
                format!("The Fréchet distance is far too high with {count} items for {} features, and compares only at equal counts; it wants {needed} or more. Read the kernel distance.", quality.feature_count)
            }));
            warnings.extend(suspected_copies.filter(|copies| *copies > 3 + quality.samples / 20).map(|copies| {
                format!("{copies} samples are nearer to a training item than 99 in 100 held-out items are. They may be copies, or only smoother than the data: look at them in the report.")
            }));
        }
        Outcome::Modes(Modes { singular_at: Some(log_snr), .. }) => {
            warnings.push(format!("A is singular at λ = {log_snr:.4}: the mode that eq. 16 followed vanishes or splits there, so it has no end."));
        }
        Outcome::ScheduleTune { tuning, .. }
            if [tuning.candidates.first(), tuning.candidates.last()].iter().flatten().any(|end| end.a == tuning.a) =>
        {
            warnings.push(
                "The best a lies at the edge of the search, so the family may suit this data badly; see the free grid."
                    .into(),
            );
        }
        _ => {}
    }
    warnings.extend(unresolved(outcome));
    warnings
}
