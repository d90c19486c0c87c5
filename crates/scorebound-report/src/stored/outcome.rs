//! The kinds of result, and the rows of those that can be resumed and sharded.

use scorebound_eval::{
    Bounds, BoundsRow, ClassRow, Classification, Column, Estimate, ImageLandscape, Level, Likelihood, LikelihoodRow,
    MeasuredRow, Modes, OddRow, Outliers, PairRow, SampleRow, Samples, ScheduleBound, Tuning,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{About, Compared, Judged, Neighbour};

/// What a command found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is a summary, and the rows that it is of")]
pub enum Outcome {
    /// `eval --bounds`.
    Bounds {
        #[serde(flatten)]
        summary: Bounds,
        per_sample: Vec<BoundsRow>,
    },
    /// `eval --data`.
    Likelihood {
        #[serde(flatten)]
        summary: Likelihood,
        per_sample: Vec<LikelihoodRow>,
    },
    /// `sample`.
    Samples {
        #[serde(flatten)]
        summary: Samples,
        per_sample: Vec<SampleRow>,
    },
    /// `modes`.
    Modes(Modes),
    /// `landscape`. `points` has the samples of each level, if they are of one or two dimensions.
    Landscape { levels: Vec<Level>, points: Vec<Vec<Vec<f64>>>, images: Option<ImageLandscape> },
    /// `schedule bound`.
    ScheduleBound(ScheduleBound),
    /// `schedule tune`. For an image network, `timesteps` is the free grid as diffusers takes it.
    ScheduleTune {
        #[serde(flatten)]
        tuning: Tuning,
        timesteps: Option<Vec<u32>>,
    },
    /// Any other estimator.
    Measures {
        #[serde(flatten)]
        summary: Measures,
        per_sample: Vec<MeasuredRow>,
    },
    /// `compare`.
    Comparison {
        #[serde(flatten)]
        summary: Box<Compared>,
        per_sample: Vec<PairRow>,
    },
    /// `classify`.
    Classification {
        #[serde(flatten)]
        summary: Classification,
        per_sample: Vec<ClassRow>,
    },
    /// `outliers`.
    Outliers {
        #[serde(flatten)]
        summary: Outliers,
        per_sample: Vec<OddRow>,
    },
    /// `quality`.
    Quality {
        #[serde(flatten)]
        summary: Judged,
        per_sample: Vec<Neighbour>,
    },
}

impl Outcome {
    /// Bounds with their closed forms. Any other outcome stays as it is.
    pub fn with_exact(mut self, exact: Option<scorebound_eval::Exact>) -> Self {
        if let Self::Bounds { summary, .. } = &mut self {
            summary.exact = exact;
        }
        self
    }
}

/// The means of what an [`Estimator`](scorebound_eval::Estimator) gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measures {
    /// The number of samples or items.
    pub samples: usize,
    /// The names and units of the values.
    pub columns: Vec<Column>,
    /// One for each column.
    pub means: Vec<Estimate>,
}

/// One sample's part of an evaluation that can be resumed and sharded.
pub trait Row: Clone + Send + Serialize + DeserializeOwned {
    /// The sample's index.
    fn index(&self) -> u64;

    /// The summary of rows, with the rows.
    fn outcome(rows: Vec<Self>, about: &About) -> Outcome;

    /// An outcome's rows, if they are of this kind.
    fn rows(outcome: Outcome) -> Option<Vec<Self>>;
}

impl Row for BoundsRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn outcome(rows: Vec<Self>, _: &About) -> Outcome {
        Outcome::Bounds { summary: Bounds::of(&rows, None), per_sample: rows }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Bounds { per_sample, .. } = outcome { Some(per_sample) } else { None }
    }
}

impl Row for LikelihoodRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn outcome(rows: Vec<Self>, about: &About) -> Outcome {
        let mut summary = Likelihood::of(&rows, about.dim, about.model.bin_width);
        summary.runaways.retain(|_| about.setting("only").is_null());
        Outcome::Likelihood { summary, per_sample: rows }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Likelihood { per_sample, .. } = outcome { Some(per_sample) } else { None }
    }
}

impl Row for MeasuredRow {
    fn index(&self) -> u64 {
        self.index
    }

    /// The columns are those of the setting `columns`.
    fn outcome(rows: Vec<Self>, about: &About) -> Outcome {
        let columns = Vec::<Column>::deserialize(about.setting("columns")).unwrap_or_default();
        let mean = |column| Estimate::of(rows.iter().map(|row| row.values.get(column).copied().unwrap_or(f64::NAN)));
        let summary = Measures { samples: rows.len(), means: (0..columns.len()).map(mean).collect(), columns };
        Outcome::Measures { summary, per_sample: rows }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Measures { per_sample, .. } = outcome { Some(per_sample) } else { None }
    }
}

impl Row for ClassRow {
    fn index(&self) -> u64 {
        self.index
    }

    /// The classes are those of the setting `classes`.
    fn outcome(rows: Vec<Self>, about: &About) -> Outcome {
        let classes = Vec::deserialize(about.setting("classes")).unwrap_or_default();
        Outcome::Classification { summary: Classification::of(&rows, classes), per_sample: rows }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Classification { per_sample, .. } = outcome { Some(per_sample) } else { None }
    }
}

impl Row for OddRow {
    fn index(&self) -> u64 {
        self.index
    }

    /// Items are flagged at the setting `level`.
    fn outcome(rows: Vec<Self>, about: &About) -> Outcome {
        Outcome::Outliers {
            summary: Outliers::of(&rows, about.setting("level").as_f64().unwrap_or(0.0)),
            per_sample: rows,
        }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Outliers { per_sample, .. } = outcome { Some(per_sample) } else { None }
    }
}

/// The samples that share one index and so their noise, of which there is at least one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Draw(pub Vec<SampleRow>);

impl Draw {
    pub fn of(rows: &[SampleRow]) -> Vec<Self> {
        rows.chunk_by(|a, b| a.index == b.index).map(|rows| Self(rows.into())).collect()
    }
}

impl Row for Draw {
    fn index(&self) -> u64 {
        self.0.first().map_or(u64::MAX, |row| row.index)
    }

    fn outcome(draws: Vec<Self>, _: &About) -> Outcome {
        let per_sample: Vec<SampleRow> = draws.into_iter().flat_map(|draw| draw.0).collect();
        Outcome::Samples { summary: Samples::of(&per_sample), per_sample }
    }

    fn rows(outcome: Outcome) -> Option<Vec<Self>> {
        if let Outcome::Samples { per_sample, .. } = outcome { Some(Self::of(&per_sample)) } else { None }
    }
}
