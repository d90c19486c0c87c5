//! A whole result, as a job returns it and as `result.json` holds it.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use scorebound_eval::Calls;
use scorebound_report::{PerSample, Section};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::header::Stored;
use super::outcome::{Found, Outcome};
use super::{About, Finding, Header, Row, View};
use crate::error::{Result, in_file};

/// A whole result of any kind. It dereferences to its [`Header`], and `Display` gives the table that people read.
#[derive(Clone, Debug)]
pub struct ResultFile {
    pub(super) header: Header,
    pub(super) outcome: Arc<dyn Outcome>,
}

impl ResultFile {
    /// A result with the notes, warnings, intervals and conclusion that it calls for.
    pub(crate) fn new<S: Finding>(about: About, calls: Calls, summary: S, rows: Vec<S::Row>) -> Result<Self> {
        let outcome = Arc::new(Found::new(&about, summary, rows)?);
        let (warnings, intervals, conclusion, pictures) = Default::default();
        let header = Header { about, calls, warnings, intervals, conclusion, pictures, kind: S::KIND.into() };
        Ok(Self { header, outcome }.reviewed())
    }

    /// The result with these warnings in place of its own.
    pub(crate) fn with_warnings(mut self, warnings: Vec<String>) -> Self {
        self.header.warnings = warnings;
        self.outcome.conclude(&mut self.header);
        self
    }

    fn reviewed(mut self) -> Self {
        self.outcome.review(&mut self.header);
        self.outcome.conclude(&mut self.header);
        self
    }

    /// The result that one run would have given in place of these shards, which are in order.
    pub(crate) fn join(shards: &[&Self]) -> Result<Self> {
        let mut header = shards[0].header.clone();
        header.about.shard = None;
        shards.iter().for_each(|shard| header.about.absorb(&shard.about));
        header.calls = shards.iter().fold(Calls::default(), |sum, shard| sum + shard.calls);
        header.pictures = shards.iter().flat_map(|shard| shard.pictures.clone()).collect();
        let outcomes = Vec::from_iter(shards.iter().map(|shard| &*shard.outcome));
        let mut whole = Self { outcome: outcomes[0].join(&outcomes, &header.about)?, header }.reviewed();
        let listed = whole.listed();
        whole.header.pictures.retain(|picture| listed.contains(&picture.index));
        Ok(whole)
    }

    /// The indices of the items that a report lists.
    pub(super) fn listed(&self) -> std::collections::BTreeSet<u64> {
        self.outcome.extremes(&self.about).iter().flat_map(|(_, items)| items).map(|item| item.index).collect()
    }

    /// Whether it is a shard that holds just its own samples.
    pub(crate) fn covers_its_shard(&self) -> bool {
        self.about.shard.is_some_and(|shard| self.outcome.covers(shard.range()))
    }

    /// Reads a result of one of these kinds from its file or its folder.
    pub(crate) fn read_among(path: &Path, kinds: &[ResultKind]) -> Result<Self> {
        Self::among(Stored::read(path)?, kinds)
    }

    /// [`Self::read_among`] for the text of a file.
    pub(crate) fn parse_among(text: &str, kinds: &[ResultKind]) -> Result<Self> {
        Self::among(Stored::parse(text.into(), Path::new(super::RESULT))?, kinds)
    }

    pub(super) fn among(stored: Stored, kinds: &[ResultKind]) -> Result<Self> {
        let name = &stored.header.kind;
        let kind = kinds.iter().find(|kind| kind.name == name);
        let kind = kind.ok_or_else(|| {
            in_file(&stored.path)(format!("it is a result of kind `{name}`, which this job does not take"))
        })?;
        Ok(Self { outcome: (kind.read)(&stored)?, header: stored.header })
    }

