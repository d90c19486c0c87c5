//! The plots of `compare`, `classify` and `outliers`.

use scorebound_eval::{ClassRow, Estimate, OddRow, PairRow};

use super::figure::{Figure, distributions};

pub fn differences(rows: &[PairRow]) -> Figure {
    let elbo = rows.iter().filter_map(|row| row.elbo_difference).collect();
    let ode = rows.iter().filter_map(|row| row.log_p_ode_difference).collect();
    distributions("differences", "A less B, item by item", "nats", [("ELBO".into(), elbo), ("ODE".into(), ode)])
}

/// Accuracy against confidence, in up to ten groups of equally many items.
pub fn reliability(rows: &[ClassRow]) -> Figure {
    let mut judged =
        Vec::from_iter(rows.iter().filter_map(|row| Some((row.confidence(), f64::from(row.label? == row.predicted)))));
    judged.sort_by(|a, b| a.0.total_cmp(&b.0));
    let groups = judged.chunks(judged.len().div_ceil(10).max(20));
    let points =
        groups.map(|group| (Estimate::of(group.iter().map(|it| it.0)).mean, Estimate::of(group.iter().map(|it| it.1))));
    Figure::new("reliability", "Calibration, ± 2 standard errors", "confidence", "accuracy")
        .intervals("items", points)
        .line("equality", judged.first().into_iter().flat_map(|lowest| [[lowest.0; 2], [1.0; 2]]))
}

pub fn p_values(rows: &[OddRow]) -> Figure {
    let values = rows.iter().map(|row| row.p_value).collect();
    distributions("p-values", "The items' p-values", "p-value", [("items".into(), values)])
        .line("items like the reference's", [[0.0; 2], [1.0; 2]])
}
