//! The plots of each kind of result.

mod figure;
mod questions;
mod regions;
pub mod training;

use scorebound_eval::{Bounds, BoundsRow, Candidate, Estimate, ScheduleBound, Stage, Tuning};

use crate::{Outcome, ResultFile};
pub use figure::Figure;
use figure::distributions;

pub fn of(result: &ResultFile) -> Vec<Figure> {
    let about = &result.about;
    let mut figures = match &result.outcome {
        Outcome::Bounds { summary, per_sample } => {
            let own = paths(per_sample.iter().map(|row| &row.path));
            vec![bounds(&[result]), closing(summary), gap(summary), scatter(per_sample), own]
        }
        Outcome::Samples { per_sample, .. } => vec![paths(per_sample.iter().map(|row| &row.path))],
        Outcome::Likelihood { per_sample, .. } => {
            let shown = |value| if about.model.latent { value } else { about.bits(value) }.mean;
            let (elbo, ode) = per_sample.iter().map(|row| (shown(row.elbo), shown(row.log_p_ode))).unzip();
            let groups = [("ELBO".into(), elbo), ("ODE".into(), ode)];
            let unit = if about.model.latent { "nats" } else { "bits/dim" };
            vec![distributions("likelihoods", "Likelihood of the items", unit, groups)]
        }
        Outcome::Comparison { per_sample, .. } => vec![questions::differences(per_sample)],
        Outcome::Classification { per_sample, .. } => vec![questions::reliability(per_sample)],
        Outcome::Outliers { per_sample, .. } => vec![questions::p_values(per_sample)],
        Outcome::Modes(modes) => modes.curves.iter().map(regions::modes).collect(),
        Outcome::Landscape { levels, points, images } => regions::landscape(levels, points, images.as_ref(), about),
        Outcome::ScheduleBound(_) | Outcome::Measures { .. } | Outcome::Quality { .. } => Vec::new(),
        Outcome::ScheduleTune { tuning, .. } => search(tuning),
    };
    figures.retain(|figure| !figure.is_empty());
    figures
}

/// R^L, R^U and R of each result that has them.
pub fn bounds(results: &[&ResultFile]) -> Figure {
    let figure = Figure::new("bounds", "The bounds, ± 2 standard errors", "", "nats")
        .categories(["R^L", "R^U", "R"].map(String::from).into());
    results.iter().enumerate().fold(figure, |figure, (place, result)| match &result.outcome {
        Outcome::Bounds { summary, .. } => {
            let shift = 0.5 * ((place as f64 + 0.5) / results.len() as f64 - 0.5);
            figure.intervals(
                &result.about.model.name,
                [(shift, summary.kl_lower), (1.0 + shift, summary.kl_upper), (2.0 + shift, summary.bias_bound)],
            )
        }
        _ => figure,
    })
}

fn closing(bounds: &Bounds) -> Figure {
    let along =
        |bound: fn(&Stage) -> Estimate| bounds.closing.iter().map(move |it| ((it.paths as f64).log2(), bound(it)));
    Figure::new("closing", "The bounds as paths are added, ± 2 standard errors", "log₂ of the paths", "nats")
        .intervals("lower", along(|stage| stage.kl_lower))
        .intervals("upper", along(|stage| stage.kl_upper))
}

fn gap(bounds: &Bounds) -> Figure {
    let gaps = bounds.gap_by_lambda.iter().map(|gap| (gap.lambda, gap.kl_upper));
    Figure::new("gap", "Where the gap arises, ± 2 standard errors", "λ at which sampling stops", "R^U, nats")
        .intervals("", gaps)
}

/// The paper's figure 4.
fn scatter(rows: &[BoundsRow]) -> Figure {
    let ends = [f64::min, f64::max].map(|end| [rows.iter().map(|row| row.log_p_ode).fold(f64::NAN, end); 2]);
    Figure::new("scatter", "r₀ and the ELBO against the ODE", "log p_ODE, nats", "nats")
        .dots("r₀", rows.iter().map(|row| [row.log_p_ode, row.r0]))
        .dots("ELBO", rows.iter().map(|row| [row.log_p_ode, row.elbo]))
        .line("equality", ends)
}

/// The paper's figure 3.
fn paths<'a>(paths: impl Iterator<Item = &'a Vec<[f64; 2]>>) -> Figure {
    paths.fold(Figure::new("paths", "Density along sampling paths", "λ", "log-density of x, nats"), |figure, path| {
        figure.line("", path.iter().copied())
    })
}

/// Each term against a, and what was minimised beside the baselines.
fn search(tuning: &Tuning) -> Vec<Figure> {
    type Term = fn(&ScheduleBound) -> Option<f64>;
    let along =
        |term: Term| tuning.candidates.iter().filter_map(move |Candidate { a, bound, .. }| Some([*a, term(bound)?]));
    let beside_baselines = |figure: Figure, term: Term| {
        let ends = [tuning.candidates.first(), tuning.candidates.last()].into_iter().flatten();
        let baselines = tuning.comparison.iter().filter(|other| other.name != "tuned");
        baselines.fold(figure.line("family β_a", along(term)), |figure, other| {
            figure.line(&other.name, ends.clone().filter_map(|end| Some([end.a, term(&other.bound)?])))
        })
    };
    let terms: [(&str, &str, Term); 8] = [
        ("tune-path-bound", "Path bound", |bound| bound.path_bound),
        ("tune-kl", "True KL", |bound| bound.kl_exact),
        ("tune-theorem", "The theorem's bound", |bound| bound.theorem_bound),
        ("tune-e1", "Mixing, by the theorem", |bound| bound.e1),
        ("tune-e1-exact", "Mixing, as in the proof", |bound| bound.e1_exact),
        ("tune-e2", "Approximation", |bound| bound.e2),
        ("tune-e3", "Discretisation, by the theorem", |bound| bound.e3),
        ("tune-e3-exact", "Discretisation, as in the proof", |bound| bound.e3_exact),
    ];
    let elbo = Figure::new("tune-elbo", "ELBO: the family on the search's data, others held out", "a", "nats");
    let figures =
        terms.map(|(name, title, term)| beside_baselines(Figure::new(name, title, "a", "nats").logarithmic(), term));
    figures.into_iter().chain([beside_baselines(elbo, |bound| Some(bound.elbo?.mean))]).collect()
}
