//! The result of `quality`.

use std::ops::Range;

use scorebound_data::counted;
use scorebound_eval::{Estimate, Quality, Sampler};
use scorebound_report::{Cell, Table, cell, plain};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::results::{Extreme, Finding, Intervals, Row, View, estimates, intervals_of, lowest, strip};

/// The items for each feature below which the Fréchet distance is mostly its bias.
const FRECHET_ITEMS: usize = 25;
/// The samples that a report shows beside their nearest training items.
const PAIRS: usize = 512;

/// How good some samples are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleQuality {
    /// The features' name. Distances do not compare across features.
    pub features: String,
    /// The distances.
    #[serde(flatten)]
    pub quality: Quality,
    /// The samples' distance from their nearest training items, if those are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest_distance: Option<Estimate>,
    /// That distance for the reference's items, if they are held out. Samples that are nearer than those may be copies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_nearest_distance: Option<Estimate>,
    /// How many samples are nearer to a training item than 99 in 100 of the reference's items are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspected_copies: Option<usize>,
    /// How many samples are among the reference's items, which its warning says.
    #[serde(skip)]
    among_reference: usize,
    /// Only a shard keeps this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    evidence: Option<Evidence>,
}

/// All that the summary is made from, besides the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The features of each sample.
    pub samples: Vec<Vec<f64>>,
    /// The features of each item of the reference.
    pub reference: Vec<Vec<f64>>,
    /// The distances of the reference's items from their nearest training items.
    pub held_out: Vec<f64>,
    pub among_reference: usize,
}

impl SampleQuality {
    pub(super) fn of(features: String, evidence: Evidence, rows: &[Neighbour], is_shard: bool) -> Result<Self> {
        let mut held_out = evidence.held_out.clone();
        held_out.sort_by(f64::total_cmp);
        let suspicious = held_out.get(held_out.len() / 100);
        Ok(Self {
            features,
            quality: Quality::of(&evidence.samples, &evidence.reference)?,
            nearest_distance: (!rows.is_empty()).then(|| Estimate::of(rows.iter().map(|row| row.distance))),
            suspected_copies: suspicious.map(|limit| rows.iter().filter(|row| row.distance < *limit).count()),
            reference_nearest_distance: (!held_out.is_empty()).then(|| Estimate::of(held_out)),
            among_reference: evidence.among_reference,
            evidence: is_shard.then_some(evidence),
        })
    }
}

/// A sample and its nearest training item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// The sample's place.
    pub index: u64,
    /// Its name.
    pub name: String,
    /// The training item's place.
    pub nearest_index: u64,
    /// Its name.
    pub nearest: String,
    /// The root mean square of their difference: in `x` for pictures, and else in standard deviations.
    pub distance: f64,
}

impl Row for Neighbour {
    fn index(&self) -> u64 {
        self.index
    }
}

#[derive(Debug, Deserialize)]
pub struct Recorded {
    /// None for the items of a source.
    sampler: Option<Sampler>,
}

impl Finding for SampleQuality {
    const KIND: &str = "quality";
    type Settings = Recorded;
    type Row = Neighbour;

    fn title(&self, _: &View<Self>) -> String {
        format!("quality of {}", counted(self.quality.samples, "sample"))
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let quality = &self.quality;
        let lines = [
            ("kernel distance", quality.kernel_distance.to_string(), "unbiased; 0 for samples like the reference"),
            ("precision", quality.precision.to_string(), "the share of samples that lie among the reference's items"),
            ("recall", quality.recall.to_string(), "the share of the reference's items that lie among the samples"),
            ("Fréchet distance", plain(quality.frechet_distance), "biased upward; no standard error is available"),
            ("nearest training item", cell(self.nearest_distance), "a sample's root mean square distance from it"),
            ("the same, held out", cell(self.reference_nearest_distance), "that distance for the reference's items"),
            (
                "suspected copies",
                cell(self.suspected_copies),
                "samples that are nearer than all but a hundredth of those items",
            ),
        ];
        vec![Table::of_values(
            &format!("features: {}; {} reference items", self.features, quality.reference_items),
            lines,
        )]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let Neighbour { index, name, nearest, distance, .. } = &view.rows[at];
        vec![
            Cell::number("index", *index as f64),
            Cell::text("name", name),
            Cell::text("nearest", nearest),
            Cell::number("distance", *distance),
        ]
    }

