//! The comparison of two results on the same items.

use scorebound_eval::{Differences, Estimate, Likelihood, LikelihoodRow, PairRow};
use serde_json::json;

use crate::{About, Compared, Outcome, ReportError, ResultFile, Side};

/// The settings that belong to a model and not to its measurement, or that change no value.
const OWN: [&str; 10] = [
    "class",
    "conditions",
    "forward",
    "given",
    "given_columns",
    "guidance",
    "labels",
    "precision",
    "resize",
    "transform",
];

/// Ends of λ that are this near are the same, as one that was copied from printed output is.
const SAME_END: f64 = 1e-3;

type Scores<'a> = (&'a About, &'a Likelihood, &'a [LikelihoodRow]);

fn scores(result: &ResultFile) -> Result<Scores<'_>, String> {
    match &result.outcome {
        Outcome::Likelihood { summary, per_sample } => Ok((&result.about, summary, per_sample)),
        _ => Err(format!("that of {} holds no scores of data", result.about.model.name)),
    }
}

fn is_conditional(about: &About) -> bool {
    ["class", "given", "conditions"].iter().any(|key| ![json!(null), json!(["none"])].contains(about.setting(key)))
}

/// Why the difference of two results would not be that of their models.
fn obstacle((a, _, a_rows): Scores, (b, _, b_rows): Scores) -> Option<String> {
    let differs = |key: &str| a.setting(key) != b.setting(key);
    let both_have = |key: &str| a.settings.contains_key(key) && b.settings.contains_key(key);
    let mut settings = a.settings.keys().chain(b.settings.keys()).filter(|key| !OWN.contains(&key.as_str()));
    let apart = |what: &str, one: &dyn ToString, other: &dyn ToString| {
        format!("they differ in {what} ({} and {})", one.to_string(), other.to_string())
    };
    let [a_range, b_range] = [a, b].map(|about| [about.model.process.lambda_min(), about.model.process.lambda_max()]);
    Some(if a_rows.len() != b_rows.len() {
        apart("their number of items", &a_rows.len(), &b_rows.len())
    } else if let Some((one, other)) = a_rows.iter().zip(b_rows).find(|(one, other)| one.key != other.key) {
        format!(
            "they are of other items, or of items in other units: `{}` and `{}` have different values",
            one.name, other.name
        )
    } else if a.model.bin_width.is_some() != b.model.bin_width.is_some() || a.model.latent != b.model.latent {
        "only one is of levels, or of latents, so their densities are in other units".into()
    } else if is_conditional(a) != is_conditional(b) {
        "only one is conditional, and p(x | c) is no rival of p(x); score that model with ‘unconditional’".into()
    } else if ["class", "given"].iter().any(|key| both_have(key) && differs(key))
        || is_conditional(a)
            && !a.settings.contains_key("conditions")
            && !b.settings.contains_key("conditions")
            && differs("class")
    {
        "their items had other conditions".into()
    } else if a_range.iter().zip(b_range).any(|(one, other)| (one - other).abs() > SAME_END) {
        let [one, other] = [a_range, b_range].map(|[low, high]| format!("{low:.3} to {high:.3}"));
        apart("their range of λ", &one, &other)
            + ", so their densities are blurred differently; compare the models on the data, or give both one ‘lambda_min’ and ‘lambda_max’"
    } else if let Some(key) = settings.find(|key| differs(key)) {
        apart(key, a.setting(key), b.setting(key))
    } else if a.estimand() != b.estimand() {
        apart("their estimators' version", &a.estimator_version, &b.estimator_version)
    } else {
        return (a.seed != b.seed).then(|| apart("their seed", &a.seed, &b.seed));
    })
}

/// The first result's scores less the second's, item by item. They must be of the same items, estimators and noise.
pub fn compare(first: &ResultFile, second: &ResultFile) -> Result<ResultFile, ReportError> {
    let refusal = |why| ReportError::Compare(format!("these results cannot be compared: {why}"));
    let (a, b) = (scores(first).map_err(refusal)?, scores(second).map_err(refusal)?);
    obstacle(a, b).map_or(Ok(()), |why| Err(refusal(why)))?;
    // A level's probability is its density times its bin, which is narrower for a model whose pixels span [0, 1].
    let widths = a.0.model.bin_width.zip(b.0.model.bin_width);
    let offset = widths.map_or(0.0, |(one, other)| a.0.dim as f64 * (one / other).ln());
    let per_sample = Vec::from_iter(a.2.iter().zip(b.2).map(|(one, other)| PairRow::of(one, other, offset)));
    let differences = Differences::of(&per_sample);
    let bits = |nats: Option<Estimate>| widths.and(nats).map(|nats| nats.bits_per_dim(a.0.dim, 1.0));
    let side =
        |(about, means, _): Scores| Side { model: about.model.clone(), elbo: means.elbo, log_p_ode: means.log_p_ode };
    let summary = Compared {
        bits_per_dim_elbo_difference: bits(differences.elbo_difference),
        bits_per_dim_ode_difference: bits(differences.log_p_ode_difference),
        differences,
        a: side(a),
        b: side(b),
    };

    let mut about = a.0.clone().with_settings(json!({ "b": b.0.model.fingerprint }));
    about.absorb(b.0);
    let of_each = |texts: fn(&ResultFile) -> &Vec<String>| {
        let own = |letter: &str, own, other| {
            let is_shared = |text: &String| texts(other).contains(text);
            let shown = texts(own).iter().filter(|text| letter == "A" || !is_shared(text));
            Vec::from_iter(shown.map(|text| if is_shared(text) { text.clone() } else { format!("{letter}: {text}") }))
        };
        [own("A", first, second), own("B", second, first)].concat()
    };
    about.notes = of_each(|result| &result.about.notes);
    about.shard = None;
    let outcome = Outcome::Comparison { summary: summary.into(), per_sample };
    Ok(ResultFile::with_warnings(about, first.calls + second.calls, outcome, of_each(|result| &result.warnings)))
}
