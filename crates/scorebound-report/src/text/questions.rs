//! The tables of `compare`, `classify` and `outliers`, and of items by class or subfolder.

use scorebound_eval::{Classification, Differences, Estimate, Likelihood, OddRow, Outliers, Verdict};

use super::table::{Table, cell, plain};
use crate::{About, Compared, Outcome, ResultFile, compare};

/// The oddest items that are listed.
const ODDEST: usize = 10;

fn known(estimate: Estimate) -> Option<Estimate> {
    Some(estimate).filter(|estimate| estimate.mean.is_finite())
}

/// A code length, if the data is quantised.
fn bits(nats: Option<Estimate>, dim: usize, bin_width: Option<f64>) -> String {
    cell(nats.zip(bin_width).map(|(nats, width)| nats.bits_per_dim(dim, width)))
}

fn winner(verdict: Verdict) -> String {
    match verdict {
        Verdict::A => "A",
        Verdict::B => "B",
        _ => "undecided",
    }
    .into()
}

pub fn groups(likelihood: &Likelihood, about: &About) -> Option<Table> {
    let rows = likelihood.groups.iter().map(|group| {
        let [elbo, ode] = [group.elbo, group.log_p_ode].map(known);
        vec![
            group.name.clone(),
            group.samples.to_string(),
            cell(elbo),
            cell(ode),
            bits(ode.or(elbo), about.dim, about.model.bin_width),
        ]
    });
    (rows.len() > 0).then(|| Table::new(&["", "items", "ELBO, nats", "log p_ODE, nats", "bits/dim"], rows))
}

pub fn comparison(compared: &Compared, about: &About) -> Vec<Table> {
    let all = &compared.differences;
    let sides = [("A", &compared.a), ("B", &compared.b)].map(|(letter, side)| {
        let [elbo, ode] = [side.elbo, side.log_p_ode].map(known);
        let [elbo_bits, ode_bits] = [elbo, ode].map(|nats| bits(nats, about.dim, side.model.bin_width));
        vec![format!("{letter}: {}", side.model.name), cell(elbo), cell(ode), String::new(), elbo_bits, ode_bits]
    });
    let nats = |it: &Differences| [it.elbo_difference, it.log_p_ode_difference, it.log_p_sde_difference].map(cell);
    let in_bits = [compared.bits_per_dim_elbo_difference, compared.bits_per_dim_ode_difference].map(cell);
    let paired = ["A less B, paired".into()].into_iter().chain(nats(all)).chain(in_bits).collect();
    let headings = ["", "ELBO, nats", "log p_ODE, nats", "log p_SDE, nats", "ELBO, bits/dim", "ODE, bits/dim"];
    let groups = all.groups.iter().map(|group| {
        [cell(group.name.as_ref()), group.samples.to_string()]
            .into_iter()
            .chain(nats(group))
            .chain([winner(group.verdict)])
            .collect()
    });
    let by_group = Table::new(&["A less B", "items", headings[1], headings[2], headings[3], "better"], groups);
    [Table::new(&headings, sides.into_iter().chain([paired]))]
        .into_iter()
        .chain((!all.groups.is_empty()).then_some(by_group))
        .collect()
}

/// Results on the same items, the best first, each with its paired difference from that.
pub fn ranking(results: &[&ResultFile]) -> Table {
    let scored = results.iter().filter_map(|result| match &result.outcome {
        Outcome::Likelihood { summary, .. } => Some((*result, [summary.elbo, summary.log_p_ode].map(known))),
        _ => None,
    });
    let mut scored = Vec::from_iter(scored);
    let cost = |(result, [elbo, ode]): &(&ResultFile, [Option<Estimate>; 2])| {
        ode.or(*elbo).map_or(f64::INFINITY, |nats| result.about.bits(nats).mean)
    };
    scored.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    let row = |(place, &(result, [elbo, ode])): (usize, &(&ResultFile, [Option<Estimate>; 2]))| {
        let [difference, verdict] = match compare(result, scored[0].0).map(|it| it.outcome) {
            _ if place == 0 => Default::default(),
            Ok(Outcome::Comparison { summary, .. }) => {
                let it = summary.differences;
                let verdict = if it.verdict == Verdict::B { "worse" } else { "undecided" };
                [cell(it.log_p_ode_difference.or(it.elbo_difference)), verdict.into()]
            }
            _ => [String::new(), "not comparable: other settings, conditions or units".into()],
        };
        let bits = bits(ode.or(elbo), result.about.dim, result.about.model.bin_width);
        vec![result.about.model.name.clone(), cell(elbo), cell(ode), bits, difference, verdict]
    };
    let headings = ["", "ELBO, nats", "log p_ODE, nats", "bits/dim", "less the first, paired, nats", ""];
    Table::new(&headings, scored.iter().enumerate().map(row))
}

pub fn classification(summary: &Classification) -> Vec<Table> {
    let lines = [
        ("accuracy", cell(summary.accuracy), "the share of items whose label is the likeliest class"),
        ("confidence", summary.confidence.to_string(), "the mean probability of the likeliest class"),
        (
            "calibration error",
            cell(summary.calibration_error.map(|it| format!("{it:.3}"))),
            "their mean distance, in ten bins of confidence",
        ),
        ("log loss", cell(summary.log_loss), "the labels' negative log-probability, in nats"),
    ];
    let lines = lines
        .into_iter()
        .filter(|line| !line.1.is_empty())
        .map(|(name, value, meaning)| vec![name.into(), value, meaning.into()]);
    let classes = summary.by_class.iter().filter(|class| class.predicted + class.labelled > 0).map(|class| {
        let labelled = cell(summary.accuracy.map(|_| class.labelled));
        vec![
            class.name.clone(),
            class.predicted.to_string(),
            labelled,
            cell(class.accuracy),
            cell(class.mistaken_for.as_ref()),
        ]
    });
    vec![
        Table::new(&["", "", ""], lines),
        Table::new(&["class", "predicted", "labelled", "accuracy", "most mistaken for"], classes),
    ]
}

pub fn outliers(summary: &Outliers, rows: &[OddRow]) -> Vec<Table> {
    let mut oddest = Vec::from_iter(rows);
    oddest.sort_by(|a, b| b.score.total_cmp(&a.score));
    let oddest = oddest.iter().take(ODDEST).map(|row| {
        vec![
            row.name.clone(),
            plain(row.score),
            format!("{:.4}", row.p_value),
            format!("{:.1}", row.log_likelihood),
            format!("{:.1}", row.dimension),
        ]
    });
    let all = vec![
        "all".into(),
        summary.samples.to_string(),
        summary.flagged.to_string(),
        summary.log_likelihood.to_string(),
        summary.dimension.to_string(),
    ];
    let groups = summary.groups.iter().map(|it| {
        vec![
            cell(it.name.as_ref()),
            it.samples.to_string(),
            it.flagged.to_string(),
            it.log_likelihood.to_string(),
            it.dimension.to_string(),
        ]
    });
    vec![
        Table::new(&["oddest", "score", "p-value", "ELBO, nats", "dimension"], oddest),
        Table::new(&["", "items", "flagged", "ELBO, nats", "dimension"], [all].into_iter().chain(groups)),
    ]
}