    /// The result as that of one job, if it is.
    pub(crate) fn typed<S: Finding>(&self) -> Option<Finished<S>> {
        let found = (self.outcome.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()?;
        Some(Finished { file: self.clone(), found })
    }

    /// What `--json` prints: the result without its per-sample values and curves.
    pub fn summary(&self) -> Value {
        self.outcome.printed_json(&self.header)
    }

    /// The text of `result.json`.
    pub fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        self.outcome.write_json(&self.header, &mut bytes).expect("a result is JSON");
        String::from_utf8(bytes).expect("JSON is text")
    }

    /// The per-sample values, in nats unless a column's name says otherwise.
    pub fn per_sample_table(&self) -> PerSample<'_> {
        self.outcome.per_sample(&self.about)
    }
}

impl Deref for ResultFile {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl DerefMut for ResultFile {
    fn deref_mut(&mut self) -> &mut Header {
        &mut self.header
    }
}

impl Serialize for ResultFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(&self.to_json()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl PartialEq for ResultFile {
    fn eq(&self, other: &Self) -> bool {
        self.to_json() == other.to_json()
    }
}

/// One kind of result, as far as code that knows no job can use it.
#[derive(Clone, Copy, Debug)]
pub struct ResultKind {
    /// The `kind` in its files.
    pub name: &'static str,
    read: fn(&Stored) -> Result<Arc<dyn Outcome>>,
    /// The sections of a report that are of several of its results at once.
    pub(crate) overview: fn(&[ResultFile]) -> Vec<Section>,
}

impl ResultKind {
    pub(crate) fn of<S: Finding>() -> Self {
        Self { name: S::KIND, read: read::<S>, overview: |_| Vec::new() }
    }

    pub(crate) fn with_overview(self, overview: fn(&[ResultFile]) -> Vec<Section>) -> Self {
        Self { overview, ..self }
    }
}

fn read<S: Finding>(stored: &Stored) -> Result<Arc<dyn Outcome>> {
    #[derive(Deserialize)]
    struct Rows<R> {
        per_sample: Vec<R>,
    }
    let Stored { path, header, keys, bytes, .. } = stored;
    let rows = S::Row::EXISTS.then(|| serde_json::from_slice::<Rows<S::Row>>(bytes)).transpose();
    let rows = rows.map_err(in_file(path))?.map_or(Vec::new(), |rows| rows.per_sample);
    let mut summary = S::deserialize(keys).map_err(in_file(path))?;
    summary.restore(&rows, path.parent().unwrap_or(path));
    Ok(Arc::new(Found::new(&header.about, summary, rows).map_err(in_file(path))?))
}

/// A job's result. It dereferences to its summary, and `Display` gives the table that people read.
#[derive(Clone, Debug)]
pub struct Finished<S: Finding> {
    file: ResultFile,
    found: Arc<Found<S>>,
}

impl<S: Finding> Finished<S> {
    /// Reasons not to trust the result.
    pub fn warnings(&self) -> &[String] {
        &self.file.warnings
    }

    /// One row for each sample or item.
    pub fn per_sample(&self) -> &[S::Row] {
        &self.found.rows
    }

    /// The whole result as it is saved, with its settings, its notes and its cost.
    pub fn file(&self) -> &ResultFile {
        &self.file
    }

    /// [`Self::file`], by value.
    pub fn into_file(self) -> ResultFile {
        self.file
    }

    pub(crate) fn view(&self) -> View<'_, S> {
        self.found.view(&self.file.about)
    }

    /// Reads a result of this kind from its file or its folder.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        ResultFile::read_among(path, &[ResultKind::of::<S>()]).map(Self::of)
    }

    /// For a result that is known to be of this kind.
    pub(crate) fn of(file: ResultFile) -> Self {
        file.typed().expect("a job knows the kind of its result")
    }

    /// The whole result with another summary of the same rows.
    pub(crate) fn with_summary(&self, summary: S) -> Result<ResultFile> {
        let outcome = Arc::new(Found::new(&self.file.about, summary, self.found.rows.clone())?);
        Ok(ResultFile { header: self.file.header.clone(), outcome })
    }
}

impl<S: Finding> Deref for Finished<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.found.summary
    }
}
