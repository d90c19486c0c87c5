//! The tables of `eval` and `sample`.

use scorebound_eval::{Bounds, Estimate, Exact, Likelihood, Samples};
use serde_json::json;

use super::table::{Table, cell, plain, words};
use crate::stored::confidence::Counts;
use crate::{About, Measures, Outcome, ResultFile};

const TRUE_DENSITY: &str = "the mixture's own log-density at these points";

/// One of the bounds' estimates.
struct Line {
    name: &'static str,
    key: &'static str,
    value: Option<Estimate>,
    exact: Option<f64>,
    meaning: &'static str,
}

fn lines(bounds: &Bounds) -> [Line; 9] {
    let line = |name, key, value, exact: Option<fn(Exact) -> f64>, meaning| Line {
        name,
        key,
        value,
        exact: bounds.exact.zip(exact).map(|(all, one)| one(all)),
        meaning,
    };
    [
        line("r₀", "r0", Some(bounds.r0), Some(|it| it.r0), "tracked along the SDE; on average above log p_SDE"),
        line("ELBO", "elbo", Some(bounds.elbo), Some(|it| it.elbo), "below log p_SDE"),
        line(
            "log p_ODE",
            "log_p_ode",
            Some(bounds.log_p_ode),
            Some(|it| it.log_p_ode),
            "the ODE model's log-likelihood",
        ),
        line(
            "R",
            "bias_bound",
            Some(bounds.bias_bound),
            Some(|it| it.bias_bound),
            "bounds the bias of r₀ and of the ELBO",
        ),
        line("R^L", "kl_lower", Some(bounds.kl_lower), Some(|it| it.kl_lower), "lower bound on KL(SDE ‖ ODE)"),
        line("R^U", "kl_upper", Some(bounds.kl_upper), Some(|it| it.kl_upper), "upper bound on KL(SDE ‖ ODE)"),
        line("tight lower", "kl_lower_tight", bounds.kl_lower_tight, None, "lower bound from all forward paths"),
        line("tight upper", "kl_upper_tight", bounds.kl_upper_tight, None, "upper bound from them"),
        line(
            "step error",
            "step_error",
            Some(bounds.step_error),
            None,
            "r₀ − log p_ODE less its value at half the steps",
        ),
    ]
}

/// One sample has none.
fn correlation(bounds: &Bounds) -> String {
    if bounds.correlation.is_nan() { "?".into() } else { format!("{:.4}", bounds.correlation) }
}

pub fn bounds(bounds: &Bounds, about: &About, counts: Counts) -> Table {
    let row = |Line { name, key, value, exact, meaning }| {
        let (value, is_density) = (value?, ["r0", "elbo", "log_p_ode", "log_p_true"].contains(&key));
        let bits = about.bits_cell(if is_density { about.bits(value) } else { about.bits_apart(value) });
        Some(vec![
            name.into(),
            value.to_string(),
            cell(counts.interval(key, value)),
            bits,
            cell(exact.map(plain)),
            meaning.into(),
        ])
    };
    let mut rows: Vec<Vec<String>> = lines(bounds).into_iter().filter_map(row).collect();
    let cells = |cells: [&str; 6]| cells.map(String::from).to_vec();
    rows.extend(bounds.exact.map(|exact| cells(["KL", "", "", "", &plain(exact.kl), "KL(SDE ‖ ODE) itself"])));
    rows.extend(row(Line {
        name: "log p",
        key: "log_p_true",
        value: bounds.log_p_true,
        exact: None,
        meaning: TRUE_DENSITY,
    }));
    rows.push(cells(["correlation", &correlation(bounds), "", "", "", "of r₀ with log p_ODE; no unit"]));
    Table::new(&["", "nats", "95% interval", "bits/dim", "exact, nats", ""], rows)
}

