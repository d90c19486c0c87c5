//! What a job returns.

use std::fmt;
use std::ops::Deref;

use scorebound_eval::{
    Bounds, BoundsRow, ClassRow, Classification, Likelihood, LikelihoodRow, MeasuredRow, OddRow, Outliers, PairRow,
};
use scorebound_report::{Compared, Judged, Measures, Neighbour, Outcome, ResultFile};

/// A job's result. It dereferences to its summary, and `Display` gives the table that people read.
#[derive(Clone, Debug)]
pub struct Finished<S> {
    summary: S,
    file: ResultFile,
}

impl<S> Finished<S> {
    pub(crate) fn new(summary: S, file: ResultFile) -> Self {
        Self { summary, file }
    }

    /// Reasons not to trust the result.
    pub fn warnings(&self) -> &[String] {
        &self.file.warnings
    }

    /// The whole result as it is saved, with its settings, its notes and its cost.
    pub fn file(&self) -> &ResultFile {
        &self.file
    }

    /// [`Self::file`], by value.
    pub fn into_file(self) -> ResultFile {
        self.file
    }
}

macro_rules! with_rows {
    ($($kind:ident: $row:ty),*) => {$(
        impl Finished<$kind> {
            pub(crate) fn of(file: ResultFile) -> Self {
                let Outcome::$kind { summary, .. } = &file.outcome else { unreachable!("a job knows its outcome") };
                Self::new(summary.clone(), file)
            }

            /// One row for each sample or item.
            pub fn per_sample(&self) -> &[$row] {
                let Outcome::$kind { per_sample, .. } = &self.file.outcome else { unreachable!("`of` checked it") };
                per_sample
            }
        }
    )*};
}

with_rows!(Bounds: BoundsRow, Likelihood: LikelihoodRow, Measures: MeasuredRow, Classification: ClassRow, Outliers: OddRow);

impl Finished<Compared> {
    /// One row for each item.
    pub fn per_sample(&self) -> &[PairRow] {
        let Outcome::Comparison { per_sample, .. } = &self.file.outcome else {
            unreachable!("a job knows its outcome")
        };
        per_sample
    }
}

impl Finished<Judged> {
    /// Each sample's nearest training item, if the training data is known.
    pub fn per_sample(&self) -> &[Neighbour] {
        let Outcome::Quality { per_sample, .. } = &self.file.outcome else { unreachable!("a job knows its outcome") };
        per_sample
    }
}

impl<S> Deref for Finished<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.summary
    }
}

impl<S> fmt::Display for Finished<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