    fn extremes(&self, view: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        let pairs = lowest(view.rows, PAIRS, |row| row.distance).map(|row| Extreme {
            index: row.index,
            name: row.name.clone(),
            value: format!("{:.3} from {}", row.distance, row.nearest),
        });
        let heading = "Each sample beside its nearest training item, the nearest first";
        if view.rows.is_empty() { Vec::new() } else { vec![(heading, pairs.collect())] }
    }

    /// The jackknife of precision and recall has at most twenty parts.
    fn intervals(&self, _: &View<Self>) -> Intervals {
        let count = self.quality.samples.min(self.quality.reference_items);
        let (shares, others) =
            estimates(self).into_iter().partition(|(key, _)| ["precision", "recall"].contains(&key.as_str()));
        let mut shares = intervals_of("", shares, count.min(20));
        shares.values_mut().for_each(|it| (it.low, it.high) = (it.low.max(0.0), it.high.min(1.0)));
        shares.into_iter().chain(intervals_of("", others, count)).collect()
    }

    fn conclusion(&self, _: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        intervals.get("kernel_distance").map(|distance| match distance.low > 0.0 {
            true => format!("{opening} the samples differ from the reference, by a kernel distance of {distance}."),
            false => format!(
                "{opening} the kernel distance is at most {}, and the samples may be like the reference.",
                distance.round(distance.high)
            ),
        })
    }

    fn warnings(&self, _: &View<Self>) -> Vec<String> {
        let Quality { samples, reference_items, feature_count, .. } = self.quality;
        let (count, needed, shared) =
            (samples.min(reference_items), FRECHET_ITEMS * feature_count, self.among_reference);
        let biased = (count < needed).then(|| {
            format!("The Fréchet distance is far too high with {count} items for {feature_count} features, and compares only at equal counts; it wants {needed} or more. Read the kernel distance.")
        });
        let copied = self.suspected_copies.filter(|copies| *copies > 3 + samples / 20 + 4 * samples / reference_items.clamp(8, 1 << 20)).map(|copies| {
            format!("{copies} samples are nearer to a training item than nearly all held-out items are. They may be copies, or only smoother than the data: look at them in the report.")
        });
        let overlap = (shared > 0).then(|| {
            format!("{shared} of the samples are among the reference's items, which makes the distances too small.")
        });
        [biased, copied, overlap].into_iter().flatten().collect()
    }

    fn follows_schedule(view: &View<Self>) -> bool {
        matches!(view.settings.sampler, Some(Sampler::Scheduled { .. }))
    }

    fn is_of_model(view: &View<Self>) -> bool {
        view.settings.sampler.is_some()
    }

    fn abridge(_: &View<Self>, printed: &mut Value) {
        strip(printed, &["evidence"]);
    }

    /// Without training data there are no rows.
    fn covers(&self, _: &[Neighbour], range: Range<u64>) -> bool {
        self.quality.samples == range.count()
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        let parts = shards.iter().map(|shard| shard.evidence.as_ref()).collect::<Option<Vec<_>>>();
        let parts = parts.ok_or_else(|| Error::Results("a shard lacks the features of its samples".into()))?;
        let evidence = Evidence {
            samples: parts.iter().flat_map(|part| part.samples.clone()).collect(),
            among_reference: parts.iter().map(|part| part.among_reference).sum(),
            ..parts[0].clone()
        };
        Self::of(shards[0].features.clone(), evidence, view.rows, false)
    }
}
