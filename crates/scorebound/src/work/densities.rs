//! What the results of several jobs show alike: a table of log-densities, and their paths.

use scorebound_eval::{Estimate, Solve};
use scorebound_report::{Cell, Figure, Table, cell};

use crate::results::About;

/// What `log_p_true` means.
pub const TRUE_DENSITY: &str = "the mixture's own log-density at these points";

/// Each line is a name, a mean of `count` log-densities if there is one, and what that means.
pub fn density_table<'a>(
    about: &About,
    count: usize,
    lines: impl IntoIterator<Item = (&'a str, Option<Estimate>, &'a str)>,
) -> Table {
    let row = |(name, value, meaning): (&str, Option<Estimate>, &str)| {
        let bits = about.bits_cell(about.bits(value?));
        Some(vec![name.into(), value?.to_string(), cell(value?.interval(count)), bits, meaning.into()])
    };
    Table::new(&["", "nats", "95% interval", "bits/dim", ""], lines.into_iter().filter_map(row))
}

/// Figure 3 of Karczewski et al.
pub fn density_paths<'a>(paths: impl Iterator<Item = &'a Vec<[f64; 2]>>) -> Figure {
    let figure = Figure::new("paths", "Density along sampling paths", "λ", "log-density of x, nats");
    paths.fold(figure, |figure, path| figure.line("", path.iter().copied()))
}

pub fn status_cell(solve: Option<Solve>) -> Cell {
    Cell::text("status", solve.and_then(|solve| solve.status).map(|status| status.to_string()).as_ref())
}

/// The estimate, unless it was not made.
pub fn known(estimate: Estimate) -> Option<Estimate> {
    Some(estimate).filter(|estimate| estimate.mean.is_finite())
}