/// The bounds among these results, a column each.
pub fn comparison(results: &[&ResultFile]) -> Option<Table> {
    let bounds = results.iter().filter_map(|result| match &result.outcome {
        Outcome::Bounds { summary, .. } => Some((&result.about, summary)),
        _ => None,
    });
    let first = lines(bounds.clone().next()?.1);
    let row = |name: &str, value: &dyn Fn(&About, &Bounds) -> String, meaning: &str| {
        [name.into()]
            .into_iter()
            .chain(bounds.clone().map(|(about, bounds)| value(about, bounds)))
            .chain([meaning.into()])
            .collect()
    };
    let mut rows: Vec<Vec<String>> = (0..first.len())
        .filter(|&at| bounds.clone().any(|(_, bounds)| lines(bounds)[at].value.is_some()))
        .map(|at| row(first[at].name, &|_, bounds| cell(lines(bounds)[at].value), first[at].meaning))
        .collect();
    rows.push(row("correlation", &|_, bounds| correlation(bounds), "of r₀ with log p_ODE; no unit"));
    rows.push(row(
        "bits/dim",
        &|about, bounds| about.bits_cell(about.bits(bounds.log_p_ode)),
        "of the model's own samples, by the ODE",
    ));
    let headings: Vec<&str> =
        ["nats"].into_iter().chain(bounds.clone().map(|(about, _)| about.model.name.as_str())).chain([""]).collect();
    Some(Table::new(&headings, rows))
}

/// The bounds of several models in one table.
pub fn side_by_side(results: &[&ResultFile]) -> String {
    cell(comparison(results))
}

fn density_table<'a>(
    about: &About,
    counts: Counts,
    lines: impl IntoIterator<Item = (String, Option<Estimate>, &'a str)>,
) -> Table {
    let row = |(name, value, meaning): (String, Option<Estimate>, &str)| {
        Some(vec![
            name,
            value?.to_string(),
            cell(value?.interval(counts.samples)),
            about.bits_cell(about.bits(value?)),
            meaning.into(),
        ])
    };
    Table::new(&["", "nats", "95% interval", "bits/dim", ""], lines.into_iter().filter_map(row))
}

pub fn likelihood(likelihood: &Likelihood, about: &About, counts: Counts) -> Table {
    let mut how = match about.setting("dequantize").as_str() {
        Some("none") | None => String::new(),
        Some(name) => format!(", {name} dequantisation"),
    };
    how += &cell(
        about
            .setting("importance_draws")
            .as_u64()
            .filter(|draws| *draws > 1)
            .map(|draws| format!(", importance-weighted over {draws} draws")),
    );
    let elbo = match about.setting("elbo").as_str() {
        Some("discrete") => "below the SDE model's log-likelihood (discrete, with its reconstruction term)".into(),
        kind => format!("below the SDE model's log-likelihood ({}{how})", cell(kind)),
    };
    let solver = about.setting("ode");
    let solver =
        solver["accuracy"].as_f64().map_or(words(&solver["solver"]), |nats| format!("accuracy {} nats", nats as f32));
    let ode = format!("the ODE model's log-likelihood ({solver}{how})");
    let lines = [
        ("ELBO", Some(likelihood.elbo), elbo.as_str()),
        (
            "log p_SDE",
            likelihood.log_p_sde,
            "from forward paths; below the SDE model's log-likelihood, and tending to it",
        ),
        ("log p_ODE", Some(likelihood.log_p_ode), &ode),
        ("median ELBO", likelihood.median_elbo, "of the items"),
        ("median log p_ODE", likelihood.median_log_p_ode, "of the items"),
        ("forward", likelihood.log_p_forward, "tracked along the forward process; its mean is the pointwise ELBO"),
        ("log p", likelihood.log_p_true, TRUE_DENSITY),
    ];
    let left_out = about.setting("only").as_str().map(|only| if only == "ode" { "ELBO" } else { "ODE" });
    let lines = lines.into_iter().filter(|line| left_out.is_none_or(|name| !line.0.ends_with(name)));
    density_table(about, counts, lines.map(|(name, value, meaning)| (name.into(), value, meaning)))
}

pub fn samples(samples: &Samples, about: &About, counts: Counts) -> Table {
    let whole = [
        ("log-density".into(), Some(samples.log_density), "tracked along each sample's path"),
        ("log p".into(), samples.log_p_true, TRUE_DENSITY),
    ];
    let groups = samples.groups.iter().map(|group| {
        (
            format!("λ = {} {}", cell(group.threshold), cell(json!(group.variation).as_str())),
            Some(group.log_density),
            "",
        )
    });
    // A mean over an item's variations would mean nothing.
    let is_of_item = samples.groups.iter().any(|group| group.variation.is_some());
    density_table(about, counts, whole.into_iter().filter(|_| !is_of_item).chain(groups))
}

pub fn measures(measures: &Measures) -> Table {
    let rows = measures.columns.iter().zip(&measures.means);
    Table::new(
        &["", "mean", "unit"],
        rows.map(|(column, mean)| vec![column.name.to_string(), mean.to_string(), column.unit.to_string()]),
    )
}
