//! Results as tables that people read.

mod densities;
mod paths;
mod quality;
mod questions;
mod regions;
mod schedules;
mod table;

use std::fmt;

use crate::stored::confidence::Counts;
use crate::{About, Outcome, ResultFile};
pub use densities::{comparison, side_by_side};
pub use questions::ranking;
pub use table::Table;
use table::{cell, listed, words};

impl ResultFile {
    pub(crate) fn title(&self) -> String {
        let about = &self.about;
        let what = match &self.outcome {
            Outcome::Bounds { summary, .. } => format!("bounds from {} samples", summary.samples),
            Outcome::Likelihood { summary, .. } => format!("likelihood of {} items", summary.samples),
            Outcome::Samples { summary, .. } => format!("{} samples", summary.samples),
            Outcome::Measures { summary, .. } => {
                format!("{} over {} points", words(about.setting("estimator")), summary.samples)
            }
            Outcome::Comparison { summary, .. } => {
                format!("compared with {} over {} items", summary.b.model.name, summary.differences.samples)
            }
            Outcome::Classification { summary, .. } => format!("classes of {} items", summary.samples),
            Outcome::Outliers { summary, .. } => format!("outliers among {} items", summary.samples),
            Outcome::Quality { summary, .. } => format!("quality of {} samples", summary.quality.samples),
            Outcome::Modes(_) => "modes".into(),
            Outcome::Landscape { .. } => "landscape".into(),
            Outcome::ScheduleBound(_) => "error of the exponential integrator".into(),
            Outcome::ScheduleTune { tuning, .. } => format!("tuned schedule, a = {}", tuning.a),
        };
        let data = cell(about.data.as_ref().map(|data| format!(", on {} (split: {})", data.source, data.split)));
        format!(
            "{}: {what}{data}{}",
            about.model.name,
            cell(about.shard.map(|shard| format!(", shard {}/{}", shard.index, shard.count)))
        )
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        let (about, counts) = (&self.about, Counts::of(&self.about, &self.outcome));
        match &self.outcome {
            Outcome::Bounds { summary, .. } => {
                [densities::bounds(summary, about, counts)].into_iter().chain(paths::bounds(summary)).collect()
            }
            Outcome::Likelihood { summary, .. } => [densities::likelihood(summary, about, counts)]
                .into_iter()
                .chain(paths::likelihood(summary))
                .chain(questions::groups(summary, about))
                .collect(),
            Outcome::Samples { summary, .. } => vec![densities::samples(summary, about, counts)],
            Outcome::Measures { summary, .. } => vec![densities::measures(summary)],
            Outcome::Comparison { summary, .. } => questions::comparison(summary, about),
            Outcome::Classification { summary, .. } => questions::classification(summary),
            Outcome::Outliers { summary, per_sample } => questions::outliers(summary, per_sample),
            Outcome::Quality { summary, .. } => vec![quality::table(summary)],
            Outcome::Modes(modes) => vec![regions::modes(modes)],
            Outcome::Landscape { levels, images, .. } => [regions::levels(levels, about)]
                .into_iter()
                .chain(images.iter().flat_map(|images| regions::images(images, about)))
                .collect(),
            Outcome::ScheduleBound(bound) => vec![schedules::bound(bound, about)],
            Outcome::ScheduleTune { tuning, .. } => vec![schedules::tuning(tuning, about)],
        }
    }

    /// All that reproduces the result.
    pub(crate) fn provenance(&self) -> [String; 2] {
        let About { dim, model, seed, backend, settings, .. } = &self.about;
        let range = format!("λ from {:.3} to {:.3}, ", model.process.lambda_min(), model.process.lambda_max());
        let range = if self.about.setting("drawn") == false { String::new() } else { range };
        let weights = cell(model.weights.as_ref().map(|weights| format!("{weights}, ")));
        [
            format!("{weights}D = {dim}, {range}seed {seed}, {backend}, {} network calls", self.calls.network_calls),
            listed(settings),
        ]
    }
}

impl fmt::Display for ResultFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.title())?;
        self.tables().iter().try_for_each(|table| writeln!(f, "{table}"))?;
        self.provenance().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.about.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        self.conclusion.iter().try_for_each(|conclusion| writeln!(f, "\n{conclusion}"))
    }
}
